"""A feature's pictures for a reviewer: its pages before and after the work, and the baselines that it changed."""

import asyncio
import contextlib
from typing import NamedTuple

from greenline.bus.bus import Bus
from greenline.bus.events.gate import Ran
from greenline.bus.view import BatchView
from greenline.features.shots import Shot
from greenline.git.store import Store
from greenline.models.pictures import Picture, is_picture, scaled

_MOST_FILES = 12


class Comparison(NamedTuple):
    name: str  # a test, or a file's path
    before: Picture | None
    after: Picture | None


class Pictures(NamedTuple):
    pages: list[Comparison]  # as the verifier saw them, in the proof's red run and in its latest run on the work
    files: list[Comparison]  # the image files that the work changes, such as a screenshot test's baselines
    traces: list[tuple[str, Shot]]  # each with the word "before" or "after"; `playwright show-trace` opens its blob


async def pictures_of(bus: Bus, view: BatchView, feature: str) -> Pictures:
    """Work may be approved in a later batch than the one that made it, so earlier batches count too."""
    runs: dict[str, tuple[Shot, ...]] = {"before": (), "after": ()}
    async for entry in bus.replay([Ran]):
        ran = entry.event
        if view.ended and entry.seq > view.seq:
            break
        if isinstance(ran, Ran) and ran.feature == feature and ran.shots:
            if ran.purpose == "proof":
                runs["after"] = ran.shots
            elif ran.purpose in ("before", "probe") and ran.exit_code:
                runs["before"] = ran.shots
    before, after = [await _screenshots(bus, shots) for shots in runs.values()]
    pages = [Comparison(key[0], before.get(key), after.get(key)) for key in after | before]
    traces = [(side, shot) for side, shots in runs.items() for shot in shots if shot.is_trace]
    return Pictures(pages, await _changed_files(bus, view, feature), traces)


async def _screenshots(bus: Bus, shots: tuple[Shot, ...]) -> dict[tuple[str, int], Picture]:
    """Return them by test, and by their place among that test's."""
    found: dict[tuple[str, int], Picture] = {}
    for shot in shots:
        if not shot.is_trace and (picture := await _shown(await bus.get(shot.blob))):
            found[shot.name, sum(name == shot.name for name, _ in found)] = picture
    return found


async def _changed_files(bus: Bus, view: BatchView, feature: str) -> list[Comparison]:
    kept, progress = view.kept(feature), view.progress.get(feature)
    held = kept.dossier if kept else progress
    if not (held and held.base and held.work):
        return []
    store = Store(view.spec.source, bus)
    await store.fetch(held.base, held.work)
    commits = held.base.commit, held.work.commit
    paths = [change.path for change in await store.changes(*commits) if is_picture(change.path)]
    return [
        Comparison(path, *[await _shown(await store.git.read(commit, path)) for commit in commits])
        for path in paths[:_MOST_FILES]
    ]


async def _shown(file: bytes | None) -> Picture | None:
    with contextlib.suppress(ValueError):  # such as a pointer of git-lfs
        return await asyncio.to_thread(scaled, file or b"")
    return None
