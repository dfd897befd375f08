"""Whether a test that an agent wrote can prove anything: it asserts something, and is not itself at fault."""

import ast
import builtins
import difflib
import re
import symtable
import textwrap
from collections.abc import Iterator, Sequence

from greenline.gate.judge.verdicts import Refuse
from greenline.gate.proof.candidate import Candidate
from greenline.gate.results import RunResult

_LITERAL = r"""(?:true|false|null|\d+|"[^"]*"|'[^']*')"""
_CONSTANT = rf"\s*!?{_LITERAL}(?:\s*(?:,|[=!]==?)\s*{_LITERAL})*\s*"
_IDLE = re.compile(rf"\bassert[\w.!]*\({_CONSTANT}\)|\bexpect\({_CONSTANT}\)[\w.]*\((?:{_CONSTANT})?\)|assert\.fail\(")
_ASSERTS = re.compile(
    r"\b(assert\w*|expect|require|should|check\w*|verify\w*|strictEqual|deep\w*Equal|equal|ok|throws)[\w.]*!?\("
    r"|\b[tb]\.(Error|Fatal|Fail)|should_panic|\.unwrap\w*\(|\bpanic!|\bthrow\b|// Output:|\.should\b|\(t[,)]"
)
_REQUIRE = re.compile(r"""\brequire\(['"]""")
_CHECKING_CALL = re.compile(r"assert|raises|warns|fail|check|verify|expect", re.I)
_OWN_FAULTS = {
    "it uses a fixture that does not exist": r"^file .*\b(FILES), line \d+\n(?:.*\n){0,200}?E +fixture '\w+' not found",
    "it misspells an assertion": r"AttributeError: (module 'pytest'|'\w+' object) has no attribute '(assert|rais|ras)"
    r"|module 'pytest' has no attribute|TypeError: .*\b(assert|expect\(\.\.\.\))[\w.]* is not a function"
    r"|Invalid Chai property",
    "it uses a name that it never defines": r"ReferenceError: \w+ is not defined\s+(?:.*\n){0,14}?.*?(?:at|❯) .*(FILES)"
    r"|error: cannot find macro",
    "it has a syntax error": r"(FILES)(?:.*\n){0,5}.*SyntaxError: (?!.*(export|Named))|SyntaxError: .*(FILES)"
    r"|(FILES)\S* (syntax error|expected .*found|missing ','|.*(declared|imported) (but|and) not used)"
    r"|^error: (expected|unexpected|mismatched closing|this file contains an unclosed).*\n *--> .*(FILES)"
    r"|(PARSE_ERROR|Transform failed|Parse failure|invalid JS syntax)(?:.*\n){0,3}.*(FILES)",
}
_MODULE_NAMES = {"__file__", "__name__", "__doc__", "__package__", "__spec__", "__path__", "__class__"}


async def asserts_nothing(candidate: Candidate) -> bool:
    """A test of `assert True` is red while its import is missing, and green over any code."""
    verdicts = []
    for path in candidate.written:
        file, text = candidate.tests.files[path], await candidate.new.text(path)
        written = [unit for unit in file.written.values() if unit.sort == "test"]
        if file.old and written and not file.edits:  # the old tests' assertions do not speak for the new
            words = {word for unit in written for word in re.findall(r"\w+", unit.bare)}
            helpers = [unit for unit in file.new.values() if unit.sort == "declaration" and unit.name in words]
            text = "\n".join(textwrap.dedent(unit.source) for unit in (*written, *helpers))
        verdicts.append(
            _asserts(path, text)
            or any(unit.name.startswith("doc ") or unit.groups[-1:] == ("quickcheck!",) for unit in written)
        )
    return bool(verdicts) and not any(verdicts)


async def require_sound(candidate: Candidate, paths: Sequence[str], result: RunResult) -> None:
    """The run is red because the feature is missing, and not because of a slip in the test."""
    if result.exit_code in (124, 126, 127) and not (result.report and result.report.having("failed")):
        raise Refuse("broken-test", f"`{result.command}` did not run to its end (exit {result.exit_code})", result)
    files = "|".join(re.escape(path.rpartition("/")[2]) for path in paths)
    faults = [f for f, sign in _OWN_FAULTS.items() if re.search(sign.replace("FILES", files), result.output, re.M)]
    for path in (path for path in paths if path.endswith(".py")):
        old = set(_python_slips(path, await candidate.old.text(path), ""))
        faults += [
            slip for slip in _python_slips(path, await candidate.new.text(path), result.output) if slip not in old
        ]
    if faults:
        raise Refuse("broken-test", f"the test fails for a reason of its own: {faults[0]}", result)


def _asserts(path: str, text: str) -> bool:
    if path.endswith((".sh", ".bats")):
        return True
    if not path.endswith(".py"):
        return bool(_ASSERTS.search(_REQUIRE.sub("", _IDLE.sub("", text))))
    try:
        return any(map(_is_real_assertion, ast.walk(ast.parse(text))))
    except (SyntaxError, ValueError, RecursionError):
        return True  # the project's Python may be newer than ours


def _is_real_assertion(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return any(isinstance(each, ast.Raise) or "exit" in ast.unparse(each) for each in node.body)
    if isinstance(node, ast.Assert):
        return _can_vary(node.test)
    if isinstance(node, ast.Call) and _CHECKING_CALL.search(name := ast.unparse(node.func).rpartition(".")[2]):
        same = len(node.args) == 2 and ast.dump(node.args[0]) == ast.dump(node.args[1])
        return name.startswith("assert_") or (not same and any(map(_can_vary, node.args)))
    return False


def _can_vary(value: ast.expr) -> bool:
    if isinstance(value, ast.BoolOp) and isinstance(value.op, ast.Or):
        return all(map(_can_vary, value.values))
    if isinstance(value, ast.Compare) and all(ast.dump(value.left) == ast.dump(each) for each in value.comparators):
        return False
    return any(isinstance(node, ast.Name) for node in ast.walk(value))


def _python_slips(path: str, text: str, output: str) -> Iterator[str]:
    """Found by reading, because the import of what is still to be built fails before any of them can."""
    try:
        module, table = ast.parse(text), symtable.symtable(text, path, "exec")
    except (SyntaxError, ValueError, RecursionError):
        if re.search(r"(Syntax|Indentation|Tab)Error", output):
            yield f"{path} has a syntax error"
        return
    if not any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(module)):
        scopes = [table]
        for scope in scopes:
            scopes += scope.get_children()
        symbols = [symbol for scope in scopes for symbol in scope.get_symbols() if symbol.is_global() or scope is table]
        defined = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()} | {
            *dir(builtins),
            *_MODULE_NAMES,
        }
        for name in sorted({symbol.get_name() for symbol in symbols if symbol.is_referenced()} - defined):
            yield f"{path} uses `{name}`, which it never defines or imports"
    for name in re.findall(r"No module named '(\w+)'", output):
        if difflib.get_close_matches(name, ["pytest", "unittest"], cutoff=0.8):
            yield f"{path} imports `{name}`, which is not installed"
