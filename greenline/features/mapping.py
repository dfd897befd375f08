"""Reads one entry of any dialect by the meaning of its fields."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from greenline.features import values
from greenline.features.commands import Trust, all_of, command_in
from greenline.features.feature import Feature
from greenline.features.fields import (
    STATE_WORDS,
    by_meaning,
    folded,
    meaning_of,
    misspelling_of,
    says_nothing,
    state_named,
)
from greenline.features.source import Entry, Findings, shown

_TRUST = {"command": Trust.COMMAND, "verification": Trust.EITHER, "criteria": Trust.PROSE, "steps": Trust.PROSE}
_HEADINGS = {"criteria": "Acceptance", "steps": "Steps", "subtasks": "Subtasks"}
_WORDED = ("behavior", "title", "text", "criteria", "steps", "subtasks")
_GRAVE = ("behavior", "command", "verification", "depends_on", "holdout")  # if misspelt, in any dialect
_SIMPLE = [name for name in values.READERS if name not in ("id", "behavior", "depends_on")]
# Other tools use these names for other things: a `scope` may be a team, and a `model` a table.
_OURS: dict[str, Callable[[Any], object]] = {
    "scope": lambda globs: all(re.fullmatch(r"\S*[/*.]\S*(?<!\w\.)", glob) for glob in globs),
    "model": lambda name: re.fullmatch(r"[\w-]+:\S+", name),
    "flow": lambda name: re.fullmatch(r"[a-z0-9_./-]+", name),
    "proof": lambda _: False,
    "parts": lambda _: False,
    "requested": lambda _: False,
}
_ISSUE_LINKS = re.compile(r"(?:depends[ -]on|blocked[ -]by|requires)\W{1,6}?((?:#\d+(?:[\s,&*-]|and)*+)+)", re.I)
_NOISE = re.compile(r"https?://\S+|\d{4}-\d\d-\d\d[T ][\d:.+Z-]+|")  # addresses and times, of which exports are full
_MOST_FURTHER_TEXT = 6000


class Draft:
    """A feature whose id may still be missing, and whose dependencies are still as they were typed."""

    def __init__(self, entry: Entry, findings: Findings) -> None:
        self.entry, self._findings = entry, findings
        results = values.results(entry) if "behavior" in entry else {}
        self._keys = by_meaning(tuple(key for key in entry if key not in results))
        self.is_native = "behavior" in self._keys
        is_githubs = "node_id" in entry or str(entry.get("id", "I_")).startswith(("I_", "MD"))
        self._is_issue = "number" in entry and "title" in entry and is_githubs
        self._used: set[str] = set()
        self._prose: dict[str, list[str]] = {}
        self.id: str | None = None
        self.title = ""
        self.id = self._first("id")
        self.is_nameless = not self.id
        texts = self._texts()
        self.title = texts[0].partition("\n")[0] if texts else ""
        self.fields: dict[str, Any] = {"verification": self._verification(), **results}
        for name in _SIMPLE:
            if name in self._keys and (found := self._first(name)) is not None:
                self.fields[name] = found
        self._state()
        self.is_archived = not self.is_native and any(
            self._read(key, values.flag, False) for key, _ in self._take("archived")
        )
        self.needs = self._links("depends_on")  # each with the key that holds it
        self.waits = self._links("blocked_by")  # ids, or a blocker in words
        self.mentions = self._mentions() + [name for _, name in self._links("issue_links")]  # the list may lack these
        if self._is_issue:
            self.mentions += [name for _, name in self.waits if name.isdigit()]
            self.waits = [(key, name) for key, name in self.waits if not name.isdigit()]
        self.subtasks = self._subtasks()
        sections = [f"{_HEADINGS[name]}:\n" + "\n".join(items) for name, items in self._prose.items()]
        self.fields["behavior"] = "\n\n".join([*texts, *sections])

    @property
    def label(self) -> str:
        return self.id or (shown(self.title) if self.title else "this feature")

    def feature(self) -> Feature:
        unknown = {k: v for k, v in self.entry.items() if k not in self._used and k not in Feature.model_fields}
        fields = {**values.storable(unknown), **self.fields, "id": self.id}
        for name, aside in values.YIELDING.items():
            if name in self.entry and name not in self._used and name not in self.fields:
                fields[f"{name}_in_list"] = values.storable(self.entry[name])
            if aside in self.fields:
                fields[name] = fields.pop(aside)
        return Feature.model_validate(fields)

    def _take(self, meaning: str) -> Iterator[tuple[str, Any]]:
        """The filled fields of one meaning. Beside the native name, others are just unknown fields."""
        keys = self._keys.get(meaning, ())
        for key in [meaning] if self.is_native and meaning in keys else keys:
            self._used.add(key)
            if not values.is_empty(self.entry[key]):
                yield key, self.entry[key]

    def _read(self, key: str, reader: Callable[[Any], Any], strict: bool = True) -> Any:
        try:
            return reader(self.entry[key])
        except ValueError as expected:
            line = self.entry.line_of(key)
            if strict:
                self._findings.fault(line, f"`{key}` of {self.label} must be {expected}, not {shown(self.entry[key])}.")
            elif meaning_of(key) not in _OURS:
                self._findings.warn(line, f"`{key}` was ignored, as it is not {expected}.", self.label)
            return None

    def _first(self, name: str) -> Any:
        if name == "id" and self._is_issue:  # GitHub's own `id` is a code that nobody types
            self._used.update(("id", "number"))
            return self._read("number", values.name)
        for key, _ in self._take(name):
            meant = self.is_native and folded(key) == folded(name)
            found = self._read(key, values.READERS[name], strict=meant or name in ("id", "holdout"))
            if found is None and not meant:
                self._used.discard(key)
            return found if found is None or meant or name not in _OURS or _OURS[name](found) else None
        return None

    def _texts(self) -> list[str]:
        meanings = ["behavior"] if self.is_native else ["title", "text"]
        found = [
            self._read(key, values.lines) if meaning != "text" else "\n".join(_flattened(value))
            for meaning in meanings
            for key, value in self._take(meaning)
        ]
        if self.is_native and not found:  # an empty `behavior` beside a title
            found = ["\n".join(_flattened(value)) for name in ("title", "text") for _, value in self._take(name)]
        return list(dict.fromkeys("?" if text is None else text for text in found if text != ""))

    def _verification(self) -> str | None:
        """The commands of the field that is most surely meant for them. Prose joins the behaviour."""
        chosen: list[str] = []
        own = self.is_native and "verification" in self.entry
        for meaning, trust in _TRUST.items():
            if meaning not in self._keys or (own and meaning != "verification"):
                continue
            found: list[str] = []
            for key, value in list(self._take(meaning)):
                commands, prose = self._sorted(key, value, trust)
                if meaning == "steps" and (prose or folded(key) == "steps"):  # a walk-through proves nothing
                    commands, prose = [], list(_flattened(value))
                if self.is_native and trust == Trust.PROSE:  # it stays in the list, as the user wrote it
                    self._used.discard(key)
                else:
                    self._add_prose("steps" if meaning == "steps" else "criteria", prose + commands * bool(chosen))
                found += commands
            chosen = chosen or found
        command = all_of(chosen or ([] if self.is_native else self._commands_in_text()))
        if command and len(command) > values.MAX_COMMAND:
            limit = f"{values.MAX_COMMAND:,} characters, which is the limit. Put it in a script"
            self._findings.fault(self.entry.line_of(), f"the command of {self.label} is longer than {limit}.")
        return command

    def _sorted(self, key: str, value: Any, trust: Trust) -> tuple[list[str], list[str]]:
        commands, prose = split_commands(value, trust)
        if trust > Trust.PROSE and folded(key) not in ("test", "check"):
            line = self.entry.line_of
            if any(isinstance(item, int | float) for item in (value if isinstance(value, list) else [value])):
                self._findings.fault(
                    line(key), f"`{key}` of {self.label} must be a command in quotes, not {shown(value)}."
                )
            elif prose and not commands:
                cure = "so it is never run, and a test will be written. If it is a command, put backticks around it."
                self._findings.warn(line(key), f"`{key}` reads as prose, {cure}", self.label)
        return commands, prose

    def _commands_in_text(self) -> list[str]:
        """An issue's text may give its command under a label such as "Verify"."""
        return [
            command
            for key, value in self._labelled("verif|validat|test|check", "command", "verification")
            if (command := command_in(value, Trust.EITHER if value[:1] == "`" and key[:5] == "verif" else Trust.PROSE))
        ]

    def _labelled(self, sign: str, *meanings: str) -> Iterator[tuple[str, str]]:
        for text in (self.entry[key] for meaning in ("text", "criteria") for key in self._keys.get(meaning, ())):
            if isinstance(text, str) and re.search(sign, text, re.IGNORECASE):
                from greenline.features.formats.markdown_text import blocks, labelled

                yield from (
                    (key, each) for key, found, _ in labelled(blocks(values.text(text)), meanings) for each in found
                )

    def _add_prose(self, meaning: str, items: list[str]) -> None:
        if items:
            self._prose.setdefault(meaning, []).extend(item if item[:2] == "- " else f"- {item}" for item in items)

    def _state(self) -> None:
        state = None
        for key, value in self._take("state"):
            word = str(value) if isinstance(value, bool | int | str) else ""
            state = state_named(word) or state_named(re.split(r"[(:;,]| [-–—] ", word)[0] or "?")
            if state == "blocked" and folded(word) != "blocked":
                self.fields.setdefault("blocker", f"the list says: {values.text(word)}")
            elif state is None:
                self._unknown_state(key, word)
            break
        if not (self.is_native and "state" in self.entry):
            for key, _ in self._take("done"):
                done = self._read(key, values.flag, strict=folded(key) == "passes")
                if done is not None:
                    state = "passing" if done else None if state == "passing" else state
                    break
        labels = _flattened(self.entry.get("labels")) if state == "passing" or self._is_issue else ()
        for word in (*(str(value) for _, value in self._take("resolution")), *labels):
            if state_named(word) == "blocked":
                state, said = "blocked", f"the list says: {values.text(word)}"
                self.fields["blocker"] = "the issue was closed as not planned" if folded(word) == "notplanned" else said
        self.fields["state"] = state or "not_started"

    def _unknown_state(self, key: str, word: str) -> None:
        line, value = self.entry.line_of(key), shown(self.entry[key])
        if not word or (self.is_native and folded(key) == "state"):
            near = self._findings.suggestion(word, STATE_WORDS)
            cure = "Use not_started, active, passing or blocked."
            self._findings.fault(line, f"`{key}` of {self.label} is {value}, which is no state{near}. {cure}")
        else:
            self._findings.warn(line, f"the state {value} is unknown, and counts as not started.", self.label)

    def _links(self, meaning: str) -> list[tuple[str, str]]:
        return [(key, name) for key, _ in self._take(meaning) for name in self._read(key, values.names) or ()]

    def _mentions(self) -> list[str]:
        body = self.entry.get("body")
        links = _ISSUE_LINKS.findall(body) if isinstance(body, str) and not self.is_native else []
        links += [value for _, value in self._labelled(r"#\d", "depends_on", "blocked_by") if self._is_issue]
        return [number for link in links for number in re.findall(r"#(\d+)", link)]

    def _subtasks(self) -> list[str]:
        """Folds them into the behaviour, and returns their ids."""
        ids = []
        for _, value in () if self.is_native else self._take("subtasks"):
            for subtask in value if isinstance(value, list) else [value]:
                self._add_prose("subtasks", list(filter(None, [": ".join(_flattened(subtask))])))
                if isinstance(subtask, dict) and isinstance(subtask.get("id"), str | int):
                    ids.append(str(subtask["id"]))
        return ids

    def check(self) -> None:
        """Names the slips of a person's hand: a field twice, a misspelt field, no behaviour."""
        line, described = self.entry.line_of, bool(self.title)
        for key in self.entry.repeated:
            if meaning_of(key):
                self._findings.fault(line(key), f"{self.label} has `{key}` twice. Remove one, or start a new feature.")
        if "pull_request" in self.entry:
            return self._findings.warn(line(), "left out, as a pull request is no task.", self.label)
        if "parallel_group" in self.entry:
            self._findings.warn(line(), "`parallel_group` orders only the starts. To make one wait, use `depends_on`.")
        for key in self._keys.get(None, ()):
            if not (self.is_native or self._is_issue or values.is_empty(self.entry[key])):
                self._findings.warn(
                    line(key), "no fields that Greenline knows, so agents get them as text.", f"`{key}`"
                )
            meant = misspelling_of(key)
            meaning = meant and meaning_of(meant)
            if not meaning or meaning in self._keys or (meaning == "command" and self.fields["verification"]):
                continue
            text = f"`{key}`, which is no field (did you mean {meant}?)"
            if meaning in _GRAVE or (not described if meaning in _WORDED else self.is_native):
                self._findings.fault(line(key), f"{self.label} has {text}. Correct it, or give it another name.")
                described = described or meaning in _WORDED
            else:
                self._findings.warn(line(key), f"has {text}.", self.label)
        if not described:
            self._findings.fault(line(), f"{self.label} does not say what to build. Give it a `behavior`.")


