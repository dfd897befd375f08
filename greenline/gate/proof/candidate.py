"""A feature's work beside its base, and the mixtures of the two on which the judge runs tests."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from greenline.bus.dossier import Dossier
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.proof.rules import Rejected
from greenline.gate.protection import freed, growth, require_allowed, statements
from greenline.git.code import Code
from greenline.git.store import Blob, Change
from greenline.git.tree import Tree
from greenline.project_files import is_test_file, is_test_source

Files = Mapping[str, Blob | bytes | None]


@dataclass
class Candidate:
    gate: GateContext
    feature: Feature
    base: Code
    work: Code
    changes: list[Change]
    old: Tree
    new: Tree
    locked: tuple[str, ...]

    @classmethod
    async def allowed(cls, gate: GateContext, feature: Feature, dossier: Dossier) -> "Candidate":
        """Raises Rejected if the work changes what it may not."""
        store, base = gate.store, dossier.base or gate.head
        work = dossier.work or base
        await store.fetch(base, work, dossier.locked_at)
        changes, old = await store.changes(base.commit, work.commit), await Tree.at(store, base.commit)
        candidate = cls(gate, feature, base, work, changes, old, old.changed(changes), dossier.locked)
        if dossier.locked_at:
            await candidate._require_locked(await Tree.at(store, dossier.locked_at.commit))
        others = (gate.view.carried | gate.view.features).values()
        await require_allowed(store, base.commit, changes, feature, gate.settings, others)
        return candidate

    async def _require_locked(self, then: Tree) -> None:
        """A file that is the tester's alone stays as it was. One that others write to keeps the tester's tests."""
        touched = []
        for path in (path for path in self.locked if then.files.get(path) != self.new.files.get(path)):
            before, after = await then.text(path), await self.new.text(path)
            if path.endswith(".rs") and not is_test_file(path):
                kept = not growth.inline_fault(before, after)
            else:
                kept = path in self.old.files and growth.can_grow(path) and not growth.fault(path, before, after)
            touched += [] if kept else [path]
        if touched:
            raise Rejected("protected", f"the feature's test is locked, so put it back: {named(touched)}")

    async def tests(self) -> list[str]:
        """The files in which the work wrote tests."""
        found = []
        for path, _, blob in self.changes:
            if blob and (is_test_source(path) or await self._has_new_inline_tests(path)):
                found.append(path)
        return found

    async def _has_new_inline_tests(self, path: str) -> bool:
        if not path.endswith(".rs"):
            return False
        old = await self.old.text(path)
        return statements.with_tests_of(old, await self.new.text(path)) != old

    async def test_side(self, command: str) -> Files:
        """What the work did to the tests, and to the way from `command` to them."""
        asked_for = (await trace(self.old, command)).absent
        way = asked_for | (await trace(self.new, command)).judges if asked_for else set()
        files: dict[str, Blob | bytes | None] = {}
        for path, old, new in self.changes:
            if path.endswith(".rs") and not is_test_file(path):
                if old and await self._has_new_inline_tests(path):
                    text = statements.with_tests_of(await self.old.text(path), await self.new.text(path))
                    files[path] = text.encode(errors="surrogateescape")
            elif is_test_file(path) or path in way:
                files[path] = new
        return files

    async def before(self, command: str) -> str:
        """A commit of the code from before the change, under the tests from after it."""
        return await self._edited(self.base, await self.test_side(command))

    async def bare(self) -> str:
        """A commit of the work without the test code that its developer added.

        A Python test is emptied instead, because pytest runs nothing if a file that it was given is gone.
        Rust's tests cannot reach into each other, and the code may name them as modules.
        """
        free = freed(self.feature, self.gate.settings)
        files = {
            path: old or (b"" if re.search(r"(^|/)test_[^/]*\.py$|_test\.py$", path) else None)
            for path, old, _ in self.changes
            if is_test_source(path) and not (path.endswith(".rs") or path in self.locked or free.match_file(path))
        }
        return await self._edited(self.work, files if self.old.tests or self.locked else {})

    @property
    def rewrites_tests(self) -> bool:
        """It uses its leave to change existing tests, so the base's tests are no measure of it."""
        free = freed(self.feature, self.gate.settings)
        return any(
            c.old and free.match_file(c.path) and (is_test_file(c.path) or c.path.endswith(".rs")) for c in self.changes
        )

    async def _edited(self, code: Code, files: Files) -> str:
        if not files:
            return code.commit
        store = self.gate.store
        tree = await store.edit(await store.tree(code.commit), files)
        return await store.commit(tree, [code.commit], "Trial\n", dated=False)
