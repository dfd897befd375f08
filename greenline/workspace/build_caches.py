"""Keeps what compilers have built from one checkout to the next, and starts from what the user has built."""

import contextlib
import os
import posixpath
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from greenline.sandbox.folders import reachable
from greenline.sandbox.paths import WorkspacePaths

# Cargo's intermediate files. The programs beside them go at each checkout, so no command meets a stale one.
_CARGO_PARTS = (".fingerprint", "build", "deps", "incremental")
_MOST_SEEDED_BYTES = 2**30


def cargo_caches(files: Collection[str]) -> list[str]:
    """The folders of the tree in which Cargo keeps them. It goes by dates, so no two workspaces may share one."""
    crates = {posixpath.dirname(name) for name in files if name.endswith("/Cargo.toml") or name == "Cargo.toml"}
    tops = [crate for crate in crates if not any("/".join(above.parts) in crates for above in Path(crate).parents)]
    targets = sorted(posixpath.join(top, "target", profile) for top in tops for profile in ("debug", "release"))
    return [f"{target}/{part}" for target in targets for part in _CARGO_PARTS]


def seed(paths: WorkspacePaths, files: Collection[str]) -> None:
    """Copies the user's caches for a new workspace. Its sources are written later, so Cargo builds those again."""
    wanted = [name for name in cargo_caches(files) if "/debug/" in name and not name.endswith("incremental")]
    found = {file: size for name in wanted for file, size in _files(paths.checkout / name).items()}
    if sum(found.values()) <= _MOST_SEEDED_BYTES and all(reachable(paths.tree, f"{name}/_") for name in wanted):
        _copy(found, paths.checkout, paths.tree)
    if any(f"/{name}".endswith("/go.mod") for name in files):
        _seed_go(paths.build_cache / "gocache")


def _seed_go(cache: Path) -> None:
    """The entries that were used last. Each is complete in itself."""
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    own = Path(os.environ.get("GOCACHE") or Path(os.environ.get("XDG_CACHE_HOME") or usual, "go-build"))
    with contextlib.suppress(FileExistsError, FileNotFoundError):  # another workspace was first, or Go is trimming
        cache.mkdir(parents=True)
        sizes, room = _files(own), _MOST_SEEDED_BYTES // 2
        newest = sorted(sizes, key=os.path.getmtime, reverse=True)
        _copy([file for file in newest if (room := room - sizes[file]) >= 0], own, cache)


def _files(folder: Path) -> dict[Path, int]:
    with contextlib.suppress(OSError):
        return {file: file.stat().st_size for file in folder.rglob("*") if file.is_file()}
    return {}


def _copy(files: Collection[Path], source: Path, target: Path) -> None:
    for file in files:
        copy = target / file.relative_to(source)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            copy.parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copy2(file, f"{copy}.part"), copy)
