"""Limits, and the end of every process that a command starts."""

import asyncio
import fcntl
import os
import subprocess
import sys
import tracemalloc

import pytest

from greenline.sandbox import reaper
from greenline.sandbox.process import CANNOT_RUN, OUT_OF_MEMORY, TIMED_OUT
from tests.project import ROOT, need
from tests.workspace.helpers import is_locked, with_and_without_sandbox

pytestmark = with_and_without_sandbox

# It leaves its session, its parent and its pipes, holds the lock, and then says so.
DAEMON = """
import fcntl, os, signal, sys
lock = open(sys.argv[1] + "/lock")
fcntl.flock(lock, fcntl.LOCK_EX)
if os.fork():
    sys.exit()
os.setsid()
os.close(1), os.close(2)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open(sys.argv[1] + "/started", "w").close()
signal.pause()
"""


@pytest.fixture
def daemon(project, tmp_path):
    """The command that starts it, and its folder. Opening `started` there waits until it runs."""
    folder = tmp_path / "signals"
    folder.mkdir()
    (folder / "lock").touch()
    os.mkfifo(folder / "started")
    project.commit({"daemon.py": DAEMON})
    return f"python daemon.py {folder}", folder


def test_a_setsid_child_is_gone_when_the_command_ends(mode, daemon, open_workspace):
    start, folder = daemon
    assert open_workspace(caches=[str(folder)]).out(f"{start}; cat {folder}/started; echo up") == "up"
    assert not is_locked(folder / "lock")


def test_a_setsid_child_is_gone_after_a_time_out(mode, daemon, open_workspace):
    start, folder = daemon
    ready, seconds, output = open_workspace(caches=[str(folder)]), 0.25, ""
    while "up" not in output:  # on a slow machine the limit may come before the child
        done = ready.run(f"{start}; cat {folder}/started; echo up; sleep 600", timeout=(seconds := seconds * 2))
        output = done.output
    assert done.code == TIMED_OUT
    assert output.endswith(f"[stopped at the time limit of {seconds:g} s]")
    assert not is_locked(folder / "lock")


def test_a_setsid_child_is_gone_after_a_cancel(mode, daemon, open_workspace):
    start, folder = daemon
    ready = open_workspace(caches=[str(folder)])

    async def cancel():
        running = asyncio.create_task(ready.workspace.run(f"{start}; sleep 600"))
        await asyncio.to_thread((folder / "started").read_text)
        assert is_locked(folder / "lock")
        running.cancel()
        await asyncio.wait([running])

    ready.wait(cancel())
    assert not is_locked(folder / "lock")


def test_a_setsid_child_is_gone_after_its_actor_is_killed(mode, daemon, project):
    start, folder = daemon
    actor = f"""
import pathlib, types
from tests.workspace.helpers import open_workspaces
with open_workspaces(types.SimpleNamespace(root=pathlib.Path({str(project.root)!r}))) as open_workspace:
    open_workspace(caches=[{str(folder)!r}]).run({start + "; sleep 600"!r})
"""
    with subprocess.Popen([sys.executable, "-c", actor], cwd=ROOT) as process:
        (folder / "started").read_text()
        assert is_locked(folder / "lock")
        process.kill()
    with (folder / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a child that lived on would hold this until the test's own time limit


def test_exit_codes_input_pipes_and_signals_are_as_in_a_shell(mode, open_workspace):
    ready = open_workspace()
    assert ready.run("exit 7").code == 7
    assert ready.run("false | true").code == 1
    assert ready.run("kill -9 $$").code == 137
    assert ready.run("yes | head -1").model_dump(include={"code", "output"}) == {"code": 141, "output": "y\n"}
    assert ready.out("cat", stdin="from the prompt") == "from the prompt"
    assert ready.out(r"printf '\377ok'") == "\ufffdok"


def test_a_command_that_cannot_be_started_fails_with_the_reason(mode, open_workspace):
    ready = open_workspace()
    for command in ("echo \0", "echo " + "x" * 3_000_000):
        done = ready.run(command)
        assert (done.code, done.output.partition(":")[0]) == (CANNOT_RUN, "the command cannot be started")


def test_endless_output_is_clipped_to_head_and_tail_in_bounded_memory(mode, open_workspace):
    ready = open_workspace()
    tracemalloc.start()
    output = ready.out("echo first; head -c 100000000 /dev/zero; echo last", keep=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.startswith("first") and output.endswith("last") and "bytes left out" in output
    assert len(output) < 1100
    assert peak < 10_000_000


def test_the_memory_limit_counts_all_processes_together(mode, open_workspace):
    hold = "python -c 'import signal; data = b\"x\" * 60_000_000; signal.pause()'"
    done = open_workspace(memory_mb=100).run(f"{hold} & {hold} & wait")
    assert (done.code, done.output.splitlines()[-1]) == (OUT_OF_MEMORY, "[stopped at the memory limit of 100 MB]")


def test_a_command_is_stopped_at_its_limit_of_processes(mode, open_workspace):
    done = open_workspace(max_processes=10).run("for _ in $(seq 20); do sleep 600 & done; wait")
    assert (done.code, done.output.strip()) == (OUT_OF_MEMORY, "[stopped at the limit of 10 processes]")


def test_memory_that_is_only_reserved_or_shared_between_forks_does_not_count(mode, open_workspace):
    forks = """python -c '
import mmap, os, time
reserved = [mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE) for _ in range(4)]
data = b"x" * 50_000_000
os.fork(), os.fork()
time.sleep(0.3)'"""
    assert open_workspace(memory_mb=120).run(forks).code == 0


@pytest.mark.parametrize(
    "command",
    [
        "node -e 'new WebAssembly.Memory({initial: 1})'",
        "go version",
        pytest.param("java -Xmx4g -version", marks=pytest.mark.slow),
    ],
)
def test_runtimes_that_reserve_much_run_under_a_small_memory_limit(mode, open_workspace, command):
    need(command.split()[0])
    assert open_workspace(memory_mb=200).run(command).code == 0


def test_descendants_are_found_without_proc_too(mode, monkeypatch):
    need("ps")
    with subprocess.Popen(["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"], stdin=-1, stdout=-1) as shell:
        child = int(shell.stdout.readline())
        monkeypatch.setattr(reaper, "_LISTS_CHILDREN", False)
        found = reaper.descendants(os.getpid())
    assert shell.pid in found
    assert child in found
