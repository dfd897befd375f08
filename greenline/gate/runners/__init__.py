"""Runs a command so that every known test runner under it reports, however it is reached.

The files in `hooks/` are copied next to the workspace. They run in the project's own interpreters, which know
nothing of Greenline, and get there through variables and PATH, so the checkout stays exactly the commit.
"""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary

from greenline.gate.commands.trace import Trace, trace
from greenline.gate.results import Report, RunResult
from greenline.gate.runners import channel, junit, printed, sources, steps
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.workspace.workspace import Workspace, borrow

_HOOKS = Path(__file__).with_name("hooks")
_PYTHONS = ("python", "python3", "pytest", "coverage", "uv", "poetry", "pdm", "pipenv")
_SETS_PYTHONPATH = re.compile(r"""((?:^|[;&|({\n]|\s-c\s+['"]|\b(?:env|export)\s)\s*(?:\w+=\S*\s+)*PYTHONPATH=)""")
_WRITE_XML = {"mvn", "mvnw", "gradle", "gradlew", "ctest", "dotnet", "phpunit", "rspec"}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_NO_REPORT = "\n[the command names a test runner, and none reported]"
UNHEARD = "[Greenline cannot hear this test runner, so its exit code decides, and no single test is guarded]"

_unheard: WeakKeyDictionary[Store, set[frozenset[str]]] = WeakKeyDictionary()


async def run_reporting(workspace: Workspace, tree: Tree, command: str) -> tuple[RunResult, float]:
    """Runs the command in a checkout of `tree`. Returns its result, and the seconds that it took.

    A runner that no hook hears is judged by its exit code, but only if none hears it on the user's own commit either.
    So a release that the hooks do not know blames no work, and no work gains by silencing them.
    """
    traced = await trace(tree, command)
    result, seconds, unheard = await _listen(workspace, tree, command, traced)
    if unheard and await _is_unheard_before_the_work(workspace, command, traced):
        output = result.output.removesuffix(_NO_REPORT)
        code = result.exit_code or printed.tells_of_failure(output)
        result = result.but(report=None, output=f"{UNHEARD}\n{output}", exit_code=int(code))
    return result, seconds


async def _is_unheard_before_the_work(workspace: Workspace, command: str, traced: Trace) -> bool:
    store, settings, runners = workspace.store, workspace.settings, frozenset(traced.runners)
    if runners in _unheard.setdefault(store, set()):
        return True
    await store.fetch(start := store.source.head)
    tree = await Tree.at(store, start.commit)
    async with borrow(store, settings, "gate") as other:
        for probe in dict.fromkeys(filter(None, [command, settings.check])):
            probed = await trace(tree, probe)
            usable = runners == set(probed.runners) and not await other.checkout(start.commit)
            if usable and (await _listen(other, tree, probe, probed))[2]:
                _unheard[store].add(runners)
                return True
    return False


