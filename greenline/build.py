"""Tells builds of one version apart."""

import hashlib
from functools import cache
from pathlib import Path

from greenline import __version__


@cache
def build_id() -> str:
    """The version, with a digest of the Python source. A wheel has that of the clone that it was built from."""
    package, digest = Path(__file__).parent, hashlib.sha256()
    folders = [package / "actors", package / "bus"]  # links in a clone, which a walk does not follow
    for name in sorted({file.relative_to(package) for folder in (package, *folders) for file in folder.rglob("*.py")}):
        digest.update(name.as_posix().encode() + b"\0" + (package / name).read_bytes())
    return f"{__version__}+{digest.hexdigest()[:10]}"
