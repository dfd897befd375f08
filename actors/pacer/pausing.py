"""When a batch that cannot make a call should pause. Work that can still finish is given time to."""

from collections.abc import Collection

from greenline.bus.view import BatchView
from greenline.flows.flow import PERSON

_WORK_SECONDS = 60.0
_CONDUCTOR_SECONDS = 10.0


def patience(view: BatchView, stuck: Collection[str], others_can_call: bool) -> float:
    """Seconds of silence to wait, with no call in flight and the tasks `stuck` unable to make one.

    It is never endless, because a task that looks busy may itself be waiting for a stuck one.
    """
    active = [view.progress[name].tasks for name, feature in view.features.items() if feature.state == "active"]
    if any(not tasks or any(t.role != PERSON and t.id not in stuck for t in tasks.values()) for tasks in active):
        return _WORK_SECONDS + view.settings.command_timeout * others_can_call
    seated = sum(any(task.role != PERSON for task in tasks.values()) for tasks in active)
    if others_can_call and seated < view.settings.workers and any(map(view.could_start, view.features.values())):
        return _CONDUCTOR_SECONDS
    return 0
