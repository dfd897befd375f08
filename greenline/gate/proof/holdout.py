"""A feature's second command, run with files that no agent can read."""

import io
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path

from greenline.errors import Refusal
from greenline.sandbox import bubblewrap
from greenline.settings import Settings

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
