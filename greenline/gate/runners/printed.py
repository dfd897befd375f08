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

# The lines in which pytest, unittest, Mocha, Jest, Vitest, node:test, Cargo, Go, Maven and CTest sum up a run.
_SUMMARY = re.compile(
    r"""^(?:
        [= ]*(?P<pytest>(?:\d+\ [a-z]+,\ )*[1-9]\d*\ (?:passed|failed).*\ in\ [\d.]+s)
        | (?P<unittest>Ran\ [1-9]\d*\ tests?\ in\ [\d.]+s)
        | \ *(?P<mocha>[1-9]\d*\ (?:passing|failing).*)
        | \ *(?P<jest>Tests:?\ +[1-9]\d*\ (?:passed|failed|skipped).*)
        | [\#ℹ]\ (?P<node>(?:pass|fail)\ [1-9]\d*)
        | (?P<cargo>test\ result:\ (?:FAILED|ok\.\ [1-9]\d*\ passed)[^;\n]*;[^;\n]*)
        | (?P<go>ok\s+\S+\s+[\d.]+s$)
        | (?:\[\w+\]\ )?(?P<maven>Tests\ run:\ [1-9]\d*,.*Skipped:\ \d+$)
        | (?P<ctest>\d+%\ tests\ passed.*)
    )""",
    re.MULTILINE | re.VERBOSE,
)


def summary(output: str) -> str | None:
    """The last line in which a runner says that it ran tests."""
    found = [match[match.lastgroup or 0] for match in _SUMMARY.finditer(output[-50_000:])]
    return " ".join(found[-1].split())[:200] if found else None


def tells_of_failure(output: str) -> bool:
    return any(re.search(r"[1-9]\d* fail|fail [1-9]|FAILED", match[0]) for match in _SUMMARY.finditer(output))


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
