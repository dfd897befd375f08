"""Signs of risk that a diff shows by itself. None of them holds work up: each becomes a `review` line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from greenline.errors import named
from greenline.gate.judge.dependencies import dependencies_in
from greenline.gate.judge.risk import Sort
from greenline.project_files import is_source

_LARGE, _VERY_LARGE = 300, 1000  # changed lines outside the tests
_NOT_COUNTED = (".lock", "-lock.json", "-lock.yaml", "go.sum", ".md", ".rst")
_QUOTED = 100
_AGENTS_RULES = re.compile(
    r"(^|/)((AGENTS|CLAUDE|GEMINI|CONVENTIONS)(\.\w+)?\.md$|\.(cursor|windsurf|cline)rules|\.cursor/rules/|\.claude/"
    r"|\.github/(copilot-instructions\.md$|instructions/))"
)
_MIGRATION = re.compile(r"(^|/)(migrations?|migrate|alembic/versions)/(?!__init__\.py$|.*\.md$)")
_CHECKERS_SETTINGS = re.compile(
    r"(^|/)(\.?ruff\.toml|\.flake8|\.?mypy\.ini|\.?pylintrc|pyrightconfig\.json|\.eslint\w+(\.\w+)?|eslint\.config\.\w+"
    r"|tsconfig[\w.]*\.json|biome\.jsonc?|\.golangci\.\w+|\.?clippy\.toml|\.rubocop\.yml|pyproject\.toml|setup\.cfg)$"
)
_LOOSENS_SETTINGS = re.compile(
    r"""^["']?([\w-]*(ignore|exclude|disable)[\w-]*["']?\s*[=:](?!\s*false)"""
    r"""|(strict\w*|no[A-Z]\w+|(disallow|check|warn)_\w+)["']?\s*[=:]\s*[Ff]alse|[\w@/-]+["']?\s*:\s*["']off["'])"""
)
_SILENCES_A_FILE = re.compile(
    r"#\s*(ruff|flake8):\s*noqa|#\s*mypy:\s*(ignore-errors|disable)|^#\s*(type:\s*ignore|pylint:\s*(skip-file|disable))"
    r"|#\s*pyright:\s*(basic|report\w+=false)|@ts-nocheck|/\*\s*eslint-disable(?!-)|#!\[allow\(|^//\s*nolint"
)
_SILENCES_A_LINE = re.compile(
    r"#\s*(noqa|nosec|(type|pyright):\s*ignore|pylint:\s*disable|rubocop:disable)|@ts-(ignore|expect-error)"
    r"|eslint-disable-|#\[allow\(|//\s*nolint|@SuppressWarnings"
)
_PUBLIC_NAME = {
    (".py",): r"^(?: {4})?(?:async def|def|class) ([A-Za-z]\w*)",
    (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx"): r"^(?:export (?:default |async |abstract )*"
    r"(?:function\*?|class|const|let|interface|type|enum) |(?:module\.)?exports\.)([\w$]+)",
    (".go",): r"^(?:func(?: \([^)]*\))?|type|var|const) ([A-Z]\w*)",
    (".rs",): r"^\s*pub (?:async |const |unsafe )*(?:fn|struct|enum|trait|type|const|static) (\w+)",
    (".rb",): r"^\s*(?:def (?:self\.)?|class |module )([A-Za-z]\w*)",
    (".java", ".cs", ".php"): r"^\s*public [^=;(]*?(\w+)\s*(?:\(|\{|$)",
}


class ChangedFile(NamedTuple):
    path: str
    before: str  # empty for a new file
    after: str
    is_test: bool = False

    @property
    def added(self) -> list[str]:
        return _only_in(self.after, self.before)

    @property
    def removed(self) -> list[str]:
        return _only_in(self.before, self.after)


class Sign(NamedTuple):
    sort: Sort
    line: str


def signs_in(files: Sequence[ChangedFile]) -> list[Sign]:
    texts = [file for file in files if "\0" not in file.before + file.after]
    own = [file for file in texts if not file.is_test]
    return [
        *_edited_rules(own),
        *_checkers_switched_off(own),
        *_removed_names(own),
        *_migrations(own),
        *_new_dependencies(texts),
        *_size(own),
    ]


def public_names(path: str, text: str) -> set[str]:
    """Return the names that a source file offers to other code."""
    pattern = next((pattern for endings, pattern in _PUBLIC_NAME.items() if path.endswith(endings)), None)
    return set(re.findall(pattern, text, re.M)) if pattern else set()


def _only_in(text: str, other: str) -> list[str]:
    """Return the lines that `text` has more often than `other`. A line that only moved is not among them."""
    lines = Counter(map(str.strip, text.splitlines())) - Counter(map(str.strip, other.splitlines()))
    return [line for line in lines.elements() if line]


def _quoted(line: str) -> str:
    return f"`{line}`" if len(line) <= _QUOTED else f"`{line[:_QUOTED]}…`"


def _edited_rules(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    for file in (file for file in files if _AGENTS_RULES.search(file.path)):
        verb, lines = ("lost", file.removed) if file.removed else ("gained", file.added)
        if lines:
            yield Sign("agents' rules", f"{file.path}, which instructs agents, {verb} {_quoted(lines[0])}")


def _checkers_switched_off(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    for file in files:
        added = file.added
        if _CHECKERS_SETTINGS.search(file.path) and file.before:
            if lines := list(filter(_LOOSENS_SETTINGS.search, added)):
                yield Sign("checker off", f"{file.path} loosens a linter or a type checker: {_quoted(lines[0])}")
        elif not is_source(file.path):
            continue
        elif lines := list(filter(_SILENCES_A_FILE.search, added)):
            yield Sign("checker off", f"{file.path} switches a linter or a type checker off: {_quoted(lines[0])}")
        elif len(lines := list(filter(_SILENCES_A_LINE.search, added))) > _count(_SILENCES_A_LINE, file.removed):
            yield Sign("other", f"{file.path} silences a linter or a type checker in {_quoted(lines[0])}")


def _count(pattern: re.Pattern[str], lines: Sequence[str]) -> int:
    return sum(bool(pattern.search(line)) for line in lines)


def _removed_names(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    """A name that its file still mentions, as in an import or an alias, can still be reached there."""
    for file in files:
        gone = public_names(file.path, file.before) - set(re.findall(r"[\w$]+", file.after))
        if gone:
            yield Sign("removed name", f"{file.path} no longer offers {named([f'`{name}`' for name in gone])}")


def _migrations(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    migrations = [file for file in files if _MIGRATION.search(file.path)]
    if edited := [file.path for file in migrations if file.before]:
        yield Sign("migration", f"it changes a migration that may have been applied already: {named(edited)}")
    if new := [file.path for file in migrations if not file.before]:
        yield Sign("migration", f"it adds a migration: {named(new)}")


def _new_dependencies(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    known = {name for file in files for name in dependencies_in(file.path, file.before)}
    for file in files:
        if new := dependencies_in(file.path, file.after) - known:
            yield Sign("dependency", f"{file.path} gains a dependency: {', '.join(sorted(new))}")


def _size(files: Sequence[ChangedFile]) -> Iterator[Sign]:
    """Only code and settings count. A lock file is not read by people, and prose cannot break a program."""
    counted = [file for file in files if not file.path.endswith(_NOT_COUNTED)]
    lines = sum(len(file.added) + len(file.removed) for file in counted)
    if lines >= _LARGE:
        yield Sign("very large" if lines >= _VERY_LARGE else "large", f"it changes {lines:,} lines outside the tests")
