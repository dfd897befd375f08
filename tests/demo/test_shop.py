"""The web demo's shop, with real PostgreSQL and Chromium: the gate, its pictures, the browser tool and the preview."""

import asyncio
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
import tomllib
from urllib.request import urlopen

import psutil
import pytest

from greenline.bus.events.gate import Ran
from greenline.client.pictures import pictures_of
from greenline.client.run import opened
from greenline.demo import shop
from greenline.git.repository import Repository
from greenline.sandbox.reaper import descendants
from greenline.testing import StandIn, call, say
from tests.project import BRANCH, ROOT, need, states
from tests.workspace.helpers import need_sandbox, open_workspaces

# Each leaves the server's answers as they are, so no request would show it.
FAULTS = {
    "a script that throws": ("document.querySelector('main')", "document.querySelector('mian')"),
    "a module that does not load": ("./products.js", "./product.js"),
    "a handler that is never called": ("button.onclick", "button.onClick"),
    "a disabled button": ("textContent: 'Add'", "textContent: 'Add', disabled: true"),
    "a layer over the button": ("cart.innerHTML", "cart.style = 'position: fixed; inset: 0'; cart.innerHTML"),
    "a cart outside the window": ("cart.innerHTML", "cart.style = 'position: fixed; left: 200vw'; cart.innerHTML"),
    "a request to the wrong path": ("'/api/cart', {", "'/api/carts', {"),
    "a page that is not redrawn": ("    await show();\n", ""),
    "a cart that a reload forgets": ("}\nawait show();", "}"),
    "a total that is not a number": ("sum + item.cents", "sum + item.price"),
}


@pytest.fixture
def script(project):
    need_sandbox()
    need("chromium", "psql")
    files, script = shop.files_and_script()
    project.commit(files)
    return script


@pytest.fixture
def services(script, project):
    return tomllib.loads((project.root / "greenline.toml").read_text())["services"]


def pictures(project, feature):
    async def look():
        async with opened(Repository(project.root), BRANCH) as (bus, view):
            return await pictures_of(bus, view, feature)

    return asyncio.run(look())


def test_the_demo_lands_with_pictures_and_can_be_clicked_through(project, script):
    told = []
    with StandIn(lambda seen: told.append(seen) or script(seen)) as stand_in:
        assert states(project.run_with(stand_in, flaky_reruns=0)) == {"F01": "passing", "F02": "passing"}
    sent_back, browsed = (next(seen for seen in told if (seen.feature, seen.turn) == ("F01", turn)) for turn in (2, 3))
    assert len(sent_back.pictures) == 1 and "POST /api/carts" in sent_back.last  # the screenshot, and the app's log
    assert "failed request: POST http://127.0.0.1:5055/api/carts (404)" in browsed.last
    assert 'button "Add Sencha"' in browsed.last and "Total $0.00" in browsed.last

    shown = pictures(project, "F01")
    ((name, before, after),) = shown.pages
    assert name == "tests/test_cart.py::test_a_product_goes_into_the_cart"
    assert (after.width, after.height) == (640, 320) and before.data != after.data
    assert [side for side, _ in shown.traces] == ["before", "after"]

    with project.spawn("preview") as preview:
        try:
            address = next(found[0] for line in preview.stdout if (found := re.search(r"http\S+", line)))
            assert b"/api/cart'" in urlopen(f"{address}cart.js").read()
            assert json.load(urlopen(f"{address}api/cart")) == []
        finally:
            preview.send_signal(signal.SIGINT)
        assert "Traceback" not in preview.communicate()[1]


