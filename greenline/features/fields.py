"""The one table from which every dialect is read: what people call each field, and each state."""

import re
from functools import lru_cache
from unicodedata import normalize

from greenline.features.feature import State

# By meaning, the better name first. Letter case, spaces and punctuation in a name do not matter.
_NAMES = {
    "id": "id feature_id task_id story_id issue_key key schlüssel identifier number # no nr ref ticket slug "
    "issue_id card_id work_item_id",
    "behavior": "behavior behaviour",
    "title": "title name summary feature feature_name task task_name story subject item requirement todo text content "
    "card_name title_1 title_2 title_3 title_4 title_5 titel zusammenfassung aufgabe titre résumé tâche título resumen "
    "tarea titolo",
    "text": "user_visible_behavior user_visible_behaviour expected_behavior expected_behaviour description desc "
    "user_story body details detail design goal prompt spec card_description beschreibung descripción descrição "
    "descrizione",
    "command": "verification_command verification_cmd verification_commands verify_cmd verify_command verify_commands "
    "test_command test_cmd test_commands check_command check_cmd validation_command validation_commands "
    "acceptance_command command commands cmd",
    "verification": "verification verifications verify verified_by verify_with validation validate check test",
    "criteria": "acceptance acceptance_criteria acceptance_tests acceptance_test criteria success_criteria done_when "
    "definition_of_done test_strategy test_criteria test_plan tests checks expect expected expected_result",
    "steps": "steps verification_steps test_steps validation_steps steps_to_verify",
    "resolution": "resolution state_reason",
    "subtasks": "subtasks tasks children",
    "state": "state status list_name statut estado stato",
    "done": "passes passing passed done completed complete is_done checked closed implemented completed_at",
    "archived": "archived archived_at is_archived",
    "parent": "parent parent_id parent_key parent_issue parent_task epic_link",
    "blocker": "blocker blockers blocked_reason block_reason",
    "depends_on": "depends_on dependencies dependency depends deps depends_upon requires needs after prerequisites "
    "predecessors abhängigkeiten dépendances dependencias",
    "issue_links": "inward_issue_link_blocks",
    "priority": "priority prio parallel_group order rank priorität priorité prioridad",
    "estimate": "estimate estimated estimate_minutes estimated_minutes estimate_min minutes",
    "scope": "scope scopes",
    **{name: name for name in ("may_edit", "holdout", "kind", "flow", "model", "proof", "parts")},
    **{name: name for name in ("unverified", "requested", "evidence", "blocked_by")},
}

# The keys that hold the features, the better first.
_CONTAINERS = (
    "features feature_list user_stories stories tasks issues development_status items todos todo backlog tickets "
    "requirements test_cases tests"
)

_STATES: dict[State, str] = {
    "not_started": "not_started pending todo open new backlog planned ready ready_for_dev spec_ready draft drafted "
    "queued unstarted waiting optional contexted reopened failing failed fail not_done not_implemented incomplete "
    "triage proposed offen à_faire pendiente false no n 0 ☐ ⬜ ❌ [] -",
    "active": "active in_progress doing started wip working review in_review needs_review testing partial hooked "
    "in_arbeit en_cours en_curso 🚧",
    "passing": "passing pass passes passed done completed complete closed finished resolved verified implemented "
    "shipped merged fixed erledigt fertig terminé hecho true yes y x [x] 1 ✓ ✔ ✅ ☑",
    "blocked": "blocked on_hold stuck cancelled canceled deferred wontfix wont_do not_planned skipped obsolete "
    "dropped rejected deprecated duplicate declined invalid abandoned wont_implement removed",
}

_NOTHING = set("|-|–|—|none|null|nil|n/a|#n/a|na|?|tbd|todo|nothing|no dependencies|[]".split("|"))  # noqa: SIM905
# Words of their own, although each is near to a field's name.
_NO_TYPOS = {"stage", "stats", "started", "score", "mode", "modal", "models", "dependents", "dependants", "blocked"}
_OFTEN_MISSPELT = (
    "behavior verification verify_cmd test_command depends_on dependencies state status passes priority estimate "
    "scope may_edit holdout blocker model title description acceptance_criteria"
)


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """`Depends On`, `dependsOn` and `depends-on (ids)` are one name."""
    name = normalize("NFKC", name).replace("\ufe0f", "").strip().casefold()
    return re.sub(r"\([^()]*\)$|[\W_]", "", name) or name


_MEANINGS = {
    folded(name): (meaning, rank) for meaning, names in _NAMES.items() for rank, name in enumerate(names.split())
}
_STATE_OF = {folded(word): state for state, words in _STATES.items() for word in words.split()}
CONTAINERS = [folded(name) for name in _CONTAINERS.split()]
STATE_WORDS = [word for words in _STATES.values() for word in words.split() if len(word) > 3]
DESCRIBING = ("behavior", "title", "text")


def meaning_of(key: str) -> str | None:
    known = _MEANINGS.get(folded(key)) or _MEANINGS.get(folded(f"{key}."))  # with its parenthesis
    return known[0] if known else None


@lru_cache(maxsize=1024)
def by_meaning(keys: tuple[str, ...]) -> dict[str | None, list[str]]:
    """An entry's keys, the better first. Those that mean nothing to us are under None."""
    found: dict[str | None, list[str]] = {}
    for key in sorted(keys, key=lambda key: _MEANINGS.get(folded(key), ("", 0))[1]):
        found.setdefault(meaning_of(key), []).append(key)
    return found


def state_named(word: str) -> State | None:
    return _STATE_OF.get(folded(word))


def says_nothing(text: str) -> bool:
    return text.strip(" \t\n.*_`()").casefold() in _NOTHING


@lru_cache(maxsize=4096)
def misspelling_of(key: str) -> str | None:
    """The field that an unknown key was probably meant to be."""
    word = folded(key)
    names = {folded(name): name for name in _OFTEN_MISSPELT.split() if name[:1] == word[:1]}
    near = [name for name in names if abs(len(name) - len(word)) <= 2]
    if not near or word in _NO_TYPOS:
        return None
    from difflib import get_close_matches

    return next((names[name] for name in get_close_matches(word, near, n=1, cutoff=0.8)), None)
