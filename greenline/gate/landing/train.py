"""The merge train as a pure state machine: each method takes an event and returns what to do next.

Waiting candidates are stacked on the branch, and each car is verified on all that is ahead of it.
The longest green run is then tried against the earlier features, and bisected if that fails.
"""

from collections.abc import Sequence
from typing import NamedTuple

LONGEST = 64


class Car(NamedTuple):
    candidate: str
    commit: str


class Stack(NamedTuple):
    """Stack `next_aboard`, which may grow meanwhile. Answer with `stacked`."""


class Verify(NamedTuple):
    """Run the check and the car's own proof. Answer with `verified`."""

    car: Car


class Regress(NamedTuple):
    """Run the proof of every passing feature, and of these cars, on the last of them. Answer with `regressed`."""

    cars: tuple[Car, ...]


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
        self._phase = "idle"  # then stacking, verifying, regressing, arriving
        self._cars: list[Car] = []
        self._conflicted: list[str] = []
        self._green: set[Car] = set()
        self._end = 0  # cars from here on cannot land in this train
        self._culprit: str | None = None
        self._good = 0  # cars known to keep the earlier features
        self._trying = 0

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
        return [*(Verify(car) for car in cars), *self._cut_withdrawn()]

    def verified(self, car: Car, ok: bool) -> list[Action]:
        if self._phase != "verifying" or car not in self._cars[: self._end]:
            return []
        if not ok:
            return self._cut(self._cars.index(car), car.candidate)
        self._green.add(car)
        return self._cut(self._end, self._culprit)

    def regressed(self, ok: bool) -> list[Action]:
        if ok:
            self._good = self._trying
        else:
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
        if self._good < self._end:
            self._phase, self._trying = "regressing", count
            return [Regress(tuple(self._cars[:count]))]
        cars = self._cars[: self._good]
        if self._first_withdrawn(self._good) is not None:  # a shorter run was not tried against the earlier features
            cars, self._culprit = [], None
        returned = [name for name in (*self._conflicted, self._culprit) if name and name in self.waiting]
        gone = {*returned, *(car.candidate for car in cars)}
        self._phase, self.waiting = "arriving", [name for name in self.waiting if name not in gone]
        return [Arrive(tuple(cars), tuple(returned))]
