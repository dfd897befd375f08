"""A user's repository for tests, and the ways to run a batch on it."""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from greenline.bus.entry import first_listed
from greenline.bus.snapshot import Snapshot
from greenline.client.config import load_settings
from greenline.client.listing import remembered_list
from greenline.client.run import fleet_in_process, opened, run_batch
from greenline.client.session import local_session
from greenline.client.steering import Order
from greenline.features.feature import LIST_PATH
from greenline.features.reading import read_list
from greenline.git.repository import Repository

ROOT = Path(__file__).parent.parent
BRANCH = "greenline/verified"


def need(*programs):
    """Skips by name without a program. CI installs them all, so there it fails instead."""
    for program in programs:
        if not shutil.which(program):
            (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"{program} is not installed")


def feature(name, command=None, **more):
    return {"id": name, "behavior": f"{name} works", "verification": command, **more}


def makes(name, **more):
    """A feature that passes once the file `name`.txt exists. It costs no test runner's start."""
    return feature(name, f"test -f {name}.txt", **more)


TOUCH = 'echo done > "$GREENLINE_FEATURE.txt"'


def shell_agent(**scripts):
    """An --agent-cmd with a script for each feature. A key such as F1_2 is for that attempt alone."""
    arms = sorted(scripts.items(), key=lambda item: "_" not in item[0])
    cases = "".join(f"{key if '_' in key else key + '_*'})\n{textwrap.dedent(text)}\n;;\n" for key, text in arms)
    return f'case "${{GREENLINE_FEATURE}}_$GREENLINE_ATTEMPT" in\n{cases}esac'


def writes(files):
    """A shell script that writes the files."""
    return "\n".join(
        f"mkdir -p {shlex.quote(str(Path(path).parent))}; "
        f"printf %s {shlex.quote(textwrap.dedent(text))} > {shlex.quote(path)}"
        for path, text in files.items()
    )


class Recorder:
    """A watcher that keeps every event, and calls `on(view, event)` for each."""

    def __init__(self, on=None):
        self.events, self.on = [], on

    def begin(self, view):
        pass

    def seen(self, view, entry):
        self.events.append(entry.event)
        if self.on:
            self.on(view, entry.event)

    async def paused(self, session):
        return False


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.com")

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for path, content in files.items():
            file = self.root / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())

    def commit(self, files=None, features=None, message="Work"):
        self.write(files or {})
        if features is not None:
            self.write({LIST_PATH: json.dumps(features, indent=2) + "\n"})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self

    def show(self, path, ref=BRANCH):
        return self.git("show", f"{ref}:{path}")

    def files(self, ref=BRANCH):
        return set(self.git("ls-tree", "-r", "--name-only", ref).splitlines())

    def landed(self, ref=BRANCH):
        """The features that have a commit on the branch, oldest first."""
        return self.git("log", "--reverse", "--format=%(trailers:key=Greenline-Feature,valueonly)", ref).split()

    async def start(self, on=None, list_file=None, **settings):
        repository, self.recorder = Repository(self.root), Recorder(on)
        loaded = load_settings(self.root, settings)
        listed = read_list(list_file, self.root) if list_file else await remembered_list(self.root, loaded.branch)
        return await run_batch(repository, listed, loaded, fleet_in_process, self.recorder)

    def run(self, on=None, list_file=None, **settings):
        """Runs a batch in this process, and returns its view."""
        return asyncio.run(self.start(on, list_file, **settings))

    def run_with(self, stand_in, provider="openai", model="scripted", **settings):
        return self.run(model=f"{provider}:{model}", base_url=stand_in.base_url(provider), **settings)

    def events(self, kind):
        """Of the last `run`."""
        return [event for event in self.recorder.events if isinstance(event, kind)]

    def publish(self, make):
        """Appends `make(batch)` to the log from outside, as a second terminal would."""

        async def append():
            async with opened(Repository(self.root), BRANCH) as (bus, view):
                await bus.publish(make(view.id))

        return append()

    def order(self, action, *features, **more):
        """What a steering command does, without the start of a process. Returns the receipt."""

        async def steer():
            async with local_session(Repository(self.root), BRANCH, None) as session:
                return await session.steer(Order(action=action, features=features, **more))

        return asyncio.run(steer())

    def spawn(self, *args, env=None, prefix=(), **options):
        """The real command. `run` starts a real Ray."""
        argv = [*prefix, sys.executable, "-m", "greenline", *map(str, args)]
        variables = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(argv, cwd=self.root, env=variables, text=True, **(pipes | options))

    def cli(self, *args, **options):
        with self.spawn(*args, **options) as process:
            try:
                out, err = process.communicate()
            finally:
                process.kill()
        assert "Traceback (most recent call last)" not in err, err
        return subprocess.CompletedProcess(args, process.returncode, out, err)


def states(view):
    return {name: each.state for name, each in view.features.items()}


def snapshot_of(features):
    """A project that has only just read this list."""
    return Snapshot(entries=tuple(map(first_listed, features)))
