"""The real command on its private Ray."""

import json

from tests.project import TOUCH, makes


def test_run_prints_one_json_object_and_lands_the_batch(project):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"])])
    done = project.cli("run", "--agent-cmd", TOUCH, "--json")
    assert done.returncode == 0, done.stderr
    assert [entry["state"] for entry in json.loads(done.stdout)["features"]] == ["passing", "passing"]
    print(done.stderr)
