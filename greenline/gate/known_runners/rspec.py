"""RSpec. Its hook is `rspec.rb`."""

import re

from greenline.gate.known_runners.runner import Hook, Runner, nearest
from greenline.git.tree import Tree


class Rspec(Runner):
    name = "rspec"

    hook = Hook("rspec", variables=(("SPEC_OPTS", '''"--require '$GREENLINE_HOOKS/rspec.rb' $SPEC_OPTS"'''),))
    summary = r"(?P<said>[1-9]\d* examples?, \d+ failures?)"
    no_tests = r"No examples found"

    filters = ("--example", "-e", "--example-matches", "-E")
    valued = ("-I", "--tag", "-t", "--pattern", "-P", "--default-path", "--exclude-pattern", "--out", "-o")
    harmless = r"(--format|-f)=(p|d|progress|documentation)|--fail-fast"
    stop_early = ("--fail-fast",)

    settings = ".rspec"
    collected = r"_spec\.rb$"

    def claims(self, path: str, text: str) -> bool:
        return bool(re.search(self.collected, path))

    async def default(self, tree: Tree, path: str) -> tuple[str, str] | None:
        folder = nearest(tree, path, "Gemfile")
        return folder, "bundle exec rspec" if folder or "Gemfile" in tree.files else "rspec"
