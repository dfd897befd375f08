"""How code is named on the bus."""

from typing import Protocol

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
