"""The long-lived service: one log and one fleet for every repository."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from greenline.bus.log import location_of
from greenline.client.notify import Notifier, require_addresses
from greenline.client.remote import SharedKeeper
from greenline.client.run import Fleet
from greenline.client.session import note_service
from greenline.errors import Refusal
from greenline.git.command import GitError
from greenline.git.repository import Repository
from greenline.web.admission import Policy
from greenline.web.batches import Batches
from greenline.web.intake import Intake
from greenline.web.server import Listener, serving

Tell = Callable[[str], None]


async def serve(
    listener: Listener, state: Path, policy: Policy, home: Repository | None, fleet: Fleet, tell: Tell
) -> None:
    """Runs until it is cancelled. The batches that were open when it last stopped go on."""
    own = policy.own
    require_addresses(own.notify)
    with _only_user_of(state):
        location = location_of(own.bus, state / "log.db", "service")
        if home:
            note_service(home, location, state)
        async with fleet(location, own) as bus:
            intake = Intake(batches := Batches(bus), own, home, policy)
            await intake.start_pool()
            async with serving(listener, intake):
                await intake.pass_on_caps()
                tell(f"ready at {listener.url}")
                await _watch(batches, home, tell, Notifier(own.notify, tell))


async def _watch(batches: Batches, home: Repository | None, tell: Tell, notifier: Notifier) -> None:
    """Says when a batch changes its phase, and brings back the branches of the service's own repository."""
    phases: dict[str, str] = {
        info.id: info.phase for info in batches.infos() if info.phase not in ("running", "paused")
    }
    for info in batches.infos():
        if info.id not in phases:
            notifier.begin((await batches.board(info.id)).view)
    keeper = SharedKeeper(home, batches.bus) if home else None
    key = home.key if home else None
    fetched: dict[str, object] = {}
    while True:
        cursor, infos = batches.cursor, batches.infos()
        for info in reversed(infos):
            if phases.get(info.id) in (None, "running", "paused"):
                await notifier.look((await batches.board(info.id)).view)
            if phases.get(info.id) != info.phase:
                phases[info.id] = info.phase
                tell(f"batch {info.id} of {info.repository}: {info.phase}, {info.passing} of {info.total} passing")
        for info in {info.branch: info for info in reversed(infos) if info.repository_key == key}.values():
            view = (await batches.board(info.id)).view
            if keeper and fetched.get(info.branch) != (mark := (view.id, view.landings, info.phase)):
                fetched[info.branch] = mark
                try:
                    notices = await keeper.catch_up(view)
                except (Refusal, GitError, OSError, KeyError) as error:
                    notices = [f"{info.branch} was not moved: {error}"]
                for text in notices:
                    tell(text)
        await batches.beyond(cursor, 3600)
        await asyncio.sleep(0.2)  # once for a burst of events


@contextlib.contextmanager
def _only_user_of(state: Path) -> Iterator[None]:
    state.mkdir(parents=True, exist_ok=True, mode=0o700)
    with open(state / "lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock.truncate(0)
            print(os.getpid(), file=lock, flush=True)
        except BlockingIOError:
            raise Refusal(f"another service keeps its state in {state}. Stop it, or pass another --state.") from None
        yield
