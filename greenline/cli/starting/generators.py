"""Finds the committed files that a build step writes, for the setting `generated`."""

from collections.abc import Collection

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from greenline.gate.known_runners.runner import folders_around
from greenline.git.code import Code
from greenline.git.store import Store
from greenline.settings import Settings
from greenline.workspace.workspace import Workspace, borrow


async def generated_by(store: Store, settings: Settings, command: str) -> list[str]:
    """Return globs of the files that the command writes from nothing, just as they were committed.

    A file that it only edits is somebody's work, and writing that again would lose one side of a conflict.
    """
    commit = store.source.head.commit
    files = await store.files(commit)
    async with borrow(store, settings, "gate") as workspace:
        if await workspace.checkout(commit):
            return []
        before = _times(workspace, files)
        await workspace.run(command)
        written = {path for path, time in _times(workspace, files).items() if time != before.get(path)}
        if not written:
            return []
        for path in written:
            (workspace.path / path).unlink()
        if (await workspace.run(command)).code:
            return []
        left = await workspace.snapshot(Code(commit=commit))
    differing = {change.path for change in await store.changes(commit, left.commit)}
    return _globs(written - differing, files)


def _times(workspace: Workspace, paths: Collection[str]) -> dict[str, int]:
    """Return when each plain file was last written. One behind a link may lie outside the workspace."""
    root = workspace.path.resolve()
    plain = (path for path in paths if (root / path).resolve() == root / path and (root / path).is_file())
    return {path: (root / path).stat().st_mtime_ns for path in plain}


def _globs(generated: set[str], files: Collection[str]) -> list[str]:
    """Name each file by the widest folder that holds nothing else."""
    with_others = {folder for path in files if path not in generated for folder in folders_around(path)}
    globs = set()
    for path in generated:
        own_folders = [folder for folder in folders_around(path) if folder and folder not in with_others]
        name, below = (own_folders[-1], "/**") if own_folders else (path, "")
        globs.add(f"/{GitIgnoreSpecPattern.escape(name)}{below}")
    return sorted(globs)
