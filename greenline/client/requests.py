"""Makes a request in free text into a feature, whose flow plans the rest."""

import hashlib
from dataclasses import replace
from pathlib import Path

from greenline.bus.view import BatchView
from greenline.errors import Refusal, named
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.reading import FeatureList, read_list
from greenline.flows.loading import load_flows
from greenline.flows.routing import AUTO, load_rules, needs_model, route_request
from greenline.git.repository import Repository
from greenline.models.providers import choose, require_key
from greenline.plugins import discover
from greenline.project_files import is_empty
from greenline.settings import Settings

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


async def request_list(repository: Repository, text: str, settings: Settings, last: BatchView | None) -> FeatureList:
    """The project's features and the request. The same words give the same id, so a second call goes on."""
    root, words = repository.root, _words(text)
    listed = FeatureList(root / LIST_PATH, "native", (), "")
    if last and last.ended is None:
        listed = replace(listed, features=last.spec.features, text=last.spec.list_text or "")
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
    states = {feature.id: feature.state for feature in listed.features if not feature.unverified}
    states |= {feature.id: feature.state for feature in last.features.values() if feature.id in states} if last else {}
    unfinished = [each for each, state in states.items() if state in ("not_started", "active")]
    warnings = [f"the list's unfinished features are built too: {named(unfinished)}"] if unfinished else []
    features = (*listed.features, request.but(id=name, requested=True))
    return replace(listed, features=features, warnings=(*listed.warnings, *warnings))


def _words(text: str) -> str:
    if not (words := text.encode(errors="replace").decode().strip()):
        raise Refusal('the request is empty. Say what you want, such as "a command that counts the words in a file".')
    return words
