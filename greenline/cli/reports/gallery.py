"""A report's pictures as files, which its Markdown can show."""

import base64
import contextlib
import hashlib
from pathlib import Path

from greenline.bus.bus import Bus
from greenline.bus.events.gate import Ran
from greenline.bus.view import BatchView
from greenline.client.changes import MOST_PICTURES, picture_at
from greenline.client.pictures import Comparison, pictures_of
from greenline.client.review import review_of
from greenline.features.feature import Feature
from greenline.git.command import GitError
from greenline.git.store import Store
from greenline.models.pictures import Picture, is_picture

Gallery = dict[str, list[Comparison]]  # by feature


async def gallery_of(bus: Bus, view: BatchView) -> Gallery:
    """Return the pictures of all that waits or has not been taken."""
    features = [feature for feature in view.features.values() if feature.needs == "approval"]
    features += [landing.feature for landing in review_of(view).landings if not landing.feature.dropped]
    runs = (entry.event async for entry in bus.replay([Ran]))
    photographed = {run.feature async for run in runs if isinstance(run, Ran) and run.shots}
    store = Store(view.spec.source, bus)
    gallery: Gallery = {}
    for feature in features:
        with contextlib.suppress(KeyError, GitError):  # the log's older blobs have been cleaned up
            pages = (await pictures_of(bus, view, feature.id)).pages if feature.id in photographed else []
            gallery[feature.id] = pages + await _changed_images(store, view, feature)
    return gallery


async def _changed_images(store: Store, view: BatchView, feature: Feature) -> list[Comparison]:
    spans = [(f"{commit}^", commit) for commit in feature.commits]
    await store.fetch(view.head)
    if feature.needs and (kept := view.kept(feature.id)) and kept.dossier.base and kept.dossier.work:
        await store.fetch(kept.dossier.base, kept.dossier.work)
        spans.append((kept.dossier.base.commit, kept.dossier.work.commit))
    found = []
    for old, new in spans:
        paths = [change.path for change in await store.changes(old, new) if is_picture(change.path)]
        for path in paths[:MOST_PICTURES]:
            found.append(Comparison(path, await picture_at(store, old, path), await picture_at(store, new, path)))
    return [each for each in found if each.before or each.after]


def file_name(picture: Picture) -> str:
    """It is made from the content, because the names of features and tests are not safe as paths."""
    return f"{hashlib.sha256(picture.data.encode()).hexdigest()[:16]}.{picture.media_type.partition('/')[2]}"


def save(gallery: Gallery, folder: Path) -> None:
    sides = (side for comparisons in gallery.values() for each in comparisons for side in (each.before, each.after))
    for picture in filter(None, sides):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / file_name(picture)).write_bytes(base64.b64decode(picture.data))