async def _listen(workspace: Workspace, tree: Tree, command: str, traced: Trace) -> tuple[RunResult, float, bool]:
    """The last value says whether a known runner printed that it ran tests, and neither a hook nor XML told of any."""
    hooks = _install(workspace.scratch, traced)
    start_ns, stamps = (hooks / "bin").stat().st_mtime_ns, _stamps(workspace.path, tree.tests)
    chain = steps.Chain(command, traced.tests_at)
    with channel.listening(hooks / "channel") as heard:
        done = await workspace.run(_hooked(chain.marked(), hooks, traced))

    marked_output = _COLOUR.sub("", done.output)
    done = done.but(output=steps.without_marks(marked_output))
    runs = channel.runs(bytes(heard))
    said_by = [steps.Told(channel.step_of(run), channel.report_of(run), channel.masked_code(run)) for run in runs]
    for name, read in (("cargo", printed.cargo), ("go", printed.go)):
        said_by += [steps.Told(channel.step_of(run), read(done.output)) for run in runs if name in run["tool"]]
    written = list(junit.written_since(hooks, start_ns))
    # A hooked runner may write XML too, and so may the code under it. Other runners can only.
    if not runs or traced.programs & _WRITE_XML:
        written += junit.written_since(workspace.path, start_ns)
    said_by += [steps.Told(chain.step_of(each, hooks), each.report, can_mask=False) for each in written]
    outcome = chain.outcome(done.code, marked_output, said_by, channel.marks(bytes(heard)))
    reports = [each.report for each in said_by]
    report = sources.located(Report.joined(reports), tree) if reports or traced.named else None
    if traced.runners and not (report and report.tests) and printed.finds_no_test_file(done.output):
        report = Report(missing=True)
    elif report and not (report.tests or report.broken or outcome.exit_code):
        report = report.but(missing=True)

    now = _stamps(workspace.path, stamps)
    result = RunResult(
        command=command,
        exit_code=outcome.exit_code,
        steps=outcome.steps,
        output=done.output + (_NO_REPORT if report and not reports and outcome.exit_code == 0 else ""),
        report=report,
        summary=printed.summary(done.output),
        rewritten=tuple(path for path, stamp in stamps.items() if _was_written(stamp, now.get(path))),
    )
    told = {test for test in report.tests if "::doc " not in test} if report else set()
    said = printed.summary(done.output.partition("   Doc-tests ")[0])
    heard_of_none = any(events["broken"] or events["missing"] for events in runs)
    quiet = not told and not (report and report.doubts) and not heard_of_none
    return result, done.seconds, bool(traced.runners and said and quiet)


@cache
def _read_hooks(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def _install(scratch: Path, traced: Trace) -> Path:
    hooks = Path(tempfile.mkdtemp(dir=scratch))
    for name, content in _read_hooks(_HOOKS).items():
        with open(os.open(f"{hooks}/{name}", os.O_WRONLY | os.O_CREAT, 0o755), "wb") as file:
            file.write(content)
    # Where the way to the tests replaces a variable that carries a hook, a stand-in on PATH puts it back.
    names = ["cargo", "go", *(_PYTHONS if "PYTHONPATH" in traced.variables else ())]
    names += ["node"] if "NODE_OPTIONS" in traced.variables else []
    (hooks / "bin").mkdir()
    for name in filter(shutil.which, names):
        (hooks / "bin" / name).symlink_to("../stand_in.sh")
    return hooks


def _hooked(command: str, hooks: Path, traced: Trace) -> str:
    """The command, after the variables that load the hooks. It stays on its own line numbers."""
    folder = shlex.quote(str(hooks))
    variables = {
        "GREENLINE_HOOKS": folder,
        "GREENLINE_ROOT": '"$(pwd -P)"',
        "GREENLINE_REPORT": "yes",
        "PATH": f'{folder}/bin:"$PATH"',
        "PYTHONPATH": f'{folder}"${{PYTHONPATH:+:$PYTHONPATH}}"',
        "NODE_OPTIONS": shlex.quote(f'--require "{hooks}/node.cjs" ') + '"$NODE_OPTIONS"',
        "TOX_OVERRIDE": '"${TOX_OVERRIDE:+$TOX_OVERRIDE;}testenv.pass_env+=GREENLINE_*,PYTHONPATH"',
    }
    if "pytest" in traced.runners:  # for a pytest that the hook cannot reach; the hook takes it out again
        fallback = f"--continue-on-collection-errors --junitxml={shlex.quote(str(hooks / 'pytest.xml'))}"
        variables["PYTEST_ADDOPTS"] = shlex.quote(f"{fallback} ") + '"$PYTEST_ADDOPTS"'
    exports = " ".join(f"{name}={value}" for name, value in variables.items())
    return f"export {exports}; {steps.FUNCTIONS}" + _SETS_PYTHONPATH.sub(r"\1$GREENLINE_HOOKS:", command)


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
