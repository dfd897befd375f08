"""Who gets which work. Pure, and the same for every log."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from greenline.bus.log import Ask

SUSPECT = 3
"""From this many strikes, work is handed out alone, so that its next strikes are its own doing."""


class Work(NamedTuple):
    seq: int
    topic: str
    queue: str
    batch: str
    consumer: str | None
    ticket: str | None
    number: int
    strikes: int
    expires: float


def deal(work: Sequence[Work], ask: Ask, now: float) -> list[Work]:
    """What `ask` may lease: the oldest work of the batch that holds the fewest leases, and so on."""
    pool = ask.pool
    rivals = [each for each in work if (each.queue not in pool.exempt if pool else each.queue == ask.queue)]
    # A consumer that asks is alive, so its own leases stand even if it has overslept them.
    held = {each for each in rivals if each.consumer == ask.consumer or (each.consumer and each.expires > now)}
    turns = Counter(each.batch for each in held)
    room = pool.size - sum(count for batch, count in turns.items() if batch not in pool.paused) if pool else len(rivals)
    line = []
    for each in sorted(set(rivals) - held):
        if ask.suspects or each.strikes < SUSPECT:
            line.append((turns[each.batch], each))
            turns[each.batch] += 1
    own = [each for _, each in sorted(line)[: max(room, 0)] if each.queue == ask.queue]
    return [each for each in own if each.strikes >= SUSPECT][:1] or own[: ask.limit]


def leased(work: Work, ask: Ask, now: float) -> Work:
    """A lease that ran out earns a strike."""
    return work._replace(
        consumer=ask.consumer,
        ticket=ask.ticket,
        number=work.number + 1,
        strikes=work.strikes + (work.consumer is not None),
        expires=now + ask.seconds,
    )
