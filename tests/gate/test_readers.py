"""Whatever a run or a candidate writes, the gate's readers answer, and err towards failure."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenline.gate.commands import makefile, programs, shell
from greenline.gate.known_runners import RUNNERS
from greenline.gate.protection import edits, rust
from greenline.gate.results import Report
from greenline.gate.runners import channel, junit, printed

XML = b'<testsuites><testsuite><testcase name="a"/><testcase name="b"><error/></testcase></testsuite></testsuites>'
EVENTS = ("begin", "passed", "failed", "skipped", "broken", "missing", "end", "", "\t")
SCRAPS = [*"(){}[]'\"`$\\|&;<>#=:/*% \t\n", "$(", "<<E", "make", "env", "-m", "python", "test", "mod ", "#[test]", "a"]
texts = st.lists(st.sampled_from(SCRAPS), max_size=30).map("".join)
lines = st.lists(st.tuples(st.sampled_from(["forged", ""]), st.sampled_from(EVENTS), st.sampled_from(["t", "", "\r"])))


def heard(events):
    data = "".join("\t".join(event) + "\n" for event in events).encode()
    return Report.joined([channel.report_of(run) for run in channel.read(data).runs])


@given(lines, lines)
def test_no_other_writer_takes_back_a_failure_or_ends_the_real_run(before, after):
    assert heard([*before, ("real", "begin", ""), ("real", "failed", "t"), ("real", "end", ""), *after]).is_red("t")
    assert heard([*before, ("real", "begin", ""), ("real", "passed", "t"), *after]).red


@given(st.integers(12, len(XML)))
def test_xml_that_is_cut_short_is_never_green(length):
    assert junit.read(XML[:length]).red


@given(st.integers(0, len(XML)), st.binary(max_size=8))
def test_damaged_xml_is_read_without_an_exception_and_gains_no_tests(at, noise):
    report = junit.read(XML[:at] + noise + XML[at:])
    assert report is None or len(report.tests) <= 2


def test_xml_with_entities_or_uncounted_failures_is_broken():
    assert junit.read(b'<!DOCTYPE x [<!ENTITY a "b">]><testsuite><testcase name="&a;"/></testsuite>').red
    assert junit.read(b'<testsuite errors="1"><testcase name="a"/></testsuite>').red
    assert junit.read(b"<project/>") is None


@given(st.text())
def test_printed_text_alone_passes_no_compiled_test(text):
    forged = f"{text}\ntest adds ... ok\n--- PASS: TestAdd (0.00s)\n"
    assert not any(runner.read_output(forged).tests for runner in RUNNERS.values())


@given(texts)
def test_any_text_can_be_read_as_a_command_and_as_a_make_file(text):
    for words in filter(None, (programs.launched(step.words) for step in shell.commands(text))):
        assert programs.runner(words) is None
    rules = makefile.Makefile()
    rules.read(f"first:\n\tls\n{text}")
    assert "ls" in rules.commands(["first"])


@given(texts, st.sampled_from(["a.test.js", "tests/a.rs"]))
def test_a_test_file_that_did_not_change_has_no_fault(text, path):
    assert edits.edits_of(path, text, text).edits == []
    assert rust.with_tests_of(text, text) == text


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("# tests 3\n# pass 3\n# fail 0\n# duration_ms 266\n", "pass 3"),
        ("===== 2 passed, 1 warning in 0.10s =====\nDone", "2 passed, 1 warning in 0.10s"),
        ("3 passed in 0.39 seconds", "3 passed in 0.39 seconds"),
        ("Tests:       4 passed, 4 total\nTime: 1 s\nRan all test suites.", "Tests: 4 passed, 4 total"),
        (
            "test result: ok. 2 passed; 0 failed; 0 ignored\ntest result: ok. 0 passed; 0 failed; 0 ignored",
            "test result: ok. 2 passed; 0 failed",
        ),
        (
            "[INFO] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0\n[INFO] BUILD SUCCESS",
            "Tests run: 2, Failures: 0, Errors: 0, Skipped: 0",
        ),
        ("no tests ran in 0.01s\n  0 passing (1ms)", None),
    ],
)
def test_a_runners_summary_is_found_among_its_last_words(output, said):
    assert printed.summary(output) == said
