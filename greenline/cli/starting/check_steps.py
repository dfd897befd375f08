"""Proposes the steps of a check: the tests, linters, type checkers and builds that the project's CI runs."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from greenline.cli.starting.ci_files import Line, ci_jobs
from greenline.cli.starting.jvm_tasks import is_jvm_tool, jvm_call
from greenline.cli.starting.python_tasks import expanded
from greenline.cli.starting.toolchains import Toolchain, in_folder, make_targets
from greenline.cli.starting.working_files import WorkingFiles
from greenline.gate.commands import programs
from greenline.gate.commands.trace import trace
from greenline.git.tree import Tree

Kind = Literal["build", "tests", "lint", "other"]

_PYTHON_LINTERS = "ruff|flake8|pylint|mypy|pyright|basedpyright|ty|pyrefly|black|isort|bandit|codespell|pycodestyle"
_PYTHON_PROGRAM = re.compile(rf"python|pytest|py\.test|coverage|{_PYTHON_LINTERS}")
_LINTER = re.compile(
    rf"({_PYTHON_LINTERS}|eslint|oxlint|tsc|vue-tsc|prettier|biome|stylelint|golangci-lint|staticcheck|shellcheck|rubocop"
    r"|standardrb|phpstan|psalm|phpcs|cargo (clippy|fmt|check)|go vet|deno (lint|fmt|check))( |$)"
)
_FORMATTER = re.compile(r"(black|isort|prettier|(ruff|cargo|deno) (format|fmt))( |$)")
_TASK_RUNNERS = {"make", "just", "task", "rake", "composer", "turbo", *programs.PACKAGE_MANAGERS}
_TASK_NAMES: dict[Kind, str] = {  # The first kind that has a word of the task's name is its kind.
    "other": "fix write watch dev update release publish deploy bench install docs? clean upload",
    "lint": "lint types? typecheck tsc mypy vet clippy",
    "tests": "tests? specs? e2e coverage",
    "build": "build compile generate codegen",
}
_PLUMBING = re.compile(
    r"(echo|printf|sudo|apt|apt-get|brew|git|gh|curl|wget|ls|cat|cp|mv|rm|mkdir|set|export|source|\.|chmod|corepack|rustup"
    r"|find|tee|tar|exit|which|coverage|codecov|coveralls|\S+ (install|ci|i|config|mod|get|python|venv))( |$)"
    r"|.* --version"
)
_COMPARES_WITH_COMMIT = re.compile(r"git diff\b.* --(exit-code|quiet)\b")
_HAS_SUBCOMMANDS = {"cargo", "go", "deno", "dotnet", "meson", "mvn", "mvnw", "gradle", "gradlew", "pre-commit"}


@dataclass(frozen=True)
class Step:
    command: str  # as it runs from the project's root
    origin: str
    kind: Kind
    folder: str = ""
    programs: frozenset[str] = frozenset()  # all that it starts
    scripts: frozenset[tuple[str, str]] = frozenset()  # the package scripts that it runs
    packages: tuple[str, ...] = ()  # what it needs in the Python environment of its folder
    fault: str = ""  # why it cannot be part of a check
    setup: str = ""  # a further set-up that it needs, in its folder


async def proposed_steps(files: WorkingFiles, tree: Tree, toolchains: Sequence[Toolchain]) -> list[Step]:
    """CI's steps. Where CI runs no tests, the tasks that the project defines are proposed too."""
    lines = [line for job in ci_jobs(files) for line in expanded(job, files)]
    steps = [step for line in lines if (step := await _step(line, tree, toolchains))]
    if not any(step.kind == "tests" for step in steps):
        lines = [line for each in toolchains for line in expanded(list(_own_tasks(files, each)), files)]
        steps += [step for line in lines if (step := await _step(line, tree, toolchains))]
    distinct: dict[str, Step] = {}
    for step in steps:
        distinct.setdefault(step.command, step)
    return list(distinct.values())


def _own_tasks(files: WorkingFiles, toolchain: Toolchain) -> Iterator[Line]:
    here, folder = files.within(toolchain.folder), toolchain.folder
    has_tox = here.matching("tox.ini", "tox.toml") or here.table("pyproject.toml", "tool", "tox")
    if toolchain.is_python and (has_tox or "noxfile.py" in here):
        yield Line(["tox" if has_tox else "nox"], "", folder)
    if (tool := toolchain.check.split()[0]) in programs.PACKAGE_MANAGERS:
        scripts = here.table("package.json", "scripts")
        yield from [Line(toolchain.check.split(), "package.json", folder)] if toolchain.has_tests else ()
        yield from (Line([tool, "run", name], "package.json", folder) for name in scripts if _task_kind(name) == "lint")
    yield from (Line(["make", name], "Makefile", folder) for name in make_targets(here) if _task_kind(name) == "lint")


