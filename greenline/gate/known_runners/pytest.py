"""pytest. Its hook is the plugin `greenline_pytest.py`."""

import re

from greenline.gate.known_runners import python
from greenline.gate.known_runners.runner import Call, Runner, Start, Wanted, inside
from greenline.git.tree import Tree

# For a pytest that the hook cannot reach. The hook takes these options out again.
FALLBACK = (
    "PYTEST_ADDOPTS",
    '''"--continue-on-collection-errors --junitxml='$GREENLINE_HOOKS/pytest.xml' $PYTEST_ADDOPTS"''',
)
_ADDED_OPTIONS = re.compile(r"^addopts *=.*(?:\n[ \t-].*)*", re.M)
_OPTION_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


class Pytest(Runner):
    name = "pytest"

    hook = python.HOOK
    summary = r"[= ]*(?P<said>(?:\d+ [a-z]+, )*[1-9]\d* (?:passed|failed).* in [\d.]+(?:s| seconds))"

    filters = ("-k",)
    valued = (
        "-m",
        "-n",
        "-o",
        "-W",
        "--tb",
        "--durations",
        "--maxfail",
        "--basetemp",
        "--junitxml",
        "--junit-xml",
        "--cov",
        "--cov-report",
        "--cov-config",
        "--cov-fail-under",
    )
    switches = r"--strict-\w+|--doctest-modules|--cov-branch"
    harmless = (
        r"-[qvxsl]+|-r=?[a-zA-Z]+|--(tb|durations|maxfail|junit-?xml|cov-report)=\S*|--cov(=\S+)?"
        r"|--cov-fail-under=0|--no-header|--exitfirst|--disable-warnings|-n=?(\d+|auto|logical)|-p=no:cacheprovider"
    )
    coverage = ("--cov", "--cov-branch", "--cov-report", "--cov-config", "--cov-fail-under")
    loading = ("-c", "--config-file", "-p", "--rcfile")
    stop_early = ("-x",)
    share = "--greenline-share"  # the plugin adds it

    settings = "pytest.ini .pytest.ini pytest.toml .pytest.toml"
    collected = python.COLLECTED
    times_every_file = True

    def arguments_at(self, call: Call) -> int | None:
        return call.after if call.program in ("pytest", "py.test") else None

    def claims(self, path: str, text: str) -> bool:
        return python.holds_tests(path, text)

    async def default(self, tree: Tree, path: str) -> tuple[str, str] | None:
        text = await tree.text(path)
        if python.holds_only_test_cases(text):
            return None
        return "", f"{python.interpreter(tree)} -m pytest -q"

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        operands = []
        for path, names in wanted.items():
            functions = dict.fromkeys(name.partition("[")[0] for name in names)  # a parameter's id may not be stable
            operands += [f"{start.relative(path)}::{name}" for name in functions] or [start.relative(path)]
        # A few tests cannot reach the coverage that the project's settings ask of all.
        options = [await tree.text(inside(start.folder, name)) for name in _OPTION_FILES]
        measures = any("--cov" in added for text in options for added in _ADDED_OPTIONS.findall(text))
        return [[*start.flags(), *(["--cov-fail-under=0"] if measures else []), *operands]]
