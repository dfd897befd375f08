"""A feature's second command, run with files that no agent can read."""

import contextlib
import io
import os
import shutil
import zipfile
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.gate.proof.rules import Rejected
from greenline.gate.runs import CommandRunner
from greenline.sandbox import bubblewrap
from greenline.settings import Settings
from greenline.workspace.workspace import Workspace

ATTACHMENT = "holdout"


def require_hideable(settings: Settings) -> None:
    if why := bubblewrap.why_unconfined(settings):
        raise Refusal(
            f"`holdout` needs the sandbox to keep its files from agents, and {why}. "
            "Run with bubblewrap, or take the `holdout` commands out of the list."
        )


def pack(folder: Path, files: Iterable[Path]) -> bytes:
    """The same files give the same bytes. They travel as a blob, never as git objects, which agents can read."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in sorted(files):
            entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())
            entry.external_attr = (0o755 if os.access(file, os.X_OK) else 0o644) << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


async def passes_holdout(runner: CommandRunner, view: BatchView, commit: str, feature: Feature) -> bool:
    """Only pass or fail comes back. Without the files or a sandbox, nothing passes."""
    if not feature.holdout:
        return True
    digest = view.spec.attachments.get(ATTACHMENT)
    if digest is None or not bubblewrap.confines(view.settings):
        return False

    @contextlib.asynccontextmanager
    async def laid_over(workspace: Workspace) -> AsyncIterator[None]:
        with zipfile.ZipFile(io.BytesIO(await runner.bus.get(digest))) as archive:
            for entry in archive.infolist():
                file = _cleared(workspace.path, entry.filename)
                file.write_bytes(archive.read(entry))
                file.chmod(entry.external_attr >> 16)
            try:
                yield
            finally:
                for name in archive.namelist():
                    _cleared(workspace.path, name)

    settings = view.settings.but(caches=())  # a shared folder would carry the files to the agents
    return (await runner.run(settings, commit, feature.holdout, "holdout", feature.id, overlay=laid_over)).green


async def require_holdout(runner: CommandRunner, view: BatchView, commit: str, feature: Feature) -> None:
    if not await passes_holdout(runner, view, commit, feature):
        raise Rejected("holdout", "the held-out tests fail: build the whole behaviour, not just the cases that you see")


def _cleared(root: Path, name: str) -> Path:
    """A free place for the file, in real folders. A link of the candidate's must not lead it elsewhere."""
    *folders, last = (part for part in name.split("/") if part not in ("", ".", ".."))
    for part in folders:
        root /= part
        if root.is_symlink() or root.is_file():
            root.unlink()
        root.mkdir(exist_ok=True)
    file = root / last
    if file.is_dir() and not file.is_symlink():
        shutil.rmtree(file)
    file.unlink(missing_ok=True)
    return file
