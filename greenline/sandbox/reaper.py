"""Ends a command's processes, those that left its session too.

As a program, `reaper.py LIFELINE GRACE FOLDER COMMAND...`, it stands in for a process namespace, for a command with no
sandbox and for Ray. It adopts the command's orphans, and kills them all when the command ends, or GRACE seconds after
the pipe LIFELINE closes, as it does however Greenline dies. Then it removes FOLDER, unless that is "".
It is started for every such command, so it imports little and nothing of Greenline.
"""

import contextlib
import fcntl
import os
import select
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_ENDING = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def descendants(root: int) -> list[int]:
    """Parents before their children."""
    table = None if _LISTS_CHILDREN else process_table("ppid")
    found = [root]
    for parent in found:
        found += _children(parent) if table is None else [pid for pid in table if table[pid] == parent != pid]
    return found[1:]


def process_table(column: str) -> dict[int, int]:
    """A number for every process, from `ps`. It serves where there is no /proc."""
    with os.popen(f"exec ps -A -o pid= -o {column}=") as rows:
        return {int(pid): int(value) for pid, value in map(str.split, rows)}


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as listed:
                found += map(int, listed.read().split())
    return found


def kill(*pids: int) -> bool:
    """Whether any of them could be signalled. A negative number is a process group."""
    reached = False
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
            reached = True
    return reached


def reaping(lifeline: int, grace: float = 0, folder: str = "") -> list[str]:
    """The words that start a command under the reaper."""
    return [sys.executable, "-I", "-S", __file__, str(lifeline), str(grace), folder]


def _main(lifeline: int, grace: float, folder: str, argv: list[str]) -> int:
    if folder:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)  # a folder that nobody locks is a leftover
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_ENDING):
        signal.signal(number, lambda *_: None)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    command = os.posix_spawnp(argv[0], argv, os.environ, setpgroup=0, setsigdef=ignored_by_python)

    code, deadline = None, 0.0
    while code is None:
        left = max(deadline - time.monotonic(), 0) if deadline else None
        ready = select.select([woken] if deadline else [lifeline, woken], [], [], left)[0]
        if lifeline in ready:
            deadline = time.monotonic() + grace
        elif not ready or _ENDING.intersection(os.read(woken, 4096)):
            code = -signal.SIGKILL
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == command:
                    code = os.waitstatus_to_exitcode(ended[1])
    with contextlib.suppress(ChildProcessError):
        while kill(*descendants(os.getpid()), -command):
            os.wait()
    if folder:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(_main(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3], sys.argv[4:]))
