"""greenline report"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import AsJson, Branch, Repo, Server
from greenline.cli.text import note
from greenline.errors import Refusal, suggestion

if TYPE_CHECKING:
    from greenline.cli.reports.facts import Report

_FORMATS = {"markdown": "markdown", "md": "markdown", "junit": "junit", "xml": "junit", "json": "json"}

Format = Annotated[
    str | None,
    typer.Option("--format", metavar="markdown|junit|json", help="Markdown, unless the name of --output tells."),
]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the report to this file.")]
Push = Annotated[str | None, typer.Option("--push", metavar="REMOTE", help="Also push the branch. It never forces.")]


def command(
    form: Format = None,
    output: Output = None,
    push: Push = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
    as_json: AsJson = False,
) -> None:
    """Report on the latest batch: what landed, what is blocked, the backlog, cost, cache and quality.

    \b
    Examples:
      greenline report
      greenline report --format junit --output greenline.xml
      greenline report --push origin | gh pr create --head greenline/verified --title Features --body-file -
    """
    import asyncio

    from greenline.cli.reports.gallery import save

    chosen = _format(form, output, as_json)
    report = asyncio.run(_load(Target(repo, branch, server, batch), pictures=chosen == "markdown"))
    file = None if output == Path("-") else output
    folder = file.with_name(f"{file.stem}-pictures") if file and file.suffix == ".md" else None
    written = _written(report, chosen, folder).encode(errors="replace")
    if push is not None:
        _push(report, repo, push)
    if folder:
        save(report.gallery, folder)
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(written)
        note(f"wrote {file}")
    else:
        sys.stdout.buffer.write(written)


def _format(form: str | None, output: Path | None, as_json: bool) -> str:
    if form is None:
        return "json" if as_json else _FORMATS.get(output.suffix[1:].lower() if output else "", "markdown")
    if (chosen := _FORMATS.get(form.lower())) is None:
        raise Refusal(f"--format must be markdown, junit or json, not {form}{suggestion(form, _FORMATS) or '.'}")
    if as_json and chosen != "json":
        raise Refusal(f"--json and --format {form} ask for two formats. Pass one of them.")
    return chosen


async def _load(target: Target, pictures: bool) -> "Report":
    from greenline.cli.reports.facts import Report

    async with target.session() as session:
        return await Report.load(session.bus, session.view, session.attended, pictures)


def _written(report: "Report", chosen: str, folder: Path | None) -> str:
    from greenline.cli.reports.junit import junit
    from greenline.cli.reports.markdown import markdown

    if chosen == "json":
        return json.dumps(report.json(), indent=2) + "\n"
    return junit(report) if chosen == "junit" else markdown(report, pictures_in=folder.name if folder else None)


def _push(report: "Report", repo: Path, remote: str) -> None:
    from greenline.client.branch import push
    from greenline.git.repository import Repository

    branch, head = report.view.settings.branch, report.view.head
    pushed = push(Repository(repo).root, remote, branch)
    note(f"pushed {branch} to {remote}, at {pushed[:10]}")
    if head and head.commit != pushed:
        note(f"the report is about {head.commit[:10]}, which is not that commit")
