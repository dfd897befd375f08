"""Makes a request in free text into a feature, whose flow plans the rest."""

import hashlib
from pathlib import Path

from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.reading import FeatureList, read_list
from greenline.flows.loading import load_flows
from greenline.flows.routing import AUTO, load_rules, route_request
from greenline.gate.founding import is_empty
from greenline.settings import Settings
from greenline.workspace.repository import Repository

PROJECT = "project"


def project_feature(text: str, settings: Settings, root: Path) -> Feature:
    """The one feature with which a new project starts. The rules choose its flow, unless the setting does."""
    chosen = route_request(_words(text), load_rules(settings, root))
    flow = chosen.flow if settings.flow == AUTO else settings.flow
    feature = Feature(id=PROJECT, behavior=_words(text), flow=flow, model=chosen.model)
    load_flows([feature], settings, root)
    return feature


async def request_list(repository: Repository, text: str, settings: Settings, last: BatchView | None) -> FeatureList:
    """The project's features and the request. The same words give the same id, so a second call goes on."""
    root, words = repository.root, _words(text)
    listed = FeatureList(root / LIST_PATH, "request", (), "")
    if last and last.ended is None:
        text = last.spec.list_text or ""
        listed = FeatureList(listed.path, "native" if text else "request", last.spec.features, text)
    elif listed.path.exists():
        listed = read_list(listed.path, root)
    if any(feature.behavior == words for feature in listed.features):
        return listed
    tip = await repository.git.resolve(f"refs/heads/{settings.branch}") or await repository.git.resolve("HEAD")
    if tip and is_empty((await repository.git("ls-tree", "-z", "--name-only", tip)).split("\0")[:-1]):
        request = project_feature(words, settings, root)
    else:
        request = Feature(id="", behavior=words, flow="split" if settings.flow == AUTO else settings.flow)
    name = f"R{hashlib.sha256(words.encode()).hexdigest()[:5]}"
    request = Feature.model_validate(request.model_dump(exclude_defaults=True) | {"id": name, "requested": True})
    return FeatureList(listed.path, listed.dialect, (*listed.features, request), listed.text, listed.warnings)


def _words(text: str) -> str:
    if not (words := text.encode(errors="replace").decode().strip()):
        raise Refusal('the request is empty. Say what you want, such as "a command that counts the words in a file".')
    return words
