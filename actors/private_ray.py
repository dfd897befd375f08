"""A Ray of our own, which listens on loopback and contacts nobody. Ray's defaults do neither."""

import contextlib
import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Ray reads these when it is imported.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` makes Ray copy the folder and build a second environment
}
_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # makes the node 127.0.0.1, on Linux too
REAL_HOME = "GREENLINE_REAL_HOME"


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Joins the cluster at `address`, or starts a private Ray and leaves no process behind."""
    os.environ.update(_QUIET if address else _QUIET | _PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)})
    import ray

    folder = Path(tempfile.mkdtemp(prefix="gl-", dir="/tmp"))  # short, for the sake of socket paths
    try:
        if address:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        else:
            with _private_home(folder):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    num_cpus=0,
                    object_store_memory=200_000_000,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=str(folder),
                )
        yield
    finally:
        ray.shutdown()
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _private_home(folder: Path) -> Iterator[None]:
    """An empty cluster configuration in HOME is the only switch for Ray's probe of cloud metadata."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    home = str(Path.home())
    os.environ.update({"HOME": str(folder), REAL_HOME: home})
    try:
        yield
    finally:
        restore_home()


def restore_home() -> None:
    """For actors too, which inherit the private one."""
    if home := os.environ.pop(REAL_HOME, None):
        os.environ["HOME"] = home
