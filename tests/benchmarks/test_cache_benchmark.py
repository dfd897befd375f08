from benchmarks.cache import CLAUDE, Shape, agents, claude_rows, files
from greenline.testing import StandIn
from tests.agents import counts, features


def test_eight_workers_read_nine_tenths_of_their_input_from_the_cache_with_one_cold_call(project):
    shape = Shape()
    project.commit(files(shape), features(shape.features))
    with StandIn(agents(shape)) as stand_in:
        view = project.run_with(stand_in, CLAUDE.provider, CLAUDE.name, flow="direct", workers=shape.workers)
    fixed, newest, ours = claude_rows(stand_in, shape)
    assert view.exit_code == 0 and counts(view.usage) == counts(stand_in.ledger)
    assert (ours.calls, ours.cold, newest.cold) == (144, 1, 8)
    assert fixed.share < 0.6 < newest.share < ours.share and ours.share >= 0.9