def test_ten_faults_that_only_a_browser_shows_are_each_refused(project, script):
    demo = tomllib.loads((ROOT / "greenline/demo/shop.toml").read_text())
    right = demo["replies"]["F01"][0]["content"].replace("/api/carts", "/api/cart")
    tries = [*(right.replace(old, new) for old, new in FAULTS.values()), right]
    assert len(set(tries)) == 11
    project.commit(features=json.loads(project.show(".agent/feature_list.json", "HEAD"))[:1])

    def developer(seen):
        return say("Add a cart") if seen.turn % 2 else call("write_file", path="static/cart.js", content=tries.pop(0))

    with StandIn(developer) as stand_in:
        view = project.run_with(stand_in, flaky_reruns=0, max_fixes=10)
    proofs = [ran for ran in project.events(Ran) if ran.purpose == "proof"]
    assert [bool(ran.exit_code) for ran in proofs] == [True] * 10 + [False]
    assert all(ran.shots and not ran.fault for ran in proofs)
    assert states(view) == {"F01": "passing"} and project.show("static/cart.js") == right.strip()


def test_four_copies_run_at_once_on_one_port_each_with_its_own_data(project, services):
    async def carts(spaces):
        all_up = asyncio.Barrier(len(spaces))

        async def cart(workspace, count):
            async with workspace.app() as app:
                await app.services.start()
                await app.session.run(f"psql -c 'insert into cart select 1 from generate_series(1, {count})'", 60)
                await all_up.wait()
                asked = "exec 3<>/dev/tcp/127.0.0.1/5055; printf 'GET /api/cart HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
                return (await app.session.run(asked, 60)).output.count("Assam")

        return await asyncio.gather(*(cart(each.workspace, count) for count, each in enumerate(spaces, 1)))

    with open_workspaces(project) as open_workspace:
        spaces = [open_workspace(services=services) for _ in range(4)]
        assert spaces[0].wait(carts(spaces)) == [1, 2, 3, 4]


KILLED = """
import asyncio, os, sys
from pathlib import Path
from greenline.client.config import load_settings
from greenline.client.preview import preview
from greenline.git.repository import Repository
for sandbox in sys.stdin:
    if not (child := os.fork()):
        os.write(1, b"%d\\n" % os.getpid())
        settings = load_settings(Path(), {"sandbox": sandbox.strip(), "branch": "main"})
        asyncio.run(preview(Repository(Path()), settings, None, lambda line: os.write(1, b"*" * ("Ctrl-C" in line))))
    os.waitpid(child, 0)
    os.write(1, b"gone\\n")
"""


def test_twenty_kills_leave_no_process(project, script):
    """Each kill comes once so many processes have started, so they fall in every stage of the services' start."""
    with socket.create_server(("127.0.0.1", 0)) as trial:
        port = str(trial.getsockname()[1])
    project.commit({name: project.show(name, "HEAD").replace("5055", port) for name in ("shop.py", "greenline.toml")})
    mark = {"GREENLINE_MARK": os.urandom(8).hex()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    def marked():
        """The processes that were seen below the victim, and any that escaped from there."""
        found = psutil.process_iter(["environ"])
        return [each for each in found if each.pid in seen or mark.items() <= (each.info["environ"] or {}).items()]

    env = os.environ | mark | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=project.root, env=env, **pipes) as forks:
        for number in range(20):
            forks.stdin.write(b"off\n" if number % 4 == 3 else b"auto\n")
            victim, seen = psutil.Process(int(forks.stdout.readline())), set()
            while len(seen) < 20 - number // 2 and not select.select([forks.stdout], [], [], 0.01)[0]:
                seen.update(descendants(victim.pid))
            seen.update(descendants(victim.pid))
            victim.kill()
            assert forks.stdout.readline().lstrip(b"*") == b"gone\n"
            left = [each for each in marked() if each.pid != forks.pid]
            assert seen and still_running(left) == []


def still_running(processes):
    """A process that has ended may stay listed until its new parent looks."""
    deadline = time.monotonic() + 60
    while processes and time.monotonic() < deadline:
        processes = [each for each in psutil.wait_procs(processes, timeout=0.05)[1] if not is_zombie(each)]
    return list(processes)


def is_zombie(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
