"""greenline new"""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from greenline.cli.options import AsJson, Flags, Ui, with_flags


@with_flags()
def command(
    flags: Flags,
    request: Annotated[str, typer.Argument(metavar="REQUEST", help="What to build, in your own words.")],
    repo: Annotated[
        Path | None,
        typer.Option("--repo", metavar="DIR", help="Where to make it. Default: here if empty, else a new folder."),
    ] = None,
    as_json: AsJson = False,
    ui: Ui = False,
) -> None:
    """Make a tested, documented project from one sentence. Run it again to go on.

    Without --network, --setup or --approve spec, the project uses only what is installed.

    \b
    Examples:
      greenline new "a command that renames photos by the date they were taken"
      greenline new "a URL shortener with a JSON API" --repo short --approve spec,plan --budget 10
    """
    from greenline.client.new_project import folder_for

    create(folder_for(request, repo), request, flags, as_json, ui)


def create(folder: Path, request: str, flags: Flags, as_json: bool, ui: bool = False) -> NoReturn:
    """Nothing is written until the request, the folder and the settings have been checked."""
    from greenline.cli.commands.add import add
    from greenline.cli.running import build
    from greenline.cli.text import note
    from greenline.client import new_project
    from greenline.client.config import load_settings
    from greenline.client.new_project import project_feature, require_models
    from greenline.features.feature import LIST_PATH
    from greenline.features.reading import read_list
    from greenline.git.repository import Repository

    going_on = new_project.was_started(folder, request)
    if not going_on:
        new_project.require_vacant(folder)
    settings = load_settings(folder, flags)
    feature = project_feature(request, settings, folder)
    require_models(feature, settings, folder)
    if not new_project.has_history(folder):
        new_project.start(folder, feature)
    elif not going_on:  # the user made this repository, so its checkout is theirs
        add(Repository(folder), request, settings, as_json, ui)
    note(f"building in {folder}, with the flow `{feature.flow}`")
    repository = Repository(folder)

    def take() -> bool:
        if taken := new_project.check_out(folder, settings.branch):
            note(f"the project is checked out in {folder}")
        return taken

    build(repository, read_list(repository.root / LIST_PATH, repository.root), settings, as_json, ui, take)
