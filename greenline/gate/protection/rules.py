"""Says of one changed file whether it has a say in the verdict, and why."""

import fnmatch
import posixpath
import re
import sys
from collections.abc import Collection, Iterable
from functools import lru_cache

from pathspec import GitIgnoreSpec

from greenline.features.feature import Feature
from greenline.features.kinds import speaks_of_ci
from greenline.gate import known_runners
from greenline.gate.commands import makefile
from greenline.gate.commands.trace import Trace
from greenline.gate.protection import manifests
from greenline.gate.protection.edits import units
from greenline.git.store import Change
from greenline.git.tree import Tree
from greenline.project_files import holds_cases, is_ci_file, is_reserved, is_source, is_test_file
from greenline.settings import Settings


@lru_cache(maxsize=64)
def _globs_of(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def _globs(text: str) -> GitIgnoreSpec:
    return _globs_of(tuple(text.split()))


# All are matched in lower case, for file systems that ignore it.
_AHEAD_OF_TESTS = _globs(
    """sitecustomize sitecustomize.* usercustomize usercustomize.* *.pyc pyvenv.cfg node_modules .venv /.env
    .npmrc .yarnrc .yarnrc.yml .pnpmfile.* .pnp.* bunfig.toml node.config.json
    **/.cargo/config **/.cargo/config.toml .gitmodules"""
)
_RUNNER_SETTINGS = {name: _globs(patterns) for name, patterns in known_runners.SETTINGS.items()}
# Where the commands name no runner of a language, they may reach any of them in a way that cannot be read.
_RIVALS = ({"pytest", "unittest"}, {"jest", "vitest", "mocha", "ava", "tap"}, {"phpunit"}, {"rspec"})
_CAN_FAIL = re.compile(r"assert|\b(raise|throw)\b")
_CONFIGURES_JS = re.compile(r"(^|/)((jest|vitest?)\.config\.\w+|\.mocharc\.\w+|package\.json)$")
_LOADED = re.compile(
    r"""(?:setupFiles\w*|globalSetup|globalTeardown|testEnvironment|testRunner|resolver|require)['"]?\s*:\s*"""
    r"""(\[[^\]]*\]|['"][^'"]*['"])"""
)
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "iniconfig", "py", "xdist", "coverage", "django", "hypothesis"}
_MODULE = re.compile(r"(?:(.*)/)?(\w+)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd)|/__init__\.py)")
_GO_HOOK = re.compile(r"^func (TestMain|init)\(", re.M)
_PYTEST_HOOK = re.compile(r"\b(pytest_(?!asyncio\b)\w+\s*[(=]|collect_ignore)")
_HARMLESS_HOOK = re.compile(r"\bpytest_(configure|addoption)\b")
_CHANGES_CHECKOUT = re.compile(r"\b(ident|filter=|working-tree-encoding|merge=|export-)")
_RUST_MACRO = re.compile(r"macro_rules!\s*((?:debug_)?assert(?:_eq|_ne)?|panic|matches)\b")
_TOOL_SETTINGS = re.compile(r"\.?([a-z][\w-]*?)(rc(\.\w+)?|ignore|\.config\.\w+|\.toml|\.ini|\.jsonc?|\.ya?ml)?")
_LINTERS = {"ruff", "flake8", "mypy", "pylint", "eslint", "biome", "prettier", "shellcheck", "pyright", "golangci"}


def forbidden(path: str, settings: Settings) -> str | None:
    """Why not even a person's approval lets this file change."""
    if is_reserved(path):
        return "is Greenline's own"
    return "is protected by the setting `protect`" if _globs_of(settings.protect).match_file(path) else None


def tools_in_use(texts: Iterable[str], programs: set[str]) -> set[str]:
    """Every word of the commands and of the scripts behind them. Settings of any other tool are ordinary files."""
    tools = programs | set(re.findall(r"[a-z][a-z0-9]*", "\n".join(texts)))
    for rivals in _RIVALS:
        tools |= set() if rivals & programs else rivals
    return tools | ({"coverage"} if "cov" in tools else set())


