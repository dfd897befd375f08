"""greenline preview"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.options import Flags, Repo, with_flags


@with_flags("branch", "setup", "sandbox")
def command(
    flags: Flags,
    feature: Annotated[
        str | None, typer.Argument(metavar="ID", help="A feature whose work has not landed, if not the result branch.")
    ] = None,
    repo: Repo = Path(),
) -> None:
    """Run the project's services on the result branch, or on a feature's waiting work, and print their addresses.

    They run in the sandbox, on fresh data, until Ctrl-C. Your checkout and your own servers are not touched.

    \b
    Examples:
      greenline preview
      greenline preview F03
    """
    from greenline.cli.running import interruptible
    from greenline.cli.text import plain
    from greenline.client.config import load_settings
    from greenline.client.preview import preview
    from greenline.git.repository import Repository

    repository = Repository(repo)
    settings = load_settings(repository.root, flags)
    interruptible(preview(repository, settings, feature, lambda line: print(plain(line), flush=True)))
