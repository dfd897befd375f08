"""The work of `greenline verify`: a batch in which a person has already done one feature's work."""

from greenline.bus.events.batch import HandedIn
from greenline.bus.relist import with_stored_ids
from greenline.bus.snapshot import Snapshot
from greenline.bus.view import BatchView
from greenline.client.host import Watcher
from greenline.client.run import fleet_in_process, local_host
from greenline.client.scratch_runs import scratch_runs
from greenline.client.steering import find_id
from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.kinds import needs_red_test
from greenline.features.reading import FeatureList
from greenline.gate.judge.trials import Trial
from greenline.git.code import Blobs, Code
from greenline.git.merging import scratch_commit
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.settings import Settings

_SEARCHED_COMMITS = 20
_READ_FROM_THE_CHECKOUT = (LIST_PATH, "greenline.toml")


async def verify(
    repository: Repository, listed: FeatureList, settings: Settings, name: str, base: str | None, watcher: Watcher
) -> tuple[BatchView, str | None]:
    """Returns the batch, and the gate's objection if the work did not land."""
    # A person gets no further round, and approves nothing of their own work beforehand.
    settings = settings.but(flow="direct", approve=(), address=None, max_fixes=1, max_conflicts=1)
    async with local_host(repository, settings, fleet_in_process) as host:
        last = await host.latest()
        if last and last.ended is None:
            raise Refusal("a batch is still open. Finish it with `greenline run`, or end it with `greenline cancel`.")
        stored = with_stored_ids(listed.features, listed.made_up, last.project.snapshot() if last else Snapshot())
        features = {feature.id: feature for feature in stored}
        name = find_id(name, features, "the list", "`greenline plan` shows them")
        began = await _find_base(repository, settings, features[name], base)
        await host.submit(listed, began, HandedIn(feature=name, work=await _work(repository, began, host.bus)))
        view = await host.follow(watcher)
    if view.ended and view.ended.outcome == "refused":
        raise Refusal(view.ended.reason)
    feature = view.features[name]
    if feature.state == "passing" and not feature.blocker:
        return view, None
    if view.progress[name].started is None and (unmet := view.unmet(feature)):
        raise Refusal(f"{name} depends on {unmet[0]}. Verify that first.")
    return view, feature.blocker or (view.paused and view.paused.reason) or "it was cancelled"


async def _work(repository: Repository, began: str, blobs: Blobs) -> Code:
    """The person's files, committed or not, as one commit on the one where they began."""
    store, base = Store(await repository.source(None), blobs), Code(commit=began)
    theirs = await scratch_commit(repository.git, await repository.snapshot(), began)
    await store.fetch(base, Code(commit=theirs))
    before = await store.files(began)
    tree = await store.edit(await store.tree(theirs), {path: before.get(path) for path in _READ_FROM_THE_CHECKOUT})
    return await store.ship(await store.commit(tree, [began], "By hand\n"), base)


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
