"""Finds the project that a folder belongs to. It runs no git, so that `plan` stays quick."""

import os
from pathlib import Path

_MARKS = (".git", "greenline.toml", ".agent/feature_list.json")


def project_root(folder: Path) -> Path:
    """The nearest folder with settings or a list of its own, at most the top of the checkout. Else `folder` itself."""
    here = Path(os.path.realpath(folder))
    around = (here, *here.parents)
    if not any(os.path.exists(each / ".git") for each in around):
        return here
    return next(each for each in around if any(os.path.exists(each / mark) for mark in _MARKS))
