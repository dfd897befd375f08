"""The work of `greenline verify`: a batch in which a person has already done one feature's work."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, FeatureMoved
from greenline.bus.events.task import Outcome, Task
from greenline.bus.log import Lease, LogLocation, open_log
from greenline.bus.view import BatchView
from greenline.client.run import Watcher, run_batch
from greenline.client.scratch_runs import scratch_runs
from greenline.client.session import find_log
from greenline.errors import Refusal, suggestion
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.reading import FeatureList
from greenline.flows.flow import VERIFIER
from greenline.gate.jobs import Gate
from greenline.git.code import Blobs, Code, Source
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.settings import Settings

_SEARCHED_COMMITS = 20
_READ_FROM_THE_CHECKOUT = (LIST_PATH, "greenline.toml")


async def verify(
    repository: Repository, listed: FeatureList, settings: Settings, name: str, base: str | None, watcher: Watcher
) -> tuple[BatchView, str | None]:
    """Returns the batch, and the gate's objection if the work did not land."""
    features = {feature.id: feature for feature in listed.features}
    if name not in features:
        raise Refusal(f"the list has no feature {name}{suggestion(name, features) or '. `greenline plan` shows them.'}")
    if await _batch_is_open(repository, settings):
        raise Refusal("a batch is still open. Finish it with `greenline run`, or end it with `greenline cancel`.")
    before = _BeforeTheWork(repository.root, await _find_base(repository, settings, features[name], base))
    # The person is this batch's outside agent, so it needs no model.
    settings = settings.but(agent_cmd=":", flow="direct", approve=(), address=None)
    by_hand = _ByHand(repository, name)
    view = await run_batch(before, listed, settings, by_hand, watcher)
    if view.ended and view.ended.outcome == "refused":
        raise Refusal(view.ended.reason)
    _, dossier, summary, _ = by_hand.outcome
    return view, None if view.features[name].state == "passing" else dossier.feedback or summary


async def _batch_is_open(repository: Repository, settings: Settings) -> bool:
    if not (place := find_log(repository.state_dir(settings.branch))):
        return False
    async with open_log(place) as log:
        last = await BatchView.load(Bus(log))
    return last is not None and last.ended is None


class _BeforeTheWork(Repository):
    """The user's repository, with HEAD as it was before their work."""

    def __init__(self, folder: Path, base: str) -> None:
        super().__init__(folder)
        self._base = base

    async def source(self, branch: str | None, blobs: Blobs | None = None) -> Source:
        return (await super().source(branch)).but(head=Code(commit=self._base))

    async def uncommitted(self) -> list[str]:
        return []


async def _find_base(repository: Repository, settings: Settings, feature: Feature, given: str | None) -> str:
    """Where the work began: the newest commit on which the feature's command does not pass."""
    git = repository.git
    if given:
        if given.startswith("-") or not (commit := await git.resolve(given)):
            raise Refusal(f"--base {given} is not a commit.")
        return commit
    async with scratch_runs(repository, settings) as run:
        log = await git("log", "--first-parent", f"--max-count={_SEARCHED_COMMITS}", "--format=%H %s", "HEAD")
        # An agent's unverified work, which a person may have built on, is part of the candidate.
        commits = [line.split()[0] for line in log.splitlines() if not line.endswith(" Work in progress")]
        if not feature.verification or feature.kind == "refactor":
            changed = set(await repository.uncommitted()) - set(_READ_FROM_THE_CHECKOUT)
            return commits[0 if changed else min(1, len(commits) - 1)]
        for commit in commits:
            if not (await run(commit, feature.verification)).green:
                return commit
    raise Refusal(
        f"`{feature.verification}` passes on each of the last {len(commits)} commits, so no work can be found that "
        f"it proves. Pass --base, or mark {feature.id} as passing in the list and `greenline run` will check that."
    )


class _ByHand:
    """Takes the fleet's place, and asks of the gate what the flow `direct` would."""

    def __init__(self, repository: Repository, name: str) -> None:
        self._repository, self._name = repository, name
        self.outcome = Outcome("fail", Dossier())

    @contextlib.asynccontextmanager
    async def __call__(self, place: LogLocation, settings: Settings) -> AsyncIterator[Bus]:
        async with open_log(place) as log, asyncio.TaskGroup() as group:
            group.create_task(self._conduct(Bus(log)))
            yield Bus(log)

    async def _conduct(self, bus: Bus) -> None:
        view = await BatchView.load(bus)
        assert view
        store = Store(view.spec.source, bus)

        async def publish(event: Event, lease: Lease | None = None) -> None:
            await bus.publish(event)
            async for entry in bus.replay(batch=view.id, after=view.seq):
                view.apply(entry)

        gate = Gate(bus, view, store, publish)

        async def ask(job: str, feature: Feature | None = None) -> bool:
            task = Task(id=job, role=VERIFIER, node=job, options={"do": job}, feature=feature)
            self.outcome = await gate.do(task.but(dossier=self.outcome.dossier), Lease(job, 1))
            return self.outcome.name not in ("fail", "conflict", "flaky")

        ended = BatchEnded(batch=view.id, outcome="cancelled")
        try:
            if not await ask("open"):
                ended = ended.but(outcome="refused", reason=self.outcome.summary)
                return
            feature, ended = view.features[self._name], ended.but(outcome="finished")
            needs = [view.features[need] for need in feature.depends_on if need in view.features]
            if unmet := [need.id for need in needs if need.state != "passing" and not need.unverified]:
                ended = ended.but(outcome="refused", reason=f"{feature.id} depends on {unmet[0]}. Verify that first.")
            elif feature.state != "passing" and await ask("probe", feature):
                await publish(FeatureMoved(batch=view.id, feature=feature.moved("not_started").moved("active")))
                proven = self.outcome.name == "green"
                proven = proven or (await self._add_work(store, view) and await ask("verify", feature))
                if not (proven and await ask("land", feature)):
                    await publish(FeatureMoved(batch=view.id, feature=feature))
        finally:
            gate.landing.stop()
            await publish(ended)

    async def _add_work(self, store: Store, view: BatchView) -> bool:
        """Puts the person's files on top of the branch. Returns whether they merge."""
        assert view.head
        base, git = view.spec.source.head.commit, self._repository.git
        who = {f"GIT_{role}_{key}": "greenline" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
        theirs = await git("commit-tree", "--no-gpg-sign", await self._repository.snapshot(), "-p", base, env=who)
        await store.fetch(Code(commit=theirs))
        before = await store.files(base)
        tree = await store.edit(await store.tree(theirs), {path: before.get(path) for path in _READ_FROM_THE_CHECKOUT})
        merge = await store.merge(view.head.commit, await store.commit(tree, [base], "By hand\n"))
        dossier = self.outcome.dossier.but(work=await store.work(merge.tree, view.head))
        why = f"it conflicts with {view.settings.branch} in {', '.join(merge.conflicts)}; merge that branch first"
        self.outcome = Outcome("conflict", dossier, why) if merge.conflicts else Outcome("pass", dossier)
        return not merge.conflicts