async def _step(line: Line, tree: Tree, toolchains: Sequence[Toolchain]) -> Step | None:
    words = programs.launched([word.replace("py.test", "pytest") for word in line.words])
    how, subject = programs.interpreted(words)
    subject = subject if how in ("module", "file") and subject else words
    plain = " ".join([programs.program(subject[0]).partition("@")[0], *subject[1:]])
    if _COMPARES_WITH_COMMIT.match(plain):
        why = (
            "it would fail on any work that is not yet committed, so files that the steps before it write go unchecked"
        )
        return Step(plain, line.origin, "lint", fault=why)
    if _PLUMBING.match(plain) and not is_jvm_tool(words[0]):
        return None
    jvm = jvm_call(line.words)
    own = line._replace(words=jvm.words if jvm else [word.replace("py.test", "pytest") for word in line.words])
    found = await trace(tree, in_folder(line.folder, shlex.join(own.words)))
    kind = jvm.kind if jvm else _kind(plain, is_script=how == "file", runs_tests=bool(found.runners))
    if kind == "other":
        return Step(_short_name(plain), line.origin, kind)
    python = next((each for each in toolchains if each.is_python and each.folder == line.folder), None)
    uses_python = python and any(map(_PYTHON_PROGRAM.fullmatch, [*found.programs, plain.split()[0]]))
    command = _in_environment(own, python) if python and uses_python else shlex.join(own.words)
    fault = ""
    if "$" in " ".join([line.folder, *(own.words if not uses_python else words)]):
        command, fault = " ".join(words), "it needs values that only CI has"
    elif {"--fix", "--write"} & set(words) or (_FORMATTER.match(plain) and not re.search(r" (--check|-c|-l)", plain)):
        fault = "it rewrites files, so it would pass on any code"
    packages = line.packages if uses_python and not fault else ()
    started = frozenset({*found.programs, *found.runners})
    command = in_folder(line.folder, command)
    setup = jvm.setup if jvm and not fault else ""
    return Step(command, line.origin, kind, line.folder, started, frozenset(found.scripts), packages, fault, setup)


def _short_name(plain: str) -> str:
    """Name a command by its program, and by its task if the program has many."""
    program, *arguments = plain.split()
    has_tasks = program in _TASK_RUNNERS or program in _HAS_SUBCOMMANDS
    tasks = [word for word in arguments if has_tasks and re.fullmatch(r"\w[\w:-]+", word)]
    return " ".join([program, *tasks[:2]])


def _kind(plain: str, is_script: bool, runs_tests: bool) -> Kind:
    """`plain` is the command from its program on, without launchers or an interpreter."""
    program, *arguments = plain.split()
    operands = [word for word in arguments if word != "run" and not word.startswith("-")]
    if _LINTER.match(plain):
        return "lint"
    if program not in _TASK_RUNNERS and not is_script:
        return "tests" if runs_tests else "build" if re.match("(cargo|go) build", plain) else "other"
    name = " ".join(operands) if program in _TASK_RUNNERS else program
    named = _task_kind(name)
    if runs_tests and named != "other":
        return "tests"
    if named is None and re.search(r"\b(check|verify|validate|ci)\b", name):
        return "lint" if re.search("format|fmt|style|prettier", name) or program != "make" else "tests"
    return named or ("lint" if _LINTER.match(name) else "other")


def _task_kind(name: str) -> Kind | None:
    """What the name of a make target, a package script or a shell script says that it does."""
    words = re.split(r"[\W_]+", name.lower())
    for kind, patterns in _TASK_NAMES.items():
        if any(re.fullmatch(pattern, word) for pattern in patterns.split() for word in words):
            return kind
    return None


def _in_environment(line: Line, python: Toolchain) -> str:
    """The command with the set-up's virtual environment in place of CI's launcher."""
    start = next(at for at, word in enumerate(line.words) if not programs.ASSIGNMENT.match(word))
    variables = [f"{name}={shlex.quote(value)}" for name, _, value in (w.partition("=") for w in line.words[:start])]
    words = line.words[start:]
    if words[0] in ("uv", "uvx", "poetry", "pdm", "pipenv", "hatch"):
        words = programs.launched(words)
    name = programs.program(words[0]).partition("@")[0]
    if python.name == "Python (uv)":
        launcher, words = "uv run --no-sync ", [name if _PYTHON_PROGRAM.fullmatch(name) else words[0], *words[1:]]
    elif not (python.setup or line.packages):
        launcher = ""
    elif _PYTHON_PROGRAM.fullmatch(name) and "pyright" not in name:  # Pyright looks for Python on the PATH.
        launcher, words = ".venv/bin/", [name, *words[1:]]
    else:
        launcher = 'PATH="$PWD/.venv/bin:$PATH" '
    # The virtual environment lies in the project, and flake8 would read all of it.
    own_code = ["--extend-exclude", ".venv"] if "flake8" in words and ".venv" not in words else []
    return " ".join([*variables, launcher + shlex.join([*words, *own_code])])
