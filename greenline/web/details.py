"""All that the page shows of one feature."""

from typing import Any

from greenline.bus.bus import Bus
from greenline.client.history import Item, tell
from greenline.client.remote import Missing
from greenline.client.steering import describe
from greenline.features.feature import Feature
from greenline.flows.flow import Flow
from greenline.git.command import GitError
from greenline.git.store import Store
from greenline.record import Record
from greenline.sandbox.process import clip
from greenline.web.board import Board

_DIFF_CHARACTERS = 400_000


class Approval(Record):
    """What a person is asked about."""

    task: str
    step: str
    text: str
    editable: str | None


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


async def details(bus: Bus, board: Board, name: str) -> Details:
    view, feature = board.view, _feature(board, name)
    progress, trail = view.progress[name], board.trails[name]
    approval = None
    for task in [task for task in view.approvals if task.id in progress.tasks][:1]:
        subject = await describe(view, bus, task)
        approval = Approval(task=task.id, step=subject.step, text=subject.text, editable=subject.editable)
    return Details(
        feature=feature,
        commit=progress.commit,
        work=progress.work and progress.work.commit,
        flow=view.spec.flows.get(progress.flow or ""),
        edges_taken=[(*edge, times) for edge, times in trail.edges.items()],
        approval=approval,
        history=await tell(bus, name, list(trail.entries)),
        **trail.figures,
    )


async def diff(bus: Bus, board: Board, name: str) -> str:
    """The feature's commit, or else its work so far."""
    progress = board.view.progress[_feature(board, name).id]
    store = Store(board.view.spec.source, bus)
    try:
        if progress.commit:
            await store.fetch(board.view.head)
            return clip(await store.diff(f"{progress.commit}^", progress.commit), _DIFF_CHARACTERS)
        if progress.base and progress.work:
            await store.fetch(progress.base, progress.work)
            return clip(await store.diff(progress.base.commit, progress.work.commit), _DIFF_CHARACTERS)
    except (KeyError, GitError):
        raise Missing(f"the code of {name} is no longer kept here.") from None
    return ""


def _feature(board: Board, name: str) -> Feature:
    if name not in board.view.features:
        raise Missing(f"the batch {board.view.id} has no feature {name}.")
    return board.view.features[name]
