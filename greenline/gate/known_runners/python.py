"""What the runners of Python share."""

import re
import shutil

from greenline.gate.known_runners.runner import Hook
from greenline.git.tree import Tree

HOOK = Hook(
    "python",
    variables=(("PYTHONPATH", '"$GREENLINE_HOOKS${PYTHONPATH:+:$PYTHONPATH}"'),),
    restorers=("python", "python3", "pytest", "coverage", "uv", "poetry", "pdm", "pipenv"),
)
COLLECTED = r"(^|/)(test[^/]*|[^/]*_test)\.py$"

_SETS_PATH = re.compile(r"""((?:^|[;&|({\n]|\s-c\s+['"]|\b(?:env|export)\s)\s*(?:\w+=\S*\s+)*PYTHONPATH=)""")


def keeping_hook(command: str) -> str:
    """The command with the hook's folder in each PYTHONPATH that it sets."""
    return _SETS_PATH.sub(r"\1$GREENLINE_HOOKS:", command)


def holds_tests(path: str, text: str) -> bool:
    return bool(re.search(COLLECTED, path)) and "def test" in text


def holds_only_test_cases(text: str) -> bool:
    """Whether unittest finds all the tests in a file."""
    return "TestCase" in text and not re.search(r"pytest|^(async )?def test", text, re.M)


def is_for_django(tree: Tree, text: str) -> bool:
    return "django" in text and "pytest" not in text and "manage.py" in tree.files


def interpreter(tree: Tree) -> str:
    if "uv.lock" in tree.files:
        return "uv run python"
    return "python" if shutil.which("python") else "python3"
