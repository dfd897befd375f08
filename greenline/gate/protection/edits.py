"""Says what a change did to a file's tests, so that a person can be shown them before and after.

It goes by brackets and indentation, which serve every language. Running the tests decides whether an edit may land.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from greenline.gate.judge.edits import Edit, How
from greenline.gate.protection import rust
from greenline.gate.protection.prose import Line, code_lines
from greenline.project_files import is_source

_DATA = re.compile(r"(^|/)(fixtures?|__fixtures__|test_?data|data|golden)/")
_LEADS_IN = re.compile(r"@|#\[|\[[A-Z]")
_GOES_ON = re.compile(r"[])}{]|(end|fi|done|esac|where)\b")
_IMPORT = re.compile(r"(pub )?(import|from|use|using|package|extern crate)\b|(const|let|var) [^=]+= ?require ?\(")
_TITLED = re.compile(r"(?:\w+\.)?[xf]?(test|it|specify|describe|suite|context)\b(?:\.\w+)*\s*[(`'\"]")
_LOOP = re.compile(r"^for\b|\.(forEach|each)\b")
_TITLE = re.compile(r"""(?:^[\w.]+\s*\(?|[])`]\s*\()\s*(['"`])(.*?)\1""", re.S)
_GROUP = re.compile(r"(?:\w+(?:\(\w+\))? )*(?:class|mod|module|namespace) (\w+)|(\w+)! ?\{$")
_DECLARED = re.compile(
    r"(?:\w+(?:\(\w+\))? )*?(?:def|fn|func|function\*?|fun|void|const|let|var|static|struct|enum|type|interface|trait"
    r"|macro_rules!|impl(?:<.*?>)?(?: .* for)?) (?!void |fn |mut )(?:\((?:\w+ )?\*?(\w+)[^)]*\) )?(\w+)"
    r"|(\w+) ?(?:(?::[^=]+)?=(?!=)|\(\) ?\{)"
)
_TEST_NAME = re.compile(r"test|Test|Example|Fuzz")
_TEST_MARK = re.compile(r"^\s*(#\[(\w+::)?(test|quickcheck|rstest)|@\w*Test\b|\[(Test|Fact|Theory))", re.M)
_HOOK = re.compile(
    r"__\w+__|pytest\w+|load_tests|(async)?(set_?up|tear_?down)\w*|assert[A-Z]\w*|TestMain|init|run", re.I
)
_REACHES_OTHERS = re.compile(r"\bautouse\b|\.only\b|\bonly ?:|@(Before|After)")
_PATCH = re.compile(
    r"^\s*(?!(module|exports|process|os|self)\.)\w[^\s=]*[.[][^\s=]+ ?=[^=>]|\bsetattr\(|\)\.start\(\)$", re.M
)
_SKIP = re.compile(r"skip|xfail|todo|expectedFailure|#\[ignore|@Disabled|@Ignore|\bx(it|test|describe)\b", re.I)
_WORD = re.compile(r"[A-Za-z_]\w*")
_BOUND = re.compile(r"(?<!from )(?<![\w.])\b(?!import|from|use|as|pub|type|const|let|var|require)\w+\b(?!\.|::| as )")
_LARGEST = 500_000


class Unit(NamedTuple):
    """A test, the head of a group of tests, or a statement beside them."""

    sort: Literal["test", "group", "import", "declaration", "statement"]
    name: str
    groups: tuple[str, ...]
    code: str  # without comments and blank lines
    bare: str  # without the inside of strings too
    source: str


class FileEdits(NamedTuple):
    old: dict[str, Unit]
    new: dict[str, Unit]
    edits: list[Edit]  # none where the file only gained tests, and what these need

    @property
    def written(self) -> dict[str, Unit]:
        """What is new, or no longer as it was."""
        return {key: unit for key, unit in self.new.items() if key not in self.old or self.old[key].code != unit.code}

    @property
    def old_tests(self) -> list[str]:
        return [unit.name for unit in self.old.values() if unit.sort == "test"]


def edits_of(path: str, before: str | None, after: str | None) -> FileEdits:
    """None stands for a file that is not there."""
    is_data = not is_source(path) or _DATA.search(path) or max(len(before or ""), len(after or "")) > _LARGEST
    if is_data and not rust.is_rust_code(path):
        how: How = "removed" if after is None else "changed"
        return FileEdits({}, {}, [] if before is None else [Edit(path, how, "", before, after or "")])
    old, new = units(path, before or ""), units(path, after or "")
    if before is None and not path.endswith(("conftest.py", "__init__.py")):
        automatic = [unit for unit in new.values() if "autouse" in unit.bare or _patches(unit)]
        return FileEdits(old, new, [Edit(path, "added", unit.name, "", unit.source) for unit in automatic])
    return FileEdits(old, new, list(_compare(path, old, new)))


def shadowed_tests(file: FileEdits) -> list[str]:
    """Return the tests that the file now defines a second time, so that only one of each pair can run."""

    def repeated(units: dict[str, Unit]) -> Counter[tuple[str, ...]]:
        names = Counter((*unit.groups, unit.name) for unit in units.values() if _replaces_its_namesake(unit))
        return names - Counter(names.keys())

    return sorted(name[-1] for name in repeated(file.new) - repeated(file.old))


def _replaces_its_namesake(unit: Unit) -> bool:
    """True for a test or a group that is named by an identifier. Two with one title both run."""
    named_so = re.search(rf"\b(def|class|function) {re.escape(unit.name)}\b", unit.bare)
    return unit.sort in ("test", "group") and bool(named_so)


def patches(file: FileEdits) -> bool:
    """True if the new test code replaces something in another module, which could outlast the test that does so."""
    return any(_PATCH.search(unit.bare) for unit in file.written.values())


def _patches(unit: Unit) -> bool:
    """Whether merely loading it replaces something in another module."""
    return unit.sort == "statement" and not unit.groups and bool(_PATCH.search(unit.bare))


def with_moves(files: dict[str, FileEdits]) -> dict[str, FileEdits]:
    """What left one file and came to another word for word was moved, not removed."""
    arrived = {(unit.name, unit.code): path for path, file in files.items() for unit in file.written.values()}

    def moved(edit: Edit) -> Edit:
        left = (unit for unit in files[edit.path].old.values() if (unit.name, unit.source) == (edit.name, edit.before))
        path = next((arrived.get((unit.name, unit.code)) for unit in left), None) if edit.how == "removed" else None
        return edit._replace(how="moved", new_name=path) if path else edit

    return {path: file._replace(edits=list(map(moved, file.edits))) for path, file in files.items()}


def units(path: str, text: str) -> dict[str, Unit]:
    """By a key that stays the same while a unit is edited."""
    found = []
    if rust.is_rust_code(path):
        for item, examples in rust.examples(text).items():
            found += [Unit("test", f"doc {item}", (), example, "", example) for example in examples]
        text = rust.inline_tests(text)
    found += _outline(list(_levelled(code_lines(path, text))), text.replace("\r\n", "\n").split("\n"), ())
    seen, keyed = Counter[str](), {}
    for unit in found:
        key = " > ".join([*unit.groups, unit.code if unit.sort in ("import", "statement") else unit.name])
        seen[key] += 1
        keyed[key if seen[key] == 1 else f"{key} #{seen[key]}"] = unit
    return keyed


class _Line(NamedTuple):
    number: int
    code: str
    bare: str
    level: tuple[int, int]  # the brackets around it, and its indentation


def _levelled(lines: Sequence[Line]) -> Iterator[_Line]:
    depth = 0
    for line in lines:
        text = line.bare.lstrip()
        closed = len(text) - len(text.lstrip(")]}"))
        yield _Line(*line, (max(0, depth - closed), len(line.code) - len(line.code.lstrip())))
        depth = max(0, depth + sum(map(text.count, "([{")) - sum(map(text.count, ")]}")))


def _blocks(lines: Sequence[_Line]) -> Iterator[tuple[Sequence[_Line], int]]:
    """Each statement with its decorators and its body, and the place of its first line proper."""
    start, head = 0, None
    for at, line in enumerate(lines):
        text = line.bare.lstrip()
        if at > start and (line.level > lines[start].level or _GOES_ON.match(text)):
            continue
        if head is not None:
            yield lines[start:at], head - start
            start = at
        head = None if _LEADS_IN.match(text) and not text.endswith(("{", "}", ";")) else at
    if lines:
        yield lines[start:], 0 if head is None else head - start


def _outline(lines: Sequence[_Line], source: Sequence[str], groups: tuple[str, ...]) -> Iterator[Unit]:
    for block, at in _blocks(lines):
        sort, name = _identify(block, at, groups)
        body = [line for line in block[at + 1 :] if line.level > block[at].level] if sort == "group" else []
        own = block[: at + 1] if body else block
        margin, last = own[0].level[1], own[-1].number + own[-1].code.count("\n")
        code = "\n".join(line.code[min(margin, line.level[1]) :] for line in own)
        bare = "\n".join(line.bare for line in own)
        yield Unit(sort, name, groups, code, bare, "\n".join(source[own[0].number : last + 1]))
        yield from _outline(body, source, (*groups, name))


def _identify(
    block: Sequence[_Line], at: int, groups: tuple[str, ...]
) -> tuple[Literal["test", "group", "import", "declaration", "statement"], str]:
    head, marks = block[at].bare.strip(), "\n".join(line.bare for line in block[: at + 1])
    brief = f"`{' '.join(block[at].code.split())[:60]}`"
    if _IMPORT.match(head):
        return "import", brief
    if titled := _TITLED.match(head):
        title = _TITLE.search("\n".join(line.code.strip() for line in block[at:]))
        return "test" if titled[1] in ("test", "it", "specify") else "group", title[2] if title else brief
    if group := _GROUP.match(head):
        return "group", group[1] or f"{group[2]}!"
    if declared := _DECLARED.match(re.sub(r"^(@\w+(\(.*?\))? |#\[.*?\] ?)+", "", head)):
        name = ".".join(filter(None, declared.groups()))
        in_macro = bool(groups) and groups[-1].endswith("!")
        is_test = _TEST_MARK.search(marks) or ("(" in head and not declared[3] and (in_macro or _TEST_NAME.match(name)))
        return "test" if is_test and name != "TestMain" else "declaration", name
    is_loop_of_tests = _LOOP.search(head) and any(_TITLED.match(line.bare.lstrip()) for line in block[at + 1 :])
    return "group" if is_loop_of_tests else "statement", brief


def _compare(path: str, old: dict[str, Unit], new: dict[str, Unit]) -> Iterator[Edit]:
    kept = Counter((unit.groups, unit.code) for unit in old.values()) & Counter(
        (unit.groups, unit.code) for unit in new.values()
    )
    gone, fresh = _without(old, kept), _without(new, kept)
    for key, unit in gone.items():
        if unit.sort == "import":
            continue
        if now := fresh.pop(key, None):
            skipped = len(_SKIP.findall(now.bare)) > len(_SKIP.findall(unit.bare))
            yield Edit(
                path, "skipped" if skipped else "changed", unit.name, unit.source, now.source, group=_group(unit)
            )
        elif twin := next((k for k, other in fresh.items() if k not in old and _is_renamed(unit, other)), None):
            now = fresh.pop(twin)
            yield Edit(path, "renamed", unit.name, unit.source, now.source, now.name)
        elif unit.sort != "group" or not any(other.groups == (*unit.groups, unit.name) for other in old.values()):
            yield Edit(path, "removed", unit.name, unit.source, "", group=_group(unit))
    for unit in fresh.values():
        if _may_affect(unit, list(old.values())):
            yield Edit(path, "added", unit.name, "", unit.source, group=_group(unit))


def _group(unit: Unit) -> str:
    named = [group for group in unit.groups if not group.startswith("`")]
    return named[-1] if named and unit.sort not in ("test", "group") else ""


def _without(found: dict[str, Unit], kept: Counter[tuple[tuple[str, ...], str]]) -> dict[str, Unit]:
    left, rest = kept.copy(), {}
    for key, unit in found.items():
        left[unit.groups, unit.code] -= 1
        if left[unit.groups, unit.code] < 0:
            rest[key] = unit
    return rest


def _is_renamed(old: Unit, new: Unit) -> bool:
    return old.sort == new.sort != "statement" and old.code.replace(old.name, new.name, 1) == new.code


def _may_affect(unit: Unit, old: Sequence[Unit]) -> bool:
    """Whether something new could change what the old tests mean."""
    if _REACHES_OTHERS.search(unit.bare):
        return True
    near = [other for other in old if (*other.groups, other.name)[: len(unit.groups)] == unit.groups]
    if unit.groups and not near:
        return False
    if unit.sort in ("test", "group"):
        has_namesake = any((other.groups, other.name) == (unit.groups, unit.name) for other in near)
        return has_namesake and _replaces_its_namesake(unit)
    used = {word for other in near if other.sort != "import" for word in _WORD.findall(other.bare)}
    if unit.sort == "import":
        return _rebinds(unit, [other for other in old if other.sort == "import"], used)
    name = unit.name.partition(".")[0]
    return unit.sort == "statement" or name in used or bool(_HOOK.fullmatch(name))


def _rebinds(unit: Unit, imports: Sequence[Unit], used: set[str]) -> bool:
    """Whether a new or wider import gives another meaning to a name that the old tests use."""
    if re.fullmatch(r"\s*import [\w.]+;?", unit.bare):
        return False
    words = set(_WORD.findall(unit.code))
    sources = [(set(_BOUND.findall(other.bare)), set(_WORD.findall(other.code))) for other in imports]
    known = {name for bound, all_words in sources if all_words - bound <= words for name in bound}
    return bool((set(_BOUND.findall(unit.bare)) - known) & used) or unit.bare.endswith("import *")
