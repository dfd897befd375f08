"""The merge train as a pure state machine: each method takes an event and returns what to do next.

Waiting candidates are stacked on the branch, and each car is verified on all that is ahead of it.
The longest green run is then tried against the earlier features and a slow check, and bisected if that fails.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

LONGEST = 64
Phase = Literal["idle", "stacking", "verifying", "regressing", "arriving"]


class Car(NamedTuple):
    candidate: str
    commit: str


class Stack(NamedTuple):
    """Stack `next_aboard`, which may grow meanwhile. Answer with `stacked`."""


class Verify(NamedTuple):
    """Run the car's own proof, and the check if it is quick. Answer with `verified`."""

    car: Car


class Regress(NamedTuple):
    """On the last of these cars, run a slow check and every proof before its own. Answer with `regressed`."""

    cars: tuple[Car, ...]
    decides: bool  # a failure is blamed on the last car, so it must be more than chance


class Abandon(NamedTuple):
    """The car's result is no longer needed."""

    car: Car


class Arrive(NamedTuple):
    """Move the branch over `cars`, then send `returned` back to their developers. Answer with `arrived`."""

    cars: tuple[Car, ...]
    returned: tuple[str, ...]


Action = Stack | Verify | Regress | Abandon | Arrive


class Train:
    def __init__(self) -> None:
        self.waiting: list[str] = []  # oldest first, with those on board
        self._phase: Phase = "idle"
        self._cars: list[Car] = []
        self._conflicted: list[str] = []
        self._green: set[Car] = set()
        self._end = 0  # cars from here on cannot land in this train
        self._culprit: str | None = None
        self._good = 0  # cars known to keep the earlier features
        self._trying = 0
        self._unsure = False  # the culprit has failed only a step of the bisection

    @property
    def next_aboard(self) -> list[str]:
        return self.waiting[:LONGEST]

    def offer(self, candidate: str) -> list[Action]:
        self.waiting.append(candidate)
        return self._depart()

    def withdraw(self, candidate: str) -> list[Action]:
        if candidate not in self.waiting:
            return []
        self.waiting.remove(candidate)
        return self._cut_withdrawn() if self._phase == "verifying" else []

    def stacked(self, cars: Sequence[Car], conflicted: Sequence[str]) -> list[Action]:
        """`conflicted` could not be merged with the branch itself. Any other left out waits for the next train."""
        self._phase, self._cars, self._conflicted = "verifying", list(cars), list(conflicted)
        self._green, self._end, self._culprit, self._good = set(), len(cars), None, 0
        self._unsure = False
        return [*(Verify(car) for car in cars), *self._cut_withdrawn()]

    def verified(self, car: Car, ok: bool) -> list[Action]:
        if self._phase != "verifying" or car not in self._cars[: self._end]:
            return []
        if not ok:
            return self._cut(self._cars.index(car), car.candidate)
        self._green.add(car)
        return self._cut(self._end, self._culprit)

    def regressed(self, ok: bool) -> list[Action]:
        if ok and self._trying > self._end:  # the culprit had failed by chance
            self._good, self._end, self._culprit, self._unsure = self._trying, self._trying, None, False
        elif ok:
            self._good = self._trying
        else:
            self._unsure = self._trying > self._good + 1
            self._end, self._culprit = self._trying - 1, self._cars[self._trying - 1].candidate
        return self._regress((self._good + self._end + 1) // 2)

    def arrived(self) -> list[Action]:
        self._phase = "idle"
        return self._depart()

    def _depart(self) -> list[Action]:
        if self._phase != "idle" or not self.waiting:
            return []
        self._phase = "stacking"
        return [Stack()]

    def _first_withdrawn(self, end: int) -> int | None:
        return next((at for at in range(end) if self._cars[at].candidate not in self.waiting), None)

    def _cut_withdrawn(self) -> list[Action]:
        at = self._first_withdrawn(self._end)
        return self._cut(self._end, self._culprit) if at is None else self._cut(at, None)

    def _cut(self, end: int, culprit: str | None) -> list[Action]:
        actions: list[Action] = [Abandon(car) for car in self._cars[end : self._end]]
        self._end, self._culprit = end, culprit
        return actions + (self._regress(end) if self._green.issuperset(self._cars[:end]) else [])

    def _regress(self, count: int) -> list[Action]:
        if self._good < self._end or self._unsure:
            self._phase, self._trying = "regressing", max(count, self._good + 1)
            return [Regress(tuple(self._cars[: self._trying]), decides=self._trying == self._good + 1)]
        cars = self._cars[: self._good]
        if self._first_withdrawn(self._good) is not None:  # a shorter run was not tried against the earlier features
            cars, self._culprit = [], None
        returned = [name for name in (*self._conflicted, self._culprit) if name and name in self.waiting]
        gone = {*returned, *(car.candidate for car in cars)}
        self._phase, self.waiting = "arriving", [name for name in self.waiting if name not in gone]
        return [Arrive(tuple(cars), tuple(returned))]
