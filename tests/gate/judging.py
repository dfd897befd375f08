"""Puts work before the judge directly, which spares a test the rest of a batch."""

import asyncio
import contextlib
import textwrap
from dataclasses import dataclass

from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.sqlite import SqliteLog
from greenline.bus.view import BatchView
from greenline.client.config import load_settings
from greenline.client.submission import prepare, submit
from greenline.features.reading import read_list
from greenline.gate.context import GateContext
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.base import open_batch
from greenline.gate.outcomes import refused
from greenline.gate.proof import verify
from greenline.gate.proof.confirm import confirm
from greenline.gate.proof.examining import quick_rules
from greenline.gate.runs import CommandRunner
from greenline.git.repository import Repository
from greenline.git.store import Blob, Store
from tests.project import feature


@dataclass
class Link:
    target: str


@dataclass
class Append:
    text: str


async def edited(store, commit, files):
    """The commit's tree with files written, appended to, linked or, for None, deleted."""
    blobs = {}
    for path, content in files.items():
        if isinstance(content, Link):
            blobs[path] = Blob("120000", await store.git("hash-object", "-w", "--stdin", stdin=content.target.encode()))
        elif isinstance(content, Append):
            blobs[path] = await store.git.read(commit, path) + textwrap.dedent(content.text).encode()
        else:
            blobs[path] = content if content is None else textwrap.dedent(content).encode()
    return await store.edit(await store.tree(commit), blobs)


class Judge:
    """An open batch. Its methods return a job's outcome, or the refusal."""

    def __init__(self, loop, gate):
        self._loop, self.gate = loop, gate

    def probe(self, name="F"):
        return self._ask(verify.probe, name, Dossier())

    def confirm(self, files, command=None, name="F", kind=None):
        dossier = self.probe(name).dossier.but(verification=command, named_kind=kind)
        return self._ask(confirm, name, self.working(dossier, files))

    def verify(self, files, dossier=None, name="F"):
        return self._ask(verify.verify, name, self.working(dossier or self.probe(name).dossier, files))

    def approve(self, outcome, name="F"):
        """Verifies waiting work again, as the conductor does after `approve`."""
        return self.verify({}, outcome.dossier.but(needs=None, approved=outcome.dossier.doubt), name)

    def shown(self, outcome):
        return self._loop.run(self.gate.bus.get(outcome.dossier.shown)).decode()

    def quick(self, files, name="F"):
        gate, dossier = self.gate, self.working(self.probe(name).dossier, files)
        return self._loop.run(quick_rules(gate.store, gate.view, gate.view.features[name], dossier))

    def run(self, command, files=None):
        work = self.working(Dossier(base=self.gate.head, work=self.gate.head), files or {}).work
        return self._loop.run(self.gate.run(Trial(work.commit, command, "probe")))

    def advance(self, files):
        """Moves the head, as other work would."""
        head = self.gate.head
        self.gate.view.head = self.working(Dossier(base=head, work=head), files).work

    def working(self, dossier, files):
        return dossier.but(work=self._loop.run(self._work(dossier, files)))

    async def _work(self, dossier, files):
        store = self.gate.store
        return await store.work(await edited(store, dossier.work.commit, files), dossier.base)

    def _ask(self, job, name, dossier):
        try:
            return self._loop.run(job(self.gate, self.gate.view.features[name], dossier))
        except Refuse as refusal:
            refusal.feedback = refused(refusal, dossier).dossier.feedback
            return refusal


@contextlib.contextmanager
def judging(project, files, features, **settings):
    """`features` is a list, or the command of the one feature `F`."""
    project.commit(files, features if isinstance(features, list) else [feature("F", features)])

    async def opened(stack):
        bus = Bus(stack.enter_context(contextlib.closing(SqliteLog(project.root.parent / "log"))))
        given = load_settings(project.root, {"agent_cmd": "true", **settings})
        await submit(
            bus, await prepare(Repository(project.root), read_list(None, project.root), given, None, bus), None
        )
        view = await BatchView.load(bus)
        store = Store(view.spec.source, bus)
        runner = CommandRunner(bus, view.id, store)
        await bus.publish(await open_batch(GateContext(bus, view, store, runner)))
        return GateContext(bus, await BatchView.load(bus), store, runner)

    with asyncio.Runner() as loop, contextlib.ExitStack() as stack:
        yield Judge(loop, loop.run(opened(stack)))


def proof(outcome):
    assert not isinstance(outcome, Refuse), outcome.feedback
    assert outcome.name in ("pass", "green"), outcome.summary
    return outcome.dossier.proof


def review(outcome):
    """Of work that lands alone."""
    assert proof(outcome)
    return list(outcome.dossier.review)


def refusal(outcome):
    """The reason and the summary of work that does not land alone, in one line."""
    assert isinstance(outcome, Refuse) or outcome.name in ("fail", "waits"), outcome
    return f"{outcome.reason}: {outcome.summary}"


def doubt(outcome):
    """The same, of work that a person could allow."""
    assert not isinstance(outcome, Refuse), outcome.feedback
    assert outcome.dossier.needs == "approval" and outcome.dossier.proof is None
    return refusal(outcome)


def final(outcome):
    """The same, of work that nobody could."""
    assert isinstance(outcome, Refuse), outcome.summary
    return refusal(outcome)
