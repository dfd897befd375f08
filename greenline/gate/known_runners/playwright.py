"""Playwright Test. Its hook is the reporter `playwright.cjs`."""

import re

from greenline.gate.known_runners.javascript import JavaScriptRunner, escaped
from greenline.gate.known_runners.runner import Argument, Start, Wanted


class Playwright(JavaScriptRunner):
    name = "playwright"
    verbs = ("test",)
    mention = r"playwright\W{1,4}test"
    plain = "npx playwright test"

    summary = r" +(?P<said>[1-9]\d* (?:passed \([\d.]+m?[sm]?\)|failed))$"
    no_tests = r"Error: No tests found"

    filters = ("--grep", "-g")
    switches = r"--headed|--forbid-only|--fully-parallel|--pass-with-no-tests"
    harmless = r"-x|--reporter=(list|line|dot)"
    stop_early = ("-x",)
    share = "--shard"

    settings = "playwright.config.*"

    def naming(self, start: Start, wanted: Wanted) -> list[str]:
        """Playwright takes them for patterns."""
        return [escaped(path) if re.search(r"[][()+$]", path) else path for path in super().naming(start, wanted)]

    def argument(self, words: tuple[str, ...]) -> Argument:
        """As two words, `--project a` would take the files behind it for further projects."""
        return super().argument(("=".join(words),) if words[0] == "--project" else words)