class Rules:
    def __init__(
        self, old: Tree, new: Tree, tests: Collection[str], judges: Trace, tools: set[str], feature: Feature
    ) -> None:
        self._tests = tests
        self._old, self._new, self._judges, self._tools, self._feature = old, new, judges, tools, feature

    async def fault(self, change: Change) -> str | None:
        """The rest of a sentence that starts with the file's path."""
        path, lower = change.path, change.path.lower()
        if is_ci_file(path) and not speaks_of_ci(self._feature, path):
            return "belongs to CI, of which the feature does not speak"
        if _AHEAD_OF_TESTS.match_file(lower):
            return "is loaded ahead of the tests"
        if await self._is_executed(change):
            return "is run or read on the way to the verdict"
        for goal in self._judges.goals.difference(self._old.files, self._old.folders):
            if f"{path}/".startswith(f"{goal}/"):
                return f"would make `make` take `{goal}` for done"
        if await self._configures_runner(change):
            return "sets up the test runner" if change.old else "would override the test runner's settings"
        if shadowed := await self._shadowed(change):
            return f"would shadow {shadowed}"
        return await self._fault_inside(change)

    async def _is_executed(self, change: Change) -> bool:
        """What a command asks for, and does not exist yet, may be written."""
        path, judges = change.path, self._judges
        if path in judges.absent and not change.old:
            return False
        if path in judges.absent and makefile.only_gains_rules(await self._old.text(path), await self._new.text(path)):
            return not change.new
        if path in self._tests and (await self._is_test(path) if change.old else path not in judges.judges):
            return False  # its old form is run
        patterns = (judge for judge in judges.judges if "*" in judge)
        return path in judges.judges or any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns)

    async def _is_test(self, path: str) -> bool:
        """A test or its data, and not a script that starts tests or a file that a runner is told to load."""
        if is_source(path) and not path.endswith(".sh"):
            return holds_cases(path) or bool(_CAN_FAIL.search(await self._old.text(path)))
        is_setting = path.endswith((".ini", ".cfg", ".toml", ".mk", "akefile"))
        return not (is_setting or known_runners.MENTION.search(await self._old.text(path)))

    async def _configures_runner(self, change: Change) -> bool:
        path = change.path
        folder, name = posixpath.split(path)
        before, after = await self._old.text(path), await self._new.text(path)
        governs = bool(change.old) or self._old.has_tests_under(folder)
        if name == "conftest.py":
            old, new = (_hooks(path, text if governs else _HARMLESS_HOOK.sub("", text)) for text in (before, after))
            return old != new
        if tools := {tool for tool, files in _RUNNER_SETTINGS.items() if files.match_file(path.lower())}:
            return governs and bool(tools & self._tools)
        if name.startswith("vite.config.") and "vitest" in self._tools:
            return governs and bool(re.search(r"\b(test|alias)\b['\"]?\s*:", before + after))
        if name == "build.rs":
            return posixpath.join(folder, "Cargo.toml") in self._old.files
        if name.endswith("_test.go"):
            return self._old.has_tests_under(folder) and _hooks(path, before) != _hooks(path, after)
        if name.endswith(".pth"):
            return "\0" not in after  # PyTorch's weights have the same ending
        if name == "entry_points.txt":
            return "pytest11" in after
        if name == ".gitattributes":
            return any(map(_CHANGES_CHECKOUT.search, set(before.splitlines()) ^ set(after.splitlines())))
        if name in makefile.NAMES[:2] and not change.old:
            return posixpath.join(folder, "Makefile") in self._old.files
        tool = _TOOL_SETTINGS.fullmatch(name)
        if tool and tool[1] in _LINTERS and any(name.startswith(tool[1]) for name in self._judges.programs):
            return True
        return name.endswith(("js", "ts", "jsx", "tsx")) and await self._is_loaded_by_settings(path)

    async def _is_loaded_by_settings(self, path: str) -> bool:
        for settings in filter(_CONFIGURES_JS.search, self._old.files):
            text = await self._old.text(settings)
            if settings.endswith("package.json"):
                text = manifests.runner_sections(text)
            for name in re.findall(r"""['"](?:<rootDir>/)?([^'"]+)['"]""", " ".join(_LOADED.findall(text))):
                loaded = posixpath.normpath(posixpath.join(posixpath.dirname(settings), name))
                if loaded in (path, posixpath.splitext(path)[0]):
                    return True
        return False

    async def _shadowed(self, change: Change) -> str | None:
        """A new module where Python looks first, or a macro, with a name that the tests rely on."""
        path = change.path
        if path.endswith(".rs"):
            before, after = await self._old.text(path), await self._new.text(path)
            macros = set(_RUST_MACRO.findall(after)) - set(_RUST_MACRO.findall(before))
            return f"the macro {min(macros)}!" if macros else None
        match = _MODULE.fullmatch(path.removesuffix("/__init__.py").removesuffix("/__main__.py") + ".py")
        match = match if path.endswith(("/__init__.py", "/__main__.py")) else _MODULE.fullmatch(path)
        if change.old or not match:
            return None
        folder, name = match[1] or "", match[2]
        searched = folder in ("", "src", "lib") or is_test_file(f"{folder}/") or self._is_project(folder)
        if not searched or (folder and f"{folder}/__init__.py" in self._new.files):
            return None
        if name in _RUNNER_MODULES or name == "unittest":
            return f"the module {name}"
        asked_for = f"{name}.py" in self._feature.trusted_words or posixpath.join(folder, name) in self._old.folders
        return f"the standard library's {name}" if name in sys.stdlib_module_names and not asked_for else None

    def _is_project(self, folder: str) -> bool:
        root = folder.removesuffix("/src")
        return any(f"{root}/{name}" in self._old.files for name in ("pyproject.toml", "setup.py", "manage.py"))

    async def _fault_inside(self, change: Change) -> str | None:
        """Files of which only a part is protected."""
        path = change.path
        before, after = await self._old.text(path), await self._new.text(path)
        governs = self._old.has_tests_under(posixpath.dirname(path)) or path.endswith("Cargo.toml")
        if parts := manifests.changed_parts(change, before, after, self._judges, self._tools, governs):
            return f"has a say in the tests through {', '.join(parts)}"
        return None


def _hooks(path: str, text: str) -> list[str]:
    """The parts of a file of tests that steer the runner."""
    sign = _GO_HOOK if path.endswith(".go") else _PYTEST_HOOK
    return [unit.code for unit in units(path, text).values() if sign.search(unit.bare)] if sign.search(text) else []
