"""The parts of a project's manifests that decide what is tested and how. The rest, dependencies too, is free."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from greenline.gate.commands.trace import Trace, json_object
from greenline.git.store import Change

Parts = Iterator[tuple[str, Any]]

_MANIFEST = re.compile(
    r"(^|/)(pyproject\.toml|setup\.cfg|requirements[^/]*\.txt|package\.json|Cargo\.toml|go\.(mod|sum)|Pipfile|Gemfile"
    r"|pom\.xml|[^/]*[.-]lock(\.\w+)?)$"
)
_TEST_TOOLS = {"pytest", "coverage", "tox", "nox"}
_TASKS = {"hatch": "envs", "pdm": "scripts", "rye": "scripts", "pixi": "tasks", "poe": "tasks", "taskipy": "tasks"}
_INSTALLERS = {"uv", "poetry", "setuptools", *_TASKS}
_JS_SETTINGS = ("jest", "vitest", "mocha", "ava", "tap", "c8", "nyc", "config")
_JUDGING_PACKAGE = re.compile(r"jest|vitest|mocha|chai|expect|assert|pytest|pluggy|testify")
_ELSEWHERE = re.compile(r"file:|link:|portal:|npm:|[./]")


def is_manifest(path: str) -> bool:
    return bool(_MANIFEST.search(path))


def runner_sections(package_json: str) -> str:
    package = json_object(package_json)
    return json.dumps([package.get(name) for name in _JS_SETTINGS])


def changed_parts(change: Change, before: str, after: str, judges: Trace, tools: set[str], governs: bool) -> list[str]:
    """Unless the file `governs` existing tests, it may gain parts, though not change those it has."""
    read = _READERS.get(posixpath.basename(change.path))
    if read is None:
        return []
    old, new = ({k: v for k, v in read(change.path, text, judges, tools) if v is not None} for text in (before, after))
    asked_for = change.path in judges.absent
    may_add = not governs or (not change.old and read is _cargo)
    parts = sorted(part for part in {*old, *new} if old.get(part) != new.get(part))
    return [part for part in parts if part in old or not (may_add or (asked_for and _is_plain_script(part, new)))]


def _is_plain_script(part: str, parts: dict[str, Any]) -> bool:
    """A script that is not the `pre` or `post` hook of another."""
    return part.startswith("scripts.") and not any(
        part in (f"scripts.pre{n[8:]}", f"scripts.post{n[8:]}") for n in parts
    )


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _table(value: Any, *keys: str) -> dict[str, Any]:
    table = _at(value, *keys)
    return table if isinstance(table, dict) else {}


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {"unreadable": text}


def _test_tools(tools: set[str], text: str) -> set[str]:
    """Pytest's own settings may bring in coverage."""
    return _TEST_TOOLS & tools | ({"coverage"} if "pytest" in tools and "--cov" in text else set())


def _pyproject(path: str, text: str, judges: Trace, tools: set[str]) -> Parts:
    project = _toml(text)
    yield "text that is not TOML", project.get("unreadable")
    for tool in _test_tools(tools, text) | (judges.programs - _INSTALLERS):
        yield f"[tool.{tool}]", _at(project, "tool", tool)
    for tool, table in _TASKS.items():
        yield f"[tool.{tool}.{table}]", _at(project, "tool", tool, table) if tool.removesuffix("ipy") in tools else None
    yield "its pytest plugins", _at(project, "project", "entry-points", "pytest11")
    yield "its Poetry plugins for pytest", _at(project, "tool", "poetry", "plugins", "pytest11")
    for keys in (("project", "scripts"), ("tool", "uv", "sources")):
        for name, value in _table(project, *keys).items():
            yield f"{'.'.join(keys)}.{name}", value if _JUDGING_PACKAGE.fullmatch(name) or name == "python" else None


def _ini(path: str, text: str, judges: Trace, tools: set[str]) -> Parts:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        yield "text that is not INI", text
        return
    for section in parser.sections():
        tool = re.split(r"[:.-]", section.removeprefix("tool:"))[0]
        if {"testenv": "tox", "aliases": "pytest"}.get(tool, tool) in _test_tools(tools, text) | judges.programs:
            yield f"[{section}]", {key: value for key, value in parser[section].items() if key != "deps"}
    yield "its pytest plugins", parser.get("options.entry_points", "pytest11", fallback=None)


def _package(path: str, text: str, judges: Trace, tools: set[str]) -> Parts:
    package = json_object(text)
    scripts = _table(package, "scripts")
    for name in (name for file, name in judges.scripts if file == path):
        yield f"scripts.{name}", scripts.get(name)
    for name in (
        *tools.intersection(_JS_SETTINGS),
        "config",
        *(["eslintConfig"] if "eslint" in judges.programs else []),
    ):
        yield f'"{name}"', package.get(name)
    for keys in (["dependencies"], ["devDependencies"], ["overrides"], ["resolutions"], ["pnpm", "overrides"], ["bin"]):
        for name, source in _table(package, *keys).items():
            if (_JUDGING_PACKAGE.fullmatch(name) or name == "node") and _ELSEWHERE.match(str(source)):
                yield f"{'.'.join(keys)}.{name}", source


def _cargo(path: str, text: str, judges: Trace, tools: set[str]) -> Parts:
    crate = _toml(text)
    for keys in (("package", "autotests"), ("package", "build"), ("profile", "test"), ("patch",), ("replace",)):
        yield ".".join(keys), _at(crate, *keys)
    yield "workspace.default-members", _at(crate, "workspace", "default-members")
    yield "profile.dev.debug-assertions", _at(crate, "profile", "dev", "debug-assertions")
    for kind in ("lib", "bin", "test"):
        targets = crate.get(kind)
        for target in targets if isinstance(targets, list) else [targets]:
            for key in ("test", "doctest", "harness", *(("path", "required-features") if kind == "test" else ())):
                yield f"{key} of {kind} {_at(target, 'name') or ''}".strip(), _at(target, key)


def _go_module(path: str, text: str, judges: Trace, tools: set[str]) -> Parts:
    for module, source in re.findall(r"(\S+)(?: v\S+)? => (\S+)", text):
        if _JUDGING_PACKAGE.search(module):
            yield f"replace {module}", source


_READERS = {
    "pyproject.toml": _pyproject,
    "setup.cfg": _ini,
    "tox.ini": _ini,
    "package.json": _package,
    "Cargo.toml": _cargo,
    "go.mod": _go_module,
}
