"""greenline init"""

from pathlib import Path

from greenline.cli.options import Repo


def command(repo: Repo = Path()) -> None:
    """Write a config, a first list and working rules for this project. It overwrites nothing.

    It finds the set-up and the check of uv, pip, Poetry, npm, pnpm, yarn, cargo, go, Maven, Gradle,
    CMake and make projects. A sub-folder with a manifest of its own becomes a project of its own.

    \b
    Examples:
      greenline init
      greenline init --repo ../app
    """
    import asyncio

    from greenline.cli.starting import first_files
    from greenline.cli.starting.toolchains import MANIFESTS, ProjectReader
    from greenline.cli.text import plain
    from greenline.client.config import CONFIG
    from greenline.features.feature import LIST_PATH
    from greenline.features.reading import USUAL_PLACES
    from greenline.git.repository import Repository

    repository = Repository(repo, exactly=any(any(repo.glob(name)) for name in MANIFESTS))
    root = repository.root
    listing = repository.git("ls-files", "-zco", "--exclude-standard")
    reader = ProjectReader(root, set(asyncio.run(listing).split("\0")))
    toolchains, linters = reader.toolchains(), reader.linters()
    if repository.folder:
        print(f"The project is the folder {plain(repository.folder)} of its repository. Run Greenline from there.")
    print(f"Found  {', '.join(each.name for each in toolchains) or 'no language or test runner that Greenline knows'}")
    print(f"  setup  {plain(first_files.setup_of(toolchains)) or 'none needed'}")
    print(f"  check  {first_files.check_of(toolchains) or f'none: no tests were found. Set one in {CONFIG}.'}")
    if linters:
        print(f"  Your CI also runs {plain(', '.join(linters))}. {CONFIG} offers a check with them.")
    print()

    rules = first_files.working_rules(toolchains)
    _write(root, CONFIG, first_files.config(toolchains, linters, repository.folder))
    # A new list or AGENTS.md would be read in place of one that the project keeps under another name.
    own_list = _write(root, LIST_PATH, first_files.feature_list(toolchains), USUAL_PLACES)
    if own_rules := _write(root, "AGENTS.md", f"# Notes for coding agents\n\n{rules}", ("CLAUDE.md",)):
        print(f"\nYou may want these lines in {own_rules}:\n\n{plain(rules)}", end="")

    first = "Commit the new files." if own_list else f"Write your features in {LIST_PATH}, and commit the new files."
    print(f"\nNext: {first} Then:\n  greenline doctor\n  greenline run")


def _write(root: Path, name: str, text: str, rivals: tuple[str, ...] = ()) -> str | None:
    """Returns the name of the file that is there already, if one is."""
    from greenline.cli.text import plain

    path = root / name
    taken = [path] if path.is_symlink() or path.exists() else [found for place in rivals for found in root.glob(place)]
    if taken:
        print(f"Kept   {(kept := plain(str(taken[0].relative_to(root))))}")
        return kept
    path.parent.mkdir(exist_ok=True)
    with path.open("x", encoding="utf-8", errors="replace") as file:
        file.write(text)
    print(f"Wrote  {name}")
    return None
