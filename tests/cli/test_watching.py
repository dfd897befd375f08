"""The plain lines of a run whose output is no terminal."""

import io
from types import SimpleNamespace

from greenline.bus.events.batch import FeatureMoved
from greenline.bus.events.task import Busy
from greenline.cli.watching import Terminal
from greenline.features.feature import Feature


def test_lines_are_aligned_end_with_a_whole_sentence_and_name_a_slow_check_once():
    view = SimpleNamespace(notices=(), features={"A": None, "longer": None}, paused=None)
    blocked = Feature(id="A", behavior="x", state="blocked", blocker=f"It fails. Then {'more ' * 50}follows.")
    slow = Busy(batch="b", feature=None, what="the check")
    terminal = Terminal(out := io.StringIO())
    terminal.begin(view)
    for event in (slow, FeatureMoved(batch="b", feature=blocked), slow):
        terminal.seen(view, SimpleNamespace(event=event, time=0))
    assert out.getvalue().splitlines() == [
        "    0s          running the check",
        "    0s  A       blocked: It fails. (…)",
    ]
