"""Opens a batch: finds the commit that it stands on, and sees what already holds there."""

from greenline.bus.events.gate import Landed
from greenline.errors import Refusal, named
from greenline.features.feature import BACKLOG_PATH, LIST_PATH, Feature
from greenline.gate.context import GateContext, together
from greenline.gate.landing.landing import passed
from greenline.gate.proof.holdout import passes_holdout, require_hideable
from greenline.gate.proof.rules import Rejected, proof_of
from greenline.gate.results import RunResult
from greenline.git.code import Code
from greenline.git.store import Store
from greenline.workspace.workspace import require_ready

_RECORD = {LIST_PATH, BACKLOG_PATH}
_SEARCHED_COMMITS = 200


async def open_batch(gate: GateContext) -> Landed:
    """Raises Refusal if nothing could land."""
    view, store = gate.view, gate.store
    head, tip = view.spec.source.head, view.head or view.spec.source.branch
    await store.fetch(head, tip)
    if tip and await holds_work(store, head.commit, tip.commit):
        tip = None
    if any(feature.holdout for feature in (*view.spec.features, *view.spec.carried)):
        require_hideable(gate.settings)
    base = await _join(store, tip, head, view.settings.branch) if tip else head
    await require_ready(store, gate.settings, base.commit)
    joined = tip if tip and tip.commit != base.commit else None
    check = await _baseline(gate, base, joined)

    claims = {f.id: f for f in (*view.spec.carried, *view.spec.features) if f.state == "passing"}
    claims |= {f.id: f for f in gate.passing if f.id in claims}
    held = await together(_held(gate, base, feature, joined) for feature in claims.values())
    return Landed(
        batch=view.id,
        turn=view.landings,
        head=base,
        opens=True,
        passing=tuple(filter(None, held)),
        check=gate.bus.put(check.model_dump_json().encode()) if check else None,
    )


async def holds_work(store: Store, head: str, tip: str) -> bool:
    """Whether the user has merged, rebased or squashed the branch's work into `head`."""
    if await store.git.is_ancestor(tip, head):
        return True
    # Later edits may hide a squash, so any commit since the fork will do.
    since = (await store.git("rev-list", "--first-parent", "--reverse", head, f"^{tip}")).split()
    for commit in dict.fromkeys([head, *since[:_SEARCHED_COMMITS]]):
        merge = await store.merge(commit, tip)
        if _RECORD.issuperset([*merge.conflicts, *(c.path for c in await store.changes(commit, merge.tree))]):
            return True
    return False


async def _join(store: Store, tip: Code, head: Code, branch: str) -> Code:
    if await store.git.is_ancestor(head.commit, tip.commit):
        return tip
    merge = await store.merge(tip.commit, head.commit)
    if conflicts := set(merge.conflicts) - _RECORD:
        raise Refusal(
            f"your new commits conflict with {branch} in {named(conflicts)}. "
            f"Run `git merge {branch}` and resolve them, or pass another --branch."
        )
    theirs = await store.files(head.commit)
    tree = await store.edit(merge.tree, {path: theirs.get(path) for path in merge.conflicts})
    message = f"Merge {head.commit[:10]} into {branch}\n"
    return await store.ship(await store.commit(tree, [tip.commit, head.commit], message), tip, head)


async def _baseline(gate: GateContext, base: Code, joined: Code | None) -> RunResult | None:
    command = gate.settings.check
    if not command:
        return None
    result = await gate.run(base.commit, command, "check")
    if not result.green and not (result.report and result.report.awaits_work):
        spent = "" if gate.view.usage.tokens != 0 else " No tokens were spent."
        raise Refusal(
            f"the check `{command}` already fails (exit {result.exit_code}), so nothing could land.{spent}\n"
            "Its output: greenline log --check"
        )
    if joined:
        before = await gate.check_at(joined.commit)
        # The user may delete tests and add red ones. What passed on the branch and is still there must pass.
        if result.report and (broken := {test for test in before.passed if result.report.is_red(test)}):
            raise Refusal(_breaks(gate, f"the check ({named(broken)})"))
    return result


async def _held(gate: GateContext, base: Code, feature: Feature, joined: Code | None) -> Feature | None:
    """The feature as it passes at the base. If it does not, it is built like any other."""
    if feature.proof is None:
        if not feature.verification:
            return None
        result = await gate.run(base.commit, feature.verification, "probe", feature.id)
        if not (result.green and await passes_holdout(gate.runner, gate.view, base.commit, feature)):
            return None
        return passed(feature.but(proof=proof_of(result, "inherited")), base.commit, result)
    try:
        await gate.require_holds(base.commit, feature, "earlier")
    except Rejected as refusal:
        if joined:
            raise Refusal(_breaks(gate, f"{feature.id} ({refusal.summary})")) from None
        return None
    return feature


def _breaks(gate: GateContext, what: str) -> str:
    branch = gate.settings.branch
    return f"your new commits, merged with {branch}, break {what}. Run `git merge {branch}` and mend that first."
