"""A batch in the words that the terminal, the report and the page share."""

from greenline.bus.events.gate import Flaky
from greenline.bus.project import is_claim
from greenline.bus.view import BatchView
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.flows.flow import VERIFIER

_ORIGINS = {
    "given": "red before, green after",
    "tester": "written first by the tester",
    "self-tested": "self-tested: written by the developer",
    "inherited": "inherited: green before any work",
    "other-work": "turned green by other work",
}
_JOBS = {
    "update": "merging with the branch",
    "probe": "running its command",
    "confirm": "checking the new test",
    "verify": "verifying",
    "verify_tests": "verifying",
    "land": "on the merge train",
}
NOTHING_BROKE = "shows only that nothing broke"


def state_of(feature: Feature) -> str:
    """Its state, told apart further where a person would."""
    if feature.needs:
        return "waiting"
    return "unverified" if feature.unverified else "dropped" if feature.dropped else feature.state


def phase_of(view: BatchView, attended: bool) -> str:
    return "interrupted" if view.phase == "running" and not attended else view.phase


def kind_of_proof(feature: Feature) -> str:
    if not (proof := feature.proof):
        return ""
    number = len(proof.tests) + proof.unnamed
    shown = f"{number} test{'s' * (number != 1)}" if proof.kind == "tests" else "exit code only"
    how = _ORIGINS[proof.origin] if proof.shows_change else f"{proof.work or 'refactor'}: {NOTHING_BROKE}"
    return f"{shown}, " * bool(number or proof.shows_change) + how + ", allowed by a person" * proof.approved


def kind_of_drop(feature: Feature) -> str:
    reverted = f" of {named([commit[:7] for commit in feature.commits])}" if feature.commits else ""
    return f"dropped, with a verified revert{reverted}" + f": {feature.dropped_because}" * bool(feature.dropped_because)


def doing(view: BatchView, feature: Feature) -> str:
    """What is happening to the feature now, or why nothing is."""
    progress = view.progress[feature.id]
    if feature.state == "passing" and not feature.blocker:
        return "" if feature.proof is None or feature.proof.shows_change else NOTHING_BROKE
    if feature.needs:
        return f"needs your {feature.needs}"
    entry = view.project.entries.get(feature.id)
    if view.head is None and not view.stopped and entry and is_claim(entry) and not entry.ordered:
        return "checking that it still passes"
    if (why := view.why_not(feature)) != "in progress":
        return why
    steps = (
        _JOBS.get(t.options.get("do", ""), t.node) if t.role == VERIFIER else t.role for t in progress.tasks.values()
    )
    return ": ".join(filter(None, [", ".join(dict.fromkeys(steps)), progress.busy]))


def reason(view: BatchView, feature: Feature) -> str:
    """A blocked feature's question or blocker, without the command to type."""
    kept = view.kept(feature.id)
    return kept.summary if feature.needs and kept else view.why_not(feature)


def has_result(view: BatchView) -> bool:
    """Whether the branch holds work to merge."""
    return view.project.ahead


def flaky_words(flaky: Flaky) -> str:
    what = f"{named(flaky.tests)}, in `{flaky.command}`," if flaky.tests else f"`{flaky.command}`"
    return f"{what} both passed and failed on the same code"
