"""What surrounds an agent's command, so that git and installers tell it the truth about its workspace."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

# New files enter the index empty. `git diff` then shows them, and `git stash` works, unlike after `git add -N`.
SHOW_NEW_FILES = (
    "(empty=$(git hash-object -w /dev/null) && git ls-files -oz --full-name --exclude-standard | "
    """while IFS= read -r -d '' name; do printf '100644 %s\\t%s\\0' "$empty" "$name"; done | """
    "git update-index -z --index-info) </dev/null >/dev/null 2>&1; "
)
ASKS_FOR_DIFF = re.compile(r"\bgit\b.* diff\b")
INSTALLS = re.compile(r"\b(pip[\d.]*|uv|npm|pnpm|yarn|poetry)\b[^;&|\n]* (install|i|add)\b")

_PACKAGES = ("lib/python*/site-packages/*-info", "lib/node_modules/*")


def watching_packages(command: str, folders: Iterable[Path], mark: Path) -> str:
    """`command`, after which `mark` exists if it has changed the packages in `folders`.

    It has to look from inside, as the sandbox throws the changes away.
    """
    patterns = " ".join(
        f"{shlex.quote(str(folder))}/{pattern}"
        for folder in folders
        for pattern in (("*", "@*/*") if folder.name == "node_modules" else _PACKAGES)
    )
    compare = f'_after=({patterns}); [ "${{_before[*]}}" = "${{_after[*]}}" ] || : >{shlex.quote(str(mark))}'
    return f"_before=({patterns}); trap {shlex.quote(compare)} EXIT; {command}"


def does_not_last(setup: str | None) -> str:
    if setup:
        cure = f"Name the package in the project's manifest; `{setup}` then runs before your next command."
    else:
        cure = "This project has no set-up that could install it, so do without it, or say that you need it."
    return f"\n[what this command installed does not last, and the verifier will not have it. {cure}]"
