"""greenline run"""

from pathlib import Path

from greenline.cli.options import AsJson, Flags, Label, ListFile, Pr, Repo, Ui, Watch, with_flags


@with_flags()
def command(
    flags: Flags,
    list_file: ListFile = None,
    repo: Repo = Path(),
    as_json: AsJson = False,
    ui: Ui = False,
    pr: Pr = False,
    watch: Watch = False,
    label: Label = None,
) -> None:
    """Build a list of features onto a verified branch. Run it again to go on.

    Exit codes: 0 all passing, 1 some not passing, 2 bad input or set-up, 3 paused, 130 interrupted.

    \b
    Examples:
      greenline run
      greenline run --workers 8 --check "make test" --setup "npm ci" --budget 20
      greenline run tasks.md --model anthropic:claude-sonnet-5-5
      greenline run --label greenline --pr --wait 8h
    """
    from greenline.cli.running import build, conclude, run_at_terminal
    from greenline.cli.text import note
    from greenline.client.config import load_inputs, load_settings
    from greenline.git.repository import Repository

    repository = Repository(repo)
    if pr or watch or label:
        from greenline.cli.pull_request import forge_loop

        settings = load_settings(repository.root, flags)
        work = forge_loop(repository, settings, list_file, label)
        view = work.run(lambda drive: run_at_terminal(repository, settings, as_json, ui, drive), pr, watch)
        conclude(view, repository, as_json, request=work.url)
    settings, listed = load_inputs(repository.root, flags, list_file)
    note(listed.origin)
    build(repository, listed, settings, as_json, ui)
