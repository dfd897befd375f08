"""The merge train as a pure state machine: each method takes an event and returns what to do next.

Candidates are stacked on the branch in the order in which they came, and each car is verified on all that is ahead of
it. The whole check then runs on the last verified car, while further cars are stacked and checked behind it. Only a
car that has passed that check moves the branch. A car that fails is set aside, and those behind it are stacked again.
It goes back to its developer only once the cars ahead of it have landed, since one of them may be the real cause.
"""

from dataclasses import dataclass
from typing import NamedTuple

LONGEST = 64


class Car(NamedTuple):
    candidate: str
    number: int  # a candidate that is stacked again is another car


@dataclass(frozen=True)
class Stack:
    """Merge the car's work with the car ahead of it, or with the branch. Answer with `stacked`."""

    car: Car
    ahead: Car | None


@dataclass(frozen=True)
class Verify:
    """Judge the car as merged, with its own proof and a quick check. Answer with `verified`."""

    car: Car


@dataclass(frozen=True)
class Check:
    """On this car, run a slow check and every proof. Answer with `checked`."""

    car: Car


Job = Stack | Verify | Check


@dataclass(frozen=True)
class Abandon:
    """The job's result is no longer needed."""

    job: Job


@dataclass(frozen=True)
class Arrive:
    """Move the branch over these cars. Answer with `arrived`."""

    cars: tuple[Car, ...]


@dataclass(frozen=True)
class Return:
    """The candidate cannot land on the branch as it is now."""

    candidate: str


Action = Job | Abandon | Arrive | Return


class Train:
    def __init__(self) -> None:
        self.cars: list[Car] = []
        self.checks_at_once = 1
        self._queue: list[str] = []  # every candidate that has not left, oldest first
        self._aside: dict[str, Car | None] = {}  # candidates that failed, each with the car that was ahead of it
        self._jobs: list[Job] = []
        self._verified: set[Car] = set()
        self._due: set[str] = set()  # candidates that wait for no more company, also when they are stacked again
        self._passed: set[Car] = set()
        self._arriving: tuple[Car, ...] = ()
        self._count = 0

    @property
    def boarding(self) -> bool:
        """True while a verified car waits for `depart`."""
        return any(car.candidate not in self._due for car in self._sound_cars())

    @property
    def is_stacking(self) -> bool:
        return any(isinstance(job, Stack) for job in self._jobs)

    def offer(self, candidate: str) -> list[Action]:
        self._queue.append(candidate)
        return self._plan()

    def withdraw(self, candidate: str) -> list[Action]:
        """A car that is already arriving lands all the same."""
        if candidate not in self._queue or any(car.candidate == candidate for car in self._arriving):
            return []
        self._queue.remove(candidate)
        self._aside.pop(candidate, None)
        if car := next((car for car in self.cars if car.candidate == candidate), None):
            self._cut(self.cars.index(car))
        return self._plan()

    def depart(self) -> list[Action]:
        """Let every car that is on the train go to the check, as soon as it is verified."""
        self._due.update(car.candidate for car in self.cars)
        return self._plan()

    def stacked(self, job: Stack, merged: bool) -> list[Action]:
        self._jobs.remove(job)
        if merged:
            self.cars.append(job.car)
        else:
            self._aside[job.car.candidate] = job.ahead
        return self._plan()

    def verified(self, car: Car, ok: bool) -> list[Action]:
        self._jobs.remove(Verify(car))
        if ok:
            self._verified.add(car)
        else:
            self._set_aside(car)
        return self._plan()

    def checked(self, car: Car, culprit: Car | None) -> list[Action]:
        """With a culprit, the cars ahead of it are checked again without it."""
        self._jobs.remove(Check(car))
        if culprit is None:
            self._passed.add(car)
        else:
            self._set_aside(culprit if culprit in self.cars[len(self._arriving) :] else car)
        return self._plan()

    def arrived(self, moved: bool = True) -> list[Action]:
        """Without `moved`, something else had changed the branch, and every car is stacked again."""
        arriving, self._arriving = self._arriving, ()
        self._passed.clear()  # a check is judged against the head that it replaces
        if moved:
            del self.cars[: len(arriving)]
            self._queue = [name for name in self._queue if name not in {car.candidate for car in arriving}]
            self._aside = {name: None if ahead in arriving else ahead for name, ahead in self._aside.items()}
        else:
            self._cut(0)
        return self._plan()

    def _set_aside(self, car: Car) -> None:
        at = self.cars.index(car)
        self._cut(at)
        self._aside[car.candidate] = self.cars[at - 1] if at else None

    def _cut(self, at: int) -> None:
        gone, self.cars = self.cars[at:], self.cars[:at]
        self._aside = {name: ahead for name, ahead in self._aside.items() if ahead not in gone}

    def _sound_cars(self) -> list[Car]:
        """Return the cars up to the first that has not been verified."""
        first_open = next((at for at, car in enumerate(self.cars) if car not in self._verified), len(self.cars))
        return self.cars[:first_open]

    def _plan(self) -> list[Action]:
        self._verified.intersection_update(self.cars)
        self._passed.intersection_update(self.cars)
        self._due.intersection_update(self._queue)
        self._due.difference_update(self._aside)
        actions: list[Action] = [*self._arrival(), *self._returns()]
        useless = [job for job in self._jobs if not self._is_useful(job)]
        self._jobs = [job for job in self._jobs if job not in useless]
        fresh: list[Job] = [*self._next_stack(), *self._next_check()]
        fresh += [Verify(car) for car in self.cars if car not in self._verified and Verify(car) not in self._jobs]
        self._jobs += fresh
        return [*map(Abandon, useless), *actions, *fresh]

    def _arrival(self) -> list[Arrive]:
        if self._arriving or not self._passed:
            return []
        self._arriving = tuple(self.cars[: max(map(self.cars.index, self._passed)) + 1])
        return [Arrive(self._arriving)]

    def _returns(self) -> list[Return]:
        returned = [name for name, ahead in self._aside.items() if ahead is None]
        for name in returned:
            del self._aside[name]
            self._queue.remove(name)
        return list(map(Return, returned))

    def _is_useful(self, job: Job) -> bool:
        if isinstance(job, Stack):
            return job.car.candidate in self._queue and job.ahead == (self.cars[-1] if self.cars else None)
        return job.car in self.cars and job.car not in self._arriving

    def _next_stack(self) -> list[Stack]:
        if len(self.cars) >= LONGEST or self.is_stacking:
            return []
        placed = {*self._aside, *(car.candidate for car in self.cars)}
        if (candidate := next((name for name in self._queue if name not in placed), None)) is None:
            return []
        self._count += 1
        return [Stack(Car(candidate, self._count), self.cars[-1] if self.cars else None)]

    def _next_check(self) -> list[Check]:
        """One check serves all the cars that are due, so it waits until the last of them is verified."""
        running = [job.car for job in self._jobs if isinstance(job, Check)]
        sound = self._sound_cars()
        is_ready = self._due.issubset(car.candidate for car in sound) or len(sound) == LONGEST
        if not (self._due and is_ready) or len(running) >= self.checks_at_once:
            return []
        last_due = max((at for at, car in enumerate(sound) if car.candidate in self._due), default=0)
        is_covered = any(self.cars.index(car) >= last_due for car in (*running, *self._passed, *self._arriving))
        if is_covered:
            return []
        self._due.update(car.candidate for car in sound)
        return [Check(sound[-1])]
