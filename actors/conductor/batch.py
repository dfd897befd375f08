"""One batch's decisions. Pure: it is told events, and answers with events, each under a key that says what it means."""

from collections.abc import Iterable, Sequence

from greenline.actors.conductor.history import History
from greenline.actors.conductor.steps import UPDATE_VISIT, Steps
from greenline.bus import entry as moves
from greenline.bus.bus import Entry
from greenline.bus.dossier import Dossier
from greenline.bus.entry import Queued
from greenline.bus.entry_forms import as_feature
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, BatchRevised, Decided, FeatureMoved, FeatureRemoved, Paused, Steered
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import EdgeTaken, Kept, Task, TaskCancelled, TaskDone, TaskReady
from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.features.graph import PASS, Scopes, add_features
from greenline.flows.flow import PARTS, VERIFIER, Route
from greenline.flows.routing import route
from greenline.native.engine import CANCELLED, STARTED, TAKEN, Engine

_BLOCKED_IN_A_ROW = 5
USER = "user"  # the name under which people's words stand in a dossier's notes


class Batch:
    def __init__(self, submitted: Entry, stored: Sequence[Entry] = ()) -> None:
        """`stored` is what the log holds of it since."""
        self._history = History(submitted)
        self.view = self._history.view
        self._id, self._features, self._seq = self.view.id, self.view.features, submitted.seq
        self._project = self.view.project
        self._engine = Engine(0)  # features start only in `_advance`, which lifts this cap for a moment
        self._scopes = Scopes(self._engine)
        self._nodes: dict[str, int] = {}  # of the features that have work left
        self._names: dict[int, str] = {}
        self._linked = False  # whether the engine's graph is that of the features
        self._active: dict[str, Steps] = {}
        self._owners: dict[int, Steps] = {}  # by the engine node of a step
        self._tasks: dict[str, int] = {}  # running steps' engine nodes, by task id
        self._out: dict[str, Event] = {}
        self._pending = self._history.restore(stored)
        if not self._history.gate_tasks:
            self._ask_gate("open")
        self._resume_courses()

    def decide(self, entries: Sequence[Entry] = ()) -> dict[str, Event]:
        for entry in (*self._pending, *entries):
            if not (self.view.ended or self._history.is_decision(entry.event)):
                self._seq = entry.seq
                boarded = self.view.boarded
                self._take(entry)
                self._linked &= boarded == self.view.boarded
        self._pending = []
        self._advance()
        if self._out and not self.view.ended:
            self._out[f"decided/{self._seq}"] = Decided(batch=self._id, through=self._seq)
        decided, self._out = self._out, {}
        return decided

    def _take(self, entry: Entry) -> None:
        match event := entry.event:
            case Landed():
                self._landed(event)
            case Steered():
                self._steer(event)
            case BatchRevised(same_list=False):
                self._revise(event, entry.time)
            case _:
                gate_task = self.view.gate_task
                self._history.take(event, entry.time)
                if isinstance(event, TaskDone) and gate_task and event.task == gate_task.id:
                    self._gate_done(event)
                elif isinstance(event, TaskDone) and event.task in self._tasks:
                    self._step_done(event)

    def _emit(self, meaning: str, event: Event) -> None:
        self._history.take(event)
        self._out[meaning] = event

    # The batch as a whole

    def _revise(self, event: BatchRevised, time: float) -> None:
        """The project has joined the new list. New features join, edited ones start again and removed ones stop."""
        before = dict(self._features)
        self._history.take(event, time)
        self._follow_project(before)
        claimed = any(isinstance(e.work, Queued) and e.work.claimed for e in self._project.entries.values())
        if self._history.opened_with != self._history.basis or claimed or self._opening:
            self._ask_gate("open")

    @property
    def _opening(self) -> bool:
        return self.view.gate_task is not None and self.view.gate_task.node == "open"

    def _ask_gate(self, job: str) -> None:
        self._drop_gate_task()
        name = f"{self._id}.{job}.{self._history.gate_tasks + 1}"
        task = Task(id=name, role=VERIFIER, node=job, options={"do": job})
        self._emit(f"ready/{name}", TaskReady(batch=self._id, task=task))

    def _drop_gate_task(self) -> None:
        if task := self.view.gate_task:
            self._emit(f"cancelled/{task.id}", TaskCancelled(batch=self._id, task=task.id))

    def _gate_done(self, done: TaskDone) -> None:
        if done.outcome != "pass" and self.view.head is None:
            self._emit("ended", BatchEnded(batch=self._id, outcome="refused", reason=done.summary))
        elif done.outcome != "pass":
            self._emit(f"paused/{done.task}", Paused(batch=self._id, cause="setup", reason=done.summary))

    def _advance(self) -> None:
        """Starts all that can start, then pauses or closes the batch if nothing runs."""
        view, streak = self.view, self._history.blocked_in_a_row
        if view.cancelled and view.head is None and not view.ended:
            self._drop_gate_task()
            self._emit("ended", BatchEnded(batch=self._id, outcome="cancelled"))
        if view.ended or self._opening or view.head is None:
            return
        self._hold_back_dependents()
        halted = view.held or view.cancelled or streak >= _BLOCKED_IN_A_ROW
        while True:
            self._link()
            self._engine.set_cap(0 if halted else view.settings.workers)
            self._drain()
            self._engine.set_cap(0)
            if self._linked:
                break
        if view.held and not view.cancelled:
            pass
        elif self._active:
            if all(steps.awaits_person for steps in self._active.values()):
                self._pause("approval", f"waiting for your approval of {', '.join(self._active)}")
        elif halted and not view.cancelled and any(map(view.could_start, self._features.values())):
            self._pause("blocked", f"{streak} features in a row were blocked, and nothing landed")
        elif view.gate_task is None and self._history.closed:
            self._emit("ended", BatchEnded(batch=self._id, outcome="cancelled" if view.cancelled else "finished"))
        elif view.gate_task is None:
            self._ask_gate("close")
        if view.owes_record and view.gate_task is None:
            self._ask_gate("close")

    def _pause(self, cause: str, reason: str) -> None:
        if self.view.paused is None:
            paused = Paused.model_validate({"batch": self._id, "cause": cause, "reason": reason})
            self._emit(f"paused/{self._seq}", paused)

    def _steer(self, order: Steered) -> None:
        """The view carries the order out. This makes the engine follow, and stores the result."""
        name, step = order.feature or "", self._project.answered_step(order)
        before = self._project.entries.get(name)
        self._history.take(order)
        if order.action == "cancel" and order.feature is None:
            for active in list(self._active):
                self._restart(moves.requeued(self._project.entries[active]))
        elif self._project.entries.get(name) is before:
            pass
        elif step:
            done = self._answer(order, step)
            self._emit(f"done/{step.id}", done)
            self._step_done(done)
        else:
            self._restart(self._project.entries[name])

    def _answer(self, order: Steered, step: Task) -> TaskDone:
        """How a step that waited for a person ends."""
        name, approved = order.feature or "", order.action == "approve"
        feedback = "" if approved else f"a person rejected it: {order.comment}"
        dossier = self._with_words(name, step.dossier.but(feedback=feedback, edit=order.edit))
        outcome = "pass" if approved else "fail"
        return TaskDone(batch=self._id, task=step.id, feature=name, outcome=outcome, summary=feedback, dossier=dossier)

    def _with_words(self, name: str, dossier: Dossier) -> Dossier:
        """Every role finds in the notes all that people have said of the feature."""
        known = dossier.notes.get(USER, "")
        new = [words for words in self._project.entries[name].said if f"\n\n{words}\n\n" not in f"\n\n{known}\n\n"]
        return dossier.but(notes=dossier.notes | {USER: "\n\n".join([known, *new]).lstrip()}) if new else dossier

    # Features

    def _follow_project(self, before: dict[str, Feature]) -> None:
        """Makes the engine follow, after a new list or an opening has changed any number of entries."""
        for name in [name for name in before if name not in self._features]:
            self._remove(name)
        for name, feature in list(self._features.items()):
            if name in self._active and feature.state != "active":
                self._restart(self._project.entries[name])
            elif name not in self._active:
                self._retire(name)

    def _link(self) -> None:
        """Gives each feature with work left a node, and those not yet started their dependencies."""
        if self._linked:
            return
        idle = [f for f in self._features.values() if not f.done and f.state != "active"]
        for feature in idle:
            if feature.id in self._nodes:
                self._engine.detach(self._nodes[feature.id])
        self._add([self._with_open_needs(feature) for feature in idle])
        for feature in idle:
            if feature.state == "blocked" or feature.dropped or self.view.is_resting(feature):
                self._engine.cancel(self._nodes[feature.id])
        self._linked = True

    def _with_open_needs(self, feature: Feature) -> Feature:
        if self.view.head_start(feature):
            return feature.but(depends_on=())
        return feature.but(depends_on=self.view.unmet(feature)) if feature.follow_up else feature

    def _hold_back_dependents(self) -> None:
        """Work that is ready to land waits in the queue again, as it is, if what it stands on has left the train."""
        for name, steps in list(self._active.items()):
            unbuilt = self.view.unbuilt(steps.feature) if steps.running and steps.awaits_train else None
            if unbuilt and not unbuilt.issubset(self.view.boarded):
                task, entry = next(iter(steps.running.values())), self._project.entries[name]
                kept = steps.last.but(dossier=task.dossier, route=task.route, node=task.node)
                self._restart(moves.requeued(entry, kept))
                return self._hold_back_dependents()
        return None

    def _add(self, features: Sequence[Feature]) -> None:
        new = [feature for feature in features if feature.id not in self._nodes]
        add_features(self._engine, self._nodes, features)
        self._names |= {self._nodes[feature.id]: feature.id for feature in new}
        self._scopes.add({self._nodes[feature.id]: feature.scope for feature in new})

    def _landed(self, event: Landed) -> None:
        before = dict(self._features) if event.opens else {}
        self._history.take(event)
        if event.opens:
            return self._follow_project(before)
        for task_id in self._tasks.keys() & event.tasks:  # so that the end of their features does not cancel them
            node = self._tasks.pop(task_id)
            del self._owners[node].running[node]
        for name in (feature.id for feature in event.passing if feature.id in self._features):
            if name in self._active and self._features[name].done:
                self._pass(name)
            else:  # it is dropped, or an order or an edit came while it rode the train
                self._restart(self._project.entries[name])
        if any(feature.dropped for feature in event.passing):
            self._linked = False  # drops that had failed are tried again
        return None

    def _pass(self, name: str) -> None:
        self._link()
        self._engine.finish(self._nodes[name], 1, PASS)
        self._deactivate(name)
        self._drain(finished=name)
        del self._nodes[name]

    def _move(self, entry: moves.Entry) -> None:
        feature = as_feature(entry)
        kept = entry.kept if feature.blocker or isinstance(entry.work, Queued) else None
        meaning = f"moved/{feature.id}/{self._history.moves[feature.id]}"
        self._emit(meaning, FeatureMoved(batch=self._id, feature=feature, kept=kept))

    def _remove(self, name: str) -> None:
        self._retire(name)
        self._emit(f"moved/{name}/{self._history.moves[name]}", FeatureRemoved(batch=self._id, feature=name))

    def _restart(self, entry: moves.Entry) -> None:
        """Stops any work on the feature, which is from now on as given."""
        self._retire(entry.spec.id)
        self._move(entry)

    def _retire(self, name: str) -> None:
        """Takes the feature out of the graph."""
        self._deactivate(name)
        if name in self._nodes:
            self._engine.cancel(self._nodes.pop(name))
        self._linked = False

    def _activate(self, name: str) -> None:
        spec, entry = self.view.spec, self._project.entries[name]
        start = entry.kept or Kept(dossier=Dossier())
        self._move(moves.started(entry))
        feature = self._features[name]
        if entry.ordered:
            chosen = Route(flow=f"order.{entry.ordered.action}")
        else:
            chosen = Route(flow="direct") if spec.handed else route(feature, spec.settings, spec.rules)
        if start.route and start.route.flow in spec.flows and start.node in spec.flows[start.route.flow].nodes:
            chosen = start.route
        else:
            start = Kept(dossier=Dossier(notes=start.dossier.notes, approved=start.dossier.approved))
            if code := self.view.head_start(feature):
                start = start.but(dossier=start.dossier.but(base=code, work=code))
        if chosen.flow not in spec.flows:
            return self._block(name, f"the batch came without the flow {chosen.flow}. Run or submit it again.")
        start = start.but(dossier=self._with_words(name, start.dossier))
        for need in sorted(self.view.unbuilt(feature)):
            self._edge_between(need, name)
        steps = Steps(feature, spec.flows[chosen.flow], chosen, self._prefix(name), start)
        steps.awaits_update = steps.needs_update(self.view.head)
        entries = [start.node] if start.node else steps.flow.entries(after_parts=bool(feature.parts))
        return self._enter(steps, entries)

    def _prefix(self, name: str) -> str:
        return f"{self._id}.{name}.{self._history.starts[name]}"

    def _enter(self, steps: Steps, entries: Sequence[str]) -> None:
        name = steps.feature.id
        self._active[name], settings = steps, self._history.courses[name].spec.settings
        self._owners |= dict.fromkeys(steps.add_to(self._engine, self._nodes[name], settings, entries), steps)

    def _resume_courses(self) -> None:
        """Leads the engine along the stored steps of each active feature. Only a step that the log lacks is new."""
        active = [feature for feature in self._features.values() if feature.state == "active"]
        self._add([feature.but(depends_on=(), scope=()) for feature in active])
        self._engine.set_cap(len(active))
        self._engine.drain()
        self._engine.set_cap(0)
        self._scopes.add({self._nodes[feature.id]: feature.scope for feature in active})
        for feature in active:
            course = self._history.courses[name := feature.id]
            first = course.entries[0]
            assert first.route
            steps = Steps(
                feature,
                course.spec.flows[first.route.flow],
                first.route,
                self._prefix(name),
                Kept(dossier=first.dossier, author=course.author),
                awaits_update=first.visit == UPDATE_VISIT,
            )
            self._enter(steps, [task.node for task in course.entries])
            self._drain()
            for done in list(course.done):
                if done.task in self._tasks:
                    self._step_done(done)

    def _deactivate(self, name: str) -> None:
        if steps := self._active.pop(name, None):
            self._cancel_tasks(steps, list(steps.running))
            for node in steps.names:
                del self._owners[node]

    def _block(self, name: str, why: str, kept: Kept | None = None) -> None:
        needs, review = (kept.dossier.needs, kept.dossier.review) if kept else (None, ())
        stopped = moves.stopped(self._project.entries[name], why, kept, needs, review)
        if stopped.passing and not needs:  # it stands as it did, so those that depend on it go on
            return self._restart(stopped)
        self._deactivate(name)
        self._engine.cancel(self._nodes[name])
        return self._move(stopped)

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
            why = "its plan is empty, reuses an id or has a dependency that cannot be met"
            return self._block(whole.id, why, steps.last.but(summary=why))
        self._restart(moves.split(self._project.entries[whole.id], ids, steps.route.flow))
        for part in parts:
            self._move(moves.Entry(spec=part.asked().but(unverified=False)))

    # Steps

    def _drain(self, finished: str | None = None) -> None:
        """`finished` is the feature whose edges these are."""
        while events := self._engine.drain():
            for kind, node, detail in events:
                if self._nodes.get(name := self._names.get(node, "")) == node:
                    if kind == STARTED:
                        self._activate(name)
                    elif kind == TAKEN and finished:
                        self._edge_between(finished, name)
                elif (steps := self._owners.get(node)) is None:
                    continue
                elif kind == STARTED:
                    self._start(steps, node, detail)
                elif kind == CANCELLED:
                    self._cancel_tasks(steps, [node])
                elif kind == TAKEN:
                    self._edge(steps, detail)

    def _edge_between(self, need: str, name: str) -> None:
        edge = EdgeTaken(batch=self._id, feature=name, source=need, outcome="pass", target=name, between_features=True)
        self._emit(f"edge/{self._prefix(need)}/to/{name}", edge)

    def _edge(self, steps: Steps, edge_id: int) -> None:
        source, edge = steps.taken(edge_id)
        for node in steps.behind_entry(edge):
            self._engine.reset(node)
        if steps.taken_edges > self._history.courses[name := steps.feature.id].edges:
            taken = EdgeTaken(batch=self._id, feature=name, source=source, outcome=edge.outcome, target=edge.to)
            self._emit(f"edge/{steps.prefix}/{steps.taken_edges}", taken)

    def _start(self, steps: Steps, node: int, visit: int) -> None:
        if steps.flow.nodes[steps.names[node]].join == "first":
            for other in list(steps.running):
                self._engine.cancel(other)
        visit = UPDATE_VISIT if steps.awaits_update else visit
        stored = self._history.courses[steps.feature.id].tasks.get((steps.names[node], visit))
        task = stored or steps.start(node, visit)
        if task.role == PARTS:
            return self._split(steps, task.dossier.parts)
        steps.running[node], self._tasks[task.id] = task, node
        if not stored:
            self._emit(f"ready/{task.id}", TaskReady(batch=self._id, task=task))
        return self._seat(steps)

    def _step_done(self, done: TaskDone) -> None:
        node = self._tasks.pop(done.task)
        steps = self._owners[node]
        task, name = steps.running.pop(node), steps.feature.id
        if task.visit == UPDATE_VISIT:
            self._update_done(steps, node, task, done)
            return
        steps.ended(task, done)
        self._engine.finish(node, task.visit, steps.code(done.outcome))
        self._drain()
        if self._active.get(name) is steps and steps.running:
            self._seat(steps)
        elif self._active.get(name) is steps:
            self._block(name, (kept := steps.kept()).summary, kept)

    def _update_done(self, steps: Steps, node: int, task: Task, done: TaskDone) -> None:
        """The step itself starts now, unless another must resolve a conflict first."""
        steps.updated(task, done)
        following = steps.resolver(task.node) if done.outcome == "conflict" else task.node
        if following == task.node:
            self._start(steps, node, UPDATE_VISIT + 1)
        else:
            self._restart(moves.requeued(self._project.entries[steps.feature.id], steps.last.but(node=following)))

    def _cancel_tasks(self, steps: Steps, nodes: Iterable[int]) -> None:
        for node in nodes:
            if task := steps.running.pop(node, None):
                del self._tasks[task.id]
                if task.id in self.view.progress[name := steps.feature.id].tasks:
                    self._emit(f"cancelled/{task.id}", TaskCancelled(batch=self._id, task=task.id, feature=name))

    def _seat(self, steps: Steps) -> None:
        """A feature that only waits leaves its place to another. With one worker, each builds on the one before."""
        waits = steps.awaits_person or (steps.awaits_train and self.view.settings.workers > 1)
        (self._engine.park if waits else self._engine.unpark)(self._nodes[steps.feature.id])
