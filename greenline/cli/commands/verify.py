"""greenline verify"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.options import AsJson, Flags, ListFile, Repo, with_flags


@with_flags("check", "setup", "branch", "holdout_dir", "sandbox")
def command(
    flags: Flags,
    feature: Annotated[str, typer.Argument(metavar="ID", help="The feature that you have built.")],
    list_file: ListFile = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="Where your work began.  [default: the newest commit where the command fails]"
        ),
    ] = None,
    repo: Repo = Path(),
    as_json: AsJson = False,
) -> None:
    """Put your own work, committed or not, through the gate. If it holds, it lands on the result branch.

    Exit codes: 0 it landed, 1 the gate refused it, 2 bad input or set-up.

    \b
    Examples:
      greenline verify F03
      greenline verify F03 --base origin/main --check "make test"
    """
    import json
    import sys

    from greenline.cli.running import interruptible
    from greenline.cli.text import one_line, plain
    from greenline.cli.watching import Terminal
    from greenline.client.config import load_inputs
    from greenline.client.verify import verify
    from greenline.git.repository import Repository

    repository, stream = Repository(repo), sys.stderr if as_json else sys.stdout
    settings, listed = load_inputs(repository.root, flags, list_file)
    with Terminal(sys.stderr) as terminal:
        view, objection = interruptible(verify(repository, listed, settings, feature, base, terminal))
    assert view.spec.handed
    feature = view.spec.handed.feature
    if objection:
        print(f"{one_line(feature)} does not land: {plain(objection)}", file=stream)
    else:
        evidence = one_line(view.features[feature].evidence or "")
        print(f"{one_line(feature)} is passing on {plain(settings.branch)}: {evidence}", file=stream)
    if as_json:
        print(json.dumps(view.summary(), indent=2))
    raise typer.Exit(1 if objection else 0)
