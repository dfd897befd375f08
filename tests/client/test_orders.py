"""The morning after: each order is one command, and the next run carries it out."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from greenline.features.feature import LIST_PATH
from greenline.testing import StandIn, call, fail, say
from tests.project import BRANCH, TOUCH, feature, makes, shell_agent, states, writes

TEST = "from calc import rate\n\ndef test_rate():\n    assert rate() == {}\n"
PYTEST = "python -m pytest -q"


@pytest.fixture
def notices():
    """What an Apprise address has been sent."""

    class Inbox(list):
        pass

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            inbox.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        (inbox := Inbox()).address = f"json://127.0.0.1:{server.server_port}/a-secret-path"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield inbox
        server.shutdown()


def test_a_night_with_a_limit_a_question_a_blocker_and_a_changed_test_ends_with_one_notice(
    project, notices, monkeypatch
):
    monkeypatch.setattr("greenline.bus.view._FIRST_GAP", 0.01)
    monkeypatch.setattr("greenline.client.notify._GATHER_SECONDS", 600)
    rate = feature("Rate", "test -f Rate.txt")
    project.commit(
        {"calc.py": "def rate():\n    return 1\n", "tests/test_calc.py": TEST.format(1), ".gitignore": "__pycache__\n"},
        [makes("Limit", priority=0), makes("Ask"), makes("Stuck"), rate],
    )
    changes = {"calc.py": "def rate():\n    return 2\n", "tests/test_calc.py": TEST.format(2), "Rate.txt": ""}
    limited = []

    def script(seen):
        said = "\n".join(text for role, text in seen.messages if role == "user")
        done = seen.messages[-1][0] == "tool"
        if seen.feature == "Limit" and not limited:
            limited.append(time.time())
            return fail("quota")
        if seen.feature == "Ask" and "the blue one" not in said:
            return call("ask_user", question="Which colour, given SECRET_CODE?")
        if done or (seen.feature == "Rate" and seen.turn):
            return say("Done.")
        if seen.feature == "Stuck" and "name it Stuck.txt" not in said:
            return call("write_file", path="draft.txt", content="nearly\n")
        return call("execute_code", command=writes(changes if seen.feature == "Rate" else {f"{seen.feature}.txt": ""}))

    def run():
        with StandIn(script) as stand_in:
            view = project.run_with(
                stand_in, flow="direct", check=PYTEST, max_fixes=1, wait="1h", notify=notices.address
            )
        return view, stand_in.requests

    view, _ = run()
    assert view.exit_code == 1 and limited
    assert {f.id: f.needs or f.state for f in view.features.values()} == {
        "Limit": "passing", "Ask": "answer", "Stuck": "blocked", "Rate": "approval"
    }  # fmt: skip
    [notice] = notices
    assert "To answer: Ask\nTo approve: Rate\nBlocked: Stuck" in notice["message"]
    assert "SECRET_CODE" not in json.dumps(notice)
    assert not any(b"a-secret-path" in file.read_bytes() for file in (project.root / ".git").rglob("log.db*"))
    status = project.cli("status").stdout
    assert status.index("Needs you") < status.index("Which colour") < status.index("Landed") < status.index("Cost")
    assert "rate() == 2" in project.cli("log", "Rate", "--waiting").stdout

    for order in (
        ("retry", "Ask", "-m", "the blue one"),
        ("retry", "Stuck", "-m", "name it Stuck.txt"),
        ("approve", "Rate"),
    ):
        assert project.cli(*order).returncode == 0
    view, requests = run()
    assert set(states(view).values()) == {"passing"}
    assert {seen.feature for seen in requests} == {"Ask", "Stuck"} and all(seen.turn for seen in requests)
    assert project.show("draft.txt") == "nearly"
    assert view.features["Rate"].proof.approved
    for shown in (project.cli("status").stdout, project.cli("report").stdout, project.show(LIST_PATH)):
        assert "test_calc.py" in shown.replace("\\_", "_")
    assert project.cli("audit").returncode == 0


def test_a_landed_feature_is_revised_dropped_and_brought_back_and_nothing_is_rewritten(project):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"])])
    agent = 'if grep -q "say hello"; then echo hello > "$GREENLINE_FEATURE.txt"; else ' + TOUCH + "; fi"
    heads = [project.run(agent_cmd=agent).head.commit]

    def carry_out(*order):
        said = project.cli(*order).stdout
        view = project.run(agent_cmd=agent)
        project.git("merge-base", "--is-ancestor", heads[-1], BRANCH)
        heads.append(view.head.commit)
        assert (view.exit_code, project.cli("audit").returncode) == (0, 0)
        return said

    carry_out("revise", "A", "--comment", "say hello")
    assert project.show("A.txt") == "hello"
    project.git("merge", "-q", BRANCH)
    project.git("branch", "-q", "-D", BRANCH)
    assert carry_out("drop", "A").startswith("B depends on A")
    assert project.files() == {LIST_PATH, "B.txt"}
    assert project.run(agent_cmd=agent).features["A"].dropped
    carry_out("retry", "A")
    assert project.show("A.txt") == "hello"  # what the person said of it still counts


def test_a_reworded_feature_learns_what_was_done_and_what_changed(project):
    project.commit(features=[makes("A")])
    project.run(agent_cmd="echo first-draft > other.txt", max_fixes=0)
    project.commit(features=[makes("A", behavior="A works, in A.txt")])
    assert project.run(agent_cmd="cat > A.txt").exit_code == 0
    assert all(words in project.show("A.txt") for words in ("+first-draft", "Its behavior was: A works", "It stopped"))


def test_a_notice_that_cannot_be_sent_stops_nothing_and_a_bad_address_is_refused_unseen(project):
    project.commit(features=[makes("A")])
    refused = project.cli("run", "--agent-cmd", TOUCH, "--notify", "nonsense://hunter2")
    assert (refused.returncode, "Apprise" in refused.stderr, "hunter2" in refused.stderr) == (2, True, False)
    assert project.run(agent_cmd=shell_agent(A=TOUCH), notify="json://127.0.0.1:1").exit_code == 0
    assert any("could not be sent" in getattr(event, "text", "") for event in project.recorder.events)


@pytest.mark.parametrize(
    ("order", "cure"),
    [
        (("revise", "A"), "needs a feature, and a comment"),
        (("revise", "B", "-m", "x"), "has not landed"),
        (("approve", "B"), "does not wait"),
    ],
)
def test_an_order_that_cannot_be_carried_out_names_the_cure(project, order, cure):
    project.commit(features=[makes("A"), makes("B", state="blocked")])
    project.run(agent_cmd=TOUCH)
    refused = project.cli(*order)
    assert (refused.returncode, cure in refused.stderr) == (2, True)
