"""One real workspace, driven from a plain test."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import textwrap

import pytest

from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.sandbox import bubblewrap
from greenline.sandbox.bubblewrap import Access
from greenline.settings import Settings
from greenline.workspace.workspace import borrow

PROGRAM = Access(network=True, program=True)
with_and_without_sandbox = pytest.mark.parametrize("mode", ["bubblewrap", "no sandbox"], indirect=True)
in_any_sandbox = pytest.mark.parametrize("mode", ["bubblewrap", "old bubblewrap"], indirect=True)


def need_sandbox():
    """Skips where bubblewrap is missing, may not run, or is switched off with GREENLINE_SANDBOX=off."""
    if os.environ.get("GREENLINE_SANDBOX") == "off":
        pytest.skip("the sandbox is switched off")
    if why := bubblewrap.why_unavailable():
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(why)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{textwrap.dedent(text)}\n")
    path.chmod(0o755)
    return path


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def is_locked(file):
    """Tests hand a lock to the process that they watch. It is free exactly when that process is gone."""
    with file.open() as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class MemoryBlobs:
    def __init__(self):
        self._bodies = {}

    def put(self, body):
        self._bodies[digest := hashlib.sha256(body).hexdigest()] = body
        return digest

    async def get(self, digest):
        return self._bodies[digest]

    def size(self):
        return sum(map(len, self._bodies.values()))


class OpenWorkspace:
    """The project's HEAD, checked out. `source` replaces fields of the Source."""

    def __init__(self, runner, project, pool="gate", travels=False, source=None, blobs=None, **settings):
        self.wait, self._held, blobs = runner.run, contextlib.AsyncExitStack(), blobs or MemoryBlobs()
        found = self.wait(Repository(project.root).source(None, blobs if travels else None)).but(**source or {})
        self.settings = Settings(**{"sandbox": os.environ.get("GREENLINE_SANDBOX", "auto"), **settings})
        self.store, self.base = Store(found, blobs), found.head
        self.wait(self.store.fetch(self.base))
        self.workspace = self.wait(self._held.enter_async_context(borrow(self.store, self.settings, pool)))
        self.failure = self.checkout()

    def checkout(self, code=None):
        self.wait(self.store.fetch(code))
        return self.wait(self.workspace.checkout((code or self.base).commit, self.base.commit))

    def run(self, command, **options):
        return self.wait(self.workspace.run(textwrap.dedent(command), **options))

    def out(self, command, **options):
        """The output of a command that must succeed."""
        done = self.run(command, **options)
        assert done.code == 0, done.output
        return done.output.strip()

    def snapshot(self):
        return self.wait(self.workspace.snapshot(self.base))

    def changes(self):
        """The mode of each path that a snapshot changes; None where it is deleted."""
        found = self.wait(self.store.changes(self.base.commit, self.snapshot().commit))
        return {change.path: change.new and change.new.mode for change in found}

    def close(self):
        self.wait(self._held.aclose())


@contextlib.contextmanager
def open_workspaces(project):
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:
        yield lambda on=project, **options: stack.enter_context(
            contextlib.closing(OpenWorkspace(runner, on, **options))
        )
