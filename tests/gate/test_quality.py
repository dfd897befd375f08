"""Quality figures of a change, and the commands of a README."""

from greenline.bus.events.gate import Ran
from greenline.bus.events.task import TaskDone
from greenline.project_files import command_blocks
from tests.project import feature, need, writes

OLD = "import os\n\n\ndef old(a):\n    return 1 if a > 0 else 2 if a else 3 if a is None else 4\n"
NEW = OLD + "\n\ndef new(a):\n    unused = 1\n    return 1 if a else 2\n"


def quality(project, **settings):
    assert project.run(agent_cmd=writes({"app.py": NEW}), **settings).exit_code == 0
    return [done.dossier.data["quality"] for done in project.events(TaskDone) if "quality" in done.dossier.data][-1]


def test_only_what_the_change_touches_is_measured(project):
    need("ruff")
    project.commit({"app.py": OLD, "ruff.toml": 'lint.select = ["F"]'}, [feature("A", "grep -q new app.py")])
    figures = quality(project)
    assert [figures[name] for name in ("files", "added", "removed", "functions")] == [1, 5, 0, 1]
    assert (figures["max_complexity"], figures["most_complex"]) == (2, "app.py:new")
    assert (figures["lint"]["exit_code"], figures["lint"]["findings"]) == (1, 1)


def test_a_linter_that_lists_lines_under_a_file_is_read_and_a_missing_one_gives_no_figure(project):
    project.commit({"app.py": OLD}, [feature("A", "grep -q new app.py")])
    listing = r"printf '%s/app.py\n  1:1  error\n  8:1  error\n  9:5  error\n\nb.py\n  9:1  error\n' $PWD"
    assert quality(project, lint=listing)["lint"]["findings"] == 2
    assert quality(project, lint="no-such-linter", branch="other")["lint"] is None
    assert [ran.purpose for ran in project.events(Ran) if "no-such-linter" in ran.command] == ["lint"]


def test_a_readmes_shell_blocks_are_its_commands():
    text = "```text\nserve\n```\n1. Run:\n   ```bash\n   one\n   ```\n```console\n$ two \\\n  more\noutput\n```\n"
    assert command_blocks(text + "```sh\n# only a comment\n```") == ["one", "two \\\n  more"]
