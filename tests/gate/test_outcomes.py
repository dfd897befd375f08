"""What a refusal quotes of a long run."""

from greenline.gate.outcomes import quoted
from greenline.gate.results import Report, RunResult

FAILURE = "  1) [chromium] > cart.spec.ts:9:5 > adds an item\n\n    Error: THE CAUSE\n"


def lines(form):
    return "".join(form.format(number) + "\n" for number in range(400))


def test_tests_that_passed_take_no_room_from_a_failure():
    passed = lines("  \x1b[32m✓\x1b[39m [chromium] > shop.spec.ts > shows page {}")
    shown = quoted(RunResult(command="npm test", exit_code=1, output=passed + FAILURE + passed))
    assert shown == f"$ npm test\n{FAILURE.strip()}"


def test_the_first_failure_is_kept_from_the_middle_of_a_long_output():
    report = Report(tests={"cart.spec.ts::adds an item": "failed", "shop.spec.ts::GET": "passed"})
    output = f"START\n{lines('[server] GET /before/{}')}{FAILURE}{lines('[server] GET /after/{}')}1 failed"
    shown = quoted(RunResult(command="npm test", exit_code=1, output=output, report=report))
    assert all(text in shown for text in ("START", FAILURE, "1 failed")) and len(shown) < 10_000
