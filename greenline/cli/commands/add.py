"""greenline add"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from greenline.cli.options import AsJson, Flags, Repo, Ui, with_flags

if TYPE_CHECKING:
    from greenline.git.repository import Repository
    from greenline.settings import Settings


@with_flags()
def command(
    flags: Flags,
    request: Annotated[str | None, typer.Argument(metavar="REQUEST", help="What to add, in your own words.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="PLAN", help="A plan in prose, for the planner.")
    ] = None,
    repo: Repo = Path(),
    as_json: AsJson = False,
    ui: Ui = False,
) -> None:
    """Plan and build features for this project from free text. Run it again to go on.

    The features join those of .agent/feature_list.json, on the result branch. Your own files stay as they are.

    \b
    Examples:
      greenline add "export the report as CSV and as JSON"
      greenline add "let users reset their password" --approve plan
      greenline add --file docs/plan.md
    """
    from greenline.client.config import load_settings
    from greenline.features.source import Findings, named, read_text
    from greenline.git.repository import Repository

    repository = Repository(repo)
    plan = read_text(file, Findings(named(file))).replace("\r\n", "\n") if file else None
    add(repository, "\n\n".join(filter(None, [request, plan])), load_settings(repository.root, flags), as_json, ui)


def add(repository: "Repository", request: str, settings: "Settings", as_json: bool, ui: bool = False) -> NoReturn:
    import asyncio
    import contextlib

    from greenline.cli.running import build
    from greenline.client.new_project import request_list
    from greenline.client.run import opened
    from greenline.errors import Refusal
    from greenline.features.reading import FeatureList

    async def listing() -> FeatureList:
        last = None
        with contextlib.suppress(Refusal):  # no batch has run; `build` reports any other fault of the log
            async with opened(repository, settings.branch) as (_, last):
                pass
        return await request_list(repository, request, settings, last)

    build(repository, asyncio.run(listing()), settings, as_json, ui)
