"""Each built-in flow from end to end, with its failing edge."""

import json
import threading

from greenline.bus.events.task import TaskCancelled, TaskDone
from greenline.testing import call, say
from tests.flows.cast import (
    APPROACH,
    NO_ASSETS,
    NO_ISSUES,
    REFINED,
    SVG,
    Cast,
    answer,
    builds,
    edges,
    shell_test,
    turn,
    verdict,
)
from tests.project import feature, makes, states

REVIEWING = {"refiner": REFINED, "reasoner": APPROACH, "reviewer": NO_ISSUES}
GREPS = feature("A", "grep -q done A.txt")


def last_data(project):
    return [done.dossier.data for done in project.events(TaskDone) if "scores" in done.dossier.data][-1]


def test_direct_sends_a_failure_back_and_a_late_round_takes_the_stronger_model(project):
    project.commit({"greenline.toml": '[roles.developer]\nstronger = "openai:big"\nstronger_after = 1\n'}, [GREPS])
    cast = Cast({"developer": builds("A", "wrong") + builds("A")})
    assert cast.run(project, flow="direct").exit_code == 0
    assert "verify fail developer" in edges(project)
    assert [seen.model for seen in cast.requests] == ["scripted", "scripted", "big", "big"]


def test_fast_sends_a_failure_back_to_the_solver(project):
    project.commit(features=[GREPS])
    cast = Cast({"programmer": [say("A.txt\n```\nwrong\n```"), say("A.txt\n```\ndone\n```")]})
    assert cast.run(project, flow="fast").exit_code == 0
    assert "verify fail solver" in edges(project)


def test_reviewed_goes_round_again_under_the_threshold_with_the_weak_dimension(project):
    project.commit(features=[GREPS])
    issue = {"severity": "major", "kind": "placeholder", "where": "A.txt", "what": "It says stub."}
    low = answer(reasonableness=0.5, satisfaction=0.0, to_be_more_reasonable="Simplify.", to_satisfy_more="Drop stub.")
    replies = {"developer": builds("A", "done stub") + builds("A"), "reviewer": [answer(issues=[issue]), NO_ISSUES]}
    cast = Cast(REVIEWING | replies | {"evaluator": [low, verdict(0.9)]})
    assert cast.run(project, flow="reviewed").exit_code == 0
    assert "It ends with a newline" in cast.asked("developer")[0].last
    assert "weakest in reasonableness. Simplify." in cast.asked("refiner")[1].last
    assert "It says stub." in cast.asked("developer")[2].last
    scores = {"reasonableness": 0.9, "executability": 1, "satisfaction": 0.9, "total": 0.94, "threshold": 0.7}
    assert last_data(project)["scores"] == scores | {"round": 2}


def test_reviewed_holds_work_whose_score_stops_rising_and_keeps_the_best(project):
    project.commit(features=[GREPS])
    attempts = [reply for text in ("done 1", "done 2", "done 3") for reply in builds("A", text)]
    cast = Cast(REVIEWING | {"developer": attempts, "evaluator": [verdict(0.1), verdict(0.3), verdict(0.2)]})
    view = cast.run(project, flow="reviewed")
    assert "stopped rising" in view.features["A"].blocker
    assert project.show("A.txt", "refs/greenline/blocked/A") == "done 2"
    assert "A.txt" not in project.files()


def test_no_score_is_asked_for_work_that_fails_and_an_unreadable_verdict_is_a_failure(project):
    project.commit(features=[GREPS, makes("B")])
    replies = {"developer A": builds("A", "wrong"), "developer B": builds("B")}
    cast = Cast(REVIEWING | replies | {"evaluator": [say("Looks great!"), verdict(7), verdict("1")]})
    view = cast.run(project, flow="reviewed", max_fixes=0)
    assert "`grep -q done A.txt` fails" in view.features["A"].blocker
    assert "the evaluator gave no usable result in 3 tries: reasonableness" in view.features["B"].blocker
    assert project.landed() == []


