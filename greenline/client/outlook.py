"""What is left to build, from the log, the branch and the user's list. `plan`, `status` and `run` all ask here."""

from pathlib import Path
from typing import NamedTuple

from greenline.bus.bus import Bus
from greenline.bus.entry import Blocked, Dropped, Entry, Idle, Queued, discarded
from greenline.bus.entry_forms import as_entry
from greenline.bus.events.batch import GitSeen
from greenline.bus.relist import Listing, relist, with_stored_ids
from greenline.bus.snapshot import GitShows, Snapshot
from greenline.bus.view import BatchView
from greenline.client.git_shows import what_git_shows
from greenline.client.session import was_delivered
from greenline.features.feature import Feature
from greenline.features.reading import FeatureList
from greenline.gate.landing.record import read_states
from greenline.git.repository import Repository


class Outlook(NamedTuple):
    known: Snapshot  # the project before the list is read
    listing: Listing
    shown: GitShows

    def relisted(self) -> Snapshot:
        return relist(self.known, self.listing, self.shown)


async def outlook(
    repository: Repository, listed: FeatureList | None, last: BatchView | None, head: str, tip: str | None
) -> Outlook:
    """`last` is the branch's latest batch, and `tip` the branch itself. With no list, the project's own stays."""
    known = await _known(repository, last, listed.features if listed else (), head, tip)
    listing = _listing(listed, known, repository.root)
    return Outlook(known, listing, await what_git_shows(repository, known.but(list_path=listing.path), head, tip))


async def as_it_stands(
    repository: Repository, listed: FeatureList | None, last: BatchView | None, branch: str
) -> Snapshot:
    """The project as the next run would find it. Nothing is changed."""
    git = repository.git
    # This is asked before the branch is read, since a service may be moving the branch at this moment.
    is_delivered = last and was_delivered(repository.state_dir(branch), last.id)
    head, tip = await git.resolve("HEAD"), await git.resolve(f"refs/heads/{branch}")
    if last and last.head and not is_delivered:
        tip = await git.resolve(last.head.commit)  # a run would first move the branch there
        if tip is None:  # only a service has the work, so git can say nothing of it
            head = None
    if head is None:
        known = last.project.snapshot() if last else Snapshot()
        return relist(known, _listing(listed, known, repository.root), GitShows())
    return (await outlook(repository, listed, last, head, tip)).relisted()


async def tell_of_reverts(repository: Repository, bus: Bus, ended: BatchView) -> None:
    """Lets the project know what the user has reverted, so that an order finds a feature as `status` shows it."""
    git = repository.git
    head, tip = await git.resolve("HEAD"), await git.resolve(f"refs/heads/{ended.settings.branch}")
    if head and (shown := await what_git_shows(repository, ended.project.snapshot(), head, tip)).reverted:
        await bus.publish(GitSeen(batch=ended.id, shown=shown))
        await ended.catch_up(bus)


def _listing(listed: FeatureList | None, known: Snapshot, root: Path) -> Listing:
    if listed is None:
        return Listing(known.features, known.list_path)
    features = with_stored_ids(listed.features, listed.made_up, known)
    return Listing(features, _path_of(listed, root), is_record=bool(listed.text))


def _path_of(listed: FeatureList, root: Path) -> str | None:
    if not listed.in_file:
        return None
    path = listed.path.resolve()
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


async def _known(
    repository: Repository, last: BatchView | None, listed: tuple[Feature, ...], head: str, tip: str | None
) -> Snapshot:
    """The log knows the most. Git says what has landed if there is no log, or if someone has moved the branch."""
    project = last.project.snapshot() if last else Snapshot()
    if last and project.head and (project.head == tip or last.ended is None):
        return project
    states = await read_states(repository.git, tip or head, (*(entry.spec for entry in project.entries), *listed))
    recorded = {feature.id: as_entry(feature) for feature in states if tip or _is_credible(feature)}
    blocked = {feature.id for feature in states if feature.state == "blocked"}
    entries = {each.spec.id: _as_recorded(each, recorded.get(each.spec.id), blocked) for each in project.entries}
    entries |= {name: entry for name, entry in recorded.items() if name not in entries}
    return project.but(entries=tuple(entries.values()))


def _is_credible(feature: Feature) -> bool:
    """Anyone can edit the list on their own branch, so a proof there counts only if it runs the entry's command."""
    if feature.proof:
        return feature.proof.command == feature.verification and feature.state == "passing"
    return bool(feature.follow_up or feature.dropped or feature.cancelled)


def _as_recorded(entry: Entry, recorded: Entry | None, blocked: set[str]) -> Entry:
    """The log's entry, with what git says has landed. Orders and unfinished work are only in the log, and stay."""
    if recorded and recorded.spec.behavior != entry.spec.behavior:
        return recorded if entry.landed else entry
    if recorded and recorded.landed:
        is_same = entry.landed and entry.landed.evidence == recorded.landed.evidence
        keeps_work = entry.ordered or is_same
        landed = entry.landed if is_same else recorded.landed
        return entry.but(landed=landed, work=entry.work if keeps_work else Idle(), has_landed=True)
    if recorded and isinstance(recorded.work, Dropped) and entry.landed:
        return entry.but(landed=None, work=recorded.work)
    if entry.landed:
        return discarded(entry)
    if isinstance(entry.work, Blocked) and entry.spec.id not in blocked:  # the branch that gave it up is gone
        return entry.but(work=Queued())
    return entry
