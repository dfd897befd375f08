"""Makes a batch from a repository, a list and settings. All that can be refused is refused here."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from greenline.bus.bus import Bus
from greenline.bus.events.batch import BatchRevised, BatchSpec, BatchSubmitted, Notice
from greenline.bus.view import BatchView
from greenline.client.preflight import Draft, preflight
from greenline.errors import named
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.reading import FeatureList
from greenline.gate.landing.record import read_record
from greenline.git.code import Blobs, Source
from greenline.git.repository import Repository
from greenline.models.providers import default_model
from greenline.settings import Settings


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
    if last and last.ended is None and "workers" not in settings.model_fields_set:  # `scale` outlives a restart
        settings = settings.but(workers=last.settings.workers)
    if not (settings.model or settings.outside_agent or travels):  # routing may ask whether there is a model
        settings = settings.but(model=default_model())
    source = await repository.source(settings.branch, blobs if travels else None)
    recorded = await _recorded(repository, source, last)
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
    draft = Draft(spec, repository, blobs, travels)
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
    await bus.publish(event, *(Notice(batch=batch, text=text) for text in submission.notices))
    return batch


async def _recorded(repository: Repository, source: Source, last: BatchView | None) -> dict[str, Feature]:
    """The log knows more than the branch: work in progress, and retries since the batch ended."""
    if last and last.head and (last.ended is None or (source.branch and source.branch.commit == last.head.commit)):
        return last.carried | last.features
    entries = await read_record(repository.git, (source.branch or source.head).commit)
    # Anyone can edit a file, so a proof in one counts only if it runs the entry's own command.
    entries = tuple(f if f.proof and f.proof.command == f.verification else f.but(proof=None) for f in entries)
    return {feature.id: feature for feature in entries if source.branch or feature.proof}


async def _merged_evidence(repository: Repository, source: Source, recorded: dict[str, Feature]) -> set[str]:
    """The features whose evidence the user's own list has held, so that its absence now is their doing."""
    commits = await repository.git("rev-list", "--max-count=20", source.head.commit, "--", LIST_PATH)
    held = {(f.id, f.evidence) for commit in commits.split() for f in await read_record(repository.git, commit)}
    return {feature.id for feature in recorded.values() if (feature.id, feature.evidence) in held}


def reconcile(listed: Sequence[Feature], recorded: Mapping[str, Feature]) -> list[Feature]:
    """The list says what is wanted, and the record how far it has come. An edited feature starts again."""
    features, ids = [], {feature.id for feature in listed}
    # What `add` asked for is in no list of the user's, and goes on until it passes.
    requested = [f for f in recorded.values() if f.requested and f.state != "passing" and f.id not in ids]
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
    if feature.verification is None and known.proof:
        added["verification"] = known.verification
    if known.parts and not feature.parts:
        added |= {"parts": known.parts, "depends_on": (*feature.depends_on, *known.parts), "flow": known.flow}
    current = feature.but(**added)
    if known.state == "passing" and known.proof:
        proven = ("behavior", "verification", "holdout")
        unedited = all(getattr(current, name) == getattr(known, name) for name in proven)
    else:
        unedited = current.definition() == known.definition()
    if unedited and (known.state in ("passing", "blocked") or feature.state != "passing"):
        return current.but(state=known.state, evidence=known.evidence, blocker=known.blocker, proof=known.proof)
    if feature.evidence and feature.evidence == known.evidence:  # the state is a left-over, not a claim
        return feature.moved("not_started")
    return _claimed(feature.moved("not_started") if feature.state == "blocked" else feature)
