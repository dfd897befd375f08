"""Deno's own runner. Its hook, in `stand_in.sh`, asks it for JUnit XML."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from greenline.gate.known_runners.javascript import JavaScriptRunner, escaped
from greenline.gate.known_runners.runner import Hook, inside
from greenline.gate.results import Report

_UNCAUGHT = re.compile(r"^\./(\S+) \(uncaught error\)$", re.M)


class Deno(JavaScriptRunner):
    name = "deno"
    verbs = ("test",)
    mention = r"deno\W{1,4}test"
    from_npm = False
    plain = "deno test"

    hook = Hook("deno", stand_ins=("deno",))
    always_reports = False
    may_write_xml = True
    summary = r"(?P<said>(?:ok|FAILED) \| \d+ passed.* \| \d+ failed)"
    no_tests = r"error: (No test modules found|Import '.*' failed, not found)"

    filters = ("--filter",)
    switches = r"-[A-Z]+|--(allow|deny|no|unstable)-[\w-]+|--parallel|--coverage|--doc"
    harmless = r"--fail-fast"
    coverage = ("--coverage",)
    stop_early = ("--fail-fast",)

    collected = r"(^|[/_.])test\.[cm]?[jt]sx?$"

    def name_pattern(self, names: list[str]) -> str:
        """Deno filters tests, and runs all their steps."""
        return f"/{'|'.join(dict.fromkeys(escaped(name.partition(' > ')[0]) for name in names))}/"

    def read_output(self, output: str) -> Report:
        """Its XML leaves out a file that throws while it loads."""
        return Report(broken=tuple(f"{file}::" for file in _UNCAUGHT.findall(output)))

    def xml_id(self, case: Element, suites: Sequence[Element], folder: str) -> str:
        return f"{inside(folder, case.get('classname', ''))}::{case.get('name', '')}"
