"""greenline plan"""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.options import AsJson, Flags, ListFile, Repo, with_flags
from greenline.cli.text import note, plain
from greenline.errors import Refusal
from greenline.git.project_root import project_root


@with_flags("workers", "flow", "model", "agent", "agent_cmd")
def command(
    flags: Flags,
    list_file: ListFile = None,
    repo: Repo = Path(),
    as_json: AsJson = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print the graph as a Mermaid flowchart.")] = False,
) -> None:
    """Read a list, and show its graph, its critical path and each feature's flow.

    It runs nothing, and needs no repository or model. Exit codes: 0 the list can be run, 2 it has faults.

    \b
    Examples:
      greenline plan
      greenline plan tasks.md --workers 8
      greenline plan prd.json --mermaid > plan.mmd
      gh issue list --json number,title,body,state | greenline plan -
    """
    from greenline.cli.planning import Plan
    from greenline.client.config import load_inputs
    from greenline.client.listing import as_far_as_built

    if as_json and mermaid:
        raise Refusal("--json and --mermaid both print to standard output. Pass one of them.")
    root = _root(repo)
    settings, listed = load_inputs(root, flags, list_file)
    plan = Plan(as_far_as_built(listed, root, settings.branch), settings, root)
    if as_json or mermaid:
        note(listed.origin)
    print(json.dumps(plan.json(), indent=2) if as_json else "\n".join(plan.mermaid() if mermaid else plan.text()))
    sys.stdout.flush()
    for warning in plan.warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)


def _root(folder: Path) -> Path:
    """The project around the folder, as `run` would take it, or else the folder."""
    if not folder.is_dir():
        raise Refusal(f"--repo must be a folder, and {folder} is none.")
    return project_root(folder)