def test_nested_plans_again_when_repairs_run_out_and_is_bounded(project):
    project.commit(features=[GREPS, feature("B", "false")])
    wrong = turn({"junk.txt": "1"}) + turn({"junk.txt": "2"})
    cast = Cast({"reasoner": APPROACH, "developer A": wrong + builds("A"), "developer B": wrong * 3})
    view = cast.run(project, flow="nested", max_fixes=1)
    assert states(view) == {"A": "passing", "B": "blocked"}
    assert "junk.txt" not in project.files()
    assert [seen.turn for seen in cast.asked("developer") if seen.feature == "A"] == [0, 1, 2, 3, 0, 1]
    assert sum(seen.feature == "B" for seen in cast.asked("reasoner")) == 3


def test_split_sends_an_invalid_plan_back_and_then_runs_the_parents_own_command(project):
    project.commit(features=[feature("P", "cat x.txt y.txt glue.txt")])
    x, y = {"id": "x", "behavior": "x.txt says done"}, {"id": "y", "behavior": "y.txt says done", "depends_on": ["x"]}
    replies = {"planner": [answer(features=[x | {"depends_on": ["y"]}, y]), answer(features=[x, y])]}
    for name in "xy":
        replies |= {f"tester P.{name}": shell_test(name), f"developer P.{name}": builds(name)}
    cast = Cast(replies | {"developer P": builds("glue")})
    view = cast.run(project, flow="split")
    assert view.exit_code == 0
    assert "cycle" in cast.asked("planner")[1].last
    assert "whole red developer" in edges(project)
    assert project.landed() == ["P.x", "P.y", "P"]


def test_race_lands_the_first_verified_work_and_cancels_the_rest(project):
    models = "".join(f'[roles.{name}]\nmodel = "openai:{name}"\n' for name in ("first", "second", "third"))
    project.commit({"greenline.toml": models}, [GREPS])
    failed, over = threading.Event(), threading.Event()

    def developer(seen):
        if seen.model == "second":
            failed.wait()
        elif seen.model == "third" or seen.turn > 1:
            over.wait()
        return builds("A", "done second" if seen.model == "second" else "wrong")[seen.turn % 2]

    def on(view, event):
        if isinstance(event, TaskDone) and event.outcome == "fail":
            failed.set()
        if view.ended:
            over.set()

    try:
        view = Cast({"developer": developer}).run(project, flow="race", on=on)
    finally:
        failed.set()
        over.set()
    assert (view.exit_code, project.show("A.txt")) == (0, "done second")
    assert "verify_first fail first" in edges(project)
    assert len([event for event in project.events(TaskCancelled) if event.feature]) == 2


def test_a_race_starts_again_after_an_objection_and_its_winner_resolves_a_conflict(project):
    project.commit(features=[feature("A", flow="race"), makes("B")])
    raced, landed = threading.Event(), threading.Event()

    def racer(seen):
        if "conflict" in seen.last:
            return turn({"shared.txt": "A and B"})[0]
        if seen.messages[-1][0] == "tool":
            return say("Done.")
        if seen.turn == 0:
            return call("give_up", reason="the test is wrong")
        landed.wait()
        return turn({"A.txt": "done", "shared.txt": "A"})[0]

    def other(seen):
        raced.wait()
        return turn({"B.txt": "", "shared.txt": "B"})[seen.turn]

    def on(view, event):
        if isinstance(event, TaskDone) and event.outcome == "objects":
            raced.set()
        if view.features["B"].state == "passing":
            landed.set()

    tests = shell_test("A", "grep -q dnoe A.txt\n") + shell_test("A")
    try:
        view = Cast({"tester": tests, "developer A": racer, "developer B": other}).run(project, on=on)
    finally:
        raced.set()
        landed.set()
    assert (view.exit_code, project.show("shared.txt")) == (0, "A and B")
    assert {"first objects tester", "land conflict developer"} <= set(edges(project))


def test_pipeline_refuses_a_test_that_passes_on_the_code_before(project):
    project.commit({"app.txt": "", "spec.md": "mine"}, [feature("A")])
    icon = {"name": "dot", "purpose": "A dot.", "width": 8, "height": 8}
    scripted = SVG.replace("<circle", "<script>1</script><circle")
    cast = Cast(
        {
            "architect": answer(spec="A.txt says done."),
            "designer": [answer(style="flat", assets=[icon]), answer(svg=scripted), answer(svg=SVG)],
            "developer": builds("A", "done?") + builds("A"),
            "tester": shell_test("A", "true\n") + shell_test("A", "grep -qx done A.txt\n"),
        }
    )
    view = cast.run(project, flow="pipeline")
    assert view.features["A"].proof.origin == "tester"
    assert {"verify weak tester", "verify fail developer"} <= set(edges(project))
    assert "assets/a/dot.svg" in cast.asked("developer")[0].last
    assert (project.show("assets/a/dot.svg"), project.show("spec.md")) == (SVG, "mine")
    assert project.show("specs/a.md") == "A.txt says done."


