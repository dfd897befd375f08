"""Makes a batch from a repository, a list and settings. All that can be refused is refused here."""

import contextlib
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.events.batch import BatchRevised, BatchSpec, BatchSubmitted, Notice
from greenline.bus.events.task import Kept
from greenline.bus.view import BatchView
from greenline.client.notify import require_addresses
from greenline.client.preflight import Preparation, preflight
from greenline.client.steering import Order, Receipt, give
from greenline.errors import Refusal, named
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.reading import FeatureList
from greenline.gate.landing.record import read_record, read_states
from greenline.git.code import Blobs, Source, renew_parcels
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
) -> Submission:
    """`last` is the branch's latest batch. If it `travels`, the batch is for nodes that cannot see this disk."""
    if listed.unfit:
        raise Refusal(listed.unfit)
    if last and last.ended is None and "workers" not in settings.model_fields_set:  # `scale` outlives a restart
        settings = settings.but(workers=last.settings.workers)
    if not (settings.model or settings.outside_agent or travels):  # routing may ask whether there is a model
        settings = settings.but(model=default_model(settings))
    require_addresses(settings.notify)
    settings = settings.but(notify=())  # its addresses hold secrets, so they stay with whoever follows the batch
    source = await repository.source(settings.branch)
    if travels:
        source = await repository.packed(source, blobs, earlier=last.spec.source if last else None)
    recorded = await _recorded(repository, source, last, listed)
    features = reconcile(listed.features, recorded)
    ids = {feature.id for feature in features}
    if recorded.keys() - ids and listed.path.resolve() == repository.root / LIST_PATH:
        # Taking a merged feature out of the native list is how a user retires its proof.
        ids |= await _merged_evidence(repository, source, recorded)
    carried = [feature for feature in recorded.values() if feature.proof and feature.id not in ids]
    spec = BatchSpec(
        source=source,
        features=tuple(features),
        carried=tuple(carried),
        list_text=listed.text or None,
        settings=settings,
        flows={},
    )
    if last:
        spec = await _with_kept_work(spec, last, blobs)
    draft = Preparation(spec, repository, blobs, travels)
    await preflight(draft)
    ours = {os.path.relpath(listed.path.resolve(), repository.root), "greenline.toml"}
    if dirty := set(await repository.uncommitted()) - ours:
        draft.notices.append(f"uncommitted changes are left out of this batch: {named(dirty)}")
    return Submission(draft.spec, (*listed.warnings, *draft.notices))


async def submit(bus: Bus, submission: Submission, last: BatchView | None) -> str:
    """Goes on with `last` if it is open, and otherwise starts a batch. Returns the batch's id."""
    going_on = last is not None and last.ended is None
    batch = last.id if last and going_on else f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    event = (BatchRevised if going_on else BatchSubmitted)(batch=batch, spec=submission.spec)
    await renew_parcels(bus, submission.spec.source)
    await bus.publish(event, *(Notice(batch=batch, text=text) for text in submission.notices))
    return batch


async def _recorded(
    repository: Repository, source: Source, last: BatchView | None, listed: FeatureList
) -> dict[str, Feature]:
    """The log knows more than the branch: work in progress, and retries since the batch ended."""
    if last and last.head and (last.ended is None or (source.branch and source.branch.commit == last.head.commit)):
        return last.carried | last.features
    entries = await read_states(repository.git, (source.branch or source.head).commit, listed.features)
    # Anyone can edit the list, so a proof in it counts only if it runs the entry's own command. On the result branch,
    # the verifier has let some follow their renamed tests.
    ours = bool(source.branch)
    entries = tuple(
        f if f.proof and (ours or f.proof.command == f.verification) else f.but(proof=None) for f in entries
    )
    recorded = {
        feature.id: feature for feature in entries if source.branch or feature.standing_proof or feature.dropped
    }
    for feature in (last.features[name] for name in last.ordered) if last else ():
        if not feature.follow_up or (feature.id in recorded and recorded[feature.id].standing_proof):
            recorded[feature.id] = feature
    return recorded


async def _with_kept_work(spec: BatchSpec, last: BatchView, blobs: Blobs) -> BatchSpec:
    """Unfinished work and the orders about it go on to the next batch. A reworded feature learns what was done."""
    kept, starts = dict[str, Kept](), dict[str, Kept]()
    for feature in spec.features:
        before, progress = last.features.get(feature.id), last.progress[feature.id]
        if before is None or feature.state == "passing":
            continue
        if feature.definition() != before.definition():
            if note := await _earlier_attempt(before, feature, last, blobs):
                starts[feature.id] = Kept(dossier=Dossier(notes={"earlier attempt": note}))
        elif last.ended:
            kept |= {feature.id: progress.kept} if progress.kept else {}
            starts |= {feature.id: progress.start} if progress.start else {}
    return spec.but(kept=kept, starts=starts)


