"""The Ray driver: `fleet` starts it, and it staffs the fleet until its input closes."""

import asyncio
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Coroutine
from pathlib import Path

from greenline.actors.runtime import private_ray
from greenline.errors import Refusal

_SAVING_SECONDS = 3.5


def main() -> None:
    folder, address = sys.argv[1:]
    report = open(os.dup(1), "wb")  # noqa: SIM115 - it closes with the process
    os.dup2(2, 1)
    try:
        environment = private_ray.join(address) if address else private_ray.start(Path(folder))
        from greenline.actors.runtime.ray_actors import staff_on_ray

        place, settings, keys = pickle.load(sys.stdin.buffer)
        staffing = staff_on_ray(place, settings, environment | keys)
        asyncio.new_event_loop().run_until_complete(_until_input_closes(staffing))  # it waits for no straggler
        _end(on_cluster=bool(address))
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, Refusal) or (isinstance(cause, OSError) and cause.filename):
            report.write(pickle.dumps(cause))
            report.flush()
        traceback.print_exception(cause)  # anything else may pass, so `fleet` tries again
    os._exit(1)


async def _until_input_closes(staffing: Coroutine[object, object, None]) -> None:
    """Then it cancels the actors' work, and gives them a moment to save it."""
    task, closed = asyncio.create_task(staffing), asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, closed.set)  # nothing follows the order but the end
    await asyncio.wait([task, asyncio.create_task(closed.wait())], return_when=asyncio.FIRST_COMPLETED)
    asyncio.get_running_loop().remove_reader(sys.stdin)
    if task.cancel():
        await asyncio.wait([task], timeout=_SAVING_SECONDS)
    else:
        task.result()


def _end(on_cluster: bool) -> None:
    try:
        if on_cluster:  # a request outlives its driver, and would keep nodes up for good
            from ray.autoscaler.sdk import request_resources

            request_resources(num_cpus=0)
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
