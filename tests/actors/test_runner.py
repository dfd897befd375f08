"""On a cluster, any node takes the verifier's runs."""

from greenline.bus.events.fleet import Assigned
from greenline.bus.events.gate import Ran, RunEnded, RunWanted
from greenline.bus.events.task import Busy
from tests.actors.mortal import Mortal
from tests.project import TOUCH, feature, makes, states


def meeting(tmp_path, count):
    """A command that ends only once `count` of its kind are running."""
    (tmp_path / "met").mkdir()
    return f"mktemp -p {tmp_path}/met; until [ $(ls {tmp_path}/met | wc -l) -ge {count} ]; do sleep 0.05; done"


def test_one_machine_starts_no_runner(project):
    assert (fleet := Mortal()).run(project.commit(features=[makes("A")]), agent_cmd=TOUCH).exit_code == 0
    assert "runner" not in {post.kind for post in fleet.posts} and not project.events(RunWanted)


def test_each_node_runs_as_many_as_it_has_processors_and_the_demand_is_stated(project, tmp_path):
    fleet, meet = Mortal(["a", "b"]), meeting(tmp_path, 5)
    fleet.site.processors = {"a": 2, "b": 3}
    listed = [feature(name, f"{meet}; echo {name}", state="passing") for name in "ABCDEFG"]
    slots = {}

    async def director():
        await fleet.until(lambda: len(fleet.of("runner")) == 2)
        async for entry in fleet.bus.replay([Assigned]):
            slots[entry.event.worker] = entry.event.run_slots or entry.event.slots

    # Tests that report are never run in one sandbox, so each is a run of its own.
    proof = {"kind": "tests", "command": ""}
    listed = [each | {"evidence": "0: ok", "proof": proof | {"command": each["verification"]}} for each in listed]
    view = fleet.run(project.commit(features=listed), director, agent_cmd=TOUCH, workers=1, caches=[f"{tmp_path}/met"])
    assert view.exit_code == 0
    assert {post.node: slots[post.name] for post in fleet.posts if post.kind == "runner"} == {"a": 2, "b": 3}
    assert [slots[post.name] for post in fleet.posts if post.kind == "verifier"] == [5]
    assert max(fleet.asked) >= 5


def test_runs_outlive_their_runner_and_not_their_verifier(project, tmp_path):
    fleet = Mortal(["a", "b"])
    held = feature("A", f"{meeting(tmp_path, 3)}; test -f A.txt")

    def running():
        return sum("mktemp" in busy.what and not busy.ended for busy in project.events(Busy))

    async def director():
        await fleet.until(lambda: running() == 1)
        fleet.kill("runner")
        await fleet.until(lambda: running() == 2)
        fleet.kill("verifier")

    view = fleet.run(project.commit(features=[held]), director, agent_cmd=TOUCH, caches=[f"{tmp_path}/met"])
    assert (states(view), view.progress["A"].attempt) == ({"A": "passing"}, 1)
    assert {wanted.run for wanted in project.events(RunWanted)} == {ended.run for ended in project.events(RunEnded)}
    assert [ended.result for ended in project.events(RunEnded)].count(None) == 1


def test_a_holdout_runs_on_any_node_and_only_its_verdict_comes_back(project, tmp_path):
    (tmp_path / "held").mkdir()
    (tmp_path / "held" / "held.sh").write_text("echo secret; test -f B.txt\n")
    project.commit(features=[makes(name, holdout="sh held.sh") for name in "AB"])
    view = Mortal(["a"]).run(project, agent_cmd=TOUCH, holdout_dir=str(tmp_path / "held"), max_fixes=0)
    assert states(view) == {"A": "blocked", "B": "passing"}
    assert {(ran.command, ran.output) for ran in project.events(Ran) if ran.purpose == "holdout"} == {("", None)}
