"""What a developer and a tester find in their first message, and what outlives a summary."""

import io
import json
import re
import threading

from PIL import Image

from greenline.gate.context import GateContext
from greenline.testing import StandIn, by_feature, call, say
from tests.flows.cast import Cast, builds, shell_test, turn
from tests.project import TOUCH, feature, makes

STOP = call("give_up", reason="Enough seen.")
FILLER = "".join(f"def filler_{number}():\n    return 'UNRELATED'\n\n\n" for number in range(100))


def requests_of(project, script, **settings):
    with StandIn(script if callable(script) else by_feature({"A": script})) as stand_in:
        project.run_with(stand_in, **{"flow": "direct"} | settings)
    return stand_in.requests


def test_a_developer_sees_the_testers_diff_its_failure_and_only_the_code_that_matters(project):
    files = {
        "cart.py": f"{FILLER}def total():\n    return 0\n\n\n{FILLER}RATE = 'READ BY THE TESTER'\n",
        "page.html": "SHOWN BY A COMMAND",
        "notes.ini": "UNRELATED",
        "test_cart.py": f"import cart\n\n\n{FILLER}def test_total():\n    assert cart.total() >= 0\n\n\n# more\n",
    }
    words = "The cart's `total` is 42.\nEven when it is empty."
    tester = [
        call("read_file", path="cart.py", first_line=805, last_line=805),
        call("execute_code", command="cat page.html notes.ini"),
        call("edit_file", path="test_cart.py", old="# more", new="def test_empty():\n    assert cart.total() == 42"),
        say(json.dumps({"command": "python -m pytest test_cart.py", "kind": "feature"})),
    ]
    project.commit(files, [{"id": "A", "behavior": words}])

    def script(seen):
        return tester[seen.turn] if seen.role == "tester" and seen.turn < 4 else STOP

    requests = requests_of(project, script, flow="tested", check="python -m pytest -q")
    testers, developers = requests[0].last, requests[4].last
    assert "SHOWN BY A COMMAND" in developers
    assert "cart.py, lines 401 to 402 of 805" in testers and "cart.total() >= 0" in testers
    assert "needs a new test" not in testers and "UNRELATED" not in testers
    assert all(text in developers for text in ("+def test_empty", "assert 0 == 42", "return 0", "READ BY THE TESTER"))
    assert not any(text in developers for text in ("UNRELATED", "rootdir", "calling a tool"))
    assert re.search(r"The verifier will run the project's check, which takes about \d+ s", developers)
    assert developers.endswith(words) and developers.count("Even when") == 1


def test_in_a_large_project_a_plain_word_names_no_code(project):
    files = {f"part{number}.py": "" for number in range(60)}
    files |= {"nodes.py": "def document():\n    return 'UNRELATED'\n", "cart.py": "def total():\n    return 'WANTED'\n"}
    project.commit(files, [makes("A", behavior="As in docs.document, the document shows `total`.")])
    (seen,) = requests_of(project, [STOP])
    assert "WANTED" in seen.last and "UNRELATED" not in seen.last


def test_a_route_that_the_words_name_is_shown_with_its_template(project):
    files = {
        "routes.py": f"{FILLER}@app.route('/login')\ndef enter():\n    return render('auth/login.html')\n",
        "templates/auth/login.html": "<form>THE FORM</form>\n",
        "templates/other.html": "UNRELATED\n",
    }
    project.commit(files, [makes("A", behavior="The page at /login remembers the user.")])
    (seen,) = requests_of(project, [STOP])
    assert "def enter" in seen.last and "THE FORM" in seen.last and "UNRELATED" not in seen.last


def test_a_named_mock_up_and_a_picture_that_is_read_reach_the_model(project):
    Image.new("RGB", (3136, 100)).save(wide := io.BytesIO(), "png")
    project.commit({"design/home.png": wide.getvalue(), "bad.png": b"no"}, [makes("A", behavior="As in home.png.")])
    reads = [call("read_file", path=path) for path in ("design/home.png", "bad.png")]
    first, read, bad = requests_of(project, [*reads, STOP])
    assert [Image.open(io.BytesIO(file)).size for file in read.pictures] == [(1568, 50)] * 2
    assert len(first.pictures) == 1 and "design/home.png" in first.last and "bad.png cannot be shown" in bad.last


def test_an_answer_outlives_a_summary_that_leaves_it_out(project):
    def script(seen):
        if "Write a summary" in seen.last:
            return say("Nothing yet.")
        if "Nothing yet." in seen.last:
            return STOP
        return call("execute_code", command=f"seq {seen.turn} 3000") if seen.turn else call("ask_user", question="Hue?")

    project.commit(features=[makes("A")])
    requests_of(project, script, context_tokens=3000)
    project.cli("retry", "A", "--comment", "Make it mauve.")
    after_summary = requests_of(project, script, context_tokens=3000)[-1]
    assert len(after_summary.messages) == 1 and "Answer: Make it mauve." in after_summary.last


def test_a_source_file_that_git_ignores_is_named_at_once_and_when_the_work_comes_back(project):
    project.commit({".gitignore": "lib/\n*.log\n"}, [feature("A", "test -f lib/rates.py")])
    writes = call("execute_code", command="touch A.txt a.log") + call("write_file", path="lib/rates.py", content="")
    _, written, back = requests_of(project, [writes, say("Add rates"), STOP])
    assert "git ignores it" in written.last and "Git ignores lib/rates.py, so" in back.last


def test_a_revision_ends_with_the_comment(project):
    project.commit(features=[makes("A")]).run(agent_cmd=TOUCH)
    project.cli("revise", "A", "--comment", "Say it twice.")
    (seen,) = requests_of(project, [STOP])
    assert seen.last.endswith("Say it twice.") and "+done" in seen.last


def test_a_developer_who_goes_on_is_told_the_command_that_replaced_the_testers(project):
    def writes_test(path, total):
        test = f"import cart\n\n\ndef test_total():\n    assert cart.total() == {total}\n"
        return turn({path: test}, json.dumps({"command": f"pytest {path}"}))

    project.commit({"cart.py": "def total():\n    return 0\n", ".gitignore": "__pycache__\n"}, [feature("A")])
    tester = [
        *writes_test("test_a.py", 24),
        call("execute_code", command="rm test_a.py"),
        *writes_test("test_b.py", 42),
    ]
    cast = Cast({"tester": tester, "developer": STOP})
    cast.run(project, flow="tested", check="python -m pytest -q")
    first, second = (seen.last for seen in cast.asked("developer"))
    assert "must pass:\n    python -m pytest -q test_a.py" in first
    assert "must pass:\n    python -m pytest -q test_b.py" in second and "test (`pytest" not in second


def test_the_checks_time_is_that_of_its_latest_accepted_run(project, monkeypatch):
    """B begins on the opening's commit, and its developer starts after A has made the check slow."""
    stored, landed = GateContext.stored, threading.Event()

    def timed(gate, check):
        return stored(gate, check and check.but(seconds=600 if gate.view.head else 1))

    def tester(seen):
        assert landed.wait(60)
        return shell_test("B")[min(seen.turn, 1)]

    monkeypatch.setattr(GateContext, "stored", timed)
    project.commit(features=[makes("A"), feature("B")])
    cast = Cast({"developer A": builds("A"), "tester": tester, "developer B": STOP})
    cast.run(project, flow="tested", check="true", on=lambda view, _: view.features["A"].done and landed.set())
    assert "which takes about 10 minutes" in next(seen.last for seen in cast.asked("developer") if seen.feature == "B")
