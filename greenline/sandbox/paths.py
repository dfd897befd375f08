"""Where the parts of one workspace lie."""

import re
from collections.abc import Iterator
from pathlib import Path

from greenline.sandbox.host_tools import resolve, started_by
from greenline.settings import Settings


class WorkspacePaths:
    def __init__(self, folder: Path, checkout: Path, build_cache: Path) -> None:
        self.folder = folder
        self.checkout = checkout  # the user's; it need not exist on this node
        self.build_cache = build_cache  # shared by the workspaces of one pool
        self.tree = folder / "tree"
        self.scratch = folder / "scratch"
        self.tmp = folder / "tmp"
        self.made = folder / "made"  # what the set-up made in the tree, as it left it
        self.layers = folder / "layers"  # what the set-up wrote to the home folder and to toolchains
        self.blank = folder / "blank"  # an empty file

    def locate(self, name: str) -> Path:
        return resolve(name, self.checkout)

    def caches(self, settings: Settings, inside: bool) -> Iterator[Path]:
        """The named caches inside the repository, or those outside it."""
        return (path for path in map(self.locate, settings.caches) if path.is_relative_to(self.checkout) == inside)

    def anchor(self, command: str) -> str:
        """`command` with the full paths of the scripts that it runs from beside the checkout."""
        for word, script in started_by(command, self.checkout).items():
            if word.startswith("../"):
                command = re.sub(rf"(?<![\w./]){re.escape(word)}", str(script).replace("\\", r"\\"), command)
        return command

    def relocate(self, text: str) -> str:
        """`text` with the checkout's path turned into the workspace's, for commands that have no sandbox."""
        old = re.escape(str(self.checkout))
        return re.sub(rf"(?<![\w.-]){old}(?=$|[/:;'\"\s)])", lambda _: str(self.tree), text)
