"""Commits as blobs: a git pack, and the commits that it builds on."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import msgpack

from greenline.workspace.code import Blobs, Code
from greenline.workspace.git import Git


async def wrap(git: Git, blobs: Blobs, commit: str, needs: Sequence[Code] = ()) -> Code:
    pack = await git.pack(commit, *(need.commit for need in needs))
    return Code(commit=commit, parcel=blobs.put(msgpack.packb([[(n.commit, n.parcel) for n in needs], pack])))


async def missing(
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
