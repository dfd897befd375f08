"""What runners only print: tests that do not compile or exist, and Rust's documentation tests."""

import re

from greenline.gate.results import Report, Status

_NOT_COMPILED = re.compile(r'^error: could not compile `([^`]+)`(?: \((\w+)(?: "([^"]+)")?( test)?\))?', re.M)
_NO_TARGET = re.compile(r"^error: (no test target (named|matches)|package ID specification .* did not match)", re.M)
_DOC_TEST = re.compile(r"^test (\S+) - (.*?) ?\(line \d+\)[\w -]* \.\.\. (ok|FAILED|ignored)", re.M)
_DOC_STATUS: dict[str, Status] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}

_NOT_BUILT = re.compile(r"^FAIL\s+(\S+) \[(?:build|setup) failed\]", re.M)
_NO_PACKAGE = re.compile(r"directory not found|no Go files in|matched no packages|^pattern \S+ .*no such file", re.M)

_NO_TEST_FILE = re.compile(r"^(Could not find '|No tests found, exiting|Error: No test files found)", re.M)


def cargo(output: str) -> Report:
    broken = []
    for package, kind, name, as_test in _NOT_COMPILED.findall(output):
        # Where a library itself does not compile, no test can.
        broken.append(f"{(name or package).replace('-', '_')}::" if as_test or kind == "test" else "")
    # An example's id leaves out its line, which moves with every edit above it.
    examples = [Report(tests={f"{f}::doc {item}": _DOC_STATUS[said]}) for f, item, said in _DOC_TEST.findall(output)]
    return Report.joined([*examples, Report(broken=tuple(broken), missing=bool(_NO_TARGET.search(output)))])


def go(output: str) -> Report:
    if _NO_PACKAGE.search(output):
        return Report(missing=True)
    packages = _NOT_BUILT.findall(output)
    return Report(broken=tuple("" if name.startswith(".") else f"{name}::" for name in packages))


def finds_no_test_file(output: str) -> bool:
    return bool(_NO_TEST_FILE.search(output))
