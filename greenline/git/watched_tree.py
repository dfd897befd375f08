"""Notes what is asked of a tree, so that a result can stand for any other tree that would answer alike."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from greenline.git.store import Blob
from greenline.git.tree import Tree


@dataclass
class Answers:
    files: dict[str, Blob | None] = field(default_factory=dict)
    folders: dict[object, bool] = field(default_factory=dict)
    listed: bool = False  # all names were gone through

    def hold_for(self, tree: Tree) -> bool:
        return (
            not self.listed
            and all(tree.files.get(path) == blob for path, blob in self.files.items())
            and all((path in tree.folders) == found for path, found in self.folders.items())
        )


class _Listing(ABC):
    def __init__(self, tree: Tree, answers: Answers) -> None:
        self._tree, self._answers = tree, answers

    @abstractmethod
    def _names(self) -> Collection[str]: ...

    def __iter__(self) -> Iterator[str]:
        self._answers.listed = True
        return iter(self._names())

    def __len__(self) -> int:
        self._answers.listed = True
        return len(self._names())


class _Files(_Listing, Mapping[str, Blob]):
    def _names(self) -> Collection[str]:
        return self._tree.files

    def __getitem__(self, path: str) -> Blob:
        self._answers.files[path] = self._tree.files.get(path)
        return self._tree.files[path]


class _Folders(_Listing, Collection[str]):
    def _names(self) -> Collection[str]:
        return self._tree.folders

    def __contains__(self, path: object) -> bool:
        return self._answers.folders.setdefault(path, path in self._tree.folders)


class WatchedTree(Tree):
    def __init__(self, tree: Tree) -> None:
        self.answers = Answers()
        super().__init__(tree._store, _Files(tree, self.answers))
        self.folders, self._texts = _Folders(tree, self.answers), tree._texts
