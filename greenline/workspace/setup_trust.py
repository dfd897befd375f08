"""Whether a set-up may have the user's logins: only if its inputs are the user's own, or a person has approved them."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from greenline.git.store import Store, cache_root
from greenline.project_files import is_empty
from greenline.sandbox import environment, home
from greenline.sandbox.bubblewrap import Access
from greenline.settings import Settings
from greenline.workspace.dependencies import Dependencies

WITHOUT_LOGINS = (
    "[The work has changed the set-up's inputs, so it ran without the user's logins and copy_files. "
    "If it fails only for lack of those, keep the change: a person will be asked to allow it.]\n"
)
_BUILDS = "\n# builds "


def building(settings: Settings, sources: str) -> Settings:
    """Return settings whose set-up runs on the very code that is checked out, once for each digest of `sources`."""
    return settings.but(setup=f"{settings.setup}{_BUILDS}{sources}")


def is_building(settings: Settings) -> bool:
    return _BUILDS in (settings.setup or "")


def has_logins(store: Store, settings: Settings, named: Collection[str]) -> bool:
    """True if a trusted set-up would see anything that another would not."""
    if settings.copy_files and not store.source.travelled:
        return True
    if home.registry_logins() or any(map(home.holds_login, home.settings_files())):
        return True
    trusted = environment.inherited(settings, Access(network=True, setup=True, logins=True), named)
    return trusted != environment.inherited(settings, Access(network=True, setup=True), named)


async def look_up(store: Store, dependencies: Dependencies, files: str) -> tuple[str, str | None]:
    """Return the digest of the set-up's inputs in `files`, and a trusted commit with the same inputs, if there is one.

    The set-up then runs on that commit, since an install script may run any file of the project. An empty project
    vouches for nothing: its set-up may be a command that the architect wrote.
    """

    async def digest(commit: str) -> str:
        inputs = [(name, blob.id) for name, blob in dependencies.setup_inputs(await store.all_files(commit))]
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()

    await store.fetch(head := store.source.head)
    inputs = await digest(files)
    if inputs == await digest(head.commit) and not is_empty(await store.files(head.commit)):
        return inputs, head.commit
    if not (approval := _approvals(store) / inputs).exists():
        return inputs, None
    # Once the approved work has landed, its own commit may be collected. What stands on the branch then serves.
    return inputs, next(iter(await store.git.present([approval.read_text()])), files)


def approve(store: Store, inputs: str, commit: str) -> None:
    """Remember that a person has read `commit`, and allowed logins to the set-up with these inputs."""
    (folder := _approvals(store)).mkdir(parents=True, exist_ok=True)
    (folder / inputs).write_text(commit)


def _approvals(store: Store) -> Path:
    """No command can reach either place."""
    if store.source.travelled:
        return cache_root() / "approved-setups" / store.source.key
    return Path(store.source.git_dir, "greenline/.approved-setups")
