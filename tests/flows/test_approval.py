"""Steps that wait for a person. Each `run` here is a restart, which the wait must survive."""

import asyncio
import os
import pty
import re

import pytest

from greenline.client.run import opened
from greenline.client.steering import describe
from greenline.git.repository import Repository
from greenline.testing import StandIn
from tests.flows.cast import NO_ASSETS, Cast, answer, builds, shell_test, steer
from tests.project import BRANCH, TOUCH, feature, makes, states


def waiting(project):
    async def read():
        async with opened(Repository(project.root), BRANCH) as (bus, view):
            (task,) = view.approvals
            return await describe(view, bus, task)

    return asyncio.run(read())


def test_a_test_is_rejected_then_edited_and_an_edit_is_confirmed_like_the_testers_own(project):
    project.commit(features=[feature("A", priority=1), makes("B")])
    tests = shell_test("A", "test -f A.txt\n") + shell_test("A")
    cast = Cast({"tester": tests, "developer A": builds("A"), "developer B": builds("B")})

    def run():
        return cast.run(project, approve="tests", workers=1)

    view = run()
    assert (view.exit_code, states(view)) == (3, {"A": "active", "B": "passing"})
    assert waiting(project).editable == "test -f A.txt\n"
    steer(project, "A", "reject", comment="look inside the file")
    run()
    assert "look inside the file" in cast.asked("tester")[2].last
    steer(project, "A", "approve", edit="true\n")
    run()
    assert "must fail before" in waiting(project).text
    steer(project, "A", "approve", edit="grep -qx done A.txt\n")
    assert run().exit_code == 0
    assert project.show("tests/A.sh") == "grep -qx done A.txt"
    assert "look inside the file" in cast.asked("developer")[-1].messages[0][1]


def test_a_spec_and_a_plan_are_edited_and_an_invalid_edit_comes_back(project):
    project.commit(features=[feature("P", flow="project")])
    skeleton = [{"path": "app.txt", "content": ""}]
    cast = Cast(
        {
            "architect": [answer(spec="First.", setup="touch /tmp/ready", check="true", skeleton=skeleton)],
            "designer": NO_ASSETS,
            "planner": [answer(features=[{"id": "x", "behavior": "x works"}])],
            "tester": shell_test("y"),
            "developer": builds("y"),
            "writer": answer(readme="```sh\ncat y.txt\n```"),
        }
    )

    def run():
        return cast.run(project, approve="spec,plan")

    run()
    assert "The setup will be: touch /tmp/ready" in waiting(project).text
    steer(project, "P", "approve", edit="Second.")
    run()
    assert "Second." in cast.asked("planner")[0].last
    plan = waiting(project).editable
    steer(project, "P", "approve", edit="not a plan")
    run()
    assert "your edit cannot be used" in waiting(project).text
    steer(project, "P", "approve", edit=plan.replace('"x', '"y'))
    view = run()
    assert states(view) == {"P": "passing", "P.y": "passing"}
    assert (project.show("spec.md"), view.settings.setup) == ("Second.", "touch /tmp/ready")


def test_asking_for_a_step_that_never_comes_is_noted(project):
    view = project.commit(features=[makes("A")]).run(agent_cmd=TOUCH, approve="plan")
    assert any("has the step plan" in notice for notice in view.notices)


@pytest.mark.slow
def test_the_terminal_shows_each_step_and_takes_an_edit_a_rejection_and_an_approval(project):
    project.commit(features=[feature("A")])
    cast = Cast({"tester": shell_test("A"), "developer": builds("A", "done first\n") + builds("A", "done second\n")})
    ours, theirs = pty.openpty()
    shown = b""

    def reply(question, line):
        nonlocal shown
        start = len(shown)
        while not re.search(question, shown[start:], re.S):
            shown += os.read(ours, 4096)
        os.write(ours, line)

    with StandIn(cast) as stand_in:
        flags = ("--approve", "tests,merge", "--model", "openai:scripted", "--base-url", stand_in.base_url())
        editor = {"VISUAL": "echo '# mine' >>"}
        with project.spawn("run", *flags, env=editor, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            try:
                reply(rb"A: tests.*\[e\]dit.*\? ", b"e\n")
                reply(rb"A: merge.*\+done first.*\? ", b"r\n")
                reply(rb"What should change\? ", b"say second\n")
                reply(rb"\+done second.*\? ", b"a\n")
                reply(rb"1 of 1 passing.*git merge.*in all", b"")
                assert process.wait() == 0
            finally:
                process.terminate()
                os.close(ours)
    assert "say second" in cast.asked("developer")[2].last
    assert project.show("tests/A.sh").endswith("# mine")
