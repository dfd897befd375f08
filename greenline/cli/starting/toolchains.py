"""Finds a project's languages, and the commands that set it up and test it. It only reads files."""

import json
import re
import shlex
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_TEST_REQUIREMENTS = (
    "requirements*test*.txt",
    "requirements*dev*.txt",
    "test*requirements.txt",
    "dev*requirements.txt",
    "tests/requirements.txt",
)
_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
_OTHER_MANIFESTS = (
    "package.json",
    "Cargo.toml",
    "go.mod",
    "pom.xml",
    "build.gradle*",
    "settings.gradle*",
    "CMakeLists.txt",
)
MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt", *_OTHER_MANIFESTS)
_CI_FILES = (".github/workflows/*.y*ml", ".gitlab-ci.yml", ".circleci/config.yml", ".forgejo/workflows/*.y*ml")
_LINTS = re.compile(
    r"""^[\s-]*(?:(?:run|command|script):\s*)?["']?(
        (?:(?:uv|poetry|pdm)\ run\ (?:--\S+\ )*|uvx\ |python3?\ -m\ |npx\ |pnpm\ exec\ )?
        (?: (?:ruff|flake8|pylint|mypy|pyright|black|isort|eslint|tsc|prettier|biome|golangci-lint|staticcheck)
          | cargo\ (?:clippy|fmt) | go\ vet
          | (?:npm\ run|pnpm(?:\ run)?|yarn(?:\ run)?|make)\ (?:lint|type-?check)[\w:-]*
        )(?:\ [^\n\#]*?)?
    )\s*(?:\#.*)?$""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class Toolchain:
    name: str
    setup: str | None
    check: str
    one_test: str  # an example of a command that proves one feature
    has_tests: bool = True  # a check that finds no test fails, and would stop every run


class ProjectReader:
    """`files` are the paths that git does not ignore."""

    def __init__(self, root: Path, files: Collection[str]) -> None:
        self._root, self._files = root, files

    def toolchains(self) -> list[Toolchain]:
        """A Makefile counts where no language's own runner has tests, since a runner reports each test."""
        found = list(filter(None, (self._python(), self._node(), self._rust(), self._go(), self._jvm())))
        if not any(each.has_tests for each in found) and (cmake := self._cmake()):
            found.insert(0, cmake)
        if not any(each.has_tests for each in found) and (make := self._make()):
            found.insert(0, make)
        return found

    def linters(self) -> list[str]:
        """The linters and type checkers that the project's CI runs, but for commands that need CI's own variables."""
        found = (command for name in self._matching(*_CI_FILES) for command in _LINTS.findall(self._text(name)))
        bare = (re.sub(r"^([^\"']*)[\"']$", r"\1", command) for command in found)
        return list(dict.fromkeys(command for command in bare if "$" not in command and not command.endswith("\\")))

    def _text(self, name: str) -> str:
        try:
            return (self._root / name).read_text("utf-8-sig", errors="replace") if name in self._files else ""
        except OSError:
            return ""

    def _table(self, name: str, *keys: str) -> dict[str, Any]:
        """Empty if the file is missing, broken or of another shape: the set-up will say so better."""
        try:
            value = (json.loads if name.endswith(".json") else tomllib.loads)(self._text(name))
            for key in keys:
                value = value[key]
        except (ValueError, LookupError, TypeError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}

    def _matching(self, *patterns: str) -> list[str]:
        return sorted(path for path in self._files if any(fnmatch(path, pattern) for pattern in patterns))

    def _python(self) -> Toolchain | None:
        tests = self._matching("test_*.py", "*/test_*.py", "*_test.py")
        extras = _test_group(self._table("pyproject.toml", "project", "optional-dependencies"))
        group = _test_group(self._table("pyproject.toml", "dependency-groups"))
        pytest = ".venv/bin/python -m pytest"
        if "uv.lock" in self._files or self._table("pyproject.toml", "tool", "uv"):
            words = ["uv sync", extras and f"--extra {extras}", group not in ("", "dev") and f"--group {group}"]
            words.append("pytest" not in self._text("pyproject.toml") and "&& uv pip install pytest")
            name, setup, pytest = "Python (uv)", " ".join(word for word in words if word), "uv run --no-sync pytest"
        elif "poetry.lock" in self._files:
            name, setup = "Python (Poetry)", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"
        elif wanted := list(self._pip_arguments(extras, group)):
            upgrade = ".venv/bin/pip install -q 'pip>=25.1' && " if group else ""  # the first with --group
            name = "Python (pip)"
            setup = f"python3 -m venv .venv && {upgrade}.venv/bin/pip install -q {' '.join(wanted)} pytest"
        elif self._matching("*.py") and not self._matching(*_OTHER_MANIFESTS):
            name, setup, pytest = "Python", "", "python3 -m pytest"
        else:
            return None
        folder = str(Path(tests[0]).parent / "_").removesuffix("_") if tests else "tests/"
        return Toolchain(
            name, setup or None, pytest, f"{pytest} {shlex.quote(folder + 'test_example.py')}", bool(tests)
        )

    def _pip_arguments(self, extras: str, group: str) -> Iterator[str]:
        packaged = any(self._table("pyproject.toml", name) for name in ("project", "build-system"))
        if packaged or "setup.py" in self._files:
            yield f"-e '.[{extras}]'" if extras else "-e ."
        if group:
            yield f"--group {group}"
        for name in self._matching("requirements.txt") + self._matching(*_TEST_REQUIREMENTS)[:1]:
            yield f"-r {shlex.quote(name)}"

    def _node(self) -> Toolchain | None:
        if "package.json" not in self._files:
            return None
        package = self._table("package.json")
        declared = re.match("pnpm|yarn", str(package.get("packageManager")))
        unlocked = f"{declared[0] if declared else 'npm'} install"
        setup = next((install for lock, install in _NODE_INSTALLS.items() if lock in self._files), unlocked)
        tool, scripts = setup.split()[0], self._table("package.json", "scripts")
        script = str(scripts.get("test") or "")
        needed = any(package.get(name) for name in ("dependencies", "devDependencies", "workspaces"))
        testing = " ".join(str(text) for name, text in scripts.items() if name.startswith("test"))
        runner = found[0] if (found := re.search(r"\b(vitest|jest|mocha|ava|tape)\b", testing)) else ""
        alone = {"": "node --test", "vitest": "npx vitest run"}.get(runner, f"npx {runner}")
        return Toolchain(
            name=f"JavaScript ({tool})",
            setup=setup if needed else None,
            check=f"{tool} test",
            one_test=f"{alone} test/example.test.js",
            has_tests=bool(script) and "no test specified" not in script,
        )

    def _rust(self) -> Toolchain | None:
        if "Cargo.toml" not in self._files:
            return None
        check = "cargo test --workspace" if self._table("Cargo.toml", "workspace") else "cargo test"
        return Toolchain("Rust (cargo)", "cargo fetch", check, "cargo test --test example")

    def _go(self) -> Toolchain | None:
        if "go.mod" not in self._files:
            return None
        return Toolchain("Go", "go mod download", "go test ./...", "go test -run TestExample ./...")

    def _jvm(self) -> Toolchain | None:
        """Both tools fetch some of what tests need only when tests run, so the set-up runs them once."""
        has_tests = bool(self._matching("src/test/*", "*/src/test/*"))
        if "pom.xml" in self._files:
            mvn = f"{'./mvnw' if 'mvnw' in self._files else 'mvn'} -B"
            setup = f"{mvn} -q --fail-never test && git clean -qfdx '*target/*'"
            return Toolchain("Java (Maven)", setup, f"{mvn} -o test", f"{mvn} -o test -Dtest=ExampleTest", has_tests)
        if self._matching("build.gradle*", "settings.gradle*"):
            gradle = f"{'./gradlew' if 'gradlew' in self._files else 'gradle'} --no-daemon"
            setup = f"({gradle} -q --continue test || true) && git clean -qfdx '*build/*'"
            check = f"{gradle} --offline --no-build-cache --continue test"
            return Toolchain("Java (Gradle)", setup, check, f"{check} --tests ExampleTest", has_tests)
        return None

    def _cmake(self) -> Toolchain | None:
        if "CMakeLists.txt" not in self._files:
            return None
        has_tests = bool(re.search(r"enable_testing|include\s*\(\s*CTest", self._text("CMakeLists.txt"), re.I))
        build = "cmake -B build && echo '*' > build/.gitignore && cmake --build build"
        check = f"{build} && ctest --test-dir build --output-on-failure --output-junit ctest.xml"
        return Toolchain("C or C++ (CMake)", None, check, f"{check} -R example", has_tests)

    def _make(self) -> Toolchain | None:
        text = "\n".join(map(self._text, ("GNUmakefile", "makefile", "Makefile")))
        targets = " ".join(re.findall(r"^(\w[\w ./-]*):(?!=)", text, re.M)).split()
        if not (target := next((name for name in ("check", "test", "tests") if name in targets), None)):
            return None
        setup = next((f"make {name}" for name in ("setup", "deps") if name in targets), None)
        return Toolchain("make", setup, f"make {target}", "sh tests/example.sh")


def _test_group(groups: dict[str, Any]) -> str:
    """The name of the extra or group that holds what the tests need."""
    with_pytest = (name for name in _TEST_GROUPS if "pytest" in str(groups.get(name)))
    return next(with_pytest, None) or next((name for name in _TEST_GROUPS[:-1] if name in groups), "")
