"""greenline status"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import AsJson, Branch, Repo, Server
from greenline.cli.text import note, one_line, percent, plain
from greenline.errors import Refusal

if TYPE_CHECKING:
    from greenline.bus.view import BatchView
    from greenline.cli.summary import Context
    from greenline.client.session import Session
    from greenline.features.reading import FeatureList

Shown = tuple[list[str], dict[str, Any]]


def command(
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
    as_json: AsJson = False,
    ui: Annotated[bool, typer.Option("--ui", help="Also serve the page, until Ctrl-C.")] = False,
) -> None:
    """Show the project: what needs you, what you have not taken yet, and what is left to build.

    \b
    Examples:
      greenline status
      greenline status --ui
      greenline status --json | jq '.features[] | select(.state == "blocked")'
      greenline status --server http://build:8765
    """
    import asyncio

    target = Target(repo, branch, server, batch)
    lines, result = asyncio.run(_look(target))
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print(*lines, sep="\n")
    if ui:
        asyncio.run(_serve_page(target))


async def _serve_page(target: Target) -> None:
    import asyncio

    from greenline.git.repository import Repository
    from greenline.web.beside import page_of

    async with target.session() as session:
        if target.server or session.served:
            raise Refusal("a service has this batch, so open that service's page.")
        async with page_of(session, Repository(target.repo)) as address:
            sys.stdout.flush()
            note(f"the page is at {address} until Ctrl-C. `{target.command('run')}` carries out your orders.")
            await asyncio.Event().wait()


async def _look(target: Target) -> Shown:
    from greenline.client.session import NoBatch

    try:
        async with target.session() as session:
            view, context = await _now(session, target)
            return _lines(session, view, context, target), view.summary()
    except NoBatch:
        if target.batch:
            raise
        return await _before_any_run(target)


async def _now(session: "Session", target: Target) -> tuple["BatchView", "Context"]:
    """The latest batch is shown with the orders, the list and the commits that have come since. A named one is not."""
    from greenline.cli.summary import Context
    from greenline.client.outlook import as_it_stands
    from greenline.client.refs import how_to_take
    from greenline.git.repository import Repository

    view, elsewhere = session.view, "" if target.repo == Path() else str(target.repo)
    context = Context(elsewhere, target.server, attended=session.attended, served=session.served)
    try:
        repository = Repository(target.repo)
    except Refusal:
        repository = None
    if repository is None or repository.key != view.spec.source.key:
        return view if target.batch else view.with_project(), context
    if not target.batch:
        is_at_work = session.attended and not view.stopped
        listed = None if is_at_work else _list_again(repository.root, view.project.list_path)
        view = view.with_project(await as_it_stands(repository, listed, view, view.settings.branch))
    return view, context._replace(take=await how_to_take(repository, view, context.git))


def _list_again(root: Path, path: str | None) -> "FeatureList | None":
    from greenline.features.reading import read_list

    try:
        return read_list(root / path, root) if path and (root / path).is_file() else None
    except Refusal as refusal:
        note(str(refusal))
        return None


def _lines(session: "Session", view: "BatchView", context: "Context", target: Target) -> list[str]:
    from greenline.cli import summary
    from greenline.client.overview import phase_of

    head = f" at {view.head.commit[:7]}" if view.head else ""
    lines = [
        f"Batch {view.id}: {phase_of(view, session.attended)}, on {plain(view.settings.branch)}{head}",
        f"{summary.tally(view)}; completion rate {percent(session.view.completion_rate)}",
        *summary.Sections(view, context).lines(),
    ]
    if target.server:
        lines += ["", f"Follow it and bring the branch back with `{target.command(f'submit --batch {view.id}')}`."]
    return lines


async def _before_any_run(target: Target) -> Shown:
    """The list, with what the branch has on record if it came with a clone."""
    from greenline.client.config import result_branch
    from greenline.client.listing import remembered_list
    from greenline.client.outlook import as_it_stands
    from greenline.client.overview import state_of
    from greenline.git.repository import Repository
    from greenline.models.usage import Usage

    repository = Repository(target.repo)
    branch = result_branch(repository.root, target.branch)
    head = await repository.git.resolve(f"refs/heads/{branch}")
    try:
        listed = await remembered_list(repository.root, branch)
    except Refusal as refusal:
        listed = None
        note(str(refusal))
    features = [
        feature.moved("not_started") if feature.state == "passing" and not feature.proof else feature
        for feature in (await as_it_stands(repository, listed, None, branch)).features
    ]
    width = max((len(one_line(feature.id, 30)) for feature in features), default=0)
    lines = [f"No batch has run for {plain(branch)} here."]
    lines += [f"  {state_of(f):11} {one_line(f.id, 30):{width}}  {one_line(f.title, 80)}" for f in features]
    lines.append(f"Start one with `{target.command('submit' if target.server else 'run')}`.")
    result = {"branch": branch, "head": head, "features": [f.native() for f in features], "usage": Usage().model_dump()}
    return lines, result
