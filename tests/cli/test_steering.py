"""status, log and the commands that steer, on a stopped batch and on one that runs in another terminal."""

import asyncio
import json
import re
import shlex
from functools import partial

import pytest

from greenline.bus.events.task import TaskStarted
from greenline.features.feature import LIST_PATH
from greenline.testing import StandIn, by_feature, call, say
from tests.gate.proof import halves
from tests.project import BRANCH, TOUCH, feature, makes, shell_agent, states, writes


def listed_states(project):
    return {entry["id"]: entry["state"] for entry in json.loads(project.cli("status", "--json").stdout)["features"]}


async def started(project, name, **settings):
    """A run in the background, once a developer works on `name`."""
    begun = asyncio.Event()

    def on(view, event):
        if isinstance(event, TaskStarted) and event.feature == name and event.worker.startswith("developer"):
            begun.set()

    run = asyncio.create_task(project.start(on, **settings))
    await asyncio.wait([run, asyncio.create_task(begun.wait())], return_when=asyncio.FIRST_COMPLETED)
    assert not run.done(), run.result()
    return run


def interrupt(project, name, **settings):
    async def scenario():
        run = await started(project, name, **settings)
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(scenario())


def test_work_that_waits_for_several_reasons_gives_each_a_line(project):
    project.commit(halves.FILES, [makes("A")])
    code = halves.BROKEN.replace("// 2", "// 4")
    work = {"calc.py": code, halves.PATH: halves.TESTS.replace("8)", "12)").replace(", 2)", ", 1)")}
    project.run(agent_cmd=f"{TOUCH}\n{writes(work)}", check=halves.CHECK, max_fixes=0)
    said = project.cli("status").stdout
    assert "  A  A works\n     waits for your approval:\n" in said
    assert re.findall(r"! tests/test_calc.py: (\w+) was changed", said) == ["test_half", "test_double"]


def test_status_before_any_run_shows_the_list_and_believes_no_claim(project):
    project.commit(features=[makes("A"), makes("B", state="passing")])
    shown = json.loads(project.cli("status", "--json").stdout)
    assert (shown["branch"], shown["head"]) == (BRANCH, None)
    assert [entry["state"] for entry in shown["features"]] == ["not_started", "not_started"]
    assert not (project.root / ".git/greenline").exists()


def test_status_in_a_clone_shows_the_branchs_record(project, tmp_path):
    project.commit(features=[makes("A")]).run(agent_cmd=TOUCH)
    project.git("clone", "-q", ".", tmp_path / "clone")
    project.git("-C", tmp_path / "clone", "branch", BRANCH, f"origin/{BRANCH}")
    assert "passing     A" in project.cli("status", "--repo", tmp_path / "clone").stdout


def test_a_blocked_feature_is_shown_retried_and_then_lands(project):
    project.commit(features=[makes("A"), makes("B")])
    view = project.run(agent_cmd=shell_agent(A=TOUCH), max_fixes=0)
    assert json.loads(project.cli("status", "--json").stdout) == view.summary()
    assert "  B  B works\n     is blocked: " in project.cli("status").stdout
    for words, fault in [
        (("retry", "A"), "A is passing"),
        (("retry", "B", "b"), "did you mean B?"),
        (("cancel",), "has ended"),
    ]:
        refused = project.cli(*words)
        assert refused.returncode == 2
        assert fault in refused.stderr
    assert listed_states(project)["B"] == "blocked"
    assert "greenline run" in project.cli("retry").stdout
    assert listed_states(project)["B"] == "not_started"
    assert project.run(agent_cmd=TOUCH).exit_code == 0


def test_log_tells_the_conversation_and_verdicts_as_text_even_after_a_later_batch(project):
    project.commit(features=[feature("A", "echo looked-for-it; test -f A.txt")])
    replies = [
        call("execute_code", command=r"printf '\033]0;title\007%s' $((6 * 7))")
        + call("write_file", path="x", content=""),
        say("Done \x1b[2J."),
        call("write_file", path="A.txt", content="one\ntwo\n"),
    ]
    with StandIn(by_feature({"A": replies})) as stand_in:
        project.run_with(stand_in, flow="direct")
        project.run_with(stand_in, flow="direct")
    told = project.cli("log", "A").stdout
    assert "\x1b" not in told
    at = 0
    for words in [
        "A works",
        "-> execute_code",
        "42",
        r"Done \x1b[2J",
        "looked-for-it",
        "=> fail",
        "round 2",
        "passing",
    ]:
        at = told.index(words, at)


