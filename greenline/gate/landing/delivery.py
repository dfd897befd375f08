"""Makes the commits of a train, and the event that lands them."""

from collections.abc import Sequence

from greenline.bus.events.gate import Landed
from greenline.gate import observing
from greenline.gate.context import GateContext
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.closing import record_commit
from greenline.gate.landing.hooks import rules_of
from greenline.gate.landing.message import feature_message
from greenline.gate.landing.riders import Rider, changes_of, standing_after
from greenline.gate.landing.signing import delivered
from greenline.git.code import Code


async def make_commit(gate: GateContext, rider: Rider, tree: str, parent: str) -> None:
    """Make the rider's commit, or make it again if its parent or its message has changed. Runs go by its tree."""
    message = feature_message(rider.feature, rider.proof, rider.ticket.dossier.message, gate.settings.commit_pattern)
    if tree == await gate.store.tree(parent):
        rider.commit = parent
    elif (parent, message) != (rider.parent, rider.message):
        rider.commit = await gate.store.commit(tree, [parent], message)
    rider.parent, rider.message = parent, message


async def _make_commits(gate: GateContext, riders: Sequence[Rider]) -> None:
    parent = gate.head.commit
    for rider in riders:
        await make_commit(gate, rider, await gate.store.tree(rider.commit), parent)
        parent = rider.commit


async def still_fits(gate: GateContext, riders: Sequence[Rider]) -> bool:
    """False if something else has moved the branch, or the batch was given another check or set-up."""
    await gate.store.fetch(gate.head)
    if len({(each.check, each.setup) for each in (gate.settings, *(rider.settings for rider in riders))}) > 1:
        return False
    if record := riders[-1].record:  # it names the commits, so they cannot be made again
        return await gate.store.git.is_ancestor(gate.head.commit, record) and riders[0].parent == gate.head.commit
    return await gate.store.tree(riders[0].parent) == await gate.store.tree(gate.head.commit)


async def record_behind(gate: GateContext, riders: Sequence[Rider]) -> str | None:
    """Return the record commit for the batch's last train to carry, so that slow tests run once for both.

    Signing would change the commits that the record names, so signed commits get their record afterwards.
    """
    if not _is_last_train(gate, riders) or not await _is_slow_to_show(gate, riders):
        return None
    if (await rules_of(gate.view.spec, gate.bus)).signs or not await still_fits(gate, riders):
        return None
    await _make_commits(gate, riders)
    tip = gate.head if riders[-1].commit == gate.head.commit else await gate.store.ship(riders[-1].commit, gate.head)
    landed, view = _event(gate, riders, tip), gate.view.with_project(gate.view.project.snapshot())
    view.fold(landed)
    try:
        return await record_commit(gate, view, tip, [*gate.landings.lessons, *landed.lessons])
    except Refuse:
        return None  # the batch's end says why


async def _is_slow_to_show(gate: GateContext, riders: Sequence[Rider]) -> bool:
    """Beside a quick check, the features' own commands may be what takes time, as those in a browser do."""
    proofs = (feature.standing_proof for feature in standing_after(gate, riders).values())
    seconds = sum(gate.runner.seconds.get(command, 0) for command in {proof.command for proof in proofs if proof})
    return await gate.check_is_slow() or (seconds > observing.SLOW_SECONDS and not gate.settings.check_every_commit)


def _is_last_train(gate: GateContext, riders: Sequence[Rider]) -> bool:
    view, aboard = gate.view, {rider.id for rider in riders}
    others = [feature for feature in view.features.values() if feature.id not in aboard and not feature.settled]
    waiting = (feature for feature in others if feature.state == "not_started" and not view.is_resting(feature))
    will_start = any(aboard.issuperset(view.unmet(feature)) for feature in waiting)
    return not will_start and all(feature.state != "active" for feature in others)


async def landing_event(gate: GateContext, riders: Sequence[Rider]) -> Landed:
    head, record = gate.head, riders[-1].record
    if not record:
        await _make_commits(gate, riders)
    commits = [commit for commit in (*(rider.commit for rider in riders), record) if commit and commit != head.commit]
    if commits:
        head, signed = await delivered(gate, list(dict.fromkeys(commits)), head)
        for rider in riders:
            rider.commit = signed.get(rider.commit, rider.commit)
    return _event(gate, riders, head).but(check=gate.stored(riders[-1].check), records=bool(record))


def _event(gate: GateContext, riders: Sequence[Rider], head: Code) -> Landed:
    standing, own = standing_after(gate, riders), {rider.id: rider for rider in riders}
    others = (feature for feature in gate.standing if feature.id not in own)
    return Landed(
        batch=gate.view.id,
        turn=gate.view.landings,
        head=head,
        passing=tuple(standing.get(name) or rider.as_landed for name, rider in own.items()),
        followed=tuple(standing[each.id] for each in others if standing.get(each.id, each) is not each),
        commits={name: rider.commit for name, rider in own.items()},
        tasks=tuple(rider.ticket.lease.topic for rider in riders),
        suite_changes=tuple(changes_of(riders)),
        lessons=tuple(rider.ticket.dossier.lesson for rider in riders if rider.ticket.dossier.lesson),
    )
