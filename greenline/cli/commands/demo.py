"""greenline demo"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.options import AsJson, Flags, Ui, with_flags


@with_flags()
def command(
    flags: Flags,
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="A new folder; a temporary one if left out.")
    ] = None,
    repo: Annotated[Path | None, typer.Option("--repo", metavar="DIR", help="The same as DIR.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Start from one sentence, with the whole team of roles.")] = False,
    web: Annotated[bool, typer.Option("--web", help="A web shop instead. It needs PostgreSQL and Chromium.")] = False,
    as_json: AsJson = False,
    ui: Ui = False,
) -> None:
    """Make a small project and build its features. The model is scripted, and all else is real.

    \b
    Examples:
      greenline demo
      greenline demo /tmp/splitbill --ui
      greenline demo forecast --new
      greenline demo /tmp/shop --web
      greenline demo --model anthropic:claude-sonnet-5-5
    """
    import contextlib
    import os
    import sys

    from greenline.cli.commands.new import create
    from greenline.cli.running import build
    from greenline.cli.text import note
    from greenline.client.config import load_settings
    from greenline.demo import new_project, shop, splitbill
    from greenline.demo.folder import choose_folder, lay_out
    from greenline.errors import Refusal
    from greenline.features.reading import read_list
    from greenline.git.repository import Repository
    from greenline.sandbox import status
    from greenline.testing import StandIn

    # The demo's commands need a Python that has pytest, and this one does.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    if new and web:
        raise Refusal("--new and --web are two demos. Choose one.")
    files, script = shop.files_and_script() if web else (splitbill.FILES, splitbill.script)
    folder = choose_folder(folder or repo)
    with contextlib.ExitStack() as stack:
        if not flags.keys() & {"model", "base_url", "agent", "agent_cmd"}:
            stand_in = stack.enter_context(StandIn(new_project.script if new else script))
            flags |= {"model": "anthropic", "base_url": stand_in.base_url("anthropic")}
            if "sandbox" not in flags and not status.any_works():  # no real model writes what runs here
                flags |= {"sandbox": "off"}
            note(
                "the model is scripted: no provider is called, and tokens and cost are simulated.\n"
                "Ray, the SDK, git, the tests and the gate are real. --model runs the same demo on a real model."
            )
        if new:
            note(f"the request: {new_project.REQUEST}")
            create(folder, new_project.REQUEST, flags, as_json, ui)
        lay_out(folder, files)
        repository = Repository(folder)
        listed = read_list(None, repository.root)
        note(f"{len(listed.features)} features in {repository.root}")
        if web:
            note(f"afterwards, click through the result: greenline preview --repo {repository.root}")
        build(repository, listed, load_settings(repository.root, flags), as_json, ui)
