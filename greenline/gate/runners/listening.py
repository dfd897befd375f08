"""One run of a command with hooks, and what its runners said."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from greenline.gate.commands.manner import Manner
from greenline.gate.commands.trace import Trace, trace
from greenline.gate.known_runners import RUNNERS, others, python
from greenline.gate.known_runners.runner import Hook, Runner
from greenline.gate.results import Report, RunResult
from greenline.gate.runners import channel, hooking, junit, printed, sources, steps
from greenline.git.tree import Tree
from greenline.secrets.mask import mask
from greenline.workspace.workspace import Workspace

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_NO_REPORT = "\n[the command names a test runner, and none reported]"


class Run(NamedTuple):
    result: RunResult
    output: str  # without our own notes
    seconds: float
    runners: frozenset[str]  # those that the command is known to start
    hooks: frozenset[Hook]  # those that it has a use for, whether or not they were left out
    hooked: frozenset[Hook]  # those of them that it had
    unheard: bool  # a known runner printed that it ran tests, and neither a hook nor XML told of any
    left_out_too_much: bool  # a runner that was to be left out started more than once, so tests may be lost


async def listen(workspace: Workspace, tree: Tree, command: str, manner: Manner, without: Collection[Hook]) -> Run:
    traced = await trace(tree, command)
    hooks = [hook for hook in hooking.HOOKS if hook not in without]
    folder = hooking.install(workspace.scratch, hooks, traced)
    start_ns, stamps = (folder / "bin").stat().st_mtime_ns, _stamps(workspace.path, tree.tests)
    chain = steps.Chain(command, traced.tests_at, go_on=not manner.stop_early)
    with channel.listening(folder / "channel") as pipe:
        done = await workspace.run(hooking.hooked(chain.marked(), folder, hooks, traced, manner), beside="services")

    heard = channel.read(bytes(pipe))
    marked_output = _COLOUR.sub("", done.output)
    output = steps.without_marks(marked_output)
    expected = [RUNNERS[name] for name in traced.runners if name not in manner.without]
    written = list(_written(workspace.path, folder, start_ns, heard.runs, traced))
    told = [*_told(heard.runs, output)]
    masking = {name for run in heard.runs for name in run["tool"]}
    told += [steps.Told(chain.step_of(each, folder), each.report, can_mask=each.runner in masking) for each in written]
    outcome = chain.outcome(done.code, marked_output, told, heard.marks)

    listened_to = [runner for runner in expected if runner.hook in hooks]
    must_report = any(runner.always_reports and runner.name in traced.named for runner in listened_to)
    reports = [_masked(each.report) for each in told]
    report = sources.located(Report.joined(reports), tree) if reports or must_report else None
    if not (report and report.tests) and printed.finds_no_tests(expected, output):
        report = Report(missing=True)
    elif report and not (report.tests or report.broken or outcome.exit_code):
        report = report.but(missing=True)

    now = _stamps(workspace.path, stamps)
    result = RunResult(
        command=command,
        exit_code=outcome.exit_code,
        steps=outcome.steps,
        output=output + (_NO_REPORT if report and not told and outcome.exit_code == 0 else ""),
        report=report,
        summary=printed.summary(output),
        rewritten=tuple(path for path, stamp in stamps.items() if _was_written(stamp, now.get(path))),
    )
    return Run(
        result=result,
        output=output,
        seconds=done.seconds,
        runners=frozenset(runner.name for runner in expected),
        hooks=_hooks_for(expected, traced),
        hooked=_hooks_for(expected, traced).intersection(hooks),
        unheard=bool(listened_to) and _is_unheard(report, heard.runs, output),
        left_out_too_much=len(heard.left_out) > len(set(heard.left_out)),
    )


def _told(runs: Sequence[channel.Events], output: str) -> Iterator[steps.Told]:
    for run in runs:
        yield steps.Told(channel.step_of(run), channel.report_of(run), channel.masked_code(run))
        for name in RUNNERS.keys() & run["tool"]:
            yield steps.Told(channel.step_of(run), RUNNERS[name].read_output(output))


def _written(
    root: Path, hooks: Path, start_ns: int, runs: Sequence[channel.Events], traced: Trace
) -> Iterator[junit.Written]:
    """The reports in XML: those that the hooks asked for, then those that the project's own settings did."""
    yield from junit.asked_for(hooks)
    # A hooked runner may write XML too, and so may the code under it. Other runners can only.
    started = RUNNERS.keys() & {*traced.runners, *(name for run in runs for name in run["tool"])}
    only_xml = any(RUNNERS[name].may_write_xml for name in started - junit.answered(hooks))
    if only_xml or traced.programs & others.WRITE_XML or not (runs or junit.answered(hooks)):
        yield from junit.written_since(root, start_ns)


def _masked(report: Report) -> Report:
    """A test's id may hold a secret among its parameters, and ids reach the record."""
    words = "\n".join([*report.tests, *report.broken, *report.doubts])
    if mask(words) == words:  # one look serves a suite of thousands
        return report
    tests = [Report(tests={mask(test): status}) for test, status in report.tests.items()]
    rest = report.but(tests={}, broken=tuple(map(mask, report.broken)), doubts=tuple(map(mask, report.doubts)))
    return Report.joined([rest, *tests])  # ids that become one keep the worst outcome


def _hooks_for(runners: Sequence[Runner], traced: Trace) -> frozenset[Hook]:
    unseen = {python.HOOK} if traced.programs & others.START_RUNNERS else set()
    return frozenset({runner.hook for runner in runners} | unseen)


def _is_unheard(report: Report | None, runs: Sequence[channel.Events], output: str) -> bool:
    # Rust's documentation tests are read from what is printed, so they say nothing of the hook.
    if report and (report.doubts or any("::doc " not in test for test in report.tests)):
        return False
    if any(run["broken"] or run["missing"] for run in runs):
        return False
    return bool(printed.summary(output.partition("   Doc-tests ")[0]))


def _stamps(root: Path, paths: Iterable[str]) -> dict[str, os.stat_result]:
    found, top = {}, str(root)
    for path in paths:
        try:
            found[path] = os.lstat(f"{top}/{path}")
        except OSError:
            continue
    return found


def _was_written(old: os.stat_result, new: os.stat_result | None) -> bool:
    """No program can set a file's change time back. A `chmod` moves it too, and is harmless."""
    if new is None or new.st_mtime_ns != old.st_mtime_ns:
        return True
    return new.st_ctime_ns != old.st_ctime_ns and new.st_mode == old.st_mode