def further_text(feature: Feature) -> str:
    """What an entry says in fields that Greenline does not use itself."""
    said = ((key.removesuffix("_in_list"), value) for key, value in (feature.model_extra or {}).items())
    texts = ((key, "\n".join(text for text in _flattened(value) if not _NOISE.fullmatch(text))) for key, value in said)
    told = [(f"{key}:\n{text}", meaning_of(key)) for key, text in texts if text]
    other = "\n\n".join(text for text, meaning in told if meaning in (None, "parent"))[:_MOST_FURTHER_TEXT]
    return "\n\n".join(filter(None, [*(text for text, meaning in told if meaning in _WORDED), other]))


def split_commands(value: Any, trust: Trust) -> tuple[list[str], list[str]]:
    """The commands and the prose in a field, which may hold text, a list, or objects such as {text, testCommand}."""
    if isinstance(value, str):
        text = values.text(value)
        command = None if says_nothing(text) else command_in(text, trust)
        return ([command], []) if command else ([], [] if says_nothing(text) else [text])
    parts: list[tuple[list[str], list[str]]] = []
    if isinstance(value, list):
        parts = [split_commands(item, trust) for item in value]
    elif isinstance(value, dict):
        for key, item in value.items():
            meaning = meaning_of(key)
            if meaning in ("command", "verification") or (meaning is None and isinstance(item, list | dict)):
                parts.append(split_commands(item, _TRUST.get(meaning or "", Trust.PROSE)))
            elif meaning in _WORDED:
                parts.append(([], list(_flattened(item))))
        parts = parts or [
            ([], [f"{values.text(key)}: {text}" for key, item in value.items() for text in _flattened(item)])
        ]
    return [command for commands, _ in parts for command in commands], [text for _, prose in parts for text in prose]


def _flattened(value: Any) -> Iterator[str]:
    """The words in a value, without the ids, states and dates of objects in it."""
    if isinstance(value, dict):
        worded = [item for key, item in value.items() if meaning_of(key) in ("behavior", "title", "text", *_TRUST)]
        value = worded or list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _flattened(item)
    elif value is not None and not isinstance(value, bool) and (text := values.text(value)):
        yield text
