"""The real command on its private Ray."""

import contextlib
import ipaddress
import json
import os
import re
import signal
import sqlite3
import subprocess
import threading
from pathlib import Path

import pytest

from benchmarks.chaos import chaos
from benchmarks.processes import alive, family, titled, until
from benchmarks.tally import tally_features, tally_script
from greenline.testing import StandIn
from tests.project import ROOT, TOUCH, feature, makes, need


def in_namespaces(script, *kinds):
    """The words that run a shell script, which is given the command, in namespaces of its own."""
    need("unshare")
    words = ["unshare", *(["--map-root-user"] if os.getuid() else []), *kinds]
    if subprocess.run([*words, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no namespaces")
    return [*words, "sh", "-c", script, "sh"]


def ray_folder(run):
    return Path(titled(run.pid, "greenline.actors.runtime.driver")[0].cmdline()[3])


def test_a_traced_run_stays_on_loopback_and_leaves_no_process(project, tmp_path, monkeypatch):
    need("strace", "ip")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    home.mkdir()
    own_environment = f'test "$HOME" = {home} -a -z "$OMP_NUM_THREADS" && grep "^SigBlk:.0*$" /proc/self/status'
    project.commit(features=[makes("A"), feature("B", f"test -f B.txt && {own_environment}", depends_on=["A"])])
    project.commit({"ray.py": "raise SystemExit('the project must not shadow our imports')"})
    trace, left = tmp_path / "trace", tmp_path / "left"
    script = f"""ip link set lo up
        strace -D -f --seccomp-bpf -qq -o {trace} -e trace=connect,bind,sendto,sendmsg,sendmmsg -s 0 "$@" || exit
        for name in /proc/[0-9]*/comm; do cat $name || true; done > {left}"""  # strace ends meanwhile
    prefix = in_namespaces(script, "--net", "--pid", "--fork", "--mount-proc")
    done = project.cli("run", "--agent-cmd", TOUCH, "--json", prefix=prefix, env={"PYTHONSAFEPATH": "1"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert [entry["state"] for entry in json.loads(done.stdout)["features"]] == ["passing", "passing"]
    calls = trace.read_text()
    found = map(ipaddress.ip_address, set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls)))
    addresses = {getattr(address, "ipv4_mapped", None) or address for address in found}
    assert addresses and all(address.is_loopback for address in addresses), addresses
    assert "htons(53)" not in calls
    assert set(left.read_text().split()) <= {"sh", "strace"}
    assert not (home / ".ray").exists()


def test_signals_and_kill_9_leave_nothing_behind_and_the_next_run_goes_on_in_mid_conversation(project):
    project.commit(features=tally_features(1, seed=0))
    asked, go_on = threading.Semaphore(0), threading.Event()

    def script(seen):
        if seen.turn == 2:
            asked.release()
            go_on.wait()
        return tally_script(seen)

    def starting(run):
        until(lambda: titled(run.pid, "gcs_server"), "Ray to begin")

    def calling(run):
        assert asked.acquire(timeout=300)

    with StandIn(script) as stand_in:
        words = ("run", "--flow", "direct", "--model", "openai:scripted", "--base-url", stand_in.base_url())
        try:
            for moment, number, code in [
                (starting, signal.SIGTERM, 130),
                (calling, signal.SIGINT, 130),
                (calling, signal.SIGKILL, -9),
            ]:
                with project.spawn(*words, start_new_session=True) as run:
                    moment(run)
                    processes, folder = family(run.pid), ray_folder(run)
                    os.killpg(run.pid, number)
                    errors = run.communicate()[1]
                assert run.returncode == code and "Traceback" not in errors, errors
                if number == signal.SIGKILL:
                    until(lambda: not alive(processes), "Ray to end", 30)  # noqa: B023
                assert not alive(processes) and not folder.exists()
        finally:
            go_on.set()
        assert project.cli(*words).returncode == 0
    assert [seen.turn for seen in stand_in.requests] == [0, 1, 2, 2, 2, 3]


def test_a_short_chaos_run_lands_each_feature_once(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    result = chaos(features=4, kills=6, seed=1, workers=4)
    assert result.faults == []
    assert result.kills.total() == 6 and len(result.kills) == 4


def test_a_log_on_a_full_disk_pauses_the_run_and_stays_whole(project, tmp_path):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"])])
    (state := project.root / ".git/greenline").mkdir()
    agent = f"test $GREENLINE_FEATURE = A || {{ mkdir {tmp_path}/once && cat /dev/zero > {state}/ballast; }}; {TOUCH}"
    script = f"""mount -t tmpfs -o size=8m tmpfs {state}
        "$@"; echo "exit $?"; rm {state}/ballast; "$@"; echo "exit $?"
        cp -r {state}/*/ {tmp_path}/after"""
    done = project.cli("run", "--agent-cmd", agent, "--sandbox", "off", prefix=in_namespaces(script, "--mount"))
    assert re.findall(r"^exit (\d+)$", done.stdout, re.M) == ["3", "0"], done.stdout + done.stderr
    assert re.search(r"cannot write to \S+log\.db.*: No space left on device", " ".join(done.stdout.split()))
    with contextlib.closing(sqlite3.connect(tmp_path / "after/log.db")) as log:
        assert log.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert project.landed() == ["A", "B"]


@pytest.mark.slow
def test_a_command_that_kills_its_real_actor_is_blocked(project):
    project.commit(features=[makes("A"), makes("B")])
    actor = 'p=$$; until grep -qa "^ray::" /proc/$p/cmdline; do p=$(ps -o ppid= -p $p | tr -d " "); done; kill -9 $p'
    done = project.cli(
        "run", "--agent-cmd", f"test $GREENLINE_FEATURE = B || {{ {actor}; }}; {TOUCH}", "--sandbox", "off"
    )
    assert done.returncode == 1 and "it kills its worker" in done.stdout
    assert project.landed() == ["B"]


@pytest.mark.parametrize("address", ["ray://127.0.0.1:10001", "nonsense"])
def test_an_address_that_is_no_cluster_is_refused(project, address):
    done = project.commit(features=[makes("A")]).cli("run", "--agent-cmd", TOUCH, "--address", address)
    assert done.returncode == 2 and address in done.stderr and "--address" in done.stderr
