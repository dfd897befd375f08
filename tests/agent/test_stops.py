"""What a limit, a failure, a question or a change of developer leaves of a turn."""

import asyncio
import time

import pytest

from greenline.bus.events.batch import Notice, Paused, Steered
from greenline.bus.events.task import Stepped, TaskDone
from greenline.testing import StandIn, by_feature, call, fail, say
from tests.agent.test_outside import claude_says, codex_counts, codex_says, install, prints  # noqa: F401
from tests.project import TOUCH, feature, makes, shell_agent, states


class Killed(Exception):
    pass


def last_turn(project):
    return [done for done in project.events(TaskDone) if done.feature][-1]


def run_until_saved(project, **settings):
    def on(view, event):
        if isinstance(event, Stepped) and event.work.commit != view.head.commit:
            raise Killed

    with pytest.raises((Killed, ExceptionGroup)):
        project.run(on=on, **settings)


def test_a_program_that_fails_and_changes_nothing_is_blocked_with_its_last_words(project):
    view = project.commit(features=[makes("A")]).run(agent_cmd=r"printf '\e[31mno such model\e[0m'; exit 1")
    assert "(exit 1) and changed nothing. Its last words: no such model" in view.features["A"].blocker
    assert len([step for step in project.events(Stepped) if step.what == "program"]) == 2
    assert last_turn(project).dossier.attempt == 0


def test_exit_75_pauses_until_the_named_time_and_uses_no_round(project):
    script = "test -f half && mv half A.txt || { touch half; echo Try again in 2 hours; exit 75; }"
    paused = project.commit(features=[makes("A")]).run(agent_cmd=script, max_fixes=0).paused
    assert paused.cause == "quota" and paused.until == pytest.approx(time.time() + 7200, abs=120)
    assert states(project.run(agent_cmd=script, max_fixes=0)) == {"A": "passing"}


def test_a_pause_waits_for_the_programs_at_work_and_starts_no_other(project, tmp_path):
    (shared := tmp_path / "shared").mkdir()

    def on(view, event):
        if isinstance(event, Notice) and "will pause" in event.text:
            (shared / "limit").touch()

    agent = shell_agent(
        A=f"until test -f {shared}/B; do sleep 0.05; done; exit 75",
        B=f"touch {shared}/B; until test -f {shared}/limit; do sleep 0.05; done; {TOUCH}",
        C=TOUCH,
    )
    project.commit(features=[makes("A"), makes("B"), makes("C", depends_on=["B"])])
    view = project.run(on=on, agent_cmd=agent, caches=[str(shared)])
    assert states(view) == {"A": "active", "B": "passing", "C": "active"}
    assert {step.feature for step in project.events(Stepped)} == {"A", "B"} and len(project.events(Paused)) == 1


def test_a_killed_run_keeps_a_programs_files_and_tells_it_so(project):
    run_until_saved(project.commit(features=[makes("A")]), agent_cmd="touch half; sleep 600")
    assert states(project.run(agent_cmd="grep -q interrupted && mv half A.txt", max_fixes=0)) == {"A": "passing"}


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_killed_run_keeps_a_programs_session(project, install, name):  # noqa: F811
    begun, ended = ("", claude_says()) if name == "claude" else (codex_says(), codex_says(codex_counts()))
    starts = install(name, prints(begun, "touch half; sleep 600"), prints(ended, "mv half A.txt"))
    run_until_saved(project.commit(features=[makes("A")]), agent=name)
    assert states(project.run(agent=name, max_fixes=0)) == {"A": "passing"}
    session = starts()[0].split("--session-id ")[1].split()[0] if name == "claude" else "s-1"
    assert f"resume {session}" in starts()[1] and "You were interrupted" in starts()[1]


def test_a_cancelled_programs_last_files_are_saved(project, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    agent = shell_agent(A=f"touch half {shared}/A; sleep 600", B=f"until test -f {shared}/B; do sleep 0.05; done")
    project.commit(features=[makes("A"), makes("B")])

    def on(view, event):
        if isinstance(event, Stepped) and event.feature == "A" and event.work.commit != view.head.commit:
            (shared / "B").touch()

    async def run():
        running = asyncio.create_task(project.start(on, agent_cmd=agent, caches=[str(shared)], max_fixes=0))
        while not (shared / "A").exists():
            await asyncio.sleep(0.01)
        await project.publish(lambda batch: Steered(batch=batch, action="cancel", feature="A"))
        return await running

    assert states(asyncio.run(run()))["A"] == "not_started" and (shared / "B").exists()


def test_a_turn_paused_on_a_model_goes_on_with_a_program_and_back_from_its_files(project):
    project.commit(features=[makes("A")])
    with StandIn(by_feature({"A": [call("write_file", path="one", content=""), fail("quota")]})) as stand_in:
        assert project.run_with(stand_in, flow="direct").paused.cause == "quota"
    assert project.run(agent_cmd="mv one two; exit 75", flow="direct").paused.cause == "quota"
    with StandIn(by_feature({"A": [call("execute_code", command="mv two A.txt"), fail("quota")]})) as stand_in:
        assert project.run_with(stand_in, flow="direct").paused.cause == "quota"
        assert "You were interrupted" in stand_in.requests[0].last
    with StandIn(lambda seen: say("Done.")) as stand_in:
        assert states(project.run_with(stand_in, flow="direct", max_fixes=0)) == {"A": "passing"}
    assert [seen.turn for seen in stand_in.requests] == [1]


@pytest.mark.parametrize(("flow", "role"), [("direct", "developer"), ("split", "planner")])
def test_a_question_ends_the_step_with_its_conversation_and_uses_no_round(project, flow, role):
    project.commit(features=[feature("A", "test -f A.txt")])
    with StandIn(lambda seen: call("ask_user", question="Cents or euros?")) as stand_in:
        project.run_with(stand_in, flow=flow)
    done = last_turn(project)
    assert (done.outcome, done.summary, done.dossier.needs) == ("waits", "Cents or euros?", "answer")
    assert done.dossier.attempt == 0 and role in done.dossier.threads and len(stand_in.requests) == 1


def test_a_program_asks_through_a_file(project):
    project.commit(features=[makes("A")]).run(agent_cmd='touch half; echo "Which?" > "$GREENLINE_QUESTION_FILE"')
    done = last_turn(project)
    assert (done.outcome, done.summary, done.dossier.needs, done.dossier.attempt) == ("waits", "Which?", "answer", 0)
    assert done.dossier.work != done.dossier.base


def test_an_answer_goes_on_in_the_same_conversation_in_a_later_batch(project):
    project.commit(features=[makes("A")])
    replies = [call("ask_user", question="Cents or euros?"), call("write_file", path="A.txt", content="")]
    with StandIn(by_feature({"A": replies})) as stand_in:
        assert project.run_with(stand_in, flow="direct", max_fixes=0).features["A"].needs == "answer"
        project.cli("retry", "A", "--comment", "Use cents.")
        assert states(project.run_with(stand_in, flow="direct", max_fixes=0)) == {"A": "passing"}
    assert [seen.turn for seen in stand_in.requests] == [0, 1, 2]
    assert "Use cents." in stand_in.requests[1].last
