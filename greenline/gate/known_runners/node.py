"""Node's own runner, node:test. Its hook is `node_test.cjs`."""

import posixpath
import re

from greenline.gate.known_runners.javascript import JavaScriptRunner
from greenline.gate.known_runners.runner import Call, Start, Wanted
from greenline.git.tree import Tree


class Node(JavaScriptRunner):
    name = "node"
    mention = "node:test|node --test"
    from_npm = False
    plain = "node --test"

    summary = r"[#ℹ] (?P<said>(?:pass|fail) [1-9]\d*)"
    no_tests = r"Could not find '"

    filters = ("--test-name-pattern", "--test-skip-pattern")
    switches = r"--test(-only)?|--experimental-[\w-]+"
    harmless = r"--test-reporter=(spec|tap|dot)"
    coverage = ("--experimental-test-coverage", "--test-coverage-lines", "--test-coverage-branches")
    loading = (*JavaScriptRunner.loading, "--test-reporter", "--env-file")
    reports_filtered_as_skipped = True

    def arguments_at(self, call: Call) -> int | None:
        return 1 if "--test" in call.words and posixpath.basename(call.words[0]) in ("node", "tsx") else None

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        """A subtest runs only if the test around it does, so a file with subtests runs whole. So does a script."""
        has_script = any("(the script)" in names for names in wanted.values())
        has_subtests = any([re.search(r"\bt\w*\.test\(", await tree.text(path)) for path in wanted])
        return await super().select(tree, start, dict.fromkeys(wanted, ()) if has_script or has_subtests else wanted)
