"""All that the page shows of one feature."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from greenline.bus.bus import Bus, Entry
from greenline.bus.events.gate import Landed, Ran
from greenline.bus.view import BatchView
from greenline.client import overview
from greenline.client.changes import Change, changed_files, landed_change
from greenline.client.history import Item, batch_that_worked_on, tell, with_orders
from greenline.client.pictures import pictures_of
from greenline.client.remote import Missing
from greenline.client.steering import dependents, waiting_steps
from greenline.features.feature import Feature
from greenline.flows.flow import Flow
from greenline.gate.results import RunResult
from greenline.git.code import Code
from greenline.git.command import GitError
from greenline.git.store import Store
from greenline.record import Record
from greenline.sandbox.process import clip
from greenline.web.batches import Batches
from greenline.web.board import Board
from greenline.web.judging import Approval, approval_of

_DIFF_CHARACTERS = 400_000
_OUTPUT_CHARACTERS = 20_000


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


class Check(Record):
    command: str
    passed: bool
    result: str  # in a few words
    output: str


class Page(Record):
    """Screenshots of the running app, as `data:` addresses."""

    name: str
    before: str | None
    after: str | None


class Review(Record):
    changes: list[Change]  # the commits, oldest first, and then the work so far
    check: Check | None  # on the last of them
    pages: list[Page]


async def details(batches: Batches, batch: str, name: str) -> Details:
    """Its history runs through every batch that worked on it, and the rest is from the last of those."""
    bus, board = batches.bus, await batches.board(batch)
    view = board.view if batches.successor(batch) else board.view.with_project()
    feature, worked = _feature(view, name), await _boards(batches, board, name)
    progress, trail = worked[-1].view.progress[name], worked[-1].trails[name]
    step = waiting_steps(view).get(name)
    entries = [entry for each in dict.fromkeys([*worked, board]) for entry in each.trails[name].entries]
    return Details(
        feature=feature,
        commit=feature.commits[-1] if feature.commits else progress.commit,
        work=work[1].commit if (work := _unlanded(view, name)) else None,
        flow=worked[-1].view.spec.flows.get(progress.flow or ""),
        edges_taken=[(*edge, times) for edge, times in trail.edges.items()],
        approval=await approval_of(view, bus, step) if step else None,
        history=with_orders(await tell(bus, name, entries), view, name),
        reason=overview.reason(view, feature) if feature.blocker else "",
        proof=overview.kind_of_proof(feature.but(proof=feature.standing_proof)),
        dependents=dependents(view, [name]),
        **trail.figures,
    )


async def review(batches: Batches, batch: str, name: str) -> Review:
    board = await batches.board(batch)
    view, bus = board.view, batches.bus
    work = _unlanded(view, name)
    async with _code_of(view, bus, name) as (store, commits):
        changes = [await landed_change(store, commit) for commit in commits]
        if work and work[0] != work[1]:
            kept, files = view.kept(name), await changed_files(store, work[0].commit, work[1].commit)
            changes.append(Change(commit=None, message=kept.dossier.message if kept else "", files=files))
    entries = [entry for each in await _boards(batches, board, name) for entry in each.trails[name].entries]
    check = _check_of_work(bus, work[1]) if work else _check_at_landing(bus, entries, name)
    try:
        return Review(changes=changes, check=await check, pages=await _pages(bus, view, name, entries))
    except KeyError:  # the log's older blobs have been cleaned up
        return Review(changes=changes, check=None, pages=[])


async def diff(batches: Batches, batch: str, name: str) -> str:
    """All that has landed for the feature, oldest first, and then its work so far."""
    view = (await batches.board(batch)).view
    async with _code_of(view, batches.bus, name) as (store, commits):
        parts = [await store.diff(f"{commit}^", commit) for commit in commits]
        if work := _unlanded(view, name):
            parts.append(await store.diff(work[0].commit, work[1].commit))
    return clip("".join(parts), _DIFF_CHARACTERS)


@contextlib.asynccontextmanager
async def _code_of(view: BatchView, bus: Bus, name: str) -> AsyncIterator[tuple[Store, tuple[str, ...]]]:
    """Give a store that holds the feature's code, and the commits that have landed for it."""
    commits, store = _feature(view, name).commits, Store(view.spec.source, bus)
    if not commits and (last := view.progress[name].commit):  # its earlier commits are from before format 3
        commits = (last,)
    try:
        await store.fetch(view.head or view.spec.source.branch or view.spec.source.head, *_unlanded(view, name) or ())
        yield store, commits
    except (KeyError, GitError):
        raise Missing(f"the code of {name} is no longer kept here.") from None


async def _check_at_landing(bus: Bus, entries: list[Entry], name: str) -> Check | None:
    landings = [each.event for each in entries if isinstance(each.event, Landed) and name in each.event.commits]
    if not (landings and landings[-1].check):
        return None
    run = RunResult.model_validate_json(await bus.get(landings[-1].check))
    result = run.last_line if run.green else f"exit {run.exit_code}, for failures that do not count against this work"
    return Check(command=run.command, passed=run.green, result=result, output=clip(run.output, _OUTPUT_CHARACTERS))


async def _check_of_work(bus: Bus, work: Code) -> Check | None:
    """A run of the check names no feature, so it is found by its commit."""
    runs = [each.event async for each in bus.replay([Ran]) if isinstance(each.event, Ran)]
    if not (run := next((run for run in reversed(runs) if (run.purpose, run.commit) == ("check", work.commit)), None)):
        return None
    output = clip((await bus.get(run.output)).decode(errors="replace"), _OUTPUT_CHARACTERS) if run.output else ""
    return Check(command=run.command, passed=run.exit_code == 0, result=f"exit {run.exit_code}", output=output)


async def _pages(bus: Bus, view: BatchView, name: str, entries: list[Entry]) -> list[Page]:
    if not any(isinstance(each.event, Ran) and each.event.shots for each in entries):
        return []
    return [
        Page(name=test, before=before.url if before else None, after=after.url if after else None)
        for test, before, after in (await pictures_of(bus, view, name)).pages
    ]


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
