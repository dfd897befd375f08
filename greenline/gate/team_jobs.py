"""The verifier's jobs for flows with more roles than the developer."""

from collections.abc import Awaitable, Callable

from greenline.bus.log import Lease
from greenline.bus.task_events import Outcome, Task
from greenline.gate.bench import Bench
from greenline.gate.landing import Landing

JOBS: dict[str, Callable[[Bench, Landing, Task, Lease], Awaitable[Outcome]]] = {}
