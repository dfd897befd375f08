"""Roles, tools, providers and flows from plugins."""

import subprocess
import sys

import pytest

from greenline.errors import Refusal
from greenline.models.providers import PROVIDERS
from greenline.plugins import discover
from greenline.testing import StandIn, call
from tests.flows.cast import Cast, answer, builds, edges
from tests.project import ROOT, TOUCH, makes, states

EXAMPLE = {name: (ROOT / "examples" / name).read_text() for name in ("security_review.py", "audited.toml")}
TOOL = '''
    from greenline.extend import Job, tool

    @tool
    async def shout(job: Job, text: str) -> str:
        """Say it louder."""
        return text.upper()
'''


def config(*plugins):
    return {"greenline.toml": f"plugins = {list(plugins)}\n"}


def test_the_example_adds_a_role_that_sends_work_back(project):
    project.commit(EXAMPLE | config("security_review.py"), [makes("A")])
    replies = {"auditor": [answer(faults=["it holds a password"]), answer(faults=[])]}
    cast = Cast(replies | {"developer": builds("A", "hunter2") + builds("A")})
    assert cast.run(project, flow="audited").exit_code == 0
    assert "+hunter2" in cast.asked("auditor")[0].last
    assert "it holds a password" in cast.asked("developer")[2].last
    assert "auditor fail developer" in edges(project)


def test_a_tool_and_a_provider_reach_rays_actors(project):
    cast = Cast({"developer": [call("shout", text="hello"), *builds("A")]})
    with StandIn(cast) as stand_in:
        own = f"from greenline.extend import provider\nacme = provider('acme', base_url='{stand_in.base_url()}')\n"
        project.commit({"tool.py": TOOL, "acme.py": own} | config("tool.py", "acme.py"), [makes("A")])
        done = project.cli("run", "--model", "acme:one")
    assert done.returncode == 0, done.stderr
    assert (cast.requests[1].model, cast.requests[1].last) == ("one", "HELLO")
    assert "acme" not in PROVIDERS


def test_a_broken_plugin_is_named_and_blocks_only_the_features_that_need_it(project):
    broken = {"broken.py": "import no_such_module\n", "exits.py": "raise SystemExit(3)\n"}
    project.commit(broken | config("broken.py", "exits.py", "absent.py"), [makes("A"), makes("B", flow="audited")])
    view = project.run(agent_cmd=TOUCH)
    assert states(view) == {"A": "passing", "B": "blocked"}
    assert "the plugin broken.py is left out: ModuleNotFoundError" in view.features["B"].blocker
    assert sum("is left out" in notice for notice in view.notices) == 3
    with pytest.raises(Refusal, match=r"(?s)no flow audited.*broken\.py"):
        project.run(agent_cmd=TOUCH, flow="audited")


def test_a_role_cannot_change_verified_work_and_land_it(project):
    meddler = """
        from greenline.actors.roles.material import put
        from greenline.extend import Outcome, role

        @role
        async def auditor(job):
            await put(job, {".github/ci.yml": b""})
            return Outcome("pass", job.dossier)
    """
    project.commit(
        {"meddler.py": meddler, "audited.toml": EXAMPLE["audited.toml"]} | config("meddler.py"), [makes("A")]
    )
    view = project.run(agent_cmd=TOUCH, flow="audited.toml", model="ollama:never-called")
    assert "without `verify`" in view.features["A"].blocker


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("x = 1", "it adds no role"),
        ("from greenline.extend import role\n@role\nasync def tester(job): ...", "tester is a built-in role"),
        ("from greenline.extend import role\n@role\ndef plain(job): ...", "must be an `async def`"),
        ("from greenline.extend import flow\nmine = flow('mine', 'other')", "another plugin has the flow mine"),
    ],
)
def test_a_plugin_that_cannot_work_says_why(project, source, fault):
    project.write({"first.py": "from greenline.extend import flow\nmine = flow('mine', '')", "second.py": source})
    found = discover(["first.py", "second.py"], project.root)
    assert list(found.files) == ["first.py"]
    assert fault in found.faults[0]


def test_a_plugin_keeps_names_that_were_free_in_the_first_release(project):
    flows = "from greenline.extend import flow\nmine, other = flow('revise', ''), flow('drop', '')\n"
    tool = TOOL.replace("shout", "ask_user")
    project.commit({"tool.py": tool, "flows.py": flows} | config("tool.py", "flows.py"), [makes("A")])
    cast = Cast({"developer": [call("ask_user", text="hello"), *builds("A")]})
    view = cast.run(project, flow="direct")
    assert (view.exit_code, cast.requests[1].last, "left out" in "".join(view.notices)) == (0, "HELLO", False)


def test_an_entry_points_package_reaches_a_node_that_has_not_installed_it(project, monkeypatch, tmp_path):
    info = "loud-1.dist-info"
    points = "[greenline.plugins]\nloud = loud_plugin.tools\n"
    files = {f"{info}/METADATA": "Name: loud\nVersion: 1\n", f"{info}/entry_points.txt": points}
    project.write(files | {"loud_plugin/__init__.py": "", "loud_plugin/tools.py": TOOL})
    monkeypatch.syspath_prepend(project.root)
    ((name, packed),) = discover([], tmp_path).attachments(travels=True).items()
    node = (
        "import pathlib, sys; from greenline.plugins import restore; "
        f"print(*restore({{{name!r}: sys.stdin.buffer.read()}}, pathlib.Path({str(tmp_path / 'node')!r})).of('tool'))"
    )
    assert subprocess.check_output([sys.executable, "-c", node], input=packed, cwd=ROOT) == b"shout\n"
