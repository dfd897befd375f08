"""PHPUnit. Its hook, `phpunit.php`, asks it for JUnit XML."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from greenline.gate.known_runners.runner import Hook, Runner, Start, Wanted, nearest
from greenline.git.tree import Tree


class Phpunit(Runner):
    name = "phpunit"

    # PHP reads `php.ini` from this folder too. An empty entry stands for its own folder.
    hook = Hook("php", variables=(("PHP_INI_SCAN_DIR", '"$PHP_INI_SCAN_DIR:$GREENLINE_HOOKS"'),))
    always_reports = False
    may_write_xml = True
    summary = r"(?P<said>OK \([1-9]\d* tests?, .*\)|Tests: [1-9]\d*, Assertions: .*)"
    no_tests = r'Cannot open file "|Test file ".*" not found|No tests executed!'

    filters = ("--filter", "--testsuite")
    valued = ("--bootstrap", "--group", "--exclude-group", "--log-junit", "-d")
    harmless = r"--testdox|--stop-on-\w+"
    coverage = ("--coverage-text", "--coverage-clover", "--coverage-html")
    loading = ("-c", "--configuration", "--bootstrap")
    stop_early = ("--stop-on-failure", "--stop-on-error")

    settings = "phpunit.xml* phpunit.dist.xml"
    collected = r"Test\.php$"

    def claims(self, path: str, text: str) -> bool:
        return bool(re.search(self.collected, path))

    async def default(self, tree: Tree, path: str) -> tuple[str, str] | None:
        folder = nearest(tree, path, "composer.json")
        return folder, "vendor/bin/phpunit" if folder or "composer.json" in tree.files else "phpunit"

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        """Before release 10, it runs only the first file that it is given."""
        commands = []
        for path, names in wanted.items():
            methods = "|".join(dict.fromkeys(name.partition(" ")[0] for name in names))
            commands.append([*start.flags(), *(["--filter", f"::({methods})"] if names else []), start.relative(path)])
        return commands

    def xml_id(self, case: Element, suites: Sequence[Element], folder: str) -> str:
        file = next((each.get("file", "") for each in (case, *reversed(suites)) if each.get("file")), "")
        return f"{file}::{case.get('name', '')}"
