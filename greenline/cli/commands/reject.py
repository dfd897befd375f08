"""greenline reject"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import Branch, Repo, Server
from greenline.errors import Refusal


def command(
    feature: Annotated[
        str | None, typer.Argument(metavar="ID", help="The feature; needless if only one waits.")
    ] = None,
    words: Annotated[str | None, typer.Argument(metavar="COMMENT", help="The same as --comment.")] = None,
    comment: Annotated[
        str | None, typer.Option("--comment", "-m", metavar="TEXT", help="What the role should change.")
    ] = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Send a step that waits for you back to its role, with a comment.

    \b
    Examples:
      greenline reject F03 "Keep the old flag working"
      greenline reject --comment "Use SQLite, not Postgres"
    """
    if words and comment:
        raise Refusal("there are two comments. Give one, in quotes.")
    Target(repo, branch, server, batch).steer(
        action="reject", features=[feature] if feature else (), comment=comment or words or ""
    )
