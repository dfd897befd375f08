"""The work of `greenline verify`: a batch in which a person has already done one feature's work."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path

from greenline.actors.runtime.supervisor import Post, build, staff
from greenline.actors.worker import Worker
from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.events.batch import BatchSpec, FeatureMoved, Steered
from greenline.bus.events.task import Kept, Outcome, Task
from greenline.bus.log import Lease, LogLocation, open_log
from greenline.bus.view import BatchView
from greenline.client.run import Watcher, opened, run_batch
from greenline.client.scratch_runs import scratch_runs
from greenline.client.session import find_log
from greenline.errors import Refusal, named, suggestion
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.kinds import needs_red_test
from greenline.features.reading import FeatureList
from greenline.flows.flow import Route
from greenline.gate.judge.trials import Trial
from greenline.git.code import Blobs, Code, Source
from greenline.git.repository import Repository
from greenline.git.store import Merge, Store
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
    settings = settings.but(agent_cmd=":", flow="direct", approve=(), address=None, max_fixes=1, max_conflicts=1)
    by_hand = _ByHand(repository, name)
    view = await run_batch(before, listed, settings, by_hand.fleet, watcher, by_hand.narrowed)
    if view.ended and view.ended.outcome == "refused":
        raise Refusal(view.ended.reason)
    feature, kept = view.features[name], view.progress[name].kept
    if feature.state == "passing":
        return view, None
    if kept is None and (unmet := view.unmet(feature)):
        raise Refusal(f"{name} depends on {unmet[0]}. Verify that first.")
    if by_hand.was_blocked and not feature.blocker:  # a failed try changes nothing for the next run
        async with opened(repository, settings.branch) as (bus, _):
            await bus.publish(moved := FeatureMoved(batch=view.id, feature=by_hand.was_blocked, kept=by_hand.kept))
        view.fold(moved)
    return view, feature.blocker or by_hand.objection or (view.paused and view.paused.reason) or "it was cancelled"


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
    async with scratch_runs(repository, settings) as observer:
        log = await git("log", "--first-parent", f"--max-count={_SEARCHED_COMMITS}", "--format=%H %s", "HEAD")
        # An agent's unverified work, which a person may have built on, is part of the candidate.
        commits = [line.split()[0] for line in log.splitlines() if not line.endswith(" Work in progress")]
        if not feature.verification or not needs_red_test(feature):
            changed = set(await repository.uncommitted()) - set(_READ_FROM_THE_CHECKOUT)
            return commits[0 if changed else min(1, len(commits) - 1)]
        for commit in commits:
            if not (await observer.run(Trial(commit, feature.verification, "probe"))).green:
                return commit
    raise Refusal(
        f"`{feature.verification}` passes on each of the last {len(commits)} commits, so no work can be found that "
        f"it proves. Pass --base, or mark {feature.id} as passing in the list and `greenline run` will check that."
    )


class _ByHand:
    """A batch of one feature, in this process, with the real conductor and verifier and a person as its developer."""

    def __init__(self, repository: Repository, name: str) -> None:
        self._repository, self._name = repository, name
        self.objection = ""
        self.was_blocked: Feature | None = None
        self.kept: Kept | None = None

    def narrowed(self, spec: BatchSpec) -> BatchSpec:
        """What a person has allowed stays allowed, if the work still makes that same change."""
        name, start = self._name, spec.starts.get(self._name)
        feature = next(feature for feature in spec.features if feature.id == name)
        if feature.state == "blocked":
            self.was_blocked, self.kept = feature, spec.kept.get(name)
        fresh = feature if feature.state == "passing" else feature.moved("not_started", dropped=False)
        dossier = Dossier(approved=start.dossier.approved if start else None)
        own = {} if feature.follow_up else {name: Kept(dossier=dossier, route=Route(flow="direct"), node="probe")}
        return spec.but(
            features=tuple(fresh if each is feature else each for each in spec.features),
            starts=spec.starts | own,
            held=tuple(each.id for each in spec.features if each is not feature),
        )

    @contextlib.asynccontextmanager
    async def fleet(self, place: LogLocation, settings: Settings) -> AsyncIterator[Bus]:
        async with open_log(place) as log, asyncio.TaskGroup() as group:

            def launch(post: Post) -> Awaitable[None]:
                return (_Person(Bus(log), post.name, self) if post.kind == "developer" else build(post, Bus(log))).run()

            staffing = group.create_task(staff(Bus(log), settings, launch))
            yield Bus(log)
            staffing.cancel()

    async def merged(self, store: Store, view: BatchView) -> Merge:
        """The person's files on top of the branch."""
        assert view.head
        base, git = view.spec.source.head.commit, self._repository.git
        who = {f"GIT_{role}_{key}": "greenline" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
        theirs = await git("commit-tree", "--no-gpg-sign", await self._repository.snapshot(), "-p", base, env=who)
        await store.fetch(view.head, Code(commit=theirs))
        before = await store.files(base)
        tree = await store.edit(await store.tree(theirs), {path: before.get(path) for path in _READ_FROM_THE_CHECKOUT})
        return await store.merge(view.head.commit, await store.commit(tree, [base], "By hand\n"))


class _Person(Worker):
    """Hands in the checkout once. It stands by what only a person can judge, and any other objection ends the batch."""

    def __init__(self, bus: Bus, name: str, by_hand: _ByHand) -> None:
        super().__init__(bus, name, "developer")
        self._by_hand = by_hand

    async def handle(self, task: Task, lease: Lease, view: BatchView) -> Outcome:
        assert view.head
        dossier, objection = task.dossier, task.dossier.feedback
        if dossier.needs:
            return Outcome("pass", dossier.but(needs=None, feedback="", attempt=dossier.attempt + 1))
        if not objection:
            merge = await self._by_hand.merged(store := self.store(view), view)
            if not merge.conflicts:
                work = await store.work(merge.tree, view.head)
                return Outcome("pass", dossier.but(base=view.head, work=work, attempt=1))
            objection = f"it conflicts with {view.settings.branch} in {named(merge.conflicts)}; merge that branch first"
        self._by_hand.objection = objection
        await self.bus.publish(Steered(batch=view.id, action="cancel"))
        return await asyncio.Future[Outcome]()  # until the conductor cancels this task
