"""Connects to Ray: a cluster, or one of our own that listens on loopback and contacts nobody, unlike Ray's default."""

import logging
import os
import secrets
import socket
import sys
import threading
from pathlib import Path
from typing import Any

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
    "RAY_enable_metrics_collection": "0",  # Ray's own, which only its dashboard shows
}
_SET_BY_RAY = ("OMP_NUM_THREADS", "PYTHONBREAKPOINT", "CUDA_VISIBLE_DEVICES", "SPT_NOENV")
_UNUSED_PROCESSES = ("start_monitor", "start_api_server", "start_log_monitor")
# The raylet insists on a dashboard agent and a runtime-environment agent, which cost two seconds and have no work
# here. In the place of each it gets a program that only waits for its input to close, and it awaits no port of theirs.
_WITHOUT_AGENTS = (
    "--dashboard_agent_command=sh -c cat",
    "--runtime_env_agent_command=sh -c cat",
    "--dashboard_agent_listen_port=-1",
    "--runtime_env_agent_port=-1",
    "--metrics-agent-port=-1",
    "--metrics_export_port=-1",
)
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

    _leave_out_unused_processes()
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


def _leave_out_unused_processes() -> None:
    """`ray.init` has no switch for the autoscaler, the dashboard, the log forwarder or the raylet's agents."""
    from ray._private import services
    from ray._private.node import Node

    for name in _UNUSED_PROCESSES:
        setattr(Node, name, lambda *arguments, **options: None)
    start_process = services.start_ray_process

    def start_without_agents(command: list[str], *arguments: Any, **options: Any) -> Any:
        further_flags = _WITHOUT_AGENTS if command[0] == services.RAYLET_EXECUTABLE else ()  # the last of a name counts
        return start_process([*command, *further_flags], *arguments, **options)

    services.start_ray_process = start_without_agents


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
