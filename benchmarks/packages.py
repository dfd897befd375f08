"""Fetches the published packages that benchmarks use as data."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def unpack(requirement: str, into: Path, source: bool = True) -> Path:
    """Downloads one package, as an sdist if `source`, and returns the folder that holds its files."""
    name = requirement.partition("==")[0]
    with tempfile.TemporaryDirectory() as folder:
        form = ["--no-binary", name] if source else ["--only-binary", name]
        download = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", *form, "-d", folder, requirement]
        subprocess.run(download, check=True)
        (archive,) = Path(folder).iterdir()
        shutil.unpack_archive(archive, into, **({"filter": "data"} if source else {"format": "zip"}))
    return into / archive.name.removesuffix(".tar.gz") if source else into