async def _earlier_attempt(before: Feature, now: Feature, last: BatchView, blobs: Blobs) -> str | None:
    base, work = last.progress[before.id].base, last.progress[before.id].work
    if before.state == "passing":
        outcome = f"It landed, as the commit {(before.evidence or '').partition(':')[0]}."
    elif base and work and work != base:
        outcome = f"It stopped here: {before.blocker}" if before.blocker else "It was not finished."
        with contextlib.suppress(KeyError, Refusal):  # the work may be gone, with its part of the log
            await (store := Store(last.spec.source, blobs)).fetch(base, work)
            diff = clip(await store.diff(base.commit, work.commit), _EARLIER_DIFF_CHARACTERS)
            outcome += f"\nIts change is not in your files. Take from it what still fits:\n```diff\n{diff}\n```"
    else:
        return None
    old, new = before.definition(), now.definition()
    changed = [f"Its {name} was: {old[name]}" for name in ("behavior", "verification") if old[name] != new[name]]
    return "\n".join(["The user has edited this feature since it was last worked on.", *changed, outcome])


async def order_on_service(bus: Bus, view: BatchView, order: Order) -> Receipt:
    """No `run` will come to carry out an order for an ended batch, so the next batch starts at once."""
    receipt = await give(bus, view, order)
    if view.ended is None or order.action == "cancel":
        return receipt
    async for entry in bus.replay(batch=view.id, after=view.seq):
        view.apply(entry)
    return receipt.but(batch=await submit(bus, _sequel(view), view))


def _sequel(ended: BatchView) -> Submission:
    """The batch that carries out the orders given since `ended`. What was cancelled there stays so."""
    spec, progress = ended.spec, ended.progress
    if ended.head:  # otherwise nothing was verified, so the claims still stand as they came
        spec = spec.but(features=tuple(ended.features.values()), carried=tuple(ended.carried.values()))
    unfinished = [name for name, feature in ended.features.items() if feature.state != "passing"]
    spec = spec.but(
        source=spec.source.but(branch=ended.head or spec.source.branch),
        kept={name: progress[name].kept for name in unfinished if progress[name].kept},
        starts={name: progress[name].start for name in unfinished if progress[name].start},
        held=tuple(name for name in unfinished if progress[name].cancelled),
    )
    return Submission(spec, ())


async def _merged_evidence(repository: Repository, source: Source, recorded: dict[str, Feature]) -> set[str]:
    """The features whose evidence the user's own list has held, so that its absence now is their doing."""
    commits = await repository.git("rev-list", "--max-count=20", source.head.commit, "--", LIST_PATH)
    held = {(f.id, f.evidence) for commit in commits.split() for f in await read_record(repository.git, commit)}
    return {feature.id for feature in recorded.values() if (feature.id, feature.evidence) in held}


def reconcile(listed: Sequence[Feature], recorded: Mapping[str, Feature]) -> list[Feature]:
    """The list says what is wanted, and the record how far it has come. An edited feature starts again."""
    features, ids = [], {feature.id for feature in listed}
    # What `add`, `revise` or `drop` asked for may be in no list of the user's, and goes on until it is done.
    requested = [
        f for f in recorded.values() if (f.requested or f.follow_up) and f.state != "passing" and f.id not in ids
    ]
    queue = list(reversed([*listed, *requested]))
    while queue:
        feature = queue.pop()
        feature = _with_record(feature, recorded[feature.id]) if feature.id in recorded else _claimed(feature)
        features.append(feature)
        parts = [recorded[part] for part in feature.parts if part in recorded and part not in ids]
        ids.update(part.id for part in parts)
        queue += reversed(parts)
    return features


def _claimed(feature: Feature) -> Feature:
    """A list's word is never evidence. Done with no command cannot be checked, so it is left out."""
    feature = feature.but(follow_up=None)
    if feature.state == "passing" and not feature.verification:
        return feature.moved("not_started", unverified=True)
    if feature.state == "blocked":
        return feature.but(blocker=feature.blocker or "the list says that it is blocked", proof=None)
    if feature.state == "passing":
        return feature.but(proof=None)
    return feature.moved("not_started", unverified=feature.unverified and not feature.verification)


def _with_record(feature: Feature, known: Feature) -> Feature:
    # The list may be older than what the gate and the planner have added.
    added: dict[str, object] = {}
    if feature.verification is None and known.standing_proof:
        added["verification"] = known.verification
    if known.parts and not feature.parts:
        added |= {"parts": known.parts, "depends_on": (*feature.depends_on, *known.parts), "flow": known.flow}
    current = feature.but(**added, dropped=known.dropped, follow_up=known.follow_up, ordered_by=known.ordered_by)
    if known.dropped:
        return current.moved("not_started")
    if known.standing_proof:
        proven = ("behavior", "verification", "holdout")
        unedited = all(getattr(current, name) == getattr(known, name) for name in proven)
    else:
        unedited = current.definition() == known.definition()
    if unedited and (known.state in ("passing", "blocked") or known.follow_up or feature.state != "passing"):
        return current.with_results_of(known)
    feature = feature.but(follow_up=None, dropped=False)
    if feature.evidence and feature.evidence == known.evidence:  # the state is a left-over, not a claim
        return feature.moved("not_started")
    return _claimed(feature.moved("not_started") if feature.state == "blocked" else feature)
