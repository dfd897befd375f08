"""greenline scale"""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import Branch, Repo, Server
from greenline.errors import Refusal


def command(
    workers: Annotated[int, typer.Argument(metavar="N", help="Features in progress at once.")],
    pool: Annotated[bool, typer.Option("--pool", help="Set the limit that all batches of a service share.")] = False,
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
      greenline scale 64 --pool --server http://build:8765
    """
    if not pool:
        return Target(repo, branch, server, batch).steer(action="scale", workers=workers)
    if server is None:
        raise Refusal("only a service has a pool. Pass --server URL, or leave out --pool.")
    asyncio.run(_limit(server, workers))
    print(f"All batches now share {workers} worker{'s' * (workers > 1)}.")


async def _limit(server: str, workers: int) -> None:
    from greenline.client.remote import Remote

    async with Remote(server) as remote:
        await remote.limit(workers)
