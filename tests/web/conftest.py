import contextlib

import pytest

from greenline.testing import StandIn, call, say
from tests.web.served import Held, Served


@pytest.fixture
def service(tmp_path):
    served = Served(tmp_path / "state")
    yield served
    served.stop()


@pytest.fixture
def model():
    """Makes a stand-in whose developer writes ID.txt, once a test lets the named features go."""

    def write_it(seen):
        return say("Done.") if seen.turn else call("write_file", path=f"{seen.feature}.txt", content="done\n")

    with contextlib.ExitStack() as stack:

        def make(*held, script=write_it):
            hold = Held(script, *held)
            stand_in = stack.enter_context(StandIn(hold))
            stack.callback(hold.let_go)
            hold.stand_in = stand_in
            hold.settings = {"model": "openai:scripted", "base_url": stand_in.base_url("openai"), "flow": "direct"}
            return hold

        yield make
