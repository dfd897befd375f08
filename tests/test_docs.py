"""The manual says what is true: its commands run, its links lead somewhere, and its reference is current."""

import os
import re
import shlex
import subprocess
import sys

import pytest
import typer

from docs import make_reference
from greenline.cli.main import application
from greenline.features.feature import LIST_PATH
from greenline.testing import StandIn, call, say
from tests.project import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def test_the_reference_is_current():
    assert make_reference.PAGE.read_text() == make_reference.reference(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("name", ["architecture.md", "contributing.md"])
def test_every_path_in_the_pages_for_developers_exists(name):
    text = (ROOT / "docs" / name).read_text()
    paths = re.findall(r"`((?:greenline|actors|bus|native|tests|benchmarks)/[\w./]*)`", text)
    assert len(paths) > 10
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_command_and_flag_in_the_manual_exists():
    commands = typer.main.get_command(application(None)).commands
    shown = [
        line for page in PAGES for line in re.findall(r"(?:^|`|\$ )greenline ([a-z][^`\n]*)", page.read_text(), re.M)
    ]
    assert len(shown) > 50
    for line in shown:
        name, *words = re.sub(r"\"[^\"]*\"|'[^']*'| (#|\||&&) .*", "", line).split()
        known = {flag for option in commands[name].params for flag in (*option.opts, *option.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known | {"--help"}, line


def test_the_readmes_real_run_works_as_it_is_written(project, tmp_path):
    """Line by line, with the README's own list, and only the model scripted."""
    parse = "from money import parse\n\ndef test_parse():\n    assert parse('12.50') == 1250\n"
    rows = "from rows import read\n\ndef test_read():\n    assert read(['a,1']) == [('a', 100)]\n"
    project.commit({"tests/test_parse.py": parse, "pytest.ini": "[pytest]\npythonpath = .\n"})
    code = {
        "F01": ("money.py", "def parse(text):\n    return round(float(text) * 100)\n"),
        "F02": (
            "rows.py",
            "from money import parse\n\ndef read(rows):\n    return [(r[0], parse(r[2:])) for r in rows]\n",
        ),
    }

    def script(seen):
        tests = seen.role == "tester"
        if seen.turn or seen.feature is None:
            return say('{"command": "pytest tests/test_f02.py"}' if tests else "Done.")
        path, content = ("tests/test_f02.py", rows) if tests else code[seen.feature]
        return call("write_file", path=path, content=content)

    with StandIn(script) as stand_in:
        env = {"GREENLINE_BASE_URL": stand_in.base_url("gemini")}
        for line in blocks(PAGES[0], "sh")[1].splitlines():
            program, *words = shlex.split(line, comments=True)
            if program == "export":
                env |= dict(word.split("=") for word in words)
            elif program == "git":
                for step in line.split(" && "):
                    project.git(*shlex.split(step)[1:])
            else:
                done = project.cli(*words, env=env)
                assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
            if words == ["init"]:
                project.write({LIST_PATH: blocks(PAGES[0], "json")[0]})
    assert project.landed("HEAD") == ["F01", "F02"]


@pytest.mark.slow
def test_the_readmes_first_commands_work_in_a_fresh_clone(tmp_path):
    """All but `make test`, which is what runs this."""
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    env = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
    env |= {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin"), "PYTHON": sys.executable}
    for line in blocks(PAGES[0], "sh")[0].splitlines():
        if not line.startswith("make test"):
            subprocess.run(line, shell=True, check=True, cwd=tmp_path / "clone", env=env)
    subprocess.run([tmp_path / "bin/greenline", "demo", tmp_path / "demo"], check=True, cwd=tmp_path, env=env)
