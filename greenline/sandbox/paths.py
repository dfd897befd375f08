"""Where the parts of one workspace lie."""

import re
from collections.abc import Iterator
from pathlib import Path

from greenline.git.store import cache_root
from greenline.sandbox.host_tools import resolve, started_by
from greenline.settings import Settings


def prepared_data() -> Path:
    """Return the folder of the data that services start from. Commands may read it, and never change it."""
    return cache_root() / "prepared"


class WorkspacePaths:
    """`checkout` and `tree` are the repository's top, and `project` and `cwd` the project's folder in each."""

    def __init__(self, folder: Path, checkout: Path, build_cache: Path, inside: str = "") -> None:
        self.folder = folder
        self.checkout, self.project = checkout, checkout / inside  # the user's; they need not exist on this node
        self.tree, self.cwd = folder / "tree", folder / "tree" / inside
        self.build_cache = build_cache  # shared by the workspaces of one pool
        self.scratch = folder / "scratch"
        self.tmp = folder / "tmp"
        self.commands = folder / "commands"  # holds a folder for each command that is running
        self.blank = folder / "blank"  # an empty file
        self.setup: Path | None = None  # the folder of the set-up that it uses

    @property
    def made(self) -> Path:
        """What the set-up made in the tree, as it left it."""
        return (self.setup or self.folder / "no-setup") / "made"

    @property
    def layers(self) -> Path:
        """What the set-up wrote to the home folder and to toolchains."""
        return self.made.with_name("layers")

    def locate(self, name: str) -> Path:
        return resolve(name, self.project)

    def caches(self, settings: Settings, inside: bool) -> Iterator[Path]:
        """The named caches inside the repository, or those outside it."""
        return (path for path in map(self.locate, settings.caches) if path.is_relative_to(self.checkout) == inside)

    def anchor(self, command: str) -> str:
        """`command` with the full paths of the scripts that it runs from beside the checkout."""
        for word, script in started_by(command, self.project).items():
            if word.startswith("../") and not script.is_relative_to(self.checkout):
                command = re.sub(rf"(?<![\w./]){re.escape(word)}", str(script).replace("\\", r"\\"), command)
        return command

    def relocate(self, text: str) -> str:
        """`text` with the checkout's path turned into the workspace's, for commands that have no sandbox."""
        old = re.escape(str(self.checkout))
        return re.sub(rf"(?<![\w.-]){old}(?=$|[/:;'\"\s)])", lambda _: str(self.tree), text)
