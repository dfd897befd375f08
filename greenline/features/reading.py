"""Finds and reads a feature list, in whatever dialect it is kept."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from greenline.errors import Refusal, suggestion
from greenline.features.containers import entries_in
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.formats import json_text, table
from greenline.features.graph import cycle_fault
from greenline.features.links import cycles, link
from greenline.features.mapping import Draft
from greenline.features.source import (
    BOM,
    MAX_BYTES,
    MAX_FEATURES,
    STDIN,
    Entry,
    Findings,
    named,
    read_text,
    some,
    text_of,
)

_PLACES = f"""{LIST_PATH} feature_list.json features.json prd.json scripts/ralph/prd.json .taskmaster/tasks/tasks.json
    tasks/tasks.json tasks.json .beads/issues.jsonl specs/*/tasks.md .kiro/specs/*/tasks.md tasks.yaml tasks.yml
    features.yaml features.yml features.csv tasks.csv issues.json tasks.md TASKS.md features.md TODO.md todo.md"""
USUAL_PLACES = tuple(_PLACES.split())

_EXAMPLE = re.compile(rb'[^{]*\{[^{]*"blocker": "This is an example\.[^{]*')  # as `init` writes it, with nothing added

_SYNTAXES = {
    "JSON": (".json", ".jsonc", ".json5", ".jsonl", ".ndjson"),
    "YAML": (".yaml", ".yml"),
    "CSV": (".csv", ".tsv"),
    "Markdown": (".md", ".markdown"),
}
# Of a file that holds one task.
_FRONT_MATTER = re.compile(r"(?ms)(\s*---\s(?=(?:(?!^---).)*^(?:id|status):)(?:(?!^---).)*^title:.*?)^---\s")
# For a file whose name does not tell, in this order.
_LOOKS = {
    "JSON": r"\A\s*(?:[\[{]|//|/\*)",
    "Markdown": r"(?m)^ *(?:[-*+]|\d+\.) *\[.?\]|^#{2,} [A-Z]+-?\d|^\|? *:?---+:? *\|",
    "YAML": r"(?m)^(?:- +[\w-]+: |[\w-]+: *\r?$)",
}


@dataclass(frozen=True)
class FeatureList:
    path: Path
    dialect: str
    features: tuple[Feature, ...]
    text: str  # of the list that the record replaces, whose formatting it keeps; empty for a file elsewhere
    warnings: tuple[str, ...] = ()
    unfit: str = ""  # why it must not be run
    in_file: bool = False  # `path` can be read again
    made_up: tuple[str, ...] = ()  # the ids of items that have none in the list
    lines: Mapping[str, int] = field(default_factory=dict)  # where each feature stands, if its dialect tells

    @property
    def origin(self) -> str:
        """Which file and dialect were taken."""
        count = len(self.features)
        return f"{count:,} feature{'s' * (count != 1)} from {named(self.path)} ({self.dialect})"


def read_list(path: Path | None, root: Path, remembered: str | None = None, only_record: bool = False) -> FeatureList:
    """Reads `path`, or else the project's list under `root`. Raises Refusal with every fault.

    `remembered` is the file that the branch was last built from. With `only_record`, the native list is known to be
    Greenline's own work.
    """
    path, *others = [_given(path, root)] if path else _projects_lists(root, remembered, only_record)
    findings = Findings(named(path))
    if others:
        findings.warn(None, f"taken before {some([named(other) for other in others])}. Name a file to choose another.")
    text = read_text(path, findings, MAX_BYTES * (8 if path.match(LIST_PATH) else 1))  # an old record names every test
    listed = _listed(path, text, findings, is_record=path.resolve() == (root / LIST_PATH).resolve())
    return replace(listed, in_file=path != STDIN and path.is_file())


def read_content(name: str, content: str | bytes) -> FeatureList:
    """A list that is in no file: one that was pasted or uploaded, or came from a forge."""
    findings = Findings(name)
    text = content.removeprefix(BOM) if isinstance(content, str) else text_of(content, findings)
    return _listed(Path(name), text, findings, is_record=False)


def source_of(record: Iterable[Feature]) -> str | None:
    """The user's list from which a record was made."""
    return next((feature.listed_in for feature in record if feature.listed_in), None)


def _projects_lists(root: Path, remembered: str | None, only_record: bool) -> list[Path]:
    """The list to read, and then those that the user may have meant instead."""
    native, record = root / LIST_PATH, tuple[Feature, ...]()
    with contextlib.suppress(OSError, Refusal):
        if b'"listed_in"' in (data := native.read_bytes()):
            record = parse_native(text_of(data, Findings(LIST_PATH)))
    is_users = native.is_file() and not (only_record or source_of(record) or _is_example(native))
    source = None if is_users else remembered or source_of(record)
    if source and (root / source).is_file() and (root / source).resolve().is_relative_to(root.resolve()):
        # Spec Kit starts a folder for each piece of work, and the newest is the one that is meant.
        place = next((place for place in USUAL_PLACES if "*" in place and Path(source).match(place)), None)
        added = any(not (f.listed_in or f.requested or f.settled) for f in record)
        return [max(root.glob(place), default=root / source) if place else root / source, *[native] * added]
    found = _usual(root)
    return found[1:] if only_record and found[0] == native and found[1:] else found


