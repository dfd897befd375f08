"""greenline init"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from greenline.cli.options import Repo
from greenline.cli.text import plain
from greenline.errors import Refusal

if TYPE_CHECKING:
    from greenline.cli.starting.toolchains import Toolchain
    from greenline.cli.starting.trial import Choice
    from greenline.cli.starting.working_files import WorkingFiles
    from greenline.git.repository import Repository

NoTry = Annotated[bool, typer.Option("--no-try", help="Run nothing, and write each language's usual commands.")]
Skill = Annotated[bool, typer.Option("--skill", help="Only install the Agent Skill for Claude Code and Codex.")]

_SKILL = Path(__file__).parents[1] / "starting" / "SKILL.md"
_SKILL_FOLDERS = (".claude/skills", ".agents/skills")  # of Claude Code, and of Codex and most others
_LIST_NAMES = r"(?i)([\w-]+/)?(todo|tasks|backlog|roadmap|features|issues)\.(md|csv|json|ya?ml)"


def command(repo: Repo = Path(), no_try: NoTry = False, skill: Skill = False) -> None:
    """Write a config, a first list and working rules for this project. It overwrites nothing.

    It finds the tests, linters and type checkers that your CI runs, tries each in a clean checkout, and keeps
    those that pass. A sub-folder with a manifest of its own becomes a project of its own.

    \b
    Examples:
      greenline init
      greenline init --repo ../app --no-try
      greenline init --skill
    """
    import asyncio

    from greenline.cli.starting import first_files
    from greenline.cli.starting.toolchains import MANIFESTS, find_toolchains
    from greenline.cli.starting.working_files import WorkingFiles
    from greenline.client.config import CONFIG
    from greenline.features.feature import LIST_PATH
    from greenline.git.repository import Repository

    repository = Repository(repo, exactly=any(any(repo.glob(name)) for name in MANIFESTS))
    root = repository.root
    if skill:
        return _install_skill(root)
    listing = asyncio.run(repository.git("ls-files", "-zco", "--exclude-standard"))
    files = WorkingFiles(root, set(listing.split("\0")))
    toolchains = find_toolchains(files)
    if repository.folder:
        _say(f"The project is the folder {repository.folder} of its repository. Run Greenline from there.")
    _say(f"Found  {', '.join(each.label for each in toolchains) or 'no language or test runner that Greenline knows'}")

    if (root / CONFIG).exists():
        _say(f"Kept   {CONFIG}")
    else:
        choice = _choose(repository, files, toolchains, no_try)
        _say(f"\n  setup  {choice.setup or 'none needed'}")
        _say(f"  check  {choice.check or f'none: no tests were found. Set one in {CONFIG}.'}\n")
        for warning in choice.warnings:
            _say(f"warning: {warning}\n")
        _write(root, CONFIG, first_files.config(choice, repository.folder) + choice.app.as_toml())
    own_list, is_usual = _own_list(files)
    if own_list:
        _say(f"Kept   {own_list}, your list")
    else:
        _write(root, LIST_PATH, first_files.feature_list(toolchains))
    # A new AGENTS.md would be read in place of the project's CLAUDE.md.
    rules = first_files.WORKING_RULES
    if own_rules := _write(root, "AGENTS.md", f"# Notes for coding agents\n\n{rules}", "CLAUDE.md"):
        _say(f"\nYou may want these lines in {own_rules}:\n\n{rules.rstrip()}")

    first = "Commit the new files." if own_list else f"Write your features in {LIST_PATH}, and commit the new files."
    argument = f" {own_list}" if own_list and not is_usual else ""
    _say(f"\nNext: {first} Then:\n  greenline doctor{argument}\n  greenline run{argument}")


def _say(text: str) -> None:
    print(plain(text), flush=True)


def _choose(repository: "Repository", files: "WorkingFiles", toolchains: list["Toolchain"], no_try: bool) -> "Choice":
    import asyncio

    from greenline.cli.starting import services, trial
    from greenline.client.config import load_settings

    usual = trial.untried(toolchains)
    usual.app = services.propose(files, [each.folder for each in toolchains if each.is_python and each.setup])
    if no_try:
        return usual
    _say("\nTrying the set-up and each step in a clean checkout of your last commit. --no-try skips this.")
    try:
        settings = load_settings(repository.root, {})
        return asyncio.run(trial.choose(repository, files, toolchains, settings, _say, usual.app))
    except Refusal as refusal:
        usual.warnings.append(f"nothing was tried, so these are only the usual commands: {refusal}")
        return usual
    except KeyboardInterrupt:
        raise typer.Exit(130) from None


def _own_list(files: "WorkingFiles") -> tuple[str | None, bool]:
    """The list that the project keeps, and whether `run` finds it unasked."""
    import contextlib
    import re

    from greenline.features.reading import USUAL_PLACES, read_list

    root = files.root
    for place in USUAL_PLACES:
        if found := sorted(root.glob(place)):
            return str(found[-1].relative_to(root)), True
    for name in sorted(filter(re.compile(_LIST_NAMES).fullmatch, files.names), key=len):
        with contextlib.suppress(Refusal):
            listed = read_list(root / name, root)
            if listed.features and not listed.unfit:
                return name, False
    return None, False


def _install_skill(root: Path) -> None:
    text = _SKILL.read_text("utf-8")
    for folder in _SKILL_FOLDERS:
        path = root / (name := f"{folder}/greenline/SKILL.md")
        if _write(root, name, text) and path.is_file() and path.read_bytes() != text.encode():
            _say("       It differs from this version's. To update it, delete it and run this again.")
    _say('\nStart your coding agent again, and ask it, say: "Have Greenline build what we discussed."')


def _write(root: Path, name: str, text: str, *rivals: str) -> str | None:
    """Returns the name of the file that is there already, if one is."""
    for taken in (name, *rivals):
        if (root / taken).is_symlink() or (root / taken).exists():
            _say(f"Kept   {taken}")
            return taken
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    with (root / name).open("x", encoding="utf-8", errors="replace") as file:
        file.write(text)
    _say(f"Wrote  {name}")
    return None
