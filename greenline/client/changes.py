"""A change as a forge shows it: its message, and each file with git's own counts, its patch and its pictures."""

import asyncio
import contextlib
import re
from typing import Literal

from greenline.git.store import Store
from greenline.models.pictures import Picture, is_picture, scaled
from greenline.project_files import is_test_file
from greenline.record import Record

Status = Literal["added", "deleted", "changed", "renamed"]

_STATUS: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}
MOST_PICTURES = 12  # in one change
_FILE_CHARACTERS, _ALL_CHARACTERS = 60_000, 400_000
_NO_FILE, _PLAIN_FILE = "000000", "100644"
_MODES = {"100755": "executable", "120000": "a symbolic link", "160000": "a submodule", _PLAIN_FILE: "a plain file"}


class ChangedFile(Record):
    path: str
    old_path: str | None = None  # of a renamed file
    status: Status
    added: int | None  # lines; none for a binary file
    removed: int | None
    is_test: bool
    mode: str = ""  # in words, if it is unusual or has changed
    header: str  # the line with which git starts this file's patch
    patch: str  # its hunks
    lines_left_out: int = 0  # from the end of a long patch
    before: str | None = None  # of an image, as a `data:` address
    after: str | None = None


class Change(Record):
    commit: str | None  # none for work that has not landed
    message: str  # without Greenline's trailers
    files: list[ChangedFile]


async def landed_change(store: Store, commit: str) -> Change:
    message = (await store.git.run("log", "-1", "--format=%B", commit)).stdout.decode(errors="replace")
    words = re.sub(r"(?m)^Greenline-[\w-]+: .*\n?", "", message).strip()
    return Change(commit=commit, message=words, files=await changed_files(store, f"{commit}^", commit))


async def changed_files(store: Store, old: str, new: str) -> list[ChangedFile]:
    """Return the files that differ. Tests that existed come first, and are the last to have their patches cut."""
    files = sorted(await _listed(store, old, new), key=lambda file: not (file.is_test and file.status != "added"))
    room, pictures = _ALL_CHARACTERS, MOST_PICTURES
    for at, file in enumerate(files):
        files[at] = _cut(file, min(room, _FILE_CHARACTERS))
        room -= len(files[at].patch)
        if is_picture(file.path) and pictures:
            before = await picture_at(store, old, file.old_path or file.path)
            after = await picture_at(store, new, file.path)
            files[at] = files[at].but(before=before and before.url, after=after and after.url)
            pictures -= 1
    return files


async def _listed(store: Store, old: str, new: str) -> list[ChangedFile]:
    """Git gives the statuses, the counts and the patches in one order. With -z it quotes no name."""
    inside = [f"--relative={store.source.folder}/"] if store.source.folder else []

    async def fields(form: str) -> list[str]:
        done = await store.git.run("diff-tree", "-r", "-M", "-z", form, *inside, old, new)
        return done.stdout.decode(errors="replace").split("\0")[:-1]

    raw, counts = iter(await fields("--raw")), iter(await fields("--numstat"))
    patches = iter(re.split(r"(?m)^(?=diff --git )", await store.diff(old, new))[1:])
    files = []
    for head in raw:
        old_mode, new_mode, _, _, letters = head[1:].split()
        added, removed, _ = next(counts).split("\t", 2)
        old_path = None
        if letters.startswith("R"):
            old_path = next(raw)
            next(counts), next(counts)  # the two names once more
        path = next(raw)
        own = [next(patches) for _ in range(2 if letters == "T" else 1)]  # a file that changes its type has two
        is_usual = new_mode in (old_mode, _NO_FILE) or (old_mode, new_mode) == (_NO_FILE, _PLAIN_FILE)
        files.append(
            ChangedFile(
                path=path,
                old_path=old_path,
                status=_STATUS.get(letters[0], "changed"),
                added=int(added) if added != "-" else None,
                removed=int(removed) if removed != "-" else None,
                is_test=is_test_file(path) or is_test_file(old_path or path),
                mode="" if is_usual else _MODES.get(new_mode, new_mode),
                header=own[0].partition("\n")[0],
                patch="".join(map(_hunks, own)),
            )
        )
    return files


def _hunks(patch: str) -> str:
    _, start, rest = patch.partition("\n@@ ")
    return f"@@ {rest}" if start else ""


def _cut(file: ChangedFile, room: int) -> ChangedFile:
    if len(file.patch) <= room:
        return file
    end = file.patch.rfind("\n", 0, room) + 1
    return file.but(patch=file.patch[:end], lines_left_out=file.patch.count("\n", end))


async def picture_at(store: Store, commit: str, path: str) -> Picture | None:
    """The image is encoded anew, so no reader gets the bytes that an agent wrote."""
    with contextlib.suppress(ValueError):  # it is not in this commit, or is no picture
        return await asyncio.to_thread(scaled, await store.git.read(commit, path) or b"")
    return None