def _listed(path: Path, text: str, findings: Findings, is_record: bool) -> FeatureList:
    syntax = _syntax(text, path.suffix.lower())
    entries, dialect = _entries(text, syntax, findings)
    drafts = _drafts(entries, findings, in_words=syntax == "Markdown")
    features = tuple(draft.feature() for draft in drafts)
    if not features:
        findings.warn(None, "holds no features yet.")
    warnings = (*findings.warnings, *filter(None, [findings.unfit]))
    listed = FeatureList(path, dialect, features, text if is_record else "", warnings, findings.unfit)
    made_up = tuple(draft.id for draft in drafts if draft.id and draft.is_nameless)
    return replace(listed, made_up=made_up, lines={d.id: d.entry.line for d in drafts if d.id and d.entry.line})


def parse_native(text: str) -> tuple[Feature, ...]:
    """The list as the verifier writes it on the branch. Its features may depend on some that are gone."""
    findings = Findings(LIST_PATH)
    drafts = [Draft(entry, findings) for entry in entries_in(json_text.parse(text, findings), findings)[0]]
    findings.settle()
    for draft in drafts:
        draft.fields["depends_on"] = tuple(name for _, name in draft.needs)
    return tuple(draft.feature() for draft in drafts if draft.id)


def check_links(features: Sequence[Feature], where: str) -> None:
    """Refuses duplicate ids, missing dependencies and cycles among features that came from no file."""
    needs: dict[str, tuple[str, ...]] = {}
    faults = []
    for feature in features:
        if feature.id in needs:
            faults.append(f"{feature.id} is in {where} twice. Give one of them another id.")
        needs[feature.id] = feature.depends_on
    faults += [
        f"{name} depends on {need}, which is not in {where}{suggestion(need, needs)}"
        for name in needs
        for need in needs[name]
        if need not in needs
    ]
    if faults := faults + [cycle_fault(cycle) for cycle in cycles(needs)]:
        raise Refusal(*faults)


def _given(path: Path, root: Path) -> Path:
    """A relative path is from the current folder, or else from the repository. A folder is searched."""
    if path == STDIN:
        return path
    found = next((each for each in (path, root / path) if os.path.exists(each)), None)
    if found is None:
        beside = os.listdir(path.parent) if os.path.isdir(path.parent) else ()
        raise Refusal(f"there is no file {path}{suggestion(path.name, beside) or '. Check the path.'}")
    return _usual(found)[0] if found.is_dir() else found


def _usual(root: Path) -> list[Path]:
    # Spec Kit numbers its folders, so the last is the newest.
    found = [path for place in USUAL_PLACES for path in sorted(root.glob(place), reverse=True) if path.is_file()]
    if found[1:] and _is_example(found[0]):
        return found[1:]
    if not found:
        raise Refusal(
            f"there is no feature list in {root.resolve()}: none of {some(list(USUAL_PLACES), 6)}. "
            "Name your file, or let `greenline init` write a first list."
        )
    return found


def _is_example(path: Path) -> bool:
    return path.stat().st_size < 1000 and bool(_EXAMPLE.fullmatch(path.read_bytes()))


def _syntax(text: str, suffix: str) -> str:
    named = (syntax for syntax, suffixes in _SYNTAXES.items() if suffix in suffixes)
    seen = (syntax for syntax, look in _LOOKS.items() if re.search(look, text[:100_000]))
    return next(named, None) or next(seen, "CSV")


def _entries(text: str, syntax: str, findings: Findings) -> tuple[list[Entry], str]:
    if not text.strip():
        findings.refuse(None, "is empty. Write features into it; `greenline init` shows how.")
    if syntax != "Markdown" and text.lstrip().startswith("```"):  # pasted from a chat, with its fence
        text = re.sub(r"\A(\s*)```\w*|```\s*\Z", r"\1", text)
    front = _FRONT_MATTER.match(text) if syntax == "Markdown" else None
    if front or syntax == "YAML":
        from greenline.features.formats import yaml_text

        document = yaml_text.parse(front[1] if front else text, findings)
        if front and isinstance(document, Entry):
            document["description"] = text[front.end() :]
        return entries_in([document] if front else document, findings)[0], "Markdown task" if front else syntax
    if syntax == "Markdown":
        from greenline.features.formats import markdown

        return markdown.parse(text, findings)
    if syntax == "CSV":
        return table.parse(text, findings), "spreadsheet"
    entries, dialect = entries_in(json_text.parse(text, findings), findings)
    return entries, dialect or syntax


def _drafts(entries: list[Entry], findings: Findings, in_words: bool) -> list[Draft]:
    if len(entries) > MAX_FEATURES:
        findings.refuse(None, f"holds {len(entries):,} features, and the limit is {MAX_FEATURES:,}. Split it.")
    drafts = [Draft(entry, findings) for entry in entries]
    if drafts[1:] and not any(draft.title for draft in drafts):
        found = some([f"`{key}`" for key in entries[0]])
        cure = "Name that field `title`, or export the list as CSV."
        findings.refuse(entries[0].line, f"none of the fields {found} says what to build. {cure}")
    for draft in drafts:
        draft.check()
    drafts = link([draft for draft in drafts if "pull_request" not in draft.entry], findings, in_words)
    findings.settle()
    return drafts
