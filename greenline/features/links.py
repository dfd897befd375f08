"""Gives each feature an id, resolves what it depends on, and finds duplicates and cycles."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter

from greenline.features.fields import folded, meaning_of, says_nothing
from greenline.features.graph import cycle_fault
from greenline.features.mapping import Draft
from greenline.features.not_work import only_work
from greenline.features.order_words import phrases
from greenline.features.source import Findings

_WHOLE_SLUG, _CUT_SLUG = 20, 14  # characters: of an id that is all of its title, and of the words before a digest
_FILLERS = frozenset({"a", "an", "the", "s", "there", "is", "are", "be", "of", "to", "as", "i"})  # they name nothing
_CYCLES_SHOWN = 20
_MAY_BE_REMARKS = ("requires", "needs", "prerequisites")  # as in "prerequisites: the user is logged in"
_ID_LIKE = re.compile(r"#\d+|[A-Za-z]+[-_]?\d[\w.-]*")
_LABELLED = re.compile(r"(?m)^[-*_ ]*([^\W\d][\w ]{1,24}?)[*_ ]*:[*_ ]+(.{1,200})$")
_RANGE = re.compile(r"(\S+?)\s*(?:-|–|\.\.|\sto\s|\sthrough\s)\s*(\S+)")


def link(drafts: Sequence[Draft], findings: Findings, in_words: bool) -> list[Draft]:
    """Gives each draft its id and its dependencies, and returns those that are work.

    `in_words` is for Markdown, where "Depends on" may be followed by a remark instead of ids.
    """
    _make_up_ids(drafts)
    first: dict[str, Draft] = {}
    for draft in drafts:
        assert draft.id
        if (other := first.setdefault(draft.id, draft)) is not draft:
            where = f" (first at line {line})" if (line := other.entry.line_of()) else ""
            findings.fault(draft.entry.line_of(), f"the id {draft.id} is used twice{where}. Give one another id.")
    index = _Index(first, findings, in_words)
    for draft in drafts:
        draft.fields["depends_on"] = tuple(dict.fromkeys(index.needs(draft)))
    work = only_work(list(first.values()), findings)
    for cycle in cycles({str(draft.id): draft.fields["depends_on"] for draft in work}):
        findings.fault(first[cycle[0]].entry.line_of(), cycle_fault(cycle))
    return work


def cycles(needs: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Cycles that share no feature, each as a path from its earliest feature back to that."""
    order = {name: at for at, name in enumerate(needs)}
    if all(order.get(need, -1) < order[name] for name, each in needs.items() for need in each):
        return
    left = dict(needs)
    for _ in range(_CYCLES_SHOWN):
        try:
            TopologicalSorter(left).prepare()
            return
        except CycleError as error:
            path = error.args[1][:0:-1]
        start = path.index(min(path, key=order.__getitem__))
        yield [*path[start:], *path[: start + 1]]
        for name in path:
            del left[name]


def _make_up_ids(drafts: Sequence[Draft]) -> None:
    """From a feature's own words and never from its place, so that the file may be reordered."""
    nameless = [draft for draft in drafts if not draft.id]
    if not nameless:
        return
    from hashlib import sha256

    titles = Counter(draft.title for draft in nameless)
    slugs = Counter([*(draft.id for draft in drafts if draft.id), *(_slug(draft.title)[0] for draft in nameless)])
    wanted: list[tuple[Draft, str, str]] = []
    for draft in sorted(nameless, key=lambda draft: draft.fields["state"]):
        slug, whole = _slug(draft.title)
        words = draft.title
        if titles[words] > 1:
            if section := getattr(draft.entry, "section", ""):
                draft.fields["behavior"] += f"\n\nPart of: {section}"
            words = f"{draft.fields['behavior']}\n{draft.fields['verification']}"
        digest = sha256(" ".join(unicodedata.normalize("NFKC", words).split()).encode()).hexdigest()
        wanted.append((draft, slug, "" if whole and slugs[slug] == 1 else digest))
    short = Counter((slug, digest[:4]) for slug, digest in {(slug, digest) for _, slug, digest in wanted})
    taken: Counter[str] = Counter()
    for draft, slug, digest in wanted:
        name = f"{slug or 'f'}-{digest[: 4 if short[slug, digest[:4]] == 1 else 10]}" if digest else slug
        taken[name] += 1
        draft.id = name if taken[name] == 1 else f"{name}-{taken[name]}"


