"""Gathers the flows of a batch: built-in ones, a plugin's, and the user's own files."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from greenline.errors import Refusal, suggestion
from greenline.features.feature import Feature
from greenline.flows.approving import check_steps, with_approvals
from greenline.flows.checking import BUILT_IN_ROLES, check_flow
from greenline.flows.files import BUILT_IN, read_text
from greenline.flows.flow import VERIFIER, Flow, Node
from greenline.flows.parsing import parse_flow
from greenline.flows.routing import AUTO, load_rules, named_flows
from greenline.plugins import Plugins, discover
from greenline.settings import Settings


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.toml")) if path.stem != AUTO}


def load_flows(features: Sequence[Feature], settings: Settings, root: Path) -> dict[str, Flow]:
    """Every flow that the batch may take, by the name that chooses it. Raises Refusal.

    Plugins are run only for a flow or a role that is not built in.
    """
    paths = built_in()
    flows = {name: parse_flow(name, read_text(path), settings) for name, path in paths.items()}

    @cache
    def plugins() -> Plugins:
        return discover(settings.plugins, root)

    def load(name: str) -> Flow:
        file = root / Path(name).expanduser()
        if not file.is_file() and name not in plugins().of("flow"):
            known = [AUTO, *paths, *plugins().of("flow")]
            cure = f"Name a file, or one of {', '.join(known)}."
            raise _Missing(f"there is no flow {name}{suggestion(name, known)}. {cure}")
        source = file if file.is_file() else plugins().of("flow")[name]
        flow = parse_flow(name, read_text(source) if isinstance(source, Path) else source, settings)
        added = {node.role for node in flow.nodes.values()}.difference(BUILT_IN_ROLES)
        try:
            check_flow(flow, plugins().of("role") if added else ())
        except Refusal as refusal:
            raise (_Missing(*refusal.faults) if added - plugins().of("role").keys() else refusal) from None
        return flow

    wanted = [settings.flow, *named_flows(load_rules(settings, root)), *(f.flow for f in features if f.flow)]
    for name in wanted:
        if name == AUTO or name in flows:
            continue
        try:
            flows[name] = load(name)
        except _Missing as missing:
            if name == settings.flow or not plugins().faults:
                raise Refusal(*missing.faults, *plugins().faults) from None
            flows[name] = _blocking(name, "; ".join([*plugins().faults, *missing.faults]))
        wanted += [node.options["parts_flow"] for node in flows[name].nodes.values() if "parts_flow" in node.options]
    check_steps(settings.approve, flows.values())
    return {name: with_approvals(flow, settings.approve) for name, flow in flows.items()}


class _Missing(Refusal):
    """A flow, or a role in it, that a broken plugin may have been meant to add."""


def _blocking(name: str, why: str) -> Flow:
    """Stands for a broken plugin's flow, so that only the features that take it are blocked."""
    return Flow(name=name, start="block", nodes={"block": Node(role=VERIFIER, options={"do": "block", "why": why})})
