"""The files of one commit, and which of them are tests."""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from greenline.git.store import Blob, Change, Store
from greenline.project_files import (
    is_test_file,
    is_test_source,
)

LINK = "120000"


class Tree:
    def __init__(self, store: Store, files: Mapping[str, Blob]) -> None:
        self._store, self.files = store, files
        self._texts: dict[str, str] = {}

    @classmethod
    async def at(cls, store: Store, commit: str) -> "Tree":
        return cls(store, await store.files(commit))

    def changed(self, changes: Iterable[Change]) -> "Tree":
        files = {**self.files, **{change.path: change.new for change in changes}}
        return Tree(self._store, {path: blob for path, blob in files.items() if blob})

    async def text(self, path: str) -> str:
        """Empty for a file that is not there. Bytes that are not UTF-8 stay distinct."""
        if path not in self.files:
            return ""
        if path not in self._texts:
            done = await self._store.git.run("cat-file", "blob", self.files[path].id, ok=None)
            self._texts[path] = done.stdout.decode("utf-8-sig", errors="surrogateescape")
        return self._texts[path]

    @cached_property
    def folders(self) -> Collection[str]:
        found = {""}
        for path in self.files:
            while (path := path.rpartition("/")[0]) not in found:
                found.add(path)
        return found

    @cached_property
    def tests(self) -> list[str]:
        return [path for path in self.files if is_test_file(path)]

    def has_tests_under(self, folder: str) -> bool:
        inside = f"{folder}/" if folder else ""
        return any(p.startswith(inside) and is_test_source(p) and not p.endswith("__init__.py") for p in self.tests)

    async def resolve(self, path: str) -> str | None:
        """Where `path` leads once links are followed. None if that is no file or folder of this commit."""
        here, ahead, hops = "", path.split("/"), 0
        while ahead:
            part = ahead.pop(0)
            step = posixpath.join(here, part)
            if part == "..":
                if not here:
                    return None
                here = posixpath.dirname(here)
            elif step in self.files and self.files[step].mode == LINK:
                target = await self.text(step)
                if (hops := hops + 1) > 40 or target.startswith("/"):
                    return None
                ahead[:0] = target.split("/")
            elif part not in ("", "."):
                if step not in self.files and step not in self.folders:
                    return None
                here = step
        return here
