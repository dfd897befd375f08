"""Derives the command for the tests that some work wrote."""

import re

from greenline.gate.commands.inferred import command_for_tests
from greenline.gate.known_runners.javascript import is_script
from greenline.gate.proof.candidate import Candidate
from greenline.gate.protection.edits import FileEdits, Unit

_MADE_AT_RUN_TIME = re.compile(r"[`$%\\]")  # a title with a placeholder or an escape is not the one that is reported


async def command_for_new_tests(candidate: Candidate) -> str:
    """Where the check guards the other tests of their files, it runs only the new ones."""
    written = {path: candidate.tests.files[path] for path in candidate.written}
    if candidate.view.settings.check and not any(file.edits for file in written.values()):
        tests = [test for path, file in written.items() for test in _new_tests(path, file)]
        names_some, usual = any("::" in test for test in tests), candidate.usual_commands
        if names_some and (command := await command_for_tests(candidate.new, tests, usual, are_new=True)):
            return command
    return await candidate.command_for(candidate.new, written)


def _new_tests(path: str, file: FileEdits) -> list[str]:
    """Return the ids of a file's new tests, or its path if they cannot be told from the old ones."""
    fresh = [unit for unit in file.written.values() if unit.sort in ("test", "group")]
    groups = {(*unit.groups, unit.name) for unit in fresh if unit.sort == "group"}
    if file.old_tests and path.endswith(".py"):
        return ["::".join([path, *unit.groups, unit.name]) for unit in fresh if unit.groups not in groups]
    if file.old_tests and is_script(path):
        titles = [_title_of(unit, groups) for unit in fresh if unit.sort == "test"]
        if titles and all(titles):
            return [f"{path}::{title}" for title in titles]
    return [path] if file.written else []


def _title_of(test: Unit, new_groups: set[tuple[str, ...]]) -> str | None:
    """Return a title that selects the test: its own, or else that of a new group around it."""
    around = [test.groups[:depth] for depth in range(len(test.groups), 0, -1)]
    titles = [test.name, *(group[-1] for group in around if group in new_groups)]
    return next((title for title in titles if not _MADE_AT_RUN_TIME.search(title)), None)
