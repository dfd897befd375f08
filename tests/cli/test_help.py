"""What every command line is expected to have."""

import contextlib
import os
import pty
import re
import shlex
import subprocess
import tomllib

import pytest
import typer.main
from typer.testing import CliRunner

from greenline.cli.main import COMMANDS, application
from tests.project import ROOT, TOUCH, makes

NAMES = [name for group in COMMANDS.values() for name in group]


@pytest.mark.parametrize("name", NAMES)
def test_each_commands_help_has_examples_that_use_only_its_flags(name):
    app = application(name)
    shown = CliRunner().invoke(app, [name, "--help"], prog_name="greenline")
    assert shown.exit_code == 0
    examples = re.findall(rf"greenline {name}\b([^|#\n]*)", shown.output.partition("Examples:")[2])
    assert examples
    known = {flag for each in typer.main.get_command(app).commands[name].params for flag in each.opts}
    assert {word for line in examples for word in shlex.split(line) if re.match(r"--?\w", word)} <= known


def test_the_first_help_names_every_command_and_has_examples(project):
    shown = project.cli("--help").stdout
    assert set(NAMES) <= set(re.findall(r"(?m)^ +(\w+)  ", shown))
    assert "Examples:" in shown


def test_the_version_is_the_packages(project):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert project.cli("--version").stdout.startswith(f"greenline {version}+")


@pytest.mark.parametrize(("typed", "offered"), [("pl", ["plan"]), ("run --max-", ["--max-fixes", "--max-tokens"])])
def test_a_shell_completes_commands_and_flags(project, typed, offered):
    words = {"COMP_WORDS": f"greenline {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert project.cli(env={"_GREENLINE_COMPLETE": "complete_bash", **words}).stdout.split() == offered


def test_the_completion_script_is_one_that_bash_accepts(project):
    script = project.cli(env={"_GREENLINE_COMPLETE": "source_bash"}).stdout
    assert subprocess.run(["bash", "-c", f"{script}\ncomplete -p greenline"], capture_output=True).returncode == 0


def on_a_terminal(project, *args, **variables):
    ours, theirs = pty.openpty()
    chunks = []
    with project.spawn(*args, env={"TERM": "xterm-256color", **variables}, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error
            while chunk := os.read(ours, 65536):
                chunks.append(chunk)
    os.close(ours)
    assert process.returncode == 0
    return b"".join(chunks).decode()


@pytest.mark.slow
def test_no_color_takes_the_colours_out_of_a_run(project):
    project.commit(features=[makes("A")])
    colour = re.compile(r"\x1b\[(?:\d+;)*(?:[349][0-8])(?:;\d+)*m")
    assert colour.search(on_a_terminal(project, "run", "--agent-cmd", TOUCH, "--branch", "one", NO_COLOR=""))
    shown = on_a_terminal(project, "run", "--agent-cmd", TOUCH, NO_COLOR="1")
    assert "passing" in shown and not colour.search(shown)
