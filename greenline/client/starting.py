"""Makes the repository of a new project, and checks the finished project out in it."""

import json
import re
import subprocess
from pathlib import Path

from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH, Feature
from greenline.git.command import clean_environment
from greenline.project_files import is_empty

_FILLERS = "a an the that which and or of for to in into with me my i want build make create write please"
_SUBJECT = "Ask for a new project"


def folder_for(request: str, given: Path | None) -> Path:
    """The given one; else this one, if it has no project or this one; else one named after the request."""
    if given or _is_vacant(Path()) or was_started(Path(), request):
        return (given or Path()).absolute()
    words = [word for word in re.findall(r"[a-z0-9]+", request.lower()) if word not in _FILLERS.split()]
    return Path("-".join(words[:4])[:60] or "project").absolute()


def was_started(folder: Path, request: str) -> bool:
    """Whether `start` has been here with the same request."""
    try:
        return bool(json.loads((folder / LIST_PATH).read_bytes())[0]["behavior"] == request.strip())
    except (OSError, ValueError, LookupError, TypeError):
        return False


def require_vacant(folder: Path) -> None:
    if not _is_vacant(folder):
        raise Refusal(
            f"{folder} is not empty. Pass another folder with --repo, or extend this project with `greenline add`."
        )


def has_history(folder: Path) -> bool:
    return (folder / ".git").exists() and _git(folder, "rev-parse", "--verify", "HEAD").returncode == 0


def start(folder: Path, feature: Feature) -> None:
    """A repository whose first commit holds the request, as a list of one feature."""
    (folder / LIST_PATH).parent.mkdir(parents=True, exist_ok=True)
    entry = feature.model_dump(mode="json", exclude_defaults=True)
    (folder / LIST_PATH).write_text(json.dumps([entry], indent=2, ensure_ascii=False) + "\n", "utf-8")
    named = all(_git(folder, "config", key).stdout.strip() for key in ("user.name", "user.email"))
    author = () if named else ("-c", "user.name=Greenline", "-c", "user.email=greenline@localhost")
    steps = [] if (folder / ".git").exists() else [["init", "--quiet", "--initial-branch=main"]]
    steps += [["add", "--all"], ["add", "--force", LIST_PATH]]
    for step in [*steps, (*author, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "-m", _SUBJECT)]:
        if (done := _git(folder, *step)).returncode:
            raise Refusal(f"cannot make a repository in {folder}: {done.stderr.strip()}")


def check_out(folder: Path, branch: str) -> bool:
    """Moves the checkout to the branch, if it is still as `start` left it. Otherwise it is the user's."""
    untouched = _git(folder, "log", "--format=%s").stdout.strip() == _SUBJECT
    if not untouched or _git(folder, "status", "--porcelain").stdout:
        return False
    return _git(folder, "merge", "--quiet", "--ff-only", f"refs/heads/{branch}").returncode == 0


def _is_vacant(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    names = {entry.name for entry in folder.iterdir()} - {".git", ".DS_Store"}
    return is_empty(names) and not (folder / LIST_PATH).exists()


def _git(folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    command = ["git", "-C", str(folder), "-c", "core.hooksPath=/dev/null", *words]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", env=clean_environment())
