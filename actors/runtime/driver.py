"""The Ray driver: `fleet` starts it, and it staffs the fleet until its input closes."""

import asyncio
import os
import pickle
import signal
import sys
import threading
import traceback
from pathlib import Path

from greenline.actors.runtime import private_ray
from greenline.errors import Refusal


def main() -> None:
    folder, address = sys.argv[1:]
    report = open(os.dup(1), "wb")  # noqa: SIM115 - it closes with the process
    os.dup2(2, 1)
    try:
        environment = private_ray.join(address) if address else private_ray.start(Path(folder))
        from greenline.actors.runtime.ray_actors import staff_on_ray

        place, settings, keys = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_input, args=(bool(address),), daemon=True).start()
        asyncio.run(staff_on_ray(place, settings, environment | keys))
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, Refusal) or (isinstance(cause, OSError) and cause.filename):
            report.write(pickle.dumps(cause))
            report.flush()
        traceback.print_exception(cause)  # anything else may pass, so `fleet` tries again
    os._exit(1)


def _end_with_input(on_cluster: bool) -> None:
    sys.stdin.buffer.read()
    try:
        if on_cluster:  # a request outlives its driver, and would keep nodes up for good
            from ray.autoscaler.sdk import request_resources

            request_resources(num_cpus=0)
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
