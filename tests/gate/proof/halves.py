"""A small project whose `half` is wrong for negative numbers, and whose tests all pass."""

CHECK = "python -m unittest"
CODE = "def half(n):\n    return abs(n) // 2\n\n\ndef double(n):\n    return n * 2\n"
FIXED = CODE.replace("abs(n)", "n")
BROKEN = CODE.replace("n * 2", "n * 3")
PATH = "tests/test_calc.py"
TESTS = """\
import unittest

from calc import double, half


class Calc(unittest.TestCase):
    def test_half(self):
        self.assertEqual(half(4), 2)

    def test_double(self):
        self.assertEqual(double(4), 8)
"""
NEGATIVE = "\n    def test_negative(self):\n        self.assertEqual(half(-4), -2)\n"
FILES = {"calc.py": CODE, "tests/__init__.py": "", PATH: TESTS, "README.md": "Halfs numbers.\n"}

FIX = {"calc.py": FIXED, PATH: TESTS + NEGATIVE}
TRIPLES = {"calc.py": BROKEN, PATH: TESTS.replace("8)", "12)")}
RETURNS_EARLY = TESTS.replace("double(self):\n", "double(self):\n        return\n")


def a_test(name, assertion):
    head = "import unittest, calc\n\nclass T(unittest.TestCase):\n"
    return f"{head}    def test_{name}(self):\n        assert {assertion}\n"
