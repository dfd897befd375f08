"""cargo-nextest. Its hook, in `stand_in.sh`, asks it for JUnit XML. Its tests have the ids that `cargo test` gives."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from greenline.gate.known_runners.cargo import Cargo
from greenline.gate.known_runners.runner import Call


class Nextest(Cargo):
    name = "nextest"
    verbs = ("nextest", "run")
    mention = "nextest"

    always_reports = False
    may_write_xml = True
    summary = r" *Summary \[.*?\] (?P<said>[1-9]\d* tests? run: .*)"
    no_tests = r"error: no tests to run"

    filters = ("--test", "-E", "--filterset")
    stop_early = ("--fail-fast",)

    settings = "nextest.toml"
    runs_examples = False

    def arguments_at(self, call: Call) -> int | None:
        return call.behind(*self.verbs) if call.program in ("cargo", "cargo-nextest") else None

    def xml_id(self, case: Element, suites: Sequence[Element], folder: str) -> str:
        """It names a target `package`, `package::test` or `package::bin/name`."""
        target = case.get("classname", "").rpartition("::")[2].rpartition("/")[2]
        return f"{target.replace('-', '_')}::{case.get('name', '')}"
