"""Keeps the screenshots and traces of a run in a browser, within a bound.

The hooks `camera.cjs` and `greenline_camera.py` leave them in a folder, if that exists: `NUMBER.name` holds a test's
name, beside `NUMBER.png` or `NUMBER.zip`. The code under test can write there too, so no file is taken on trust.
"""

import base64
import contextlib
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from greenline.features.shots import Shot
from greenline.models.pictures import scaled
from greenline.sandbox.folders import is_folder, walk
from greenline.secrets.mask import mask

FILMED = ("probe", "before", "proof")  # a feature's own runs; the camera would slow a whole suite down

_MOST_SCREENSHOTS = 6
_TRACE_BYTES = 4 * 2**20  # of all traces of a run
_LARGEST_FILE = 20 * 2**20
_LARGEST_UNPACKED = 50 * 2**20


def set_up_camera(scratch: Path) -> None:
    (scratch / "camera").mkdir()


def shots_of(scratch: Path, project: Path, is_red: bool) -> list[tuple[str, str, bytes]]:
    """Return the name, media type and bytes of each. A red run also gives what the project's own settings saved."""
    found = [*(_saved_by_project(project) if is_red else ()), *_taken(scratch / "camera")]
    kept: list[tuple[str, str, bytes]] = []
    screenshots, room = 0, _TRACE_BYTES
    for name, file in found:
        if file.suffix == ".png" and screenshots < _MOST_SCREENSHOTS:
            with contextlib.suppress(ValueError):
                picture = scaled(_bytes_of(file))
                kept.append((name, picture.media_type, base64.b64decode(picture.data)))
                screenshots += 1
        elif file.suffix == ".zip" and file.stat().st_size <= room and _may_be_kept(trace := _bytes_of(file)):
            kept.append((name, "application/zip", trace))
            room -= len(trace)
    return kept


def stored(shots: list[tuple[str, str, bytes]], put: Callable[[bytes], str]) -> tuple[Shot, ...]:
    return tuple(
        Shot.model_validate({"name": mask(name)[:200], "media_type": media_type, "blob": put(data)})
        for name, media_type, data in shots
    )


def _files_below(folder: Path) -> list[Path]:
    entries = walk(folder) if is_folder(folder) else ()
    return sorted(Path(entry) for entry in entries if entry.is_file(follow_symlinks=False))


def _bytes_of(file: Path) -> bytes:
    with contextlib.suppress(OSError), file.open("rb") as opened:
        return opened.read(_LARGEST_FILE)
    return b""


def _taken(folder: Path) -> Iterator[tuple[str, Path]]:
    files = _files_below(folder)
    for file in files:
        if file.suffix in (".png", ".zip") and (label := file.with_suffix(".name")) in files:
            yield _bytes_of(label)[:1000].decode(errors="replace"), file


def _saved_by_project(project: Path) -> Iterator[tuple[str, Path]]:
    """Yield the comparisons with a baseline that failed, and the traces, from Playwright's usual folder."""
    for file in _files_below(project / "test-results"):
        if file.name.endswith(("-actual.png", "-diff.png", "trace.zip")):
            yield f"{file.parent.name}/{file.stem}".encode(errors="replace").decode(), file


def _may_be_kept(trace: bytes) -> bool:
    """A trace holds requests and their headers, and cannot be masked. So one with a secret is left out."""
    try:
        with zipfile.ZipFile(io.BytesIO(trace)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _LARGEST_UNPACKED:
                return False
            names = [name for name in archive.namelist() if not name.endswith((".jpeg", ".png"))]
            texts = (archive.read(name).decode(errors="replace") for name in names)
            return all(mask(text) == text for text in texts)
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError):
        return False
