"""Bun's own runner. Its hook, in `stand_in.sh`, asks it for JUnit XML."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from greenline.gate.known_runners.javascript import JavaScriptRunner
from greenline.gate.known_runners.runner import Hook, Start, Wanted, inside


class Bun(JavaScriptRunner):
    name = "bun"
    verbs = ("test",)
    mention = r"bun\W{1,4}test"
    from_npm = False
    plain = "bun test"
    has_globals = True

    hook = Hook("bun", stand_ins=("bun",))
    always_reports = False
    may_write_xml = True
    summary = r" (?P<said>[1-9]\d* (?:pass|fail))$"
    no_tests = r'Test filter ".*" had no matches|The following filters did not match|No tests found!'

    filters = ("--test-name-pattern", "-t")
    valued = ("--preload",)
    harmless = r"--bail|--dots|--only-failures"
    coverage = ("--coverage",)
    loading = ("--preload", "--config", "--env-file")
    stop_early = ("--bail",)
    reports_filtered_as_skipped = True

    settings = "bunfig.toml"

    def naming(self, start: Start, wanted: Wanted) -> list[str]:
        """Without `./`, Bun takes a word for a part of a file's name."""
        return [f"./{path}" for path in super().naming(start, wanted)]

    def xml_id(self, case: Element, suites: Sequence[Element], folder: str) -> str:
        """The suites are those of the run, of the file, and of each `describe`."""
        titles = [*(suite.get("name", "") for suite in suites[2:]), case.get("name", "")]
        name = "" if titles == ["(unhandled error)"] else " > ".join(titles)
        return f"{inside(folder, case.get('file', ''))}::{name}"
