"""greenline status"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from greenline.cli.locating import Batch, Target
from greenline.cli.options import AsJson, Branch, Repo, Server
from greenline.cli.text import note, one_line, percent, plain
from greenline.errors import Refusal

if TYPE_CHECKING:
    from greenline.client.session import Session

Shown = tuple[list[str], dict[str, Any]]


def command(
    repo: Repo = Path(), branch: Branch = None, server: Server = None, batch: Batch = None, as_json: AsJson = False
) -> None:
    """Show the latest batch, whether it runs, waits or has ended. Before any run, show the list.

    \b
    Examples:
      greenline status
      greenline status --json | jq '.features[] | select(.state == "blocked")'
      greenline status --server http://build:8765
    """
    import asyncio

    lines, result = asyncio.run(_look(Target(repo, branch, server, batch)))
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print(*lines, sep="\n")


async def _look(target: Target) -> Shown:
    from greenline.client.session import NoBatch

    try:
        async with target.session() as session:
            return _lines(session, target), session.view.summary()
    except NoBatch:
        if target.batch:
            raise
        return await _before_any_run(target)


def _lines(session: "Session", target: Target) -> list[str]:
    from greenline.cli import summary
    from greenline.client.overview import phase_of

    view = session.view
    head = f" at {view.head.commit[:7]}" if view.head else ""
    context = summary.Context(
        "" if target.repo == Path() else str(target.repo),
        target.server,
        attended=session.attended,
        served=session.served,
    )
    lines = [
        f"Batch {view.id}: {phase_of(view, session.attended)}, on {plain(view.settings.branch)}{head}",
        f"{summary.tally(view)}; completion rate {percent(view.completion_rate)}",
        *summary.Sections(view, context).lines(),
    ]
    if target.server:
        lines += ["", f"Follow it and bring the branch back with `{target.command(f'submit --batch {view.id}')}`."]
    return lines


async def _before_any_run(target: Target) -> Shown:
    """The list, with what the branch has on record if it came with a clone."""
    from greenline.client.config import result_branch
    from greenline.client.overview import state_of
    from greenline.client.submission import reconcile
    from greenline.features.reading import read_list
    from greenline.gate.landing.record import read_states
    from greenline.git.repository import Repository
    from greenline.models.usage import Usage

    repository = Repository(target.repo)
    branch = result_branch(repository.root, target.branch)
    head = await repository.git.resolve(f"refs/heads/{branch}")
    recorded = await read_states(repository.git, head) if head else ()
    try:
        listed = read_list(None, repository.root).features
    except Refusal as refusal:
        listed = recorded
        note(str(refusal))
    known = {feature.id: feature for feature in recorded or listed if feature.proof or recorded}
    features = [
        feature.moved("not_started") if feature.state == "passing" and not feature.proof else feature
        for feature in reconcile(listed, known)
    ]
    width = max((len(one_line(feature.id, 30)) for feature in features), default=0)
    lines = [f"No batch has run for {plain(branch)} here."]
    lines += [f"  {state_of(f):11} {one_line(f.id, 30):{width}}  {one_line(f.title, 80)}" for f in features]
    lines.append(f"Start one with `{target.command('submit' if target.server else 'run')}`.")
    result = {"branch": branch, "head": head, "features": [f.native() for f in features], "usage": Usage().model_dump()}
    return lines, result
