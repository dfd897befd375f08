"""Gives a demo its folder."""

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from greenline.errors import Refusal
from greenline.git.command import clean_environment


def choose_folder(given: Path | None) -> Path:
    return given or Path(tempfile.mkdtemp(prefix="greenline-demo-"))


def lay_out(folder: Path, files: Mapping[str, str]) -> None:
    """Makes a repository of the files. A folder that holds this demo already is left as it is, to go on with."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        readme = folder / "README.md"
        if (folder / ".git").exists() and readme.is_file() and readme.read_bytes() == files["README.md"].encode():
            return
        raise Refusal(f"{folder} is not an empty folder. Name a new one, or none for a temporary one.")
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    own = ("user.name=Greenline", "user.email=greenline@localhost", "commit.gpgsign=false", "core.hooksPath=/dev/null")
    git = ["git", "-C", str(folder), *(word for setting in own for word in ("-c", setting))]
    for step in (["init", "-qb", "main"], ["add", "-Af"], ["commit", "-qm", "Start the project"]):
        subprocess.run([*git, *step], check=True, env=clean_environment())
