"""Lays one commit's tests over another commit's code."""

import re
from collections.abc import Mapping, Sequence

from greenline.gate.judge.trials import SPOILED, Form
from greenline.gate.protection.doctests import with_doctests_of
from greenline.gate.protection.rust import with_tests_of
from greenline.git.store import Blob, Store
from greenline.git.tree import Tree
from greenline.project_files import is_source

Files = Mapping[str, Blob | bytes | None]

_NO_PROGRAM = b"this is no program (\n"
_NAMED_IN_COMMANDS = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$|\.rs$")


async def laid_over(store: Store, commit: str, forms: Sequence[Form]) -> str:
    """Return a commit that is `commit` with the files of the forms. A later form overrules an earlier one."""
    if not forms:
        return commit
    code, files = await Tree.at(store, commit), dict[str, Blob | bytes | None]()
    for form in forms:
        if form.commit == SPOILED:
            files |= dict.fromkeys(form.paths, _NO_PROGRAM)
            continue
        tests = await Tree.at(store, form.commit)
        files |= _whole_files(code, tests, form.files)
        for path in filter(code.files.__contains__, form.inline):
            files[path] = _with_inline_tests(path, await code.text(path), await tests.text(path))
    return await with_files(store, commit, files)


def _whole_files(code: Tree, tests: Tree, paths: Sequence[str]) -> Files:
    """Data that the form lacks stays, as only newer tests read it.

    Some tests that it lacks are emptied and not removed, because their runner runs nothing if a file that it was
    given is gone.
    """
    files: dict[str, Blob | bytes | None] = {}
    for path in paths:
        if path in tests.files:
            files[path] = tests.files[path]
        elif path in code.files and is_source(path):
            files[path] = b"" if _NAMED_IN_COMMANDS.search(path) else None
    return files


def _with_inline_tests(path: str, code: str, tests: str) -> bytes:
    if path.endswith(".rs"):
        return with_tests_of(code, tests).encode(errors="surrogateescape")
    return with_doctests_of(path, code, tests)


async def with_files(store: Store, commit: str, files: Files) -> str:
    if not files or (tree := await store.edit(await store.tree(commit), files)) == await store.tree(commit):
        return commit
    return await store.commit(tree, [commit], "Trial\n", dated=False)
