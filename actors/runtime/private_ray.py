"""Connects to Ray: a cluster, or one of our own that listens on loopback and contacts nobody, unlike Ray's default."""

import logging
import os
import secrets
import socket
import sys
import threading
from pathlib import Path

from greenline.errors import Refusal

Changes = dict[str, str | None]
"""To a process's environment. None removes a variable."""

# Ray reads these when it is imported.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` makes Ray copy the folder and build a second environment
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes the node 127.0.0.1, on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # tests would inherit Ray's low priority
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill agents for the memory that other programs use
    "RAY_task_retry_delay_ms": "100",
}
_SET_BY_RAY = ("OMP_NUM_THREADS", "PYTHONBREAKPOINT", "CUDA_VISIBLE_DEVICES", "SPT_NOENV")
_UNUSED_PROCESSES = ("start_monitor", "start_api_server", "start_log_monitor")
_FIRST_ACTORS = 3  # the conductor, the verifier and an agent


def start(folder: Path) -> Changes:
    """Starts a private Ray, which ends with this process. Returns what gives actors the user's environment back."""
    usual = {name: os.environ.get(name) for name in ("HOME", *_SET_BY_RAY)}
    # An empty cluster configuration in HOME is the only switch for Ray's probe of cloud metadata.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    for name in [name for name in os.environ if name.startswith("RAY_AUTH")]:
        del os.environ[name]
    os.environ.update(_QUIET | _PRIVATE, HOME=str(folder), RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray
    from ray._private.node import Node

    # The autoscaler, the dashboard and the log forwarder have no work here, and ray.init has no switch for them.
    for name in _UNUSED_PROCESSES:
        setattr(Node, name, lambda *arguments, **options: None)
    ray.init(
        address="local",
        include_dashboard=False,
        num_cpus=_FIRST_ACTORS,  # Ray starts that many processes ahead of need
        num_gpus=0,
        object_store_memory=200_000_000,
        logging_level=logging.ERROR,
        log_to_driver=False,
        _temp_dir=str(folder),
    )
    threading.Thread(target=_end_with_ray, daemon=True).start()
    return usual


def _end_with_ray() -> None:
    """This process's only children are Ray's own, and it cannot work without any of them."""
    _, status = os.wait()
    print(f"one of Ray's processes ended with status {os.waitstatus_to_exitcode(status)}", file=sys.stderr, flush=True)
    os._exit(1)


def join(address: str) -> Changes:
    """Joins a cluster, of which this machine must be a node."""
    cure = "Run this on a node of the cluster, or use `greenline submit` from outside it."
    if "://" in address:
        raise Refusal(f"--address takes HOST:PORT or `auto`, and not {address}. {cure}")
    if address != "auto":
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            why = error.strerror or "no answer" if isinstance(error, OSError) else "it is not HOST:PORT"
            raise Refusal(f"no Ray cluster answers at {address} ({why}). Start one, or leave out --address.") from None
    os.environ.update(_QUIET)
    import ray

    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        raise Refusal(f"cannot join the Ray cluster at {address}: {' '.join(str(error).split())} {cure}") from None
    return {}
