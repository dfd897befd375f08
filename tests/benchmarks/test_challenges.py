import asyncio

import pytest

from benchmarks.challenges import play, score


def result(name, state, edges, size, **more):
    return {"id": name, "state": state, "edges": edges, "size": size, "calls": [["challenger", 900, 600, 30]], **more}


def test_the_score_counts_what_was_sent_back_and_compares_risk_with_size():
    results = [
        result("a", "blocked", ["verify fail"], 5),
        result("b", "blocked", ["challenge fail", "verify fail"], 20, needs="approval", risk="high"),
        result("c", "passing", ["verify pass"], 10, risk="low"),
    ]
    table = score(results, {"a": False, "b": False, "c": True})
    for row in ("Sent back | 2 | 0", "tester's test | 1 | 0", "a challenge | 1 | 0", "for a person | 1 | 0"):
        assert row in table
    assert "| challenger | 1.0 | 900 | 600 | 30 |" in table and "| All patches | 1.00 | 0.50 |" in table


def test_a_task_whose_batch_is_refused_has_no_result_and_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("GREENLINE_CACHE_DIR", "")  # `play` sets it
    ((task := tmp_path / "t01") / "code").mkdir(parents=True)
    (task / "work.patch").touch()
    (task / "task.json").write_text('{"behavior": "It adds", "check": "false"}')
    with pytest.raises(SystemExit, match="t01 could not be played: the check `false` already fails"):
        asyncio.run(play([task], tmp_path / "out", 1))
    assert not list((tmp_path / "out").glob("*.json"))
