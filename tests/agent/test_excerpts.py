"""What is cut out of a source file, and out of a run's output."""

import re
import subprocess
import sys
import textwrap

import pytest

from greenline.agent.excerpts import defines, span_around
from greenline.agent.text import shows_code
from greenline.run_output import essentials

# The lines that belong to `wanted` begin with a bar.
SOURCES = {
    "python": """
         def before():
             return wanted()

        |@route(
        |    "/x",
        |)
        |def wanted(
        |    a,
        |) -> int:
        |    b = a
        |
        |    return b

         def wanted_too(): ...
    """,
    "method": """
         class A:
        |    async def wanted(self):
        |        return 1
             def other(self): ...
    """,
    "typescript": """
         export class A {
        |  /** Why. */
        |  private wanted(a: number): number {
        |    return a;
        |  }
         }
    """,
    "arrow": """
        |export const wanted = (a) => {
        |  if (wanted(a)) {
        |  }
        |};
         const other = 1;
    """,
    "go": """
         package a

        |// The func wanted says why.
        |func (s *Store) wanted(a int) int {
        |\tif wanted(a) {
        |\t}
        |\treturn a
        |}
    """,
    "rust": """
         impl A {
        |    #[inline]
        |    pub fn wanted<T>(a: T) -> T {
        |        a
        |    }
         }
    """,
}


@pytest.mark.parametrize("language", SOURCES)
def test_a_definition_is_found_whole_and_from_any_of_its_lines(language):
    marked = textwrap.dedent(SOURCES[language]).split("\n")
    lines, inside = [line[1:] for line in marked], [at for at, line in enumerate(marked, 1) if line.startswith("|")]
    (head,) = [at for at, line in enumerate(lines, 1) if defines(line, "wanted")]
    assert span_around(lines, head) == span_around(lines, head + 1) == (inside[0], inside[-1])


def test_every_red_test_of_a_real_run_is_named_and_its_source_is_printed_once(tmp_path):
    test = "import pytest\n@pytest.mark.parametrize(\n    'n',\n    range(9),\n)\ndef test_it(n):\n    assert n < 0\n"
    (tmp_path / "test_it.py").write_text(test)
    command = [sys.executable, "-m", "pytest", "--color=yes"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    shown = essentials(output)
    assert all(f"test_it[{n}]" in shown and f"assert {n} < 0" in shown for n in range(9))
    assert shown.count("range(9)") == 1 and not re.search("rootdir|platform|session starts|====|\x1b", shown)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("So:\n```python\na = 1\n```", True),
        ("```\na = 1\n```", True),
        ('```\n{"kind": "docs"}\n```', False),
        ("```json\n[]\n```\nand\n```text\nok\n```", False),
        ("Add `a`", False),
    ],
)
def test_only_a_block_of_code_counts_as_code_in_a_reply(reply, code):
    assert shows_code(reply) == code
