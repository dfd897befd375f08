"""Python's doctests are judged like any other old test, in a project that runs them."""

import re

import pytest

from greenline.gate.protection.doctests import with_doctests_of
from tests.gate.judging import doubt, final, review
from tests.project import feature

CHECK = "python -m pytest -q --doctest-modules --doctest-glob=*.md"
CODE = '''\
"""Größen."""


class Calc:
    def double(self, n):
        """Twice n.

        >>> Calc().double(4)
        8
        """
        return 2 * n
'''
README = "```\n>>> from calc import Calc\n>>> Calc().double(5)\n10\n\n```\n"
TRIPLES = CODE.replace("2 * n", "3 * n").replace(" 8", " 12")
CHANGED = "calc.py: an example in Calc.double was changed from `8` to `12`"


@pytest.mark.parametrize("check", [CHECK, "python -m doctest calc.py"])
def test_a_refactoring_that_rewrites_an_example_to_fit_its_code_waits(judge_of, check):
    judge = judge_of({"calc.py": CODE}, [feature("F", kind="refactor")], check=check)
    assert doubt(judge.verify({"calc.py": TRIPLES})).startswith("old-tests: ")


@pytest.mark.parametrize("check", [CHECK, "python -m doctest calc.py"])
def test_so_does_one_that_deletes_the_docstring(judge_of, check):
    judge = judge_of({"calc.py": CODE, "README.md": ">>> 1\n1\n"}, [feature("F", kind="refactor")], check=check)
    work = "class Calc:\n    def double(self, n):\n        return 3 * n\n"
    assert re.search("old form fails on the new code|fail on the new code", doubt(judge.verify({"calc.py": work})))


@pytest.mark.parametrize(
    "code",
    [
        "def f():\n    return 1\n",
        "def f(): return 1\n",
        "def f():\r\n\t# größer\r\n\tif True:\r\n\t\treturn 1\r\n",
        "def f():\n    @staticmethod\n    def g(): ...\n    return 1\n",
        "def f():\n    @(\n        staticmethod\n    )\n    def g(): ...\n    return 1\n",
    ],
)
def test_deleted_docstrings_go_back_into_code_of_any_layout(code):
    module = {}
    exec(with_doctests_of("a.py", code, '">>> 0"\ndef f():\n    ">>> f()"\n'), module)
    assert (module["__doc__"], module["f"].__doc__, module["f"]()) == (">>> 0", ">>> f()", 1)


def test_it_is_shown_before_and_after_and_lands_with_permission(judge_of):
    judge = judge_of({"calc.py": CODE}, [feature("F", kind="refactor", may_edit=["calc.py"])], check=CHECK)
    assert review(judge.verify({"calc.py": TRIPLES})) == [f"{CHANGED}; its old form fails on the new code"]


def test_an_example_in_the_documentation_counts_too(judge_of):
    files = {"calc.py": CODE.replace(">>>", "As"), "README.md": README}
    judge = judge_of(files, [feature("F", kind="refactor")], check=CHECK)
    work = {"calc.py": TRIPLES.replace(">>>", "As"), "README.md": README.replace("10", "15")}
    assert "README.md: an example was changed from `10` to `15`" in doubt(judge.verify(work))


def test_a_further_example_lands_with_a_review_line_and_new_prose_with_none(judge_of):
    judge = judge_of({"calc.py": CODE}, [feature("F", kind="docs")], check=CHECK)
    more = CODE.replace(" 8\n", " 8\n        >>> Calc().double(0)\n        0\n")
    assert review(judge.verify({"calc.py": more})) == [
        "calc.py: an example in Calc.double gained `>>> Calc().double(0) 0`"
    ]
    assert review(judge.verify({"calc.py": CODE.replace("Twice", "Two times")})) == []


def test_a_red_example_that_was_given_as_the_proof_must_pass_as_it_was_written(judge_of):
    red = CODE.replace(" 8", " 12")
    judge = judge_of({"calc.py": red}, "python -m pytest -q --doctest-modules calc.py")
    assert "was given as the proof of F" in final(judge.verify({"calc.py": CODE}))
    assert review(judge.verify({"calc.py": TRIPLES})) == []


def test_examples_are_prose_in_a_project_that_never_runs_them(judge_of):
    judge = judge_of({"calc.py": CODE}, [feature("F", kind="docs")], check="python -c 'import calc'")
    assert review(judge.verify({"calc.py": CODE.replace(" 8", " 8.0")})) == []
