"""All that the page shows of one feature."""

import contextlib
from typing import Any

from greenline.bus.view import BatchView
from greenline.client import overview
from greenline.client.history import Item, batch_that_worked_on, tell, with_orders
from greenline.client.remote import Missing
from greenline.client.steering import dependents, describe, step_id, waiting_steps
from greenline.features.feature import Feature
from greenline.flows.flow import Flow
from greenline.git.code import Code
from greenline.git.command import GitError
from greenline.git.store import Store
from greenline.record import Record
from greenline.sandbox.process import clip
from greenline.web.batches import Batches
from greenline.web.board import Board

_DIFF_CHARACTERS = 400_000


class Approval(Record):
    """What a person is asked about."""

    task: str
    step: str
    text: str
    editable: str | None
    draft: str | None = None  # their version, which could not be used


class Details(Record):
    feature: Feature
    commit: str | None
    work: str | None
    flow: Flow | None
    edges_taken: list[tuple[str, str, str, int]]  # source, outcome, target, how often
    scores: dict[str, Any] | None = None
    quality: dict[str, Any] | None = None
    approval: Approval | None
    history: list[Item]
    reason: str = ""  # its blocker or its question
    proof: str = ""  # in words
    dependents: list[str] = []  # what dropping it would mean for others


async def details(batches: Batches, batch: str, name: str) -> Details:
    """Its history runs through every batch that worked on it, and the rest is from the last of those."""
    bus, board = batches.bus, await batches.board(batch)
    view = board.view if batches.successor(batch) else board.view.with_project()
    feature, worked = _feature(view, name), await _boards(batches, board, name)
    progress, trail = worked[-1].view.progress[name], worked[-1].trails[name]
    approval = None
    if step := waiting_steps(view).get(name):
        subject = await describe(view, bus, step)
        approval = Approval(
            task=step_id(step), **{name: getattr(subject, name) for name in ("step", "text", "editable", "draft")}
        )
    entries = [entry for each in dict.fromkeys([*worked, board]) for entry in each.trails[name].entries]
    return Details(
        feature=feature,
        commit=feature.commits[-1] if feature.commits else progress.commit,
        work=work[1].commit if (work := _unlanded(view, name)) else None,
        flow=worked[-1].view.spec.flows.get(progress.flow or ""),
        edges_taken=[(*edge, times) for edge, times in trail.edges.items()],
        approval=approval,
        history=with_orders(await tell(bus, name, entries), view, name),
        reason=overview.reason(view, feature) if feature.blocker else "",
        proof=overview.kind_of_proof(feature.but(proof=feature.standing_proof)),
        dependents=dependents(view, [name]),
        **trail.figures,
    )


async def diff(batches: Batches, batch: str, name: str) -> str:
    """All that has landed for the feature, oldest first, and then its work so far."""
    view = (await batches.board(batch)).view
    commits, store = _feature(view, name).commits, Store(view.spec.source, batches.bus)
    if not commits and (last := view.progress[name].commit):  # its earlier commits are from before format 3
        commits = (last,)
    try:
        await store.fetch(view.head or view.spec.source.branch or view.spec.source.head)
        parts = [await store.diff(f"{commit}^", commit) for commit in commits]
        if work := _unlanded(view, name):
            await store.fetch(*work)
            parts.append(await store.diff(work[0].commit, work[1].commit))
    except (KeyError, GitError):
        raise Missing(f"the code of {name} is no longer kept here.") from None
    return clip("".join(parts), _DIFF_CHARACTERS)


def _unlanded(view: BatchView, name: str) -> tuple[Code, Code] | None:
    """The base and the files of work that is under way, or has been kept."""
    entry, progress = view.project.entries.get(name), view.progress[name]
    has_work = entry is not None and (entry.running or entry.kept is not None)
    return (progress.base, progress.work) if has_work and progress.base and progress.work else None


async def _boards(batches: Batches, board: Board, name: str) -> list[Board]:
    found = []
    batches_so_far = board.view.project.effort(name).batches
    for batch in batches_so_far or [(await batch_that_worked_on(batches.bus, board.view, name)).id]:
        with contextlib.suppress(Missing):  # the log has been pruned
            found.append(await batches.board(batch))
    return found or [board]


def _feature(view: BatchView, name: str) -> Feature:
    if feature := view.features.get(name) or view.known.get(name):
        return feature
    raise Missing(f"the batch {view.id} has no feature {name}.")
