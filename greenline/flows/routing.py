"""Chooses a feature's flow, with no model call."""

from pathlib import Path

from greenline.features.feature import Feature
from greenline.flows.flow import Route
from greenline.settings import Settings


def load_rules(settings: Settings, root: Path) -> str:
    """The text of the routing rules, which travels with the batch."""
    return (root / settings.rules).read_text() if settings.rules else ""


def route(feature: Feature, settings: Settings, rules: str) -> Route:
    """Pure, so that `plan` and a replay of the log make the same choice as the run."""
    if feature.flow and feature.flow != "auto":
        return Route(flow=feature.flow, why="the feature names it")
    if settings.flow != "auto":
        return Route(flow=settings.flow, why="the setting `flow` names it")
    return Route(flow="direct", why="the cheapest flow with tools")
