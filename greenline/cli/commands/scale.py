"""greenline scale"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import Branch, Repo, Server


def command(
    workers: Annotated[int, typer.Argument(metavar="N", help="Features in progress at once.")],
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Change the number of workers in mid-batch. Shrinking lets work in progress finish.

    \b
    Examples:
      greenline scale 16
      greenline scale 2 --server http://build:8765
    """
    Target(repo, branch, server, batch).steer(action="scale", workers=workers)
