"""An agent: the actor of one role. It mostly waits, so it holds several conversations at once."""

import contextlib
import threading
from weakref import WeakValueDictionary

from greenline.actors import roles
from greenline.actors.model_calls import ModelCalls
from greenline.actors.worker import Worker
from greenline.agent.job import Job
from greenline.bus.bus import Bus, Entry
from greenline.bus.events.batch import BatchEnded, BatchSubmitted, FeatureMoved
from greenline.bus.events.gate import Landed, Ran
from greenline.bus.events.task import Outcome, Stepped, Task, TaskCancelled, TaskReady
from greenline.bus.log import Lease
from greenline.bus.view import BatchView
from greenline.models.providers import choose, connect
from greenline.settings import Settings


class Agent(Worker):
    kinds = (FeatureMoved, Ran, *ModelCalls.kinds)

    def __init__(self, bus: Bus, name: str, role: str) -> None:
        super().__init__(bus, name, role)
        self._calling = ModelCalls()
        self._gate = _Gate()
        self._jobs: WeakValueDictionary[str, Job] = WeakValueDictionary()  # by task

    def seen(self, entry: Entry) -> None:
        super().seen(entry)
        self._calling.seen(entry)
        self._gate.seen(entry)
        if isinstance(entry.event, TaskCancelled) and (job := self._jobs.get(entry.event.task)):
            job.cancelled = True
        if isinstance(entry.event, BatchSubmitted) and not (settings := entry.event.spec.settings).outside_agent:
            threading.Thread(target=self._load_sdk, args=(settings,), daemon=True).start()

    def _load_sdk(self, settings: Settings) -> None:
        """It takes a second or more, which passes while the base is checked. The first call reports any fault."""
        with contextlib.suppress(Exception):
            connect(choose(settings, self.queue), settings.call_timeout)

    async def handle(self, task: Task, lease: Lease, view: BatchView) -> Outcome:
        ready, *entries = [entry async for entry in self.bus.replay([TaskReady, Stepped], topic=task.id)]
        journal = [entry.event for entry in entries if isinstance(entry.event, Stepped)]
        job = Job(task, lease, view, self.bus, self.store(view), self._calling, self._gate, journal, ready.time)
        self._jobs[task.id] = job
        return await job.play(roles.play)


class _Gate:
    """What roles learn from the verifier's side, which they never import."""

    def __init__(self) -> None:
        # By batch, then by feature and commit, then by command: a blob of output.
        self._red: dict[str, dict[tuple[str, str], dict[str, str]]] = {}
        self._lessons: dict[str, dict[str, float]] = {}  # by batch and text: when it landed

    def seen(self, entry: Entry) -> None:
        match event := entry.event:
            case Landed():
                for lesson in event.lessons:
                    self._lessons.setdefault(event.batch, {}).setdefault(lesson, entry.time)
            case Ran(purpose="probe" | "before", feature=str(feature), output=str(output)) if event.exit_code:
                self._red.setdefault(event.batch, {}).setdefault((feature, event.commit), {})[event.command] = output
            case BatchEnded():
                self._red.pop(event.batch, None)
                self._lessons.pop(event.batch, None)

    async def complaint(self, job: Job) -> str | None:
        from greenline.gate.proof.examining import quick_rules

        return await quick_rules(job.store, job.view, job.feature, job.dossier)

    def lessons(self, job: Job) -> list[str]:
        return [lesson for lesson, landed in self._lessons.get(job.view.id, {}).items() if landed <= job.ready_at]

    async def failing_output(self, job: Job, command: str | None) -> str:
        runs = self._red.get(job.view.id, {}).get((job.feature.id, job.work.commit), {})
        digest = runs.get(command or "") or next(reversed(runs.values()), None)
        return (await job.bus.get(digest)).decode(errors="replace") if digest else ""
