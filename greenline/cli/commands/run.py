"""greenline run"""

from pathlib import Path

from greenline.cli.options import AsJson, Flags, ListFile, Repo, Ui, with_flags


@with_flags()
def command(
    flags: Flags,
    list_file: ListFile = None,
    repo: Repo = Path(),
    as_json: AsJson = False,
    ui: Ui = False,
) -> None:
    """Build a list of features onto a verified branch. Run it again to go on.

    Exit codes: 0 all passing, 1 some not passing, 2 bad input or set-up, 3 paused, 130 interrupted.

    \b
    Examples:
      greenline run
      greenline run --workers 8 --check "make test" --setup "npm ci" --budget 20
      greenline run tasks.md --model anthropic:claude-sonnet-5-5
    """
    from greenline.cli.running import build
    from greenline.cli.text import note
    from greenline.client.config import load_inputs
    from greenline.git.repository import Repository

    repository = Repository(repo)
    settings, listed = load_inputs(repository.root, flags, list_file)
    note(listed.origin)
    build(repository, listed, settings, as_json, ui)
