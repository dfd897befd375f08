"""The commands that steer a batch."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import Branch, Repo, Server
from greenline.errors import Refusal

Comment = Annotated[
    str | None, typer.Option("--comment", "-m", metavar="TEXT", help="What the agent should know or change.")
]


def retry(
    features: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="The features; all that are blocked if none.")
    ] = None,
    comment: Comment = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Let blocked, cancelled or dropped features start again, from the branch as it is now.

    With --comment, the kept work and conversation go on instead. That is also how a question is answered.

    A running batch or a service takes them up at once. Otherwise the next `greenline run` does.

    \b
    Examples:
      greenline retry
      greenline retry F03 F07
      greenline retry F03 --comment "The dates are in UTC"
      greenline retry F03 --server http://build:8765
    """
    Target(repo, branch, server, batch).steer(action="retry", features=features or (), comment=comment or "")


def revise(
    feature: Annotated[str, typer.Argument(metavar="ID", help="A feature that has landed.")],
    comment: Comment = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Ask for a change to a feature that has landed. It goes through the gate, and lands as a further commit.

    It may change that feature's own tests. `greenline cancel ID` takes the request back.

    \b
    Examples:
      greenline revise F03 --comment "Round half up, not to even"
    """
    Target(repo, branch, server, batch).steer(action="revise", features=[feature], comment=comment or "")


def drop(
    features: Annotated[list[str], typer.Argument(metavar="ID", help="The features.")],
    reason: Annotated[
        str | None,
        typer.Option("--comment", "--reason", "-m", metavar="TEXT", help="Why, for the commit and the record."),
    ] = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Take features off the branch with a verified revert, or out of the batch if they have not landed.

    It names the commits, and the features that depend on them. A dropped feature stays out until `retry`.

    \b
    Examples:
      greenline drop F03 --reason "Marketing no longer wants it"
    """
    Target(repo, branch, server, batch).steer(action="drop", features=features, comment=reason or "")


def cancel(
    features: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="The features; the whole batch if none.")
    ] = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Stop features, or the whole batch. What has landed stays.

    A cancelled feature stays so until you `retry` it. The rest of a cancelled batch waits for `run`.

    \b
    Examples:
      greenline cancel F03
      greenline cancel
      greenline cancel --server http://build:8765
    """
    Target(repo, branch, server, batch).steer(action="cancel", features=features or ())


def approve(
    features: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="The features; needless if only one waits.")
    ] = None,
    edit: Annotated[
        Path | None,
        typer.Option("--edit", metavar="FILE", help="Your version of the step's result, or - for standard input."),
    ] = None,
    comment: Comment = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Allow work that the gate could not judge, or let a step go on, as it is or as you edited it.

    It works after the batch has ended too. The work is then verified as merged, with no agent.

    \b
    Examples:
      greenline log F03 --waiting && greenline approve F03
      greenline log F03 --draft > spec.md && $EDITOR spec.md && greenline approve F03 --edit spec.md
    """
    Target(repo, branch, server, batch).steer(
        action="approve", features=features or (), edit=edit and _read(edit), comment=comment or ""
    )


def _read(path: Path) -> str:
    from greenline.features.source import Findings, named, read_text

    text = read_text(path, Findings(named(path)))
    if not text.strip():
        raise Refusal(f"{path} is empty. Leave out --edit to approve the step as it is.")
    return text.replace("\r\n", "\n")


def reject(
    feature: Annotated[
        str | None, typer.Argument(metavar="ID", help="The feature; needless if only one waits.")
    ] = None,
    words: Annotated[str | None, typer.Argument(metavar="COMMENT", help="The same as --comment.")] = None,
    comment: Comment = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Send work that waits for you back to its role, with a comment.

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


def scale(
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
