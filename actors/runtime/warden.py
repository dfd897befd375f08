"""Runs a command, and leaves nothing of it behind: no process, however deep, and not its temporary folder.

It acts when the command ends, or when the pipe from whoever started it closes, as kill -9 makes it. The
command then has GRACE seconds to end by itself.
It runs as a script, with the standard library alone: warden.py PIPE GRACE FOLDER COMMAND...
"""

import contextlib
import ctypes
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    pipe, grace, folder, *command = sys.argv[1:]
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)  # a folder that nobody locks is a leftover
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans become children of this process
    child = subprocess.Popen(command, process_group=0)

    def end(*_: object) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)

    def end_after_pipe() -> None:
        os.read(int(pipe), 1)
        time.sleep(float(grace))
        end()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, end)
    threading.Thread(target=end_after_pipe, daemon=True).start()
    while os.wait()[0] != child.pid:
        pass
    end()
    with contextlib.suppress(ChildProcessError):
        while True:
            for orphan in _children():
                os.kill(orphan, signal.SIGKILL)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    shutil.rmtree(folder, ignore_errors=True)


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.name))
    return found


if __name__ == "__main__":
    main()
