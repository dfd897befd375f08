"""Measures a change: its size, the complexity of the functions that it touches, and what the project's linter finds."""

import asyncio
import re
import shlex
from typing import Any

from greenline.bus.dossier import Dossier
from greenline.gate.context import GateContext
from greenline.git.store import Change, Store
from greenline.project_files import is_test_file

_MOST_FILES = 100
_LARGEST = 300_000
_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.M)
_PYTHON, _SCRIPT = (".py", ".pyi"), (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx")
# A linter's command, the files that it reads, the names of its own settings, and its section in a shared file.
_LINTERS = (
    ("ruff check --no-cache --force-exclude --output-format concise", _PYTHON, r"\.?ruff\.toml", b"[tool.ruff"),
    ("flake8", _PYTHON, r"\.flake8", b"[flake8]"),
    ("eslint", _SCRIPT, r"eslint\.config\.\w+|\.eslintrc(\.\w+)?", b'"eslintConfig"'),
)
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json")


async def measured(gate: GateContext, feature: str, dossier: Dossier) -> Dossier:
    """The dossier with its work's figures under "quality". They inform, and never decide what lands."""
    assert dossier.base and dossier.work
    store, base, work = gate.store, dossier.base.commit, dossier.work.commit
    rows = [row.split("\t", 2) for row in (await store.git("diff-tree", "-r", "--numstat", base, work)).splitlines()]
    changes = [change for change in await store.changes(base, work) if change.new and change.new.mode[:3] == "100"]
    lines = _AddedLines(store, changes[:_MOST_FILES])
    functions = await _functions(store, lines)
    worst = max(functions, default=(None, None))
    quality = {
        "commit": work,
        "files": len(rows),
        "added": sum(int(row[0]) for row in rows if row[0].isdigit()),
        "removed": sum(int(row[1]) for row in rows if row[1].isdigit()),
        "functions": len(functions),
        "max_complexity": worst[0],
        "most_complex": worst[1],
        "lint": await _lint(gate, feature, base, work, lines),
    }
    return dossier.but(data=dossier.data | {"quality": quality})


class _AddedLines:
    def __init__(self, store: Store, changes: list[Change]) -> None:
        self._store, self.changes = store, {change.path: change for change in changes}
        self._spans: dict[str, list[range]] = {}

    async def touch(self, path: str, first: int, last: int) -> bool:
        _, old, new = self.changes[path]
        if not (old and new):
            return True
        if path not in self._spans:
            hunks = _HUNK.findall((await self._store.git.run("diff", "-U0", old.id, new.id)).stdout)
            self._spans[path] = [range(int(at), int(at) + int(count or 1)) for at, count in hunks]
        return any(span and span.start <= last and first < span.stop for span in self._spans[path])


async def _functions(store: Store, lines: _AddedLines) -> list[tuple[int, str]]:
    found = []
    for path, _, new in lines.changes.values():
        if new and not is_test_file(path) and await asyncio.to_thread(_is_code, path):
            source = (await store.git.run("cat-file", "blob", new.id)).stdout
            for each in await asyncio.to_thread(_analyse, path, source) if len(source) <= _LARGEST else ():
                if await lines.touch(path, each.start_line, each.end_line):
                    found.append((each.cyclomatic_complexity, f"{path}:{each.name}"))
    return found


def _is_code(path: str) -> bool:
    import lizard

    return lizard.get_reader_for(path) is not None


def _analyse(path: str, source: bytes) -> list[Any]:
    import lizard

    try:
        return list(lizard.analyze_file.analyze_source_code(path, source.decode("utf-8-sig", "replace")).function_list)
    except Exception:  # lizard's readers are heuristic, and a file that trips one has still been verified
        return []


async def _lint(gate: GateContext, feature: str, base: str, work: str, lines: _AddedLines) -> dict[str, Any] | None:
    command = gate.settings.lint or await _usual_linter(gate.store, base, list(lines.changes))
    if not command:
        return None
    # A figure is not worth further tries, which a linter that is not installed would cost for every feature.
    with_path = f"PATH=$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH\n{command}"
    result = await gate.runner.run_once(gate.settings, work, with_path, "lint", feature)
    if result.fault or result.exit_code in (126, 127):
        return None
    places = _places(result.output, list(lines.changes))
    findings = sum([await lines.touch(path, line, line) for path, line in places])
    return {"command": command, "exit_code": result.exit_code, "findings": findings}


async def _usual_linter(store: Store, base: str, paths: list[str]) -> str | None:
    candidates = [linter for linter in _LINTERS if any(path.endswith(linter[1]) for path in paths)]
    if not candidates:
        return None
    names = (await store.git("ls-tree", "--name-only", base)).splitlines()
    shared = b"".join([await store.git.read(base, name) or b"" for name in _SHARED_SETTINGS if name in names])
    for command, endings, own, section in candidates:
        if section in shared or any(re.fullmatch(own, name) for name in names):
            return f"{command} {shlex.join(f'./{path}' for path in paths if path.endswith(endings))}"
    return None


def _places(output: str, paths: list[str]) -> list[tuple[str, int]]:
    """Each `path:line` of a changed file, and each `line:column` listed under one's name."""
    if not paths:
        return []
    names = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    inline, heading = re.compile(rf"(?:^|\s)(?:\./|/\S*?/)?({names})[:(](\d+)"), re.compile(rf"(?:^|/)({names})$")
    places, under = [], None
    for line in re.sub(r"\x1b\[[0-9;]*m", "", output).splitlines():
        if found := inline.search(line):
            places.append((found[1], int(found[2])))
        elif found := re.match(r"\s+(\d+):\d+\s", line):
            places += [(under, int(found[1]))] if under else []
        else:
            under = (found := heading.search(line)) and found[1]
    return places
