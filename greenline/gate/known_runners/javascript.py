"""What the runners of JavaScript share."""

import posixpath
import re

from greenline.gate.known_runners.runner import Hook, Runner, Start, Wanted, folders_around
from greenline.git.tree import Tree

HOOK = Hook(
    "node",
    variables=(
        ("NODE_OPTIONS", r'"--require \"$GREENLINE_HOOKS/node.cjs\" $NODE_OPTIONS"'),
        # Turborepo would drop the hook's variables. It and Nx would replay a task from a cache, or store a red one.
        ("TURBO_ENV_MODE", "loose"),
        ("TURBO_CACHE", "local:,remote:"),
        ("NX_SKIP_NX_CACHE", "true"),
    ),
    restorers=("node",),
)

_SOURCE = re.compile(r"\.[cm]?[jt]sx?$")
_DECLARES_TEST = re.compile(r"\b(test|it)(\.\w+)* ?\(")
_SIGNS = {  # what shows that a file is written for one runner
    "node": re.compile(r"node:test"),
    "playwright": re.compile(r"""['"]@?playwright/test['"]"""),
    "vitest": re.compile(r"""['"]vitest['"]"""),
    "bun": re.compile(r"bun:test"),
    "deno": re.compile(r"\bDeno\.test\b|@std/testing"),
    "cypress": re.compile(r"\bcy\.(visit|get|mount|request|contains)\("),
}
_TAKES_A_PAGE = re.compile(r"async \(\{\s*page\b")  # Playwright's `test` often comes from the project's own fixtures


class JavaScriptRunner(Runner):
    from_npm = True
    hook = HOOK
    collected = r"[.-](test|spec)\.[cm]?[jt]sx?$"

    plain: str  # the command that starts it where the project has no script for that
    has_globals = False  # so it can run a file that shows no sign of any runner

    def claims(self, path: str, text: str) -> bool:
        if not (is_script(path) and _DECLARES_TEST.search(text)):
            return False
        owner = _owner(text)
        return owner == self.name or (owner is None and self.has_globals)

    async def default(self, tree: Tree, path: str) -> tuple[str, str] | None:
        for folder in folders_around(path) if self.from_npm else ():
            if re.search(rf'"@?{self.name}(/test)?"', await tree.text(posixpath.join(folder, "package.json"))):
                return folder, self.plain
        return ("", self.plain) if not self.from_npm and _owner(await tree.text(path)) == self.name else None

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        by_name = self.filters and all(wanted.values())
        pattern = self.name_pattern([name for names in wanted.values() for name in names])
        return [[*start.flags(), *([f"{self.filters[0]}={pattern}"] if by_name else []), *self.naming(start, wanted)]]

    def naming(self, start: Start, wanted: Wanted) -> list[str]:
        """The words that name these files."""
        return [start.relative(path) for path in wanted]

    def name_pattern(self, names: list[str]) -> str:
        """Runners join a test's titles in different ways, so this asks for the last title alone."""
        return "|".join(dict.fromkeys(escaped(name.rpartition(" > ")[2]) for name in names))


def is_script(path: str) -> bool:
    return bool(_SOURCE.search(path))


def escaped(text: str) -> str:
    """A JavaScript pattern for this very text."""
    return re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", text)


def _owner(text: str) -> str | None:
    named = next((name for name, sign in _SIGNS.items() if sign.search(text)), None)
    return named or ("playwright" if _TAKES_A_PAGE.search(text) else None)
