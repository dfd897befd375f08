"""What a derived command asks of the hooks. It says so in variables at its start, so it stays plain shell text."""

import re
from typing import NamedTuple

_PREFIX = re.compile(r"export GREENLINE_(?:STOP_EARLY=1|WITHOUT=([a-z,]+)); ")


class Manner(NamedTuple):
    stop_early: bool = False  # a red test ends its runner, and the command
    without: tuple[str, ...] = ()  # these runners exit 0 at their start, since other commands run their tests

    def before(self, command: str) -> str:
        stopping = "export GREENLINE_STOP_EARLY=1; " if self.stop_early else ""
        leaving_out = f"export GREENLINE_WITHOUT={','.join(self.without)}; " if self.without else ""
        return stopping + leaving_out + command


def manner_of(command: str) -> tuple[Manner, str]:
    """What the command asks for, and the rest of it."""
    manner = Manner()
    while prefix := _PREFIX.match(command):
        command = command[prefix.end() :]
        manner = manner._replace(without=tuple(prefix[1].split(","))) if prefix[1] else manner._replace(stop_early=True)
    return manner, command
