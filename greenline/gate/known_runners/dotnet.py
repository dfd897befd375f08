"""`dotnet test`. MSBuild takes a variable for a property, and that one makes it write TRX into the checkout."""

from xml.etree.ElementTree import Element

from greenline.gate.known_runners.runner import Hook, Runner
from greenline.gate.results import Report, Status

_STATUS: dict[str, Status] = {"Passed": "passed", "NotExecuted": "skipped", "Inconclusive": "skipped"}


class Dotnet(Runner):
    name = "dotnet"
    verbs = ("test",)
    mention = r"dotnet\W{1,4}test"

    hook = Hook("dotnet", variables=(("VSTestLogger", '"${VSTestLogger:-trx}"'),))
    always_reports = False
    may_write_xml = True
    summary = r"(?P<said>(?:Passed|Failed)! +- Failed: .*Total: +\d+)"

    filters = ("--filter",)
    loading = ("-s", "--settings")

    settings = "*.runsettings"
    by_file = False
    splits = False


def read_trx(run: Element) -> Report:
    """A test's id is its class and its name. A run that failed with no failed test was cut off."""
    classes = {
        test.get("id"): method.get("className", "").partition(",")[0]
        for test in run.iterfind(".//{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    reports = []
    for result in run.iterfind("{*}Results/{*}UnitTestResult"):
        owner = classes.get(result.get("testId"), "")
        name = result.get("testName", "").removeprefix(f"{owner}.")
        reports.append(Report(tests={f"{owner}::{name}": _STATUS.get(result.get("outcome", ""), "failed")}))
    report = Report.joined(reports)
    outcomes = {summary.get("outcome") for summary in run.iterfind("{*}ResultSummary")}
    return report.but(broken=("",)) if outcomes - {"Completed", "Passed"} and not report.red else report
