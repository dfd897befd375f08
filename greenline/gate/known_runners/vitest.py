"""Vitest. Its hook is `vitest.cjs`."""

from greenline.gate.known_runners.javascript import JavaScriptRunner
from greenline.gate.known_runners.runner import Argument, Start, Wanted


class Vitest(JavaScriptRunner):
    name = "vitest"
    plain = "npx vitest run"
    has_globals = True

    summary = r" *(?P<said>Tests +[1-9]\d* (?:passed|failed|skipped).*)"

    filters = ("--testNamePattern", "-t")
    switches = r"--coverage|--globals|--passWithNoTests"
    harmless = r"--silent|--run"
    coverage = ("--coverage", "--coverage.enabled")
    needed = ("run", "--run")  # or it would watch
    stop_early = ("--bail=1",)
    share = "--shard"
    reports_filtered_as_skipped = True

    settings = "vitest.config.* vitest.setup.* vitest.workspace.* setuptests.*"

    def argument(self, words: tuple[str, ...]) -> Argument:
        return Argument("harmless", words) if words == ("run",) else super().argument(words)

    def naming(self, start: Start, wanted: Wanted) -> list[str]:
        watches = set(self.needed).isdisjoint(start.flags())
        return [*(["--run"] if watches else []), *super().naming(start, wanted)]
