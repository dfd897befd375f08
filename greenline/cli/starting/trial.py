"""Tries the set-up and each proposed step in a clean checkout, and keeps what works."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from greenline.bus.bus import Bus
from greenline.bus.log import open_log
from greenline.cli.starting.check_steps import Step, proposed_steps
from greenline.cli.starting.generators import generated_by
from greenline.cli.starting.services import Proposal, keep_working
from greenline.cli.starting.toolchains import Toolchain, in_folder, with_packages
from greenline.cli.starting.working_files import WorkingFiles
from greenline.cli.text import one_line
from greenline.gate.results import RunResult
from greenline.gate.runs import CommandRunner
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.sandbox.status import require_sandbox
from greenline.settings import Settings
from greenline.workspace.workspace import borrow

_ORDER = ("build", "tests", "lint")
_MANY_SKIPPED = 0.1
_CAUSE_LINES = 3
_ERROR = re.compile(r"\berror\b|Error\b|not found|No such file|^\S+:\d+:\d+: ", re.IGNORECASE)
_WARNING = re.compile(r"\W*(npm )?warn", re.IGNORECASE)
_INDENT = "\n               "


@dataclass
class Choice:
    """The set-up and the check that `init` writes."""

    setup: str
    check: str
    left_out: dict[str, str] = field(default_factory=dict)  # each command, and why
    warnings: list[str] = field(default_factory=list)
    app: Proposal = field(default_factory=Proposal)
    generated: dict[str, str] = field(default_factory=dict)


def untried(toolchains: Sequence[Toolchain]) -> Choice:
    """The usual commands of each language."""
    checks = (in_folder(each.folder, each.check) for each in toolchains if each.has_tests)
    return Choice(_setup_of(toolchains), " && ".join(checks))


async def choose(
    repository: Repository,
    files: WorkingFiles,
    toolchains: Sequence[Toolchain],
    settings: Settings,
    say: Callable[[str], None],
    app: Proposal,
) -> Choice:
    """Raises Refusal if nothing can be tried, for want of a commit or a sandbox."""
    require_sandbox(settings)
    source = await repository.source(None)
    with tempfile.TemporaryDirectory() as folder:
        async with open_log(Path(folder, "log.db")) as log:
            store = Store(source, bus := Bus(log))
            await store.fetch(source.head)
            steps = await proposed_steps(files, await Tree.at(store, source.head.commit), toolchains)
            return await _Trial(store, CommandRunner(bus, "init", store), settings, say).run(toolchains, steps, app)


def _setup_of(toolchains: Sequence[Toolchain]) -> str:
    return " && ".join(in_folder(each.folder, each.setup) for each in toolchains if each.setup)


def _with_needs(toolchain: Toolchain, steps: Sequence[Step]) -> Toolchain:
    """The toolchain with a set-up that also installs what the steps in its folder need."""
    here = [step for step in steps if step.folder == toolchain.folder]
    if toolchain.is_python:
        return with_packages(toolchain, [name for step in here for name in step.packages])
    further = [step.setup for step in here if step.programs.intersection(toolchain.programs.split())]
    return replace(toolchain, setup=" && ".join(filter(None, [toolchain.setup, *further])) or None)


def _check_of(steps: Sequence[Step], app: Proposal) -> str:
    """Each step of tests has passed on fresh data, as a job of CI does, so none may get what another has left."""
    servers = [name for name, service in app.services.items() if service.use]
    later_tests = [step for step in steps if step.kind == "tests"][1:] if servers else []
    restart = f"$GREENLINE_APP/restart {' '.join(servers)}"
    return " && ".join(f"{restart} && {step.command}" if step in later_tests else step.command for step in steps)


class _Trial:
    def __init__(self, store: Store, runner: CommandRunner, settings: Settings, say: Callable[[str], None]) -> None:
        self._store, self._runner, self._settings, self._say = store, runner, settings, say
        self._commit = store.source.head.commit
        self._choice = Choice("", "")
        self._kept: list[Step] = []
        self._last: list[Step] = []  # kept too, but no other step runs behind them
        self._passed: set[str] = set()
        self._not_set_up: list[Toolchain] = []

    async def run(self, toolchains: Sequence[Toolchain], steps: Sequence[Step], app: Proposal) -> Choice:
        choice = self._choice
        working = await self._set_up(toolchains, steps)
        choice.setup = _setup_of(working)
        await keep_working(self._store, self._settings.but(setup=choice.setup or None), app, self._say)
        choice.app, self._settings = app, app.added_to(self._settings)
        for kind in _ORDER:
            for step in (step for step in steps if step.kind == kind):
                await self._try(step)
            for toolchain in working if kind == "tests" else ():
                await self._try_usual_tests(toolchain)
        if others := dict.fromkeys(step.command for step in steps if step.kind == "other"):
            self._say(f"  not tried  {', '.join(others)}: not recognised; add to `check` what matters")
        choice.check = _check_of([*self._kept, *self._last], app)
        usual = untried(toolchains)
        if usual.check and not any(step.kind == "tests" for step in self._kept):
            # With no tests in the check, a run would land work that breaks them. With red ones, it refuses to start.
            choice.setup = choice.setup if len(working) == len(toolchains) else usual.setup
            choice.check = " && ".join(filter(None, [choice.check, usual.check]))
            choice.left_out.pop(usual.check, None)
            choice.warnings.append("no tests passed, so the check holds the usual command. `greenline doctor` helps.")
        if self._not_set_up:
            choice.warnings.append(
                "a set-up failed, so the check may hold less than your CI runs. "
                "Once it works, delete greenline.toml and run `greenline init` again."
            )
        return choice

    async def _set_up(self, toolchains: Sequence[Toolchain], steps: Sequence[Step]) -> list[Toolchain]:
        """The toolchains whose set-up works, with what CI's steps need besides, where that can be installed."""
        working: list[Toolchain] = []
        for toolchain in toolchains:
            for attempt in dict.fromkeys([_with_needs(toolchain, steps), toolchain]):
                if not attempt.setup or await self._installs([*working, attempt]):
                    working.append(attempt)
                    break
            else:
                self._not_set_up.append(toolchain)
        return working

    async def _installs(self, toolchains: Sequence[Toolchain]) -> bool:
        self._say(f"  setting up {toolchains[-1].label}")
        async with borrow(self._store, self._settings.but(setup=_setup_of(toolchains)), "gate") as workspace:
            failure = await workspace.checkout(self._commit)
        if failure:
            self._leave_out(_setup_of(toolchains[-1:]), f"this set-up fails: {_cause(failure.output)}")
        return failure is None

    async def _try_usual_tests(self, toolchain: Toolchain) -> None:
        """For a language whose tests no step of CI has run."""
        own = set(toolchain.programs.split())
        ran = (step for step in self._kept if step.kind == "tests" and step.programs & own)
        command = in_folder(toolchain.folder, toolchain.check)
        is_known = command in self._choice.left_out or any(step.folder == toolchain.folder for step in ran)
        if toolchain.has_tests and not is_known:
            await self._try(Step(command, f"usual for {toolchain.name}", "tests", toolchain.folder))

    async def _try(self, step: Step) -> None:
        if step.fault:
            return self._leave_out(step.command, step.fault)
        for toolchain in self._not_set_up:
            if step.folder == toolchain.folder and step.programs.intersection(toolchain.programs.split()):
                return self._leave_out(step.command, f"it needs the set-up of {toolchain.label}")
        if step.scripts and any(step.scripts < kept.scripts for kept in self._kept):
            return self._say(f"  covered    {step.command}: another step runs it")
        builds = [kept.command for kept in self._kept if kept.kind == "build"]
        settings = self._settings.but(setup=self._choice.setup or None)
        result = await self._runner.run_once(
            settings, self._commit, " && ".join([*builds, step.command]), "check", None
        )
        # A run tolerates tests that are red from the start, and the others still guard the branch.
        some_are_red = bool(result.passed and not result.other_failures and not result.fault)
        if not (result.green or some_are_red):
            why = result.fault.text if result.fault else f"fails: {_cause(result.own_output)}"
            return self._leave_out(step.command, f"it {why}")
        if result.passed and result.passed <= self._passed:
            return self._say(f"  covered    {step.command}: another step runs the same tests")
        self._kept.append(step)
        self._passed |= result.passed
        counted = f"{len(result.passed):,} test{'s' * (len(result.passed) != 1)}, " if result.passed else ""
        self._say(f"  kept       {step.command} ({counted}{step.origin})")
        self._warn_of_gaps(step, result)
        if step.kind == "build":
            await self._note_generated(step, settings)

    async def _note_generated(self, step: Step, settings: Settings) -> None:
        """Beside a server, a generator goes last: a page breaks if its files are written while a test loads it."""
        globs = await generated_by(self._store, settings, step.command)
        for glob in globs:
            self._choice.generated[glob] = step.command
            self._say(f"  generated  {glob}, by that step")
        if globs and any(not service.use for service in settings.services.values()):
            self._kept.remove(step)
            self._last.append(step)

    def _warn_of_gaps(self, step: Step, result: RunResult) -> None:
        warnings = self._choice.warnings
        if result.failures:
            warnings.append(
                f"`{step.command}` is red in {len(result.failures):,} places, such as {min(result.failures)}. "
                "A run tolerates that, but those tests guard nothing."
            )
        skipped = result.report.having("skipped") if result.report else set()
        if len(skipped) > 2 and len(skipped) > _MANY_SKIPPED * (len(skipped) + len(result.passed)):
            warnings.append(
                f"`{step.command}` skips {len(skipped):,} tests, such as {min(skipped)}. They guard nothing. "
                "If they need a build step or a service, add that to the check."
            )

    def _leave_out(self, command: str, why: str) -> None:
        self._choice.left_out[command] = why
        self._say(f"  left out   {command}{_INDENT}{why}")


def _cause(output: str) -> str:
    """The first lines that speak of an error, or else the last lines. One alone is often just a code or a count."""
    lines = [line for line in re.sub(r"\x1b\[[\d;]*m", "", output).splitlines() if line.strip()] or ["no output"]
    errors = [line for line in lines if _ERROR.search(line) and not _WARNING.match(line)]
    return _INDENT.join(one_line(line.strip(), 400) for line in errors[:_CAUSE_LINES] or lines[-_CAUSE_LINES:])
