"""Shows a running batch: a live table on a terminal, and plain lines anywhere else."""

import sys
import time
from typing import TYPE_CHECKING, Self, TextIO

from greenline.bus.bus import Entry
from greenline.bus.events.batch import FeatureMoved, Notice
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Busy, TaskDone, TaskReady
from greenline.bus.view import BatchView
from greenline.cli import summary
from greenline.cli.text import abridged, duration, note, one_line, plain
from greenline.client.session import Session
from greenline.flows.flow import PERSON, VERIFIER

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_STYLES = {
    "passing": "green",
    "active": "cyan",
    "blocked": "red",
    "waiting": "yellow",
    "paused": "yellow",
    "dropped": "dim",
    "not started": "dim",
    "unverified": "yellow",
}
_ORDER = {"active": 0, "blocked": 1, "not_started": 2, "passing": 3}


def lines_for(entry: Entry) -> list[tuple[str, str]]:
    """What an event means to someone who follows the batch, by feature."""
    match event := entry.event:
        case TaskReady(task=task) if task.feature and task.role != VERIFIER:
            again = f" (round {task.visit})" if task.visit > 1 else ""
            return [(task.feature.id, "waits for your approval" if task.role == PERSON else f"{task.node}{again}")]
        case TaskDone(feature=str(name)) if event.outcome in ("fail", "conflict"):
            return [(name, f"sent back: {event.summary}")]
        case Busy(feature=None, ended=False):
            return [("", f"running {event.what}")]
        case Landed():
            return [
                (f.id, "dropped" if f.dropped else f"passing  {f.evidence}")
                for f in event.passing
                if f.id in event.commits
            ]
        case FeatureMoved(feature=feature) if feature.blocker:
            return [(feature.id, f"{'waits' if feature.needs else 'blocked'}: {feature.blocker}")]
    return []


class Terminal:
    """Implements `Watcher`."""

    def __init__(self, stream: TextIO, page: bool = False) -> None:
        """With a `page`, approvals may come from there, so the run waits for them."""
        self._stream, self._page, self._start = stream, page, time.time()
        self._view: BatchView | None = None
        self._live: Live | None = None
        self._told: set[str] = set()
        self._id_width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()

    def begin(self, view: BatchView) -> None:
        self._view = view
        self._id_width = max((len(one_line(name, 30)) for name in view.features), default=0)
        for text in view.notices:
            self._tell(text)
        if self._stream.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(file=self._stream)
            self._live = Live(console=console, get_renderable=self._table, refresh_per_second=4, transient=True)
            self._live.start()

    def seen(self, view: BatchView, entry: Entry) -> None:
        if isinstance(entry.event, Notice):
            self._tell(entry.event.text)
        if entry.event is view.paused and view.resumes_at and not self._live:
            note(summary.waits_until(view))
        for feature, text in [] if self._live else lines_for(entry):
            if not feature and text in self._told:  # A slow check runs many times.
                continue
            self._told.add(text)
            clock = duration(max(0, entry.time - self._start))
            name = one_line(feature, 30).ljust(self._id_width)
            print(f"{clock:>6}  {name}  {abridged(text, 200)}", file=self._stream, flush=True)

    async def paused(self, session: Session) -> bool:
        """Asks for approvals, if someone is there to answer."""
        if not (session.view.paused and session.view.paused.cause == "approval"):
            if stays := bool(self._page and self._live and session.view.paused):
                note("paused. Choose Continue on the page, or press Ctrl-C to stop here.")
            return stays
        if not (self._live and sys.stdin.isatty()):
            return self._page
        from greenline.cli.approving import ask_for_approvals

        self._live.stop()
        answered = await ask_for_approvals(session)
        self._live.start()
        return answered or self._page

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            note(text)

    def _table(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        view, now = self._view, time.time()
        assert view
        width, height = self._live.console.size if self._live else (80, 24)
        features = list(view.features.values())
        if len(features) > (room := max(3, height - 7)):
            features = sorted(features, key=lambda feature: _ORDER[feature.state])[:room]
        lines = [
            Text("  ").join(Text(cell, _STYLES.get(cell.strip(), "") * (name == "state")) for name, cell in row.items())
            for row in summary.table(view, features, now, width)
        ]
        lines[0].stylize("bold")
        doing = summary.tally(view) if view.head else "starting, and checking the base"
        notes = [summary.waits_until(view)] if view.resumes_at else [f"running {view.busy}"] * bool(view.busy)
        closing = [f"{duration(now - self._start)}  {doing}; {summary.spending(view.usage)}", *notes]
        return Group(*(Text.assemble(line, no_wrap=True) for line in lines), Text(plain("\n".join(["", *closing]))))
