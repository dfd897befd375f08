"""How code is named on the bus, and how it travels: as a git pack, with the commits that it builds on."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Protocol

import msgpack
from pydantic import field_validator

from greenline.git.command import Git
from greenline.record import Record


class Code(Record):
    """A commit, and the blob from which any node can get it."""

    commit: str
    parcel: str | None = None  # none for a commit of the user's repository, on the user's machine


class Source(Record):
    """The user's repository, as a batch found it."""

    path: str  # where workspaces appear inside the sandbox
    git_dir: str
    key: str  # names the repository in each node's cache
    head: Code
    branch: Code | None = None  # the result branch, if it exists
    shallow: tuple[str, ...] = ()
    object_format: str = "sha1"
    author: tuple[str, str] = ("Greenline", "greenline@localhost")
    lent: tuple[str, ...] = ()  # untracked folders of dependencies and tools, which workspaces may use
    submodules: tuple[str, ...] = ()
    lfs: bool = False
    folder: str = ""  # the project's, if it is not at the top. `lent` and `submodules` are named from the top
    ignored: str = ""  # the user's rules that no commit holds, in the form of a .gitignore
    encrypting: tuple[str, ...] = ()  # git filters that files must pass, and that workspaces cannot run
    on_branch: str | None = None  # the branch that the user is on
    tags: dict[str, str] = {}  # those in the history of `head`, oldest first, each with its object
    tags_parcel: str | None = None

    @field_validator("folder")
    @classmethod
    def _stays_inside(cls, folder: str) -> str:
        """A service makes paths of it."""
        if folder and ("\0" in folder or {"", ".", "..", ".git"} & set(folder.split("/"))):
            raise ValueError("it must be a plain path inside the repository")
        return folder

    @property
    def travelled(self) -> bool:
        """If so, its paths are another machine's, and nothing at them may be used."""
        return self.head.parcel is not None


class Blobs(Protocol):
    def put(self, body: bytes) -> str: ...

    async def get(self, digest: str) -> bytes: ...


async def pack_commit(git: Git, blobs: Blobs, commit: str, needs: Sequence[Code] = (), thin: bool = False) -> Code:
    """With `thin`, it holds only how its files differ from those of `needs`, even if they are not its ancestors."""
    known = [need.commit for need in needs]
    pack = await git.pack(commit, *known, thin=thin)
    return Code(commit=commit, parcel=blobs.put(msgpack.packb([[(n.commit, n.parcel) for n in needs], pack])))


async def parcels(blobs: Blobs, *codes: Code | None) -> AsyncIterator[tuple[Code, bytes | None]]:
    """The codes and all that they need, each once, with its parcel's bytes if it has one."""
    waiting, seen = list(filter(None, codes)), set[Code]()
    while waiting:
        if (code := waiting.pop()) not in seen:
            seen.add(code)
            body = await blobs.get(code.parcel) if code.parcel else None
            yield code, body
            waiting += [Code(commit=c, parcel=p) for c, p in msgpack.unpackb(body)[0]] if body else []


async def renew_parcels(blobs: Blobs, source: Source) -> None:
    """Stores again what `source` takes from earlier batches. That costs no room, and keeps it from being pruned."""
    async for _, body in parcels(blobs, source.head, source.branch):
        if body:
            blobs.put(body)


async def missing_packs(
    blobs: Blobs, code: Code, has: Callable[[str], Awaitable[bool]]
) -> AsyncIterator[tuple[str, bytes | None]]:
    """Each commit that `code` needs and `has` denies, oldest first, with its pack if it has a parcel."""
    stack: list[tuple[Code, bytes | None]] = [(code, None)]
    while stack:
        wanted, pack = stack.pop()
        if pack is None and await has(wanted.commit):
            continue
        if pack is not None or wanted.parcel is None:
            yield wanted.commit, pack
            continue
        needs, pack = msgpack.unpackb(await blobs.get(wanted.parcel))
        stack.append((wanted, pack))
        stack += [(Code(commit=commit, parcel=parcel), None) for commit, parcel in needs]
