"""What `doctor` looks at. It uses the code that `run` does, with a log that is thrown away."""

import asyncio
import re
import shutil
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from pathlib import Path

from greenline.agent.outside_programs import require_program
from greenline.bus.bus import Bus
from greenline.bus.log import location_of, open_log, shown
from greenline.cli.options import Flags
from greenline.cli.starting.diagnosis import Diagnosis
from greenline.cli.starting.model_checkup import check_models
from greenline.client.config import CONFIG, load_settings
from greenline.client.submission import prepare
from greenline.errors import Refusal, named
from greenline.features.reading import FeatureList, read_list
from greenline.gate.landing.commit_rules import find_hooks
from greenline.gate.landing.hooks import Hooks
from greenline.gate.results import RunResult
from greenline.gate.runners import UNHEARD
from greenline.gate.runs import CommandRunner
from greenline.gate.spreading import advice_to_split
from greenline.git.code import Source
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.plugins import discover
from greenline.sandbox import status
from greenline.sandbox.process import clip
from greenline.settings import Settings
from greenline.workspace.hidden import hidden_causes
from greenline.workspace.readiness import require_ready

Diagnoses = AsyncIterator[Diagnosis]
_TRIED_COMMANDS = 3  # of the features, where there is no check
_NEVER_NEEDED = re.compile(r"__pycache__|\.pyc$|_cache/|\.egg-info/")


