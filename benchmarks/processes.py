"""The processes under one that a benchmark or a test has started."""

import contextlib
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

import psutil

T = TypeVar("T")


def family(pid: int) -> list[psutil.Process]:
    """The process and all its living descendants."""
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        return alive([root, *root.children(recursive=True)])
    return []


def alive(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def titled(pid: int, title: str) -> list[psutil.Process]:
    """Those of the family whose program or module ends with `title`, such as `ray::Verifier` or `raylet`."""
    found = []
    for process in family(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            words = process.cmdline()
            name = "".join(words[2:3] if words[1:2] == ["-m"] else words[:1])
            if name.endswith(title) or name.startswith(f"{title}."):
                found.append(process)
    return found


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def cut_power(pid: int) -> None:
    """Kills the whole family as at one instant: all are frozen first, so that none can react."""
    frozen: set[psutil.Process] = set()
    while fresh := set(family(pid)) - frozen:
        for process in fresh:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
        frozen |= fresh
    kill(frozen)
    until(lambda: not alive(frozen), "killed processes to end")


def until(look: Callable[[], T], what: str, seconds: float = 300) -> T:
    """For changes in other processes, which announce nothing."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.1)
    return found
