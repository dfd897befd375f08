"""Test runners: how each is made to report, and how its report is read."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from greenline.gate.report import Report
from greenline.workspace.process import Exit
from greenline.workspace.workspace import Workspace

_TEST_FILE = re.compile(r"(^|/)(tests?|__tests__|spec)/|(^|/)(test_[^/]*|conftest\.py)$|[._](test|spec)\.\w+$")


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def command_for(test_files: Sequence[str]) -> str | None:
    """A command that runs just these tests, if their runner is known."""
    files = [path for path in test_files if re.search(r"(^|/)test_[^/]*\.py$|_test\.py$", path)]
    return f"python -m pytest -q {shlex.join(files)}" if files else None


async def run_reporting(workspace: Workspace, command: str) -> tuple[Exit, Report | None]:
    """Runs the command, and reads the report of any known runner that it started."""
    shutil.copy(Path(__file__).with_name("pytest_plugin.py"), workspace.scratch / "greenline_report.py")
    env = {
        "PYTEST_PLUGINS": "greenline_report",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(workspace.scratch), os.environ.get("PYTHONPATH")])),
        "GREENLINE_REPORTS": str(workspace.scratch),
    }
    done = await workspace.run(command, env=env)
    reports = [Report(**json.loads(path.read_text())) for path in sorted(workspace.scratch.glob("*.json"))]
    return done, Report.joined(reports) if reports else None
