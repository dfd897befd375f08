"""The program that stays in a lasting sandbox, and starts commands there on request.

It runs as `resident.py CHANNEL`, and imports nothing of Greenline. A request arrives on the socket CHANNEL as three
descriptors: a socket of its own, the command's input and its output. On that socket comes one line of JSON, and the
exit code goes back. A further line asks for the end of the command and of all that it started in its process group.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

_CANNOT_RUN = 126
_GRACE_SECONDS = 2
_PR_SET_DUMPABLE, _PR_SET_NAME = 4, 15


def _serve(line: int, stdin: int, stdout: int) -> None:
    with socket.socket(fileno=line) as caller, caller.makefile("rb") as asked:
        try:
            request = json.loads(asked.readline())
            command = subprocess.Popen(
                request["argv"],
                env=os.environ | request["env"],
                cwd=os.environ["PWD"],
                stdin=stdin,
                stdout=stdout,
                stderr=stdout,
                start_new_session=True,
            )
        except (ValueError, OSError) as error:  # a NUL in the command, or more of it than the kernel takes
            with contextlib.suppress(OSError):
                os.write(stdout, f"the command cannot be started: {error}".encode(errors="replace"))
                caller.sendall(b"%d\n" % _CANNOT_RUN)
            return
        finally:
            os.close(stdin)
            os.close(stdout)
        reporter = threading.Thread(target=_report_exit, args=(command, caller), daemon=True)
        reporter.start()
        with contextlib.suppress(OSError):
            if first_signal := asked.readline():
                _end_group(command.pid, int(first_signal))
        reporter.join()


def _report_exit(command: "subprocess.Popen[bytes]", caller: socket.socket) -> None:
    code = command.wait()
    with contextlib.suppress(OSError):
        caller.sendall(b"%d\n" % (code if code >= 0 else 128 - code))


def _end_group(group: int, first_signal: int) -> None:
    """Return once the group is gone, so that its ports are free. Signalling an empty group raises OSError."""
    for number in (first_signal, signal.SIGKILL):
        os.killpg(group, number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline:
            os.killpg(group, 0)
            time.sleep(0.005)


def _main(channel: socket.socket) -> None:
    if sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # no command may trace this process, and so forge an exit code
        libc.prctl(_PR_SET_NAME, b"greenline", 0, 0, 0)  # an agent's `pkill python` is not meant for it
    while descriptors := socket.recv_fds(channel, 1, 3)[1]:
        threading.Thread(target=_serve, args=descriptors, daemon=True).start()


if __name__ == "__main__":
    _main(socket.socket(fileno=int(sys.argv[1])))
