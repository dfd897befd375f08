"""The one answer to "is this file on the tests' side?"

The tests' side is what a runner reports tests from, what the setting `tests` names, the usual names and folders,
and expected data wherever it lies. Code that the product imports is never on it.
"""

import asyncio
import posixpath
import re
from collections.abc import Collection
from typing import Literal

from pathspec import GitIgnoreSpec

from greenline.gate.proof.imports import imports_of, leads_to, module_of
from greenline.gate.protection.edits import units
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.protection.rust import is_rust_code
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.project_files import is_ci_file, is_reserved, is_source, is_test_file

Side = Literal["tests", "data", "product"]
"""`data` is a file that tests name. It may hold what they expect, or be the very thing that they test."""

_EXPECTED = re.compile(
    r"(^|[/._-])(goldens?|snap|snapshots?|expected|expectations?|baselines?|approved|fixtures?|cassettes?)([/._-]|$)",
    re.I,
)
_SHOWN_TO_USERS = re.compile(r"\.(html?|s?css|less|vue|svelte|j2|jinja2?)$|(^|/)(docs?/|\.[^/]*$|[A-Z][^/]*$)")
_USES_A_RUNNER = re.compile(
    r"\b(unittest|pytest|django\.test|node:test|jest|vitest|mocha|chai|playwright/test|junit)\b"
)
_BESIDE_THE_PRODUCT = re.compile(
    r"(^|/)(docs?|examples?|scripts?|tools?|bench\w*)/|(^|/)(\.|noxfile|setup\.py)|\.config\."
)
_MOST_READERS = 200


class Sides:
    """Sorts the files of a change. A file that the base has is sorted as it was there, so no work can move it."""

    def __init__(self, store: Store, old: str, new: str, globs: Collection[str], reported: Collection[str]) -> None:
        """`reported` are the files from which a runner has reported tests."""
        self._store, self._commits = store, (old, new)
        self._named, self._reported = GitIgnoreSpec.from_lines(globs), reported
        self._trees: dict[str, Tree] = {}
        self._known: dict[str, Side] = {}

    async def of(self, path: str) -> Side:
        if path not in self._known:
            self._known[path] = await self._sort(path)
        return self._known[path]

    async def _sort(self, path: str) -> Side:
        old, new = self._commits
        commit = old if path in (await self._tree(old)).files else new
        if self._named.match_file(path):
            return "tests"
        if is_rust_code(path):
            return "product"
        if not is_source(path):
            return "tests" if is_test_file(path) else await self._sort_data(commit, path)
        holds_tests = await self._holds_tests(commit, path)
        if holds_tests and is_test_file(path):
            return "tests"
        if holds_tests or is_test_file(path):
            return "product" if await self._is_imported_by_product(commit, path, {path}) else "tests"
        return "product"

    async def _tree(self, commit: str) -> Tree:
        if commit not in self._trees:
            self._trees[commit] = await Tree.at(self._store, commit)
        return self._trees[commit]

    async def holds_tests(self, path: str) -> bool:
        """True for a source file with tests in it, as the newer commit has it."""
        return is_source(path) and await self._holds_tests(self._commits[1], path)

    async def _holds_tests(self, commit: str, path: str) -> bool:
        """A file that no runner has seen yet must show that it is written for one."""
        text = await (await self._tree(commit)).text(path)
        if not (path in self._reported or is_test_file(path) or _USES_A_RUNNER.search(text)):
            return False
        outline = await asyncio.to_thread(units, path, text)
        return any(unit.sort == "test" for unit in outline.values())

    async def _is_imported_by_product(self, commit: str, path: str, visited: set[str]) -> bool:
        """The product may reach it through other files that only look like tests."""
        tree, module = await self._tree(commit), module_of(path)
        must_spell = _part_that_looks_like_tests(module, path)
        for reader in await self._sources_naming(commit, posixpath.basename(module)):
            text = await tree.text(reader)
            if reader in visited or not any(leads_to(each, path, must_spell) for each in imports_of(reader, text)):
                continue
            visited.add(reader)
            if _USES_A_RUNNER.search(text) or _BESIDE_THE_PRODUCT.search(reader):
                continue
            if not is_test_file(reader) or await self._is_imported_by_product(commit, reader, visited):
                return True
        return False

    async def _sort_data(self, commit: str, path: str) -> Side:
        looks_expected = bool(_EXPECTED.search(path))
        is_project_file = is_manifest(path) or is_ci_file(path) or is_reserved(path)
        if is_project_file or (_SHOWN_TO_USERS.search(path) and not looks_expected):
            return "product"
        folder, name = posixpath.split(path)
        last = posixpath.basename(folder)
        spellings = [(name,), *([tuple(f"{quote}{last}{end}" for quote in "'\"`/" for end in "'\"`/")] if last else [])]
        for words in spellings:
            readers = await self._sources_naming(commit, *words)
            tests = [each for each in readers if is_test_file(each) or each in self._reported]
            if any(not _BESIDE_THE_PRODUCT.search(each) for each in readers if each not in tests):
                return "data" if tests and looks_expected else "product"  # such as a script that writes it again
            if tests:
                return "tests" if looks_expected else "data"
        return "tests" if looks_expected else "product"

    async def _sources_naming(self, commit: str, *words: str) -> list[str]:
        found = await self._store.files_holding(commit, "--fixed-strings", *(f"-e{word}" for word in words))
        return [path for path in found if is_source(path)][:_MOST_READERS]


def _part_that_looks_like_tests(module: str, path: str) -> str:
    """Return the folder or the name for which a file is taken for a test. `import utils` is not `tests/utils.py`."""
    folders = [folder for folder in posixpath.dirname(path).split("/") if is_test_file(f"{folder}/file")]
    return folders[0] if folders else posixpath.basename(module)
