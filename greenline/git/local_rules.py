"""The rules of the user's own git that no commit carries: what else it ignores, and its filters."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from greenline.git.command import Git

_ENCRYPTS = re.compile(r"crypt|sops|secret|vault|\bage", re.IGNORECASE)  # in a clone that is locked, only names tell


async def ignored(git: Git, top: Path, untracked: Iterable[str]) -> str:
    """One .gitignore for the top, made of the global rules, info/exclude, and .gitignore files not yet committed."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    own = await git("config", "--type=path", "--default", str(usual), "--get", "core.excludesFile")
    exclude = await git("rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
    edited = (await git("diff-index", "--name-only", "-z", "HEAD")).split("\0")
    files = (f"{name}.gitignore" if name.endswith("/") else name for name in (*untracked, *edited))
    rules = [*_rules(top / own), *_rules(Path(exclude))]
    for name in sorted(files, key=len):
        if posixpath.basename(name) == ".gitignore":
            rules += (_from_top(rule, posixpath.dirname(name)) for rule in _rules(top / name))
    return "".join(f"{rule}\n" for rule in rules)


def _rules(file: Path) -> Iterator[str]:
    if os.path.isfile(file) and os.access(file, os.R_OK):
        lines = file.read_text("utf-8-sig", errors="replace").split("\n")
        yield from (line for line in lines if line.strip() and not line.startswith("#"))


def _from_top(rule: str, folder: str) -> str:
    if not folder:
        return rule
    pattern = rule.removeprefix("!")
    at_any_depth = "" if "/" in pattern.rstrip(" /") else "**/"
    return f"{'!' * (pattern != rule)}{literal(folder)}/{at_any_depth}{pattern.removeprefix('/')}"


def literal(path: str) -> str:
    """The pattern for this path alone."""
    return "/" + re.sub(r"([][*?\\ ])", r"\\\1", path)


async def filters(git: Git, commit: str) -> dict[str, bool]:
    """The filters that the commit's attributes name, each with whether a file must never be stored without it."""
    search = ("grep", "--no-color", "-hE", "^[^#]*filter=", commit, "--", ":(glob)**/.gitattributes")
    lines = (await git.run(*search, env={"GIT_LITERAL_PATHSPECS": "0"}, ok=None)).stdout.decode(errors="replace")
    found = {}
    for name in sorted(set(re.findall(r"\sfilter=(\S+)", lines))):
        required = await git("config", "--type=bool", "--default", "false", "--get", f"filter.{name}.required")
        found[name] = required == "true" or bool(_ENCRYPTS.search(name))
    return found