class Checkup:
    """Each step goes on after another's failure, so one run of `doctor` names all that it can."""

    def __init__(self, folder: Path, flags: Flags, list_file: Path | None, live: bool, bus: Bus) -> None:
        self._root, self._flags, self._list_file, self._live, self._bus = folder, flags, list_file, live, bus
        self._repository: Repository | None = None
        self._source: Source | None = None
        self._listed: FeatureList | None = None
        self._settings = Settings()
        self._failed = False
        self._may_run = False  # commands, which need a sandbox or the user's word that none is wanted

    async def diagnoses(self) -> AsyncIterator[tuple[str, Diagnosis]]:
        steps: dict[str, Callable[[], Diagnoses]] = {
            "git": self._git,
            "settings": self._read_settings,
            "branch": self._branch,
            "list": self._list,
            "sandbox": self._sandbox,
            "agent": self._agent,
            "model": lambda: check_models(self._settings, self._live),
            "cluster": self._cluster,
            "batch": self._batch,
            "check": self._check,
            "hooks": self._hooks,
        }
        for subject, step in steps.items():
            try:
                async for diagnosis in step():
                    self._failed |= diagnosis.verdict == "fail"
                    yield subject, diagnosis
            except Refusal as refusal:
                self._failed = True
                for fault in refusal.faults:
                    yield subject, Diagnosis("fail", fault)
                if subject == "settings":  # all else would be judged by settings that are not the user's
                    return

    async def _git(self) -> Diagnoses:
        self._repository = Repository(self._root)
        self._root = self._repository.root
        yield Diagnosis("ok", f"{self._root}, with {await self._repository.git('version')}")

    async def _read_settings(self) -> Diagnoses:
        self._settings = load_settings(self._root, self._flags)
        yield Diagnosis("ok", CONFIG if (self._root / CONFIG).exists() else f"no {CONFIG}; `greenline init` writes one")
        for fault in discover(self._settings.plugins, self._root).faults:  # their providers are known from here on
            yield Diagnosis("warn", f"{fault}. Mend it, or take it out.")

    async def _branch(self) -> Diagnoses:
        if self._repository:
            self._source = await self._repository.source(branch := self._settings.branch)
            start = "exists" if self._source.branch else f"will start from HEAD ({self._source.head.commit[:10]})"
            yield Diagnosis("ok", f"{branch} {start}")

    async def _list(self) -> Diagnoses:
        try:
            self._listed = read_list(self._list_file, self._root)
        except Refusal as refusal:
            if self._list_file or not str(refusal).startswith("there is no feature list"):
                raise
            yield Diagnosis("warn", str(refusal))  # `run` may be given one
        else:
            yield Diagnosis("ok", self._listed.origin)

    async def _sandbox(self) -> Diagnoses:
        warning = status.warning(self._settings)
        self._may_run = True
        yield Diagnosis("warn", warning) if warning else Diagnosis("ok", "bubblewrap confines commands")

    async def _agent(self) -> Diagnoses:
        settings = self._settings
        require_program(settings, here=not settings.address)
        if settings.agent:
            where = shutil.which(settings.agent) or "expected on the cluster's nodes"
            yield Diagnosis("ok", f"{settings.agent} is {where}; its login is not tried")
        elif settings.agent_cmd:
            yield Diagnosis("ok", f"`{settings.agent_cmd}` is the developer; it is not tried")

    async def _cluster(self) -> Diagnoses:
        if self._settings.bus:
            place = location_of(self._settings.bus, Path(), "doctor")
            async with open_log(place):
                yield Diagnosis("ok", f"the bus at {shown(place)} answers")
        if not (address := self._settings.address):
            yield Diagnosis("ok", f"none is set, so a run starts a private Ray {version('ray')} on loopback")
            return
        from greenline.actors.runtime.private_ray import join

        join(address)
        import ray  # only now: `join` sets variables that Ray reads when it is imported

        nodes = sum(node["Alive"] for node in ray.nodes())  # type: ignore[no-untyped-call]
        ray.shutdown()
        yield Diagnosis("ok", f"Ray at {address} has {nodes} live node{'s' * (nodes != 1)}")

    async def _batch(self) -> Diagnoses:
        """All else that `run` would refuse or remark on. After a failure it would only say the same again."""
        if self._repository and self._listed and not self._failed:
            travels = bool(self._settings.address)
            submission = await prepare(self._repository, self._listed, self._settings, None, self._bus, travels)
            said = status.warning(self._settings)
            for notice in submission.notices:
                if notice != said and not notice.startswith("the plugin"):
                    yield Diagnosis("warn", notice)

    async def _check(self) -> Diagnoses:
        if not (source := self._source) or not self._may_run:
            return
        settings = self._settings
        if settings.setup:
            yield Diagnosis("wait", "running the set-up and the check in a clean checkout")
        store = Store(source, self._bus)
        await store.fetch(source.head)
        await require_ready(store, settings, source.head.commit)
        if settings.setup:
            yield Diagnosis("ok", f"the set-up `{settings.setup}` works in a clean checkout")
        if settings.services:
            yield Diagnosis("ok", f"the services start there, and become ready: {', '.join(settings.services)}")
        runner = CommandRunner(self._bus, "doctor", store)
        if settings.check:
            result = await runner.run(settings, source.head.commit, settings.check, "check")
            yield await self._judge_check(result)
            advice = await advice_to_split(store, source.head.commit, result, runner.slots(settings))
            if advice and not settings.split_check:
                yield Diagnosis("warn", advice)
            return
        yield Diagnosis(
            "warn", f"none is set, so only each feature's own command guards the branch. Set check in {CONFIG}."
        )
        commands = dict.fromkeys(each.verification for each in (self._listed.features if self._listed else ()))
        for command in list(filter(None, commands))[:_TRIED_COMMANDS]:
            result = await runner.run(settings, source.head.commit, command, "probe")
            if result.report and result.report.broken and not result.report.missing:
                yield await self._not_loading(result)
                return

    async def _hooks(self) -> Diagnoses:
        if self._failed or not (self._repository and (source := self._source) and self._settings.hooks):
            return
        rules, files = await find_hooks(self._repository, source.head.commit)
        store, said = Store(source, self._bus), asyncio.Queue[str]()
        runner = CommandRunner(self._bus, "doctor", store)
        hooks = Hooks(runner, store, self._settings, rules, self._bus.put(files) if files else None, said.put)
        for name in rules.hooks:
            works = await hooks.works(name, source.head)
            yield Diagnosis("ok", f"{name} runs in a clean checkout") if works else Diagnosis("warn", await said.get())

    async def _judge_check(self, result: RunResult) -> Diagnosis:
        command, report = result.command, result.report
        if result.green and result.output.startswith(UNHEARD):
            return Diagnosis(
                "warn",
                f"`{command}` passes, but Greenline cannot hear its runner, so only the exit code guards the branch. "
                "Have it write JUnit XML into the checkout.",
            )
        if result.green:
            passed = len(result.passed)
            tests = (
                f"{passed} test{'s' * (passed != 1)}"
                if report
                else "judged by its exit code, as it names no single tests"
            )
            return Diagnosis("ok", f"`{command}` passes in a clean checkout ({tests})")
        if report and report.broken:
            return await self._not_loading(result)
        if report and report.awaits_work:
            red = named(report.having("failed")) or "tests that do not exist yet"
            return Diagnosis(
                "warn",
                f"`{command}` is red in {red}. A run tolerates that, but they guard nothing until they pass. "
                f"If they pass in your checkout, mend setup.{await self._missing_from(result.output)}",
            )
        return Diagnosis(
            "fail",
            f"`{command}` fails in a clean checkout (exit {result.exit_code}), so nothing could land. Mend it, or give "
            f"it what it needs with setup, copy_files or network.{await self._missing_from(result.output)} "
            f"Its output:\n{clip(result.output.strip(), 1500)}",
        )

    async def _not_loading(self, result: RunResult) -> Diagnosis:
        assert result.report
        modules = named({name.rstrip(":") or "the tests" for name in result.report.broken})
        return Diagnosis(
            "doubt",
            f"`{result.command}` cannot load {modules} in a clean checkout, so nothing there guards the branch. "
            "Unless they only wait for code that a feature will write, mend setup, copy_files or pass_env."
            f"{await self._missing_from(result.output)} Its output:\n{clip(result.output.strip(), 1500)}",
        )

    async def _missing_from(self, output: str) -> str:
        """Sentences on what the user's own shell has, a workspace lacks, and the output suggests is needed."""
        assert self._source
        hidden = await hidden_causes(Store(self._source, self._bus), self._settings, output)
        return await self._ignored_files_in(output) + hidden

    async def _ignored_files_in(self, output: str) -> str:
        """A sentence on the files of the checkout that workspaces lack, and that an error speaks of."""
        assert self._repository and self._source
        rows = (await self._repository.git("ls-files", "-ozi", "--exclude-standard", "--directory")).split("\0")[:-1]
        errors = "\n".join(re.findall(r"(?im)^.*(?:error|no such|cannot|can't|could ?n.t|not found).*$", output))
        given = {*self._settings.copy_files, *map(self._repository.git.from_project, self._source.lent)}
        needed = [
            name
            for name in (row.removesuffix("/") for row in rows if not _NEVER_NEEDED.search(row))
            if name not in given and re.search(rf"[\s./'\"`]{re.escape(Path(name).stem)}[./'\"`:]", errors)
        ]
        if not needed:
            return ""
        return f" It seems to need {named(needed)}, which git ignores: make that in setup, or name it in copy_files."
