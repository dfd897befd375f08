"""Machines made of Linux namespaces. Each has its own address, name, processes and folders.

They are joined by one bridge, in a network of this process's own that leads nowhere else.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.processes import cut_power, until

OUTSIDE = "10.77.0.1"
"""This process's address: that of the client, the model and Redis."""

_ENTERED = "GREENLINE_BENCHMARK_NETWORK"
_UNSHARE = ("unshare", "--net", "--pid", "--kill-child", "--mount-proc")
_DEPLOY = Path(__file__).parent.parent / "deploy"

# An empty file system hides the benchmark's folder, and then holds all that the node writes.
_BOOT = """set -e
mount -t tmpfs tmpfs {folder}; mount -t tmpfs tmpfs /dev/shm; cd {folder}; mkdir home bin
hostname {name}; cp /etc/hosts hosts; echo {address} {name} >> hosts; mount --bind hosts /etc/hosts
printf '#!/bin/sh\\nexec "%s" -m greenline "$@"\\n' {python} > bin/greenline; chmod +x bin/greenline
echo made; read -r plugged
ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up
{prepare}
"$@"
"""


def enter_own_network() -> None:
    """Starts this program again in namespaces of its own, where all that it starts ends with it."""
    if os.environ.get(_ENTERED) != "1":
        command = [*_UNSHARE, *(["--map-root-user"] if os.getuid() else []), sys.executable, *sys.orig_argv[1:]]
        os.execvpe("unshare", command, os.environ | {_ENTERED: "1"})
    _ip(
        "link set lo up",
        "link add hub address 02:00:00:00:00:01 type bridge",
        f"address add {OUTSIDE}/24 dev hub",
        "link set hub up",
    )


def _ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Node:
    def __init__(
        self, name: str, number: int, folder: Path, env: Mapping[str, str], command: Sequence[str], prepare: str = ""
    ) -> None:
        """Runs `command` with deploy/ on its PATH. `prepare` is shell code to run first."""
        self.name, self.address, self.output = name, f"10.77.0.{number}", folder / f"{name}.out"
        quoted = {"folder": shlex.quote(str(folder)), "python": shlex.quote(sys.executable)}
        boot = _BOOT.format(name=name, address=self.address, prepare=prepare, **quoted)
        own = {
            "HOME": str(folder / "home"),
            "PYTHONUNBUFFERED": "1",
            "RAY_TMPDIR": str(folder),
            "PATH": f"{folder}/bin:{_DEPLOY}:{env['PATH']}",
            "PYTHONPATH": str(_DEPLOY.parent),
        }
        with self.output.open("w") as errors:
            self._process = subprocess.Popen(
                [*_UNSHARE, "--uts", "sh", "-c", boot, "sh", *command],
                env={**env, **own},
                stdin=subprocess.PIPE,
                stdout=errors,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.pid = self._process.pid
        until(lambda: self.check() and "made" in self.output.read_text(), f"{name}'s namespaces")
        # The same hardware address, so that others reach a replacement at once.
        peer = f"peer name eth0 address 02:00:00:00:00:{number:02x} netns {self.pid}"
        _ip(f"link add v{self.pid} type veth {peer}", f"link set v{self.pid} master hub up")
        assert self._process.stdin
        with self._process.stdin as plug:
            plug.write(b"\n")

    def check(self) -> bool:
        if self._process.poll() is not None:
            raise SystemExit(f"the node {self.name} has ended:\n{self.output.read_text()[-3000:]}")
        return True

    def kill(self) -> None:
        """Its processes and its disk are gone."""
        if self._process.poll() is None:
            cut_power(self.pid)
            self._process.wait()
