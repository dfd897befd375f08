"""Checks that the held-out files are unknown to the repository, and packs them for the verifier."""

import os
from pathlib import Path

from greenline.client.preflight.draft import Draft
from greenline.errors import Refusal, named
from greenline.gate.proof.holdout import ATTACHMENT, pack, require_hideable
from greenline.git.repository import Repository

_NOT_PACKED = {".git", "__pycache__", ".pytest_cache"}
_SHARED_BY_CHANCE = ("__init__.py", "conftest.py", "package.json", ".gitkeep")
_MOST_BYTES = 200 * 2**20
_FEWEST_TELLING_BYTES = 24  # shorter files, such as `42`, are alike without one being a copy of the other


async def prepare(draft: Draft) -> None:
    spec, repository = draft.spec, draft.repository
    users = [feature.id for feature in (*spec.features, *spec.carried) if feature.holdout]
    if not spec.settings.holdout_dir:
        if users:
            raise Refusal(f"{named(users)} has a `holdout` command. Pass --holdout-dir with the files that it needs.")
        return
    folder = (repository.root / Path(spec.settings.holdout_dir).expanduser()).resolve()
    if not folder.is_dir():
        raise Refusal(f"the holdout folder {folder} does not exist. Create it, or mend --holdout-dir.")
    if repository.root.resolve().is_relative_to(folder):
        raise Refusal(f"the holdout folder {folder} holds the repository itself. Give it a folder of its own.")
    draft.spec = spec.but(settings=spec.settings.but(holdout_dir=str(folder)))
    if not users:
        draft.notices.append("no feature has a `holdout` command, so the holdout folder is not used")
        return
    if not draft.travels:
        require_hideable(spec.settings)
    files = _files(folder)
    await _require_unknown(repository, folder, files)
    try:
        draft.attach(ATTACHMENT, pack(folder, files))
    except OSError as error:
        raise Refusal(f"the held-out file {error.filename} cannot be read ({error.strerror}).") from None


def _files(folder: Path) -> list[Path]:
    files = [
        path for path in folder.rglob("*") if path.is_file() and not _NOT_PACKED & set(path.relative_to(folder).parts)
    ]
    if not files:
        raise Refusal(f"the holdout folder {folder} is empty. Put the held-out tests in it.")
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        raise Refusal(f"the holdout folder {folder} holds over {_MOST_BYTES >> 20} MB. Keep only the tests in it.")
    return files


async def _require_unknown(repository: Repository, folder: Path, files: list[Path]) -> None:
    """Agents can read every commit, so neither the folder nor a copy of a file may be in any."""
    git, root = repository.git, repository.root.resolve()
    cure = "Write held-out tests that were never committed, and keep them outside the repository."
    if folder.is_relative_to(root):
        inside = str(folder.relative_to(root))
        if commit := await git("rev-list", "--all", "--full-history", "--max-count=1", "--", inside):
            raise Refusal(f"the holdout folder {inside} is in commit {commit[:10]}, where agents can read it. {cure}")
        if await git("ls-files", "--", inside, env={"GIT_WORK_TREE": str(root)}):
            raise Refusal(f"git tracks the holdout folder {inside}. Run `git rm -r --cached {inside}`, and ignore it.")
    telling = [f for f in files if f.stat().st_size >= _FEWEST_TELLING_BYTES and f.name not in _SHARED_BY_CHANCE]
    telling = [file for file in telling if os.access(file, os.R_OK) and "\n" not in str(file)]
    paths = b"".join(os.fsencode(file) + b"\n" for file in telling)
    names = dict(
        zip((await git("hash-object", "--no-filters", "--stdin-paths", stdin=paths)).split(), telling, strict=True)
    )
    stored = await git("cat-file", "--batch-check", stdin="".join(f"{name}\n" for name in names).encode())
    if " blob " in stored:  # only then is it worth a walk through all history
        committed = set((await git("rev-list", "--all", "--objects", "--no-object-names")).split())
        if copies := [str(file.relative_to(folder)) for name, file in names.items() if name in committed]:
            raise Refusal(f"the repository's history holds a copy of the held-out {named(copies)}. {cure}")
