"""All that the page shows of one feature."""

import contextlib
from typing import Any

from greenline.client import overview
from greenline.client.history import Item, tell
from greenline.client.remote import Missing
from greenline.client.steering import dependents, describe, step_id, waiting_steps
from greenline.features.feature import Feature
from greenline.flows.flow import Flow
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
    view, feature, worked = board.view, _feature(board, name), await _boards(batches, board, name)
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
        commit=progress.commit,
        work=progress.work and progress.work.commit,
        flow=worked[-1].view.spec.flows.get(progress.flow or ""),
        edges_taken=[(*edge, times) for edge, times in trail.edges.items()],
        approval=approval,
        history=await tell(bus, name, entries),
        reason=overview.reason(view, feature) if feature.state == "blocked" else "",
        proof=overview.kind_of_proof(feature),
        dependents=dependents(view, [name]),
        **trail.figures,
    )


async def diff(batches: Batches, batch: str, name: str) -> str:
    """The feature's latest commit, or else its work so far."""
    board = await batches.board(batch)
    view = (await _boards(batches, board, _feature(board, name).id))[-1].view
    progress, store = view.progress[name], Store(view.spec.source, batches.bus)
    try:
        if progress.commit:
            await store.fetch(view.head)
            return clip(await store.diff(f"{progress.commit}^", progress.commit), _DIFF_CHARACTERS)
        if progress.base and progress.work:
            await store.fetch(progress.base, progress.work)
            return clip(await store.diff(progress.base.commit, progress.work.commit), _DIFF_CHARACTERS)
    except (KeyError, GitError):
        raise Missing(f"the code of {name} is no longer kept here.") from None
    return ""


async def _boards(batches: Batches, board: Board, name: str) -> list[Board]:
    found = []
    for batch in board.past(name).batches:
        with contextlib.suppress(Missing):  # the log has been pruned
            found.append(await batches.board(batch))
    return found or [board]


def _feature(board: Board, name: str) -> Feature:
    if name not in board.view.known:
        raise Missing(f"the batch {board.view.id} has no feature {name}.")
    return board.view.features.get(name) or board.view.known[name]