def _words(title: str) -> tuple[str, str]:
    """The title in lower case without accents, and its ASCII words joined by hyphens."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", title[:200]) if not unicodedata.combining(c)).lower()
    return letters, "-".join(re.findall(r"[a-z0-9]+", letters))


def _slug(title: str) -> tuple[str, bool]:
    """Lower-case ASCII words, and whether they are all of the title."""
    letters, slug = _words(title)
    if len(slug) > _WHOLE_SLUG:
        telling = "-".join(word for word in slug.split("-") if word not in _FILLERS) or slug
        return f"{telling}-"[: _CUT_SLUG + 1].rpartition("-")[0] or telling[:_CUT_SLUG], False
    return slug, bool(slug) and len(title) <= 200 and not re.search(r"[^\W\x00-\x7f]", letters)


def _loosely(name: str) -> str:
    """`#7`, `Task 7`, `007` and `7.0` name the same feature, and letter case does not matter."""
    name = unicodedata.normalize("NFKC", name).strip(" *`'\"[].").casefold()
    number = re.fullmatch(r"(?:(?:task|issue|story|feature) )?#?0*(\d+(?:\.\d+)*?)(?:\.0)?", name)
    return number[1] if number else name


def _ignore(_: str) -> None:
    """For names whose absence is reported elsewhere."""


class _Index:
    def __init__(self, drafts: Mapping[str, Draft], findings: Findings, in_words: bool) -> None:
        self._drafts, self._findings, self._in_words = drafts, findings, in_words

    def needs(self, draft: Draft) -> Iterator[str]:
        for key, text in draft.needs:
            yield from self._resolve(draft, text, partial(self._missing, draft, key))
        for key, text in draft.waits:
            unknown: list[str] = []
            found = list(self._resolve(draft, text, unknown.append))
            if unknown and (" " in unknown[0] or draft.fields["state"] == "blocked"):
                draft.fields.setdefault("blocker", text)
                continue
            yield from found
            for name in unknown:
                self._missing(draft, key, name)
        for label, value in _LABELLED.findall(draft.fields["behavior"].partition("\n")[2]):
            names_features = all(name in self._drafts and name != draft.id for name in re.split(r"[,; ]+", value))
            if names_features and not value.isdigit() and not any(phrases(f"{label}: {value}")):
                text = f"`{label}` names other features, but sets no order. If it should, call it `Depends on`."
                self._findings.warn(draft.entry.line_of(), text, draft.label)
        yield from self._needs_in_prose(draft)
        for number in draft.mentions:
            if number not in self._drafts:
                text = (
                    f"depends on {'#' * number.isdigit()}{number}, which is not in the list, and is taken to be closed."
                )
                self._findings.warn(draft.entry.line_of("body"), text, draft.label)
            elif number != draft.id:
                yield number

    def _needs_in_prose(self, draft: Draft) -> Iterator[str]:
        """A sentence that begins with "Depends on F1" is a link. Other words that may mean an order get a warning."""
        declared = {name for _, text in (*draft.needs, *draft.waits) for name in self._resolve(draft, text, _ignore)}
        declared |= {str(draft.id), *draft.mentions}
        remarks = [value for key, value in draft.entry.items() if isinstance(value, str) and not meaning_of(key)]
        text = "\n".join([draft.fields["behavior"], getattr(draft.entry, "section", ""), *remarks])
        for phrase in phrases(text):
            named = [name for word in phrase.names for name in self._find(word) or self._range(word)]
            unlinked = [name for name in named if name not in declared]
            if unlinked and phrase.is_plain and not draft.is_native:
                declared.update(unlinked)
                yield from unlinked
            elif unlinked or (phrase.is_plain and not named and not draft.mentions):
                warning = f"`{phrase.text}` sets no order. If it should, name the feature under `depends_on`."
                self._findings.warn(draft.entry.line_of(), warning, draft.label)

    def _resolve(self, draft: Draft, text: str, missing: Callable[[str], None]) -> Iterator[str]:
        if text in self._drafts:
            yield text
            return
        pieces = [text] if self._find(text) else re.split(r"[,;|\n&+]|\sand\s", re.sub(r"\([^()]*\)", "", text))
        for piece in map(str.strip, pieces):
            if found := self._find(piece) or self._range(piece):
                # A subtask or a parent may stand for the feature itself, which is no cycle.
                yield from (name for name in found if name != draft.id or _loosely(piece) == _loosely(name))
            elif not says_nothing(piece):
                words = piece.split()
                named = words if all(map(self._is_name, words)) else list(filter(_ID_LIKE.fullmatch, words))
                if len(words) == 1 or not named or (named != words and not self._in_words):
                    missing(piece)
                else:
                    for word in named:
                        yield from self._resolve(draft, word, missing)

    def _is_name(self, word: str) -> bool:
        return bool(self._find(word) or _ID_LIKE.fullmatch(word))

    def _find(self, name: str) -> list[str]:
        return [name] if name in self._drafts else self._aliases.get(_loosely(name), [])

    def _range(self, text: str) -> list[str]:
        """`T003-T005` is the ids of that form whose numbers lie between."""
        ends = _RANGE.fullmatch(text) if len(text) < 60 else None
        if not ends or not (ends[1] in self._drafts and ends[2] in self._drafts):
            return []
        low, high = (re.fullmatch(r"(.*?)(\d{1,4})", end) for end in ends.groups())
        if not (low and high and low[1] == high[1]):
            return []
        between = (f"{low[1]}{number:0{len(low[2])}}" for number in range(int(low[2]), int(high[2]) + 1))
        return [name for name in between if name in self._drafts]

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        """Other ways to name features: by title, by a subtask, by the item around them, or by a loose spelling."""
        titles: dict[str, list[str]] = {}
        groups: dict[str, list[str]] = {}
        ids: dict[str, list[str]] = {}
        for name, draft in self._drafts.items():
            for spelling in {_loosely(draft.title), *[_words(draft.title)[1]] * draft.is_nameless}:
                titles.setdefault(spelling, []).append(name)
            ids.setdefault(_loosely(name), []).append(name)
            subtasks = [sub if not sub.isdigit() else f"{name}.{sub}" for sub in draft.subtasks]
            for alias in (*subtasks, *getattr(draft.entry, "within", ())):
                groups.setdefault(_loosely(alias), []).append(name)
        return {k: v for k, v in titles.items() if len(v) == 1} | groups | {k: v for k, v in ids.items() if len(v) == 1}

    def _missing(self, draft: Draft, key: str, name: str) -> None:
        line = draft.entry.line_of(key)
        loose = self._in_words or folded(key) in _MAY_BE_REMARKS
        remark = loose and " " in name
        near = "" if remark else self._findings.suggestion(name[:200], self._drafts, but=draft.id)
        if remark or (loose and not near and not re.search(r"\d", name)):
            self._findings.warn(line, f"`{name[:60]}` names no feature, so it sets no order.", draft.label)
        else:
            cure = near or ". Add it, or remove the link."
            self._findings.fault(line, f"{draft.label} depends on {name[:200]}, which is not in the list{cure}")