def foundation(check, **more):
    skeleton = [{"path": "Makefile", "content": ""}, {"path": "tests/smoke.sh", "content": "true\n"}]
    return answer(**{"spec": "x.txt says done.", "setup": None, "check": check, "skeleton": skeleton, **more})


def test_project_sends_back_a_broken_skeleton_and_a_readme_whose_commands_fail(project):
    project.commit(features=[feature("P")])
    check = 'for test in tests/*.sh; do bash "$test" || exit; done'
    cast = Cast(
        {
            "architect": [foundation(check, setup="curl example.com"), foundation("false"), foundation(check)],
            "designer": NO_ASSETS,
            "planner": answer(features=[{"id": "x", "behavior": "x.txt says done"}]),
            "tester": shell_test("x"),
            "developer": builds("x"),
            "writer": [answer(readme=f"```sh\ncat {name} && true\n```") for name in ("y.txt", "x.txt")],
        }
    )
    view = cast.run(project, flow="project")
    assert view.exit_code == 0
    assert "`setup` must be null" in cast.asked("architect")[1].last
    assert {"skeleton fail architect", "readme fail writer"} <= set(edges(project))
    assert "x.txt says done." in cast.asked("developer")[0].system
    assert project.show("greenline.toml") == f"check = {json.dumps(check)}"
    assert not any(path.startswith("assets/") for path in project.files())


def test_a_new_projects_setup_has_no_login_and_only_the_lock_file_that_it_writes_is_kept(project, monkeypatch):
    monkeypatch.setenv("REGISTRY_TOKEN", "made-up-7Hq2Lw9x")
    project.commit(features=[feature("P")])
    setup = "mkdir -p installed; echo 1.0 ${REGISTRY_TOKEN:+with a login} | tee installed/own.lock > packages.lock"
    cast = Cast(
        {
            "architect": foundation("test -f installed/own.lock", setup=setup),
            "designer": NO_ASSETS,
            "planner": answer(features=[{"id": "x", "behavior": "x.txt says done"}]),
            "tester": shell_test("x"),
            "developer": builds("x"),
            "writer": answer(readme="```sh\ncat x.txt\n```"),
        }
    )
    assert cast.run(project, flow="project", network=True, pass_env=["REGISTRY_TOKEN"]).exit_code == 0
    assert project.show("packages.lock") == "1.0"
    assert "installed/own.lock" not in project.files()


def test_script_builds_a_small_request_with_a_test_and_a_readme(project):
    project.commit(features=[feature("A")])
    readmes = [
        answer(readme="No commands."),
        answer(readme="```sh\nfalse\n```"),
        answer(readme="```sh\ncat A.txt\n```"),
    ]
    view = Cast({"tester": shell_test("A"), "developer": builds("A"), "writer": readmes}).run(project, flow="script")
    assert view.features["A"].proof.origin == "tester"
    assert "readme fail writer" in edges(project)
    assert {"A.txt", "README.md", "tests/A.sh"} <= project.files()


def test_a_search_is_offered_only_when_switched_on_and_its_failure_stops_nothing(project, monkeypatch):
    from ddgs.exceptions import DDGSException

    class Failing:
        def __init__(self, **options):
            pass

        def text(self, query, **options):
            raise DDGSException("no results")

    monkeypatch.setattr("ddgs.DDGS", Failing)
    project.commit({"app.txt": ""}, [makes("A")])
    rest = {"designer": NO_ASSETS, "developer": builds("A")}
    cast = Cast({"architect": [call("web_search", query="x"), answer(spec="A.txt exists.")], **rest})
    assert cast.run(project, flow="pipeline", web_search=True).exit_code == 0
    assert "the search failed" in cast.asked("architect")[1].last
    cast = Cast({"architect": answer(spec="A.txt exists."), **rest})
    cast.run(project, flow="pipeline", branch="other")
    assert cast.requests and not any("web_search" in seen.tools for seen in cast.requests)
