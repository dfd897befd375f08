"""One batch's decisions. Pure: the same events always give the same answers."""

from collections.abc import Iterable

from greenline.actors.conductor.steps import Steps
from greenline.bus.dossier import Dossier
from greenline.bus.events import Event
from greenline.bus.events.batch import (
    BatchEnded,
    BatchRevised,
    BatchSpec,
    BatchSubmitted,
    FeatureMoved,
    FeatureRemoved,
    Paused,
    Steered,
)
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import EdgeTaken, Task, TaskCancelled, TaskDone, TaskReady
from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.features.graph import PASS, add_features, overlapping
from greenline.flows.flow import PARTS, PERSON, VERIFIER
from greenline.flows.routing import route
from greenline.native.engine import CANCELLED, STARTED, TAKEN, Engine

INPUTS = (BatchRevised, Landed, TaskDone, Steered, Paused)

_BLOCKED_IN_A_ROW = 5
_HOLDING = (
    "cap",
    "quota",
    "outage",
    "disk",
    "setup",
    "machine",
)  # pauses that others publish, and only a revision ends


class Batch:
    def __init__(self, batch: str, spec: BatchSpec) -> None:
        self._id, self._spec, self._workers = batch, spec, spec.settings.workers
        self._engine = Engine(0)
        self._features: dict[str, Feature] = {}
        self._nodes: dict[str, int] = {}  # of the features that have work left
        self._names: dict[int, str] = {}
        self._visits: dict[str, int] = {}
        self._active: dict[str, Steps] = {}
        self._owners: dict[int, Steps] = {}  # by the engine node of a step
        self._tasks: dict[str, int] = {}  # running steps' engine nodes, by task id
        self._gate_task: Task | None = None  # opening or closing the batch
        self._gate_tasks = 0
        self._opened_with: object = None
        self._streak = 0
        self._held = self._told = self._cancelled = self._ended = False
        self._out: list[Event] = []

    def decide(self, event: Event) -> list[Event]:
        if self._ended:
            return []
        match event:
            case BatchSubmitted() | BatchRevised():
                self._revise(event.spec)
            case Landed():
                self._landed(event)
            case TaskDone() if self._gate_task and event.task == self._gate_task.id:
                self._gate_done(self._gate_task, event)
            case TaskDone() if event.task in self._tasks:
                self._step_done(event.task, event.outcome, event.dossier, event.summary)
            case Steered():
                self._steer(event)
            case Paused() if event.cause in _HOLDING:
                self._held = True
        self._advance()
        decided, self._out = self._out, []
        return decided

    # The batch as a whole

    def _revise(self, spec: BatchSpec) -> None:
        self._spec, self._workers = spec, spec.settings.workers
        self._streak, self._held, self._told = 0, False, False
        claims = {f.id for f in spec.features if f.state == "passing" and self._features.get(f.id) != f}
        if self._opened_with != self._basis() or claims:
            self._ask_gate("open")
        else:
            self._follow_list({name for name, feature in self._features.items() if feature.state == "passing"})

    def _basis(self) -> object:
        return self._spec.source.head.commit, self._spec.settings.check, self._spec.settings.setup

    def _ask_gate(self, job: str) -> None:
        self._drop_gate_task()
        self._gate_tasks += 1
        self._gate_task = Task(id=f"{self._id}.{job}.{self._gate_tasks}", role=VERIFIER, node=job, options={"do": job})
        self._out.append(TaskReady(batch=self._id, task=self._gate_task))

    def _drop_gate_task(self) -> None:
        if self._gate_task:
            self._out.append(TaskCancelled(batch=self._id, task=self._gate_task.id))
        self._gate_task = None

    def _gate_done(self, task: Task, done: TaskDone) -> None:
        self._gate_task = None
        if done.outcome != "pass" and self._opened_with is None:
            self._end(BatchEnded(batch=self._id, outcome="refused", reason=done.summary))
        elif done.outcome != "pass":
            self._held = True
            self._out.append(Paused(batch=self._id, cause="setup", reason=done.summary))
        elif task.node == "close":
            self._end(BatchEnded(batch=self._id, outcome="cancelled" if self._cancelled else "finished"))

    def _end(self, ended: BatchEnded) -> None:
        self._ended = True
        self._out.append(ended)

    def _advance(self) -> None:
        """Starts all that can start, then pauses or closes the batch if nothing runs."""
        if self._ended:
            return
        opening = self._gate_task is not None and self._gate_task.node == "open"
        halted = self._held or opening or self._cancelled or self._streak >= _BLOCKED_IN_A_ROW
        self._engine.set_cap(0 if halted else self._workers)
        self._drain()
        if opening or (self._held and not self._cancelled):
            return
        if self._active:
            self._drop_gate_task()
            if all(self._awaits_person(steps) for steps in self._active.values()):
                self._pause("approval", f"waiting for your approval of {', '.join(self._active)}")
        elif halted and not self._cancelled and any(map(self._could_start, self._nodes)):
            self._pause("blocked", f"{self._streak} features in a row were blocked, and nothing landed")
        elif self._gate_task is None:
            self._ask_gate("close")

    def _pause(self, cause: str, reason: str) -> None:
        if not self._told:
            self._out.append(Paused.model_validate({"batch": self._id, "cause": cause, "reason": reason}))
        self._told = True

    def _steer(self, event: Steered) -> None:
        self._told = False
        name, feature = event.feature or "", self._features.get(event.feature or "")
        if event.action == "scale" and event.workers:
            self._workers = event.workers
        elif event.action == "cancel" and event.feature is None:
            self._cancelled = True
            for active in list(self._active):
                self._put_back(active)
            if self._opened_with is None:
                self._drop_gate_task()
                self._end(BatchEnded(batch=self._id, outcome="cancelled"))
        elif event.action == "cancel" and feature and feature.state in ("active", "not_started"):
            self._put_back(name)
        elif (
            event.action == "retry" and feature and feature.state in ("blocked", "not_started") and name in self._nodes
        ):
            self._streak = 0
            self._move(feature.moved("not_started"))
            self._engine.reset(self._nodes[name])
        elif event.action in ("approve", "reject") and name in self._active:
            for task in [task for task in self._active[name].running.values() if task.role == PERSON][:1]:
                outcome = "pass" if event.action == "approve" else "fail"
                feedback = f"a person rejected it: {event.comment}" if outcome == "fail" else ""
                dossier = task.dossier.but(feedback=feedback, edit=event.edit)
                self._answer(task, outcome, dossier, feedback)

    # Features

    def _follow_list(self, holding: set[str]) -> None:
        """New features join, edited ones start again and removed ones stop. `holding` are seen to pass."""
        wanted = {feature.id: feature for feature in self._spec.features}
        known_parts = {part for name in wanted for part in self._features.get(name, wanted[name]).parts}
        for name in [name for name in self._features if name not in wanted and name not in known_parts]:
            self._retire(name)
            del self._features[name]
            self._out.append(FeatureRemoved(batch=self._id, feature=name))
        for name, feature in wanted.items():
            now = self._features.get(name)
            if name in holding and (feature.state == "passing" or (now and _same(now, feature))):
                continue
            if now and now.state != "passing" and _same(now, feature):
                continue
            self._retire(name)
            fresh = feature if feature.state in ("not_started", "blocked") else feature.moved("not_started")
            if self._opened_with is None:
                self._features[name] = fresh  # as the submission already says
            else:
                self._move(fresh)
        self._link()

    def _link(self) -> None:
        """Gives each feature with work left a node, and those not yet started their dependencies."""
        left = [f for f in self._features.values() if f.state != "passing" and not f.unverified]
        new = {feature.id for feature in left if feature.id not in self._nodes}
        idle = [feature for feature in left if feature.state != "active"]
        for feature in idle:
            if feature.id not in new:
                self._engine.detach(self._nodes[feature.id])
        add_features(self._engine, self._nodes, idle)
        self._names = {node: name for name, node in self._nodes.items()}
        for feature in idle:
            if feature.state == "blocked":
                self._engine.cancel(self._nodes[feature.id])
        for one, other in overlapping({feature.id: feature.scope for feature in left}):
            if one in new or other in new:
                self._engine.exclude(self._nodes[one], self._nodes[other])

    def _landed(self, event: Landed) -> None:
        for task_id in event.tasks:  # so that the end of their features does not cancel them
            if task_id in self._tasks:
                node = self._tasks.pop(task_id)
                del self._owners[node].running[node]
        relink = False
        for feature in event.passing:
            now = self._features.get(feature.id)
            if event.opens:
                self._retire(feature.id)
            elif now is None or not _same(now, feature):  # removed or edited while it rode the train
                gone = FeatureRemoved(batch=self._id, feature=feature.id)
                self._out.append(FeatureMoved(batch=self._id, feature=now) if now else gone)
                continue
            elif feature.id in self._active:
                self._streak = 0
                self._engine.finish(self._nodes[feature.id], self._visits[feature.id], PASS)
                self._deactivate(feature.id)
            else:  # cancelled while it rode the train
                self._retire(feature.id)
                relink = True
            if now or any(listed.id == feature.id for listed in self._spec.features):
                self._features[feature.id] = feature
        if event.opens:
            self._follow_list({feature.id for feature in event.passing})
            self._opened_with = self._basis()
        elif relink:
            self._link()

    def _move(self, feature: Feature) -> None:
        self._features[feature.id] = feature
        self._out.append(FeatureMoved(batch=self._id, feature=feature))

    def _activate(self, name: str, visit: int) -> None:
        self._move(self._features[name].moved("active"))
        chosen = route(self._features[name], self._spec.settings, self._spec.rules)
        steps = self._active[name] = Steps(self._features[name], self._spec.flows[chosen.flow], chosen)
        self._visits[name] = visit
        self._owners |= dict.fromkeys(steps.add_to(self._engine, self._nodes[name], self._spec.settings), steps)

    def _deactivate(self, name: str) -> None:
        if steps := self._active.pop(name, None):
            self._cancel_tasks(steps, list(steps.running))
            for node in steps.names:
                del self._owners[node]

    def _retire(self, name: str) -> None:
        """Takes the feature out of the graph."""
        self._deactivate(name)
        if name in self._nodes:
            self._engine.cancel(self._nodes.pop(name))

    def _put_back(self, name: str) -> None:
        """The feature stops, and stays stopped until `retry` or the next batch."""
        self._deactivate(name)
        if name in self._nodes:
            self._engine.cancel(self._nodes[name])
            self._move(self._features[name].moved("not_started"))

    def _block(self, name: str, why: str) -> None:
        self._deactivate(name)
        self._engine.cancel(self._nodes[name])
        self._streak += 1
        self._move(self._features[name].moved("blocked", blocker=why))

    def _could_start(self, name: str) -> bool:
        feature = self._features[name]
        needs = (self._features[need] for need in feature.depends_on if need in self._features)
        return feature.state == "not_started" and all(n.state == "passing" or n.unverified for n in needs)

    def _split(self, steps: Steps, parts: tuple[Feature, ...]) -> None:
        """The parts enter the graph, and the feature waits for them with no place under the cap."""
        whole, ids = steps.feature, tuple(part.id for part in parts)
        inside = {*ids, *(name for name, feature in self._features.items() if feature.state == "passing")}
        try:
            add_features(Engine(), {}, parts)
            sound = parts and len(set(ids) - set(self._features)) == len(ids)
        except Refusal:
            sound = False
        if not sound or any(need not in inside for part in parts for need in part.depends_on):
            return self._block(whole.id, "its plan is empty, reuses an id or has a dependency that cannot be met")
        self._retire(whole.id)
        self._move(whole.moved("not_started", parts=ids, depends_on=(*whole.depends_on, *ids), flow=steps.route.flow))
        for part in parts:
            self._move(part.but(state="not_started", proof=None, evidence=None, unverified=False))
        return self._link()

    # Steps

    def _drain(self) -> None:
        while events := self._engine.drain():
            for kind, node, detail in events:
                if kind == STARTED and self._nodes.get(self._names.get(node, "")) == node:
                    self._activate(self._names[node], detail)
                elif (steps := self._owners.get(node)) is None:
                    continue
                elif kind == STARTED:
                    self._start(steps, node, detail)
                elif kind == CANCELLED:
                    self._cancel_tasks(steps, [node])
                elif kind == TAKEN:
                    source, edge = steps.taken(detail)
                    taken = {"source": source, "outcome": edge.outcome, "target": edge.to}
                    self._out.append(EdgeTaken(batch=self._id, feature=steps.feature.id, **taken))

    def _start(self, steps: Steps, node: int, visit: int) -> None:
        if steps.flow.nodes[steps.names[node]].join == "first":
            for other in list(steps.running):
                self._engine.cancel(other)
        task = steps.start(node, visit, f"{self._id}.{node}.{visit}")
        if task.role == PARTS:
            del steps.running[node]
            return self._split(steps, task.dossier.parts)
        self._tasks[task.id] = node
        self._out.append(TaskReady(batch=self._id, task=task))
        return self._seat(steps)

    def _answer(self, task: Task, outcome: str, dossier: Dossier, summary: str) -> None:
        """Ends a step that no actor holds."""
        where = {"batch": self._id, "task": task.id, "feature": task.feature and task.feature.id}
        self._out.append(TaskDone(**where, outcome=outcome, dossier=dossier, summary=summary))
        self._step_done(task.id, outcome, dossier, summary)

    def _step_done(self, task_id: str, outcome: str, dossier: Dossier, summary: str) -> None:
        node = self._tasks.pop(task_id)
        steps = self._owners[node]
        task, name = steps.running.pop(node), steps.feature.id
        steps.ended(task.node, outcome, dossier)
        if outcome != "pass" or not steps.blocker:
            steps.blocker = summary or f"{task.node} ended with `{outcome}`, which leads nowhere in its flow"
        self._told = False
        self._engine.unpark(self._nodes[name])
        self._engine.finish(node, task.visit, steps.code(outcome))
        self._drain()
        if self._active.get(name) is steps:
            self._seat(steps) if steps.running else self._block(name, steps.blocker)

    def _cancel_tasks(self, steps: Steps, nodes: Iterable[int]) -> None:
        for node in nodes:
            if task := steps.running.pop(node, None):
                del self._tasks[task.id]
                self._out.append(TaskCancelled(batch=self._id, task=task.id, feature=steps.feature.id))

    def _seat(self, steps: Steps) -> None:
        """A feature that only waits for a person leaves its place to another."""
        (self._engine.park if self._awaits_person(steps) else self._engine.unpark)(self._nodes[steps.feature.id])

    @staticmethod
    def _awaits_person(steps: Steps) -> bool:
        return all(task.role == PERSON for task in steps.running.values())


def _same(known: Feature, other: Feature) -> bool:
    """The same request. A command that the gate has added since makes no difference."""
    if known.verification is None and other.proof:
        other = other.but(verification=None)
    return known.definition() == other.definition()
