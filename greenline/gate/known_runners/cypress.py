"""Cypress. Its hook, `cypress.cjs`, asks it for JUnit XML."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from greenline.gate.known_runners.javascript import JavaScriptRunner
from greenline.gate.known_runners.runner import Start, Wanted, inside
from greenline.git.tree import Tree


class Cypress(JavaScriptRunner):
    name = "cypress"
    verbs = ("run",)
    mention = r"cypress\W{1,4}run"
    plain = "npx cypress run"

    always_reports = False
    may_write_xml = True
    no_tests = r"Can't run because no spec files were found"

    valued = ("--spec", "-s")

    settings = "cypress.config.*"
    collected = r"\.cy\.[jt]sx?$"

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        return [[*start.flags(but=self.valued), "--spec", ",".join(self.naming(start, wanted))]]

    def xml_id(self, case: Element, suites: Sequence[Element], folder: str) -> str:
        """Each spec has a report of its own, whose first suite names the file."""
        file = next((suite.get("file", "") for suite in suites[0].iter("testsuite") if suite.get("file")), "")
        return f"{inside(folder, file)}::{case.get('name', '')}"
