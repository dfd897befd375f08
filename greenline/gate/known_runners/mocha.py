"""Mocha. Its hook is `mocha.cjs`."""

from greenline.gate.known_runners.javascript import JavaScriptRunner


class Mocha(JavaScriptRunner):
    name = "mocha"
    plain = "npx mocha"
    has_globals = True

    summary = r" *(?P<said>[1-9]\d* (?:passing|failing).*)"
    no_tests = r"Error: No test files found"

    filters = ("--grep", "-g", "--fgrep", "-f")
    switches = r"--exit|--recursive|--parallel|-p|--check-leaks|--forbid-only"
    harmless = r"--bail|--reporter=\w+"
    stop_early = ("--bail",)

    settings = ".mocharc* mocha.opts"
