"""How code is named on the bus, and how it travels: as a git pack, with the commits that it builds on."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Protocol

import msgpack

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

    @property
    def travelled(self) -> bool:
        """If so, its paths are another machine's, and nothing at them may be used."""
        return self.head.parcel is not None


class Blobs(Protocol):
    def put(self, body: bytes) -> str: ...

    async def get(self, digest: str) -> bytes: ...


async def pack_commit(git: Git, blobs: Blobs, commit: str, needs: Sequence[Code] = ()) -> Code:
    pack = await git.pack(commit, *(need.commit for need in needs))
    return Code(commit=commit, parcel=blobs.put(msgpack.packb([[(n.commit, n.parcel) for n in needs], pack])))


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
