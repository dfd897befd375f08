"""Input tokens for each landed feature, on a backlog made from a project's own commits. The model is scripted.

    python -m benchmarks.tokens ~/src/humanize 0a06a3d c2c410c --test "PYTHONPATH=src python -m pytest -q"

The commits, oldest first, are reverted in a copy of the clone, and their subjects become the backlog. The tester then
writes each commit's tests and the developer its code, hunk by hunk, and each runs the tests once. Before that, each
reads those of the files to change whose lines its brief has not shown. The tester also reads the code that it tests.
"""

import argparse
import json
import re
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.relay import tally
from benchmarks.scratch import Scratch, scratch
from greenline.bus.events.gate import Ran
from greenline.project_files import is_test_file
from greenline.testing import Reply, Script, Seen, StandIn, call, say


class Edit(NamedTuple):
    path: str
    old: str
    new: str


class Item(NamedTuple):
    subject: str
    tests: list[Edit]
    code: list[Edit]


def take_out(project: Scratch, commit: str) -> Item:
    """Reverts the commit, and returns the edits that put it back."""
    project.git("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "revert", "--no-edit", commit)
    edits = []
    for path in project.git("diff", "--name-only", "HEAD", "HEAD^").splitlines():
        for hunk in re.split(r"^@@.*\n", project.git("diff", "-U4", "HEAD", "HEAD^", "--", path), flags=re.M)[1:]:
            lines = hunk.splitlines()
            old, new = ("\n".join(line[1:] for line in lines if line[:1] in f" {sign}") for sign in "-+")
            edits.append(Edit(path, old, new))
    subject = re.sub(r" \(#\d+\)$", "", project.git("log", "-1", "--format=%s", commit))
    tests = [edit for edit in edits if is_test_file(edit.path)]
    return Item(subject, tests, [edit for edit in edits if edit not in tests])


def _shows(brief: str, edit: Edit) -> bool:
    """True if the brief holds the lines that the edit replaces, and the one after which it adds any."""
    old, new = edit.old.split("\n"), edit.new.split("\n")
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
    before = [line for line in old[:same] if line.strip()][-1:]
    return all(line in brief for line in (*before, *(line for line in old if line not in new)))


def player(items: dict[str, Item], test: str, always_read: bool) -> Script:
    def script(seen: Seen) -> Reply:
        item, brief = items[seen.feature or ""], seen.messages[0][1]
        command = " ".join([test, *dict.fromkeys(edit.path for edit in item.tests)])
        if seen.role == "tester":
            edits, needed, closing = item.tests, item.code + item.tests, json.dumps({"command": command})
        elif seen.role == "developer":
            edits, needed, closing = item.code, item.code, item.subject
        else:
            return say("{}")
        unseen = dict.fromkeys(edit.path for edit in needed if always_read or not _shows(brief, edit))
        reads = [call("read_file", path=path) for path in unseen]
        writes = [call("edit_file", **edit._asdict()) for edit in edits]
        steps = [sum(calls, Reply()) for calls in (reads, writes, [call("execute_code", command=command)]) if calls]
        return steps[seen.turn] if seen.turn < len(steps) else say(closing)

    return script


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("commits", nargs="+", help="each must change code and tests that exist, and revert cleanly")
    parser.add_argument("--test", required=True, help="runs the project's tests, or the files that follow it")
    parser.add_argument("--release", type=Path, help="the `greenline` command of another installation, to run instead")
    parser.add_argument("--always-read", action="store_true", help="make the same calls whatever the brief shows")
    given = parser.parse_args()
    with scratch(given.release) as project:
        subprocess.run(["git", "clone", "-q", given.clone, project.root], check=True)
        taken = [take_out(project, commit) for commit in reversed(given.commits)]
        items = {f"F{number}": item for number, item in enumerate(reversed(taken), 1)}
        project.commit({}, [{"id": name, "behavior": item.subject} for name, item in items.items()])
        with StandIn(player(items, given.test, given.always_read)) as stand_in:
            model = ("--model", "anthropic", "--base-url", stand_in.base_url("anthropic"))
            project.land_all(*model, "--flow", "tested", "--check", given.test)
        runs = Counter(entry.event.purpose for entry in project.entries() if isinstance(entry.event, Ran))
    print(tally(stand_in.bills))
    each = (stand_in.ledger.input_tokens or 0) // len(items)
    print(f"Scripted: {each:,} input tokens for each of {len(items)} landed features")
    print(f"{runs.total()} verifier runs:", ", ".join(f"{count} {purpose}" for purpose, count in runs.most_common()))


if __name__ == "__main__":
    main()
