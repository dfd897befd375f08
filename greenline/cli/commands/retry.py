"""greenline retry"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import Branch, Repo, Server


def command(
    features: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="The features; all that are blocked if none.")
    ] = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Let blocked or cancelled features start again, from the branch as it is now.

    A running batch or a service takes them up at once. Otherwise the next `greenline run` does.

    \b
    Examples:
      greenline retry
      greenline retry F03 F07
      greenline retry F03 --server http://build:8765
    """
    Target(repo, branch, server, batch).steer(action="retry", features=features or ())
