"""The solver answers with whole files."""

import pytest

from greenline.actors.roles.solver import answered_files
from greenline.testing import StandIn, by_feature, say
from tests.project import feature


@pytest.mark.parametrize(
    ("text", "only", "found"),
    [
        ("a.py\n```python\nx\n```\n\n**src/b.py**\n```\ny\n```", None, {"a.py": "x\n", "src/b.py": "y\n"}),
        ("Here is the new known.py:\n```\nx\n```", None, {"known.py": "x\n"}),
        ("Sure.\n```python\nx\n```\nTry:\n```\nrun it\n```", "only.py", {"only.py": "x\n"}),
        ("Sure.\n```python\nx\n```", None, {}),
        ("a.md\n````\n```\ninner\n```\n````", None, {"a.md": "```\ninner\n```\n"}),
    ],
)
def test_each_block_that_names_a_file_is_that_file(text, only, found):
    assert dict(answered_files(text, {"known.py"}, only)) == found


def test_the_flow_fast_shows_the_files_offers_no_tool_and_has_fix_rounds(project):
    project.commit({"word.txt": "old words\n"}, [feature("A", "grep -x right word.txt", scope=["word.txt"])])
    with StandIn(by_feature({"A": [say("```\nwrong\n```"), say("```\nright\n```")]})) as stand_in:
        view = project.run_with(stand_in, flow="fast")
    assert (view.exit_code, project.show("word.txt")) == (0, "right")
    assert "old words" in stand_in.requests[0].last and not stand_in.requests[0].tools
    assert "came back" in stand_in.requests[1].last
