"""greenline cancel"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import Branch, Repo, Server


def command(
    features: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="The features; the whole batch if none.")
    ] = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Stop features, or the whole batch. What has landed stays.

    A cancelled feature is `not_started` again, and waits for `retry` or the next batch.

    \b
    Examples:
      greenline cancel F03
      greenline cancel
      greenline cancel --server http://build:8765
    """
    Target(repo, branch, server, batch).steer(action="cancel", features=features or ())
