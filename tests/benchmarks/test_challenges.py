from benchmarks.challenges import score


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
