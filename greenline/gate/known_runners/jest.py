"""Jest. Its hook is `jest.cjs`."""

from greenline.gate.known_runners.javascript import JavaScriptRunner
from greenline.gate.known_runners.runner import Start, Wanted


class Jest(JavaScriptRunner):
    name = "jest"
    plain = "npx jest"
    has_globals = True

    summary = r" *(?P<said>Tests: +[1-9]\d* (?:passed|failed|skipped).*)"
    no_tests = r"No tests found, exiting"

    filters = ("--testNamePattern", "-t")
    valued = ("--testPathIgnorePatterns", "--roots", "--projects")
    switches = r"--runInBand|-i|--coverage|--passWithNoTests"
    harmless = r"--silent|--ci|--bail|--runTestsByPath"
    coverage = ("--coverage", "--collectCoverage", "--coverageThreshold")
    loading = (*JavaScriptRunner.loading, "--setupFiles", "--setupFilesAfterEnv")
    stop_early = ("--bail=1",)
    share = "--shard"
    reports_filtered_as_skipped = True

    settings = "jest.config.* jest.setup.* setuptests.*"

    def naming(self, start: Start, wanted: Wanted) -> list[str]:
        """Jest would otherwise take them for patterns, or for further values of the flag before them."""
        return ["--runTestsByPath", *super().naming(start, wanted)]
