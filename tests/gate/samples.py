"""One small project for each runner. In each, `add` works and `mul` is wrong."""

from greenline.git.store import Blob
from greenline.git.tree import Tree


def tree_of(files):
    """A tree of these texts, with no repository behind it."""
    tree = Tree(None, {path: Blob("100644", text) for path, text in files.items()})
    tree._texts = dict(files)
    return tree


PY_ADD = "def add(a, b):\n    return a + b\n\n\n"
PY_WRONG = PY_ADD + "def mul(a, b):\n    return 0\n"
PY_RIGHT = PY_ADD + "def mul(a, b):\n    return a * b\n"

PYTEST = {
    "calc.py": PY_WRONG,
    "tests/test_calc.py": """\
from calc import add, mul


def test_add():
    assert add(2, 3) == 5


def test_mul():
    assert mul(2, 3) == 6
""",
}

UNITTEST = {
    "calc.py": PY_WRONG,
    "tests/__init__.py": "",
    "tests/test_calc.py": """\
import unittest

from calc import add, mul


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)

    def test_mul(self):
        self.assertEqual(mul(2, 3), 6)


if __name__ == "__main__":
    unittest.main()
""",
}

JS_WRONG = "exports.add = (a, b) => a + b;\nexports.mul = () => 0;\n"
JS_RIGHT = JS_WRONG.replace("() => 0", "(a, b) => a * b")

NODE = {
    "calc.js": JS_WRONG,
    "test/calc.test.js": """\
const assert = require('node:assert');
const { describe, it } = require('node:test');
const { add, mul } = require('../calc.js');

describe('calc', () => {
  it('adds', () => assert.strictEqual(add(2, 3), 5));
  it('multiplies', () => {
    assert.strictEqual(mul(2, 3), 6);
  });
});
""",
}

RUST_WRONG = """\
pub fn add(a: i32, b: i32) -> i32 {
    a + b
}

pub fn mul(a: i32, b: i32) -> i32 {
    a - b
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(2, 3), 5);
    }
}
"""
RUST_RIGHT = RUST_WRONG.replace("a - b", "a * b")

RUST = {
    ".gitignore": "target\nCargo.lock\n",
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": RUST_WRONG,
    "tests/mul.rs": "#[test]\nfn multiplies() {\n    assert_eq!(calc::mul(2, 3), 6);\n}\n",
}

GO_WRONG = "package calc\n\nfunc Add(a, b int) int { return a + b }\n\nfunc Mul(a, b int) int { return 0 }\n"
GO_RIGHT = GO_WRONG.replace("return 0", "return a * b")

GO = {
    "go.mod": "module example/calc\n\ngo 1.19\n",
    "calc.go": GO_WRONG,
    "calc_test.go": """\
package calc

import "testing"

func TestAdd(t *testing.T) {
	if Add(2, 3) != 5 {
		t.Fatal("wrong sum")
	}
}

func TestMul(t *testing.T) {
	if Mul(2, 3) != 6 {
		t.Fatal("wrong product")
	}
}
""",
}
