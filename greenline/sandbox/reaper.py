"""Ends a command's processes, those that left its session too.

As a program, `guard.py LIFELINE COMMAND...`, it stands in for the sandbox's process namespace: it adopts the
command's orphans, and kills them all when the command ends or the pipe LIFELINE closes. That pipe closes
however Greenline dies. It is started for every command, so it imports little and nothing of Greenline.
"""

import contextlib
import os
import select
import signal
import sys

_PR_SET_CHILD_SUBREAPER = 36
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


def _main(lifeline: int, argv: list[str]) -> int:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    command = os.posix_spawnp(argv[0], argv, os.environ, setpgroup=0, setsigdef=ignored_by_python)

    code = None
    while code is None:
        if lifeline in select.select([lifeline, woken], [], [])[0] or signal.SIGTERM in os.read(woken, 4096):
            code = -signal.SIGKILL
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == command:
                    code = os.waitstatus_to_exitcode(ended[1])
    with contextlib.suppress(ChildProcessError):
        while kill(*descendants(os.getpid()), -command):
            os.wait()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(_main(int(sys.argv[1]), sys.argv[2:]))