def test_log_check_shows_why_the_base_was_refused(project):
    project.commit(features=[makes("A")]).run(agent_cmd=TOUCH, check="echo $((6 * 7)) broken; false")
    assert "42 broken" in project.cli("log", "--check").stdout
    assert "refused" in project.cli("log").stdout


def test_a_run_in_another_terminal_is_scaled_and_cancelled(project):
    project.commit(features=[makes("A", priority=1), makes("B", priority=2)])

    async def scenario():
        run = await started(project, "A", agent_cmd=shell_agent(A="sleep 600", B=TOUCH), workers=1)
        assert ": running" in (await asyncio.to_thread(project.cli, "status")).stdout
        landed = asyncio.Event()
        project.recorder.on = lambda view, event: view.features["B"].state == "passing" and landed.set()
        await asyncio.to_thread(project.cli, "scale", 2)
        await landed.wait()
        await asyncio.to_thread(project.cli, "cancel", "A")
        return await run

    assert states(asyncio.run(scenario())) == {"A": "not_started", "B": "passing"}


def test_cancelling_a_stopped_batch_ends_it_and_the_next_run_starts_afresh(project):
    interrupt(project.commit(features=[makes("A")]), "A", agent_cmd="sleep 600")
    assert ": interrupted" in project.cli("status").stdout
    assert project.cli("cancel").returncode == 0
    assert listed_states(project) == {"A": "not_started"}
    assert project.run(agent_cmd=TOUCH).exit_code == 0


@pytest.mark.parametrize("name", ["status", "log", "retry"])
def test_a_quick_command_loads_neither_ray_nor_an_sdk(project, name):
    project.commit(features=[makes("A")]).run(agent_cmd="true", max_fixes=0)
    imports = project.cli(name, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "greenline" in loaded
    assert not loaded & {"ray", "openai", "anthropic", "google", "fastapi", "httpx2", "redis", "genai_prices"}


def test_a_stopped_batchs_step_is_read_rejected_and_approved_with_an_edit(project, tmp_path):
    flow = """
        start = "reasoner"
        nodes.reasoner = { role = "reasoner", on.pass = "developer" }
        nodes.developer = { role = "developer", on.pass = "verify" }
        nodes.verify = { role = "verifier", do = "verify", on.pass = "land" }
        nodes.land = { role = "verifier", do = "land" }
    """
    project.commit({"flow.toml": flow}, [makes("A")])

    def script(seen):
        if seen.role == "reasoner":
            return say(json.dumps({"approach": f"Idea {seen.turn + 1}", "time": "O(1)", "space": "O(1)"}))
        return say("Done.") if seen.turn else call("write_file", path="A.txt", content="")

    with StandIn(script) as stand_in:
        run = partial(project.run_with, stand_in, flow="flow.toml", approve="reasoner,merge")
        assert run().exit_code == 3
        assert "Idea 1" in project.cli("log", "--waiting").stdout
        assert "needs a comment" in project.cli("reject", "A").stderr
        assert project.cli("reject", "A", "Think again").returncode == 0
        assert project.cli("approve").returncode == 2
        run()
        assert "Think again" in stand_in.requests[-1].last
        (tmp_path / "mine.md").write_text(project.cli("log", "A", "--draft").stdout.replace("Idea", "My own idea"))
        assert project.cli("approve", "--edit", tmp_path / "mine.md").returncode == 0
        run()
        assert "My own idea" in stand_in.requests[-1].messages[0][1]
        assert "no text to edit" in project.cli("approve", "--edit", tmp_path / "mine.md").stderr
        assert project.cli("approve", "A").returncode == 0
        assert run().exit_code == 0


@pytest.mark.parametrize("before", [None, [makes("Old")]], ids=["untracked", "edited"])
def test_the_advice_takes_the_branch_although_the_list_is_not_committed(project, before):
    project.commit({"README": ""}, before)
    project.write({LIST_PATH: json.dumps([makes("A")])})
    advice = project.cli("run", "--agent-cmd", TOUCH).stdout
    for line in re.findall(r"(?m)^ +(git .*)", advice):
        project.git(*shlex.split(line, comments=True)[1:])
    assert project.landed("HEAD") == ["A"]


def test_a_queued_order_stands_under_the_feature_that_has_landed(project):
    project.commit(features=[makes("A"), makes("B")]).run(agent_cmd=TOUCH)
    project.cli("revise", "A", "--comment", "Say hello")
    project.cli("drop", "B")
    said = project.cli("status").stdout
    orders = re.findall(r"(?m)^  (\w)  .*\n +→ (.*)", said)
    assert orders == [("A", "queued, to revise it"), ("B", "queued, to drop it")]
    assert "Not built" not in said
