"""Makes a batch from a repository, a list and settings. All that can be refused is refused here."""

import contextlib
import os
import time
from dataclasses import dataclass

from greenline.bus.bus import Bus
from greenline.bus.entry import Entry
from greenline.bus.events.batch import BatchRevised, BatchSpec, BatchSubmitted, HandedIn, Notice
from greenline.bus.snapshot import GitShows
from greenline.bus.view import BatchView
from greenline.client.notify import require_addresses
from greenline.client.outlook import Outlook, outlook
from greenline.client.preflight import Preparation, preflight
from greenline.client.steering import Order, Receipt, give
from greenline.errors import Refusal, named
from greenline.features.feature import Feature
from greenline.features.reading import FeatureList
from greenline.git.code import Blobs, Code, Source, renew_parcels
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.models.providers import default_model
from greenline.sandbox.process import clip
from greenline.settings import Settings

_EARLIER_DIFF_CHARACTERS = 12_000


@dataclass(frozen=True)
class Submission:
    spec: BatchSpec
    notices: tuple[str, ...]


async def prepare(
    repository: Repository,
    listed: FeatureList,
    settings: Settings,
    last: BatchView | None,
    blobs: Blobs,
    travels: bool = False,
    head: str | None = None,
    work: HandedIn | None = None,
) -> Submission:
    """`last` is the branch's latest batch. If it `travels`, the batch is for nodes that cannot see this disk.

    `head` is the commit to build on, if not the user's HEAD. With `work`, the batch only judges that.
    """
    if listed.unfit:
        raise Refusal(listed.unfit)
    chosen = _still_chosen(last, settings)
    settings = settings.but(**chosen)
    if not (settings.model or settings.outside_agent or travels or work):  # routing may ask whether there is a model
        settings = settings.but(model=default_model(settings))
    require_addresses(settings.notify)
    settings = settings.but(notify=())  # its addresses hold secrets, so they stay with whoever follows the batch
    source = await repository.source(settings.branch)
    source = source.but(head=Code(commit=head)) if head else source
    if travels:
        source = await repository.packed(source, blobs, earlier=last.spec.source if last else None)

    seen = await outlook(repository, listed, last, source.head.commit, source.branch.commit if source.branch else None)
    seen = seen._replace(shown=seen.shown.but(earlier_attempts=await _earlier_attempts(seen, last, blobs)))
    path, uncommitted = seen.listing.path, set(await repository.uncommitted())
    spec = BatchSpec(
        source=source,
        project=seen.relisted().but(chosen=chosen),
        shown=seen.shown,
        list_text=listed.text or None,
        settings=settings,
        flows={},
        only=(work.feature,) if work else None,
        handed=work,
        ticks=not (path is None or listed.text or os.path.isabs(path) or path in uncommitted),
    )
    draft = Preparation(spec, repository, blobs, travels)
    await preflight(draft)
    if not work and (dirty := uncommitted - {path, "greenline.toml"}):
        draft.notices.append(f"uncommitted changes are left out of this batch: {named(dirty)}")
    return Submission(draft.spec, (*listed.warnings, *_what_the_user_did(seen.shown, source), *draft.notices))


async def submit(bus: Bus, submission: Submission, last: BatchView | None) -> str:
    """Goes on with `last` if it is open, and otherwise starts a batch. Returns the batch's id."""
    going_on = last is not None and last.ended is None
    batch = last.id if last and going_on else f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    event = (BatchRevised if going_on else BatchSubmitted)(batch=batch, spec=submission.spec)
    await renew_parcels(bus, submission.spec.source)
    await bus.publish(event, *(Notice(batch=batch, text=text) for text in submission.notices))
    return batch


async def order_on_service(bus: Bus, view: BatchView, order: Order) -> Receipt:
    """No `run` will come to carry out an order for an ended batch, so the next batch starts at once."""
    receipt = await give(bus, view, order)
    if view.ended is None or order.action == "cancel":
        return receipt
    await view.catch_up(bus)
    spec = view.spec.but(
        source=view.spec.source.but(branch=view.head or view.spec.source.branch),
        project=view.project.snapshot(),
        shown=GitShows() if view.head else view.spec.shown,
        only=None if view.only is None else receipt.features,  # what a cancelled batch left unbuilt stays so
    )
    return receipt.but(batch=await submit(bus, Submission(spec, ()), view))


def _still_chosen(last: BatchView | None, settings: Settings) -> dict[str, int | float]:
    """The workers and caps that a person set by an order. They stand until a flag or the config says otherwise."""
    chosen = last.project.chosen if last else {}
    is_overruled = {
        name for name in chosen.keys() & settings.model_fields_set if getattr(settings, name) != chosen[name]
    }
    return {name: value for name, value in chosen.items() if name not in is_overruled}


def _what_the_user_did(shown: GitShows, source: Source) -> list[str]:
    notices = [
        f"{name} is dropped, as {how}. `greenline retry` builds it again" for name, how in shown.reverted.items()
    ]
    if shown.removed:
        gone, yours = named([commit[:10] for commit in shown.removed]), source.on_branch or "your branch"
        notices.append(f"{yours} no longer holds {gone}, so the verified work is stacked again on what it holds now")
    return notices


async def _earlier_attempts(seen: Outlook, last: BatchView | None, blobs: Blobs) -> dict[str, str]:
    """The agents of a feature that the user has edited learn what was done for its earlier words."""
    known, notes = {entry.spec.id: entry for entry in seen.known.entries}, dict[str, str]()
    for now in seen.listing.features:
        before = known.get(now.id)
        if before and before.spec.behavior != now.behavior and now.id in seen.shown.taken:
            continue  # the earlier feature is finished and merged, so its id is only used again
        if last and before and (edits := _edits(before.spec, now)) and (done := await _done(before, last, blobs)):
            notes[now.id] = "\n".join(["The user has edited this feature since it was last worked on.", *edits, done])
    return notes


def _edits(before: Feature, now: Feature) -> list[str]:
    was = {"behavior": before.behavior, "verification": before.verification}
    return [f"Its {name} was: {old}" for name, old in was.items() if getattr(now, name) not in (old, None)]


async def _done(before: Entry, last: BatchView, blobs: Blobs) -> str | None:
    if before.landed:
        return f"It landed, as the commit {(before.landed.evidence or '').partition(':')[0]}."
    progress, feature = last.progress[before.spec.id], last.features.get(before.spec.id)
    base, work = progress.base, progress.work
    if not (base and work) or work == base:
        return None
    outcome = f"It stopped here: {feature.blocker}" if feature and feature.blocker else "It was not finished."
    with contextlib.suppress(KeyError, Refusal):  # the work may be gone, with its part of the log
        await (store := Store(last.spec.source, blobs)).fetch(base, work)
        diff = clip(await store.diff(base.commit, work.commit), _EARLIER_DIFF_CHARACTERS)
        outcome += f"\nIts change is not in your files. Take from it what still fits:\n```diff\n{diff}\n```"
    return outcome
