"""Finds and reads a feature list."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from greenline.errors import Refusal, suggestion
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.graph import add_features
from greenline.native.engine import Engine


@dataclass(frozen=True)
class FeatureList:
    path: Path
    dialect: str
    features: tuple[Feature, ...]
    text: str  # the decoded file, whose formatting the record keeps if it is native
    warnings: tuple[str, ...] = ()


def read_list(path: Path | None, root: Path) -> FeatureList:
    """Reads `path`, or else the list in the usual place under `root`. Raises Refusal with every fault."""
    path = path or root / LIST_PATH
    try:
        text = path.read_bytes().decode("utf-8-sig")
        features = parse_native(text)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}. `greenline init` writes a first list.") from None
    except (ValueError, ValidationError, TypeError) as error:
        raise Refusal(f"{path} is not a feature list: {error}") from None
    check_links(features, str(path))
    return FeatureList(path, "native", features, text)


def parse_native(text: str) -> tuple[Feature, ...]:
    """The native list as the verifier writes it on the branch."""
    return tuple(Feature.model_validate(entry) for entry in json.loads(text))


def check_links(features: tuple[Feature, ...], where: str) -> None:
    """Refuses duplicate ids, missing dependencies and cycles."""
    ids: set[str] = set()
    faults = []
    for feature in features:
        if feature.id in ids:
            faults.append(f"{feature.id} is in {where} twice. Give one of them another id.")
        ids.add(feature.id)
    faults += [
        f"{feature.id} depends on {need}, which is not in {where}{suggestion(need, ids)}"
        for feature in features
        for need in feature.depends_on
        if need not in ids
    ]
    if faults:
        raise Refusal(*faults)
    add_features(Engine(), {}, features)
