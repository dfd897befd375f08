import contextlib
import subprocess
from pathlib import Path

import pytest

from tests.gate.judging import judging
from tests.project import need


@pytest.fixture
def judge_of(project):
    """Opens a batch on `project`, given its files, its features and settings."""
    with contextlib.ExitStack() as stack:
        yield lambda *given, **settings: stack.enter_context(judging(project, *given, **settings))


@pytest.fixture
def go_cache():
    """The machine's build cache, for the setting `caches`. A cold one compiles the standard library."""
    need("go")
    folder = Path(subprocess.run(["go", "env", "GOCACHE"], capture_output=True, text=True, check=True).stdout.strip())
    folder.mkdir(parents=True, exist_ok=True)
    return [str(folder)]
