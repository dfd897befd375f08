"""How many actors each role gets, and on which nodes. Pure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Seat(NamedTuple):
    kind: str
    node: str
    replica: int = 0


def seat_agents(wanted: Mapping[str, int], slots: int, nodes: Sequence[str]) -> dict[Seat, int]:
    """The tasks that each actor may hold, for the `wanted` tasks at a time of each role.

    With several nodes, each gets an equal part and no more, so that none can take all the work.
    """
    seats = {}
    for role, tasks in wanted.items():
        for node, part in zip(nodes, _split(tasks, len(nodes)), strict=True):
            for replica, share in enumerate(_split(part, -(-part // slots))):
                seats[Seat(role, node, replica)] = share if len(nodes) > 1 else slots
    return seats


def _split(total: int, parts: int) -> list[int]:
    return [total // parts + (at < total % parts) for at in range(parts)]
