"""Makes a request in free text into a feature, and a repository for one that asks for a new project."""

import hashlib
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from greenline.bus.view import BatchView
from greenline.client.listing import remembered_list
from greenline.errors import Refusal, named
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.reading import FeatureList, read_list
from greenline.flows.loading import load_flows
from greenline.flows.routing import AUTO, load_rules, needs_model, route_request
from greenline.git.command import clean_environment
from greenline.git.repository import Repository
from greenline.models.providers import choose, require_key
from greenline.plugins import discover
from greenline.project_files import is_empty
from greenline.settings import Settings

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


PROJECT = "project"


def project_feature(text: str, settings: Settings, root: Path) -> Feature:
    """The one feature with which a new project starts. The rules choose its flow, unless the setting does."""
    chosen = route_request(_words(text), load_rules(settings, root))
    flow = chosen.flow if settings.flow == AUTO else settings.flow
    return Feature(id=PROJECT, behavior=_words(text), flow=flow, model=chosen.model)


def require_models(feature: Feature, settings: Settings, root: Path) -> None:
    """Refuses a flow or a model that cannot be had, while there is no repository yet for the usual checks."""
    discover(settings.plugins, root)
    for node in load_flows([feature], settings, root)[str(feature.flow)].nodes.values():
        if needs_model(node.role, settings):
            require_key(choose(settings, node.role, node.options.get("model") or feature.model))


async def request_list(
    repository: Repository, text: str, settings: Settings, last: BatchView | None, follows: bool = False
) -> FeatureList:
    """The project's features and the request. The same words give the same id, so a second call goes on.

    With `follows`, the features are those of `last` even if that has ended, as its list is in no file of the project.
    """
    root, words = repository.root, _words(text)
    listed = FeatureList(root / LIST_PATH, "native", (), "")
    source = last.project.list_path if last else None
    if last and (follows or last.ended is None):
        listed = replace(listed, features=last.project.snapshot().features, text=last.spec.list_text or "")
        listed = replace(listed, path=root / source, in_file=True) if source else listed
    elif source and (root / source).is_file():
        listed = read_list(root / source, root)
    elif listed.path.exists():
        listed = await remembered_list(root, settings.branch)
    if any(feature.behavior == words for feature in listed.features):
        return listed
    tip = await repository.git.resolve(f"refs/heads/{settings.branch}") or await repository.git.resolve("HEAD")
    if tip and is_empty((await repository.git("ls-tree", "-z", "--name-only", tip)).split("\0")[:-1]):
        request = project_feature(words, settings, root)
    else:
        request = Feature(id="", behavior=words, flow="split" if settings.flow == AUTO else settings.flow)
    name = f"R{hashlib.sha256(words.encode()).hexdigest()[:5]}"
    known = last.known if last else {}
    current = (known.get(feature.id, feature) for feature in listed.features)
    unfinished = [f.id for f in current if f.state in ("not_started", "active") and not (f.settled or f.cancelled)]
    warnings = [f"the list's unfinished features are built too: {named(unfinished)}"] if unfinished else []
    features = (*listed.features, request.but(id=name, requested=True))
    return replace(listed, features=features, warnings=(*listed.warnings, *warnings))


def _words(text: str) -> str:
    if not (words := text.encode(errors="replace").decode().strip()):
        raise Refusal('the request is empty. Say what you want, such as "a command that counts the words in a file".')
    return words
