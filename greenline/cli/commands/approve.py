"""greenline approve"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import Branch, Repo, Server
from greenline.errors import Refusal


def command(
    features: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="The features; needless if only one waits.")
    ] = None,
    edit: Annotated[
        Path | None,
        typer.Option("--edit", metavar="FILE", help="Your version of the step's result, or - for standard input."),
    ] = None,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
) -> None:
    """Let a step that waits for you go on, as it is or as you edited it.

    \b
    Examples:
      greenline log F03 --waiting && greenline approve F03
      greenline log F03 --draft > spec.md && $EDITOR spec.md && greenline approve F03 --edit spec.md
    """
    Target(repo, branch, server, batch).steer(action="approve", features=features or (), edit=edit and _read(edit))


def _read(path: Path) -> str:
    data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    try:
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not text. Save it as UTF-8.") from None
    if not text.strip():
        raise Refusal(f"{path} is empty. Leave out --edit to approve the step as it is.")
    return text.replace("\r\n", "\n")
