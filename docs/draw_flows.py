"""Draws the diagrams of flows.md from the flow files: `python -m docs.draw_flows`."""

import re
from pathlib import Path

from greenline.flows.flow import VERIFIER, Flow
from greenline.flows.loading import load_flows
from greenline.settings import Settings

PAGE = Path(__file__).with_name("flows.md")

_DRAWN = re.compile(r"^(### `(\w+)`\n\n)```mermaid\n.*?^```$", re.M | re.S)


def diagram(flow: Flow) -> str:
    lines = ["flowchart LR"]
    for name, node in flow.nodes.items():
        lines.append(f"  {name}{{{{{name}}}}}" if node.role == VERIFIER else f"  {name}([{name}])")
    for name, node in flow.nodes.items():
        for edge in node.edges:
            if edge.limit is not None:
                lines.append(f'  {name} -.->|"{edge.outcome} ≤ {edge.limit}"| {edge.to}')
            else:
                label = "" if edge.outcome == "pass" else f"|{edge.outcome}|"
                lines.append(f"  {name} -->{label} {edge.to}")
    return "\n".join(["```mermaid", *lines, "```"])


def drawn(page: str) -> str:
    flows = load_flows([], Settings(), PAGE.parent)
    return _DRAWN.sub(lambda found: found[1] + diagram(flows[found[2]]), page)


if __name__ == "__main__":
    PAGE.write_text(drawn(PAGE.read_text("utf-8")), "utf-8")
