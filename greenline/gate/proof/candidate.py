"""A feature's work beside its base, and the mixtures of the two on which the gate runs tests."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from greenline.bus.dossier import Dossier
from greenline.bus.view import BatchView
from greenline.features.feature import Feature
from greenline.gate.commands.inferred import command_for, starts_as_usual
from greenline.gate.commands.trace import trace
from greenline.gate.protection import freed
from greenline.gate.protection.doctests import edited_doctests, may_hold_doctests, with_doctests_of
from greenline.gate.protection.edits import Edit, FileEdits, edits_of, with_moves
from greenline.gate.protection.leaks import require_no_secret, require_small
from greenline.gate.protection.rust import is_rust_code, with_tests_of
from greenline.git.code import Code
from greenline.git.store import Blob, Change, Store
from greenline.git.tree import Tree
from greenline.project_files import is_test_file, is_test_source

Files = Mapping[str, Blob | bytes | None]

_MOST_SHOWN = 200
_NAMED_IN_COMMANDS = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$|\.rs$")


@dataclass
class Candidate:
    store: Store
    view: BatchView
    feature: Feature
    dossier: Dossier
    base: Code
    work: Code
    changes: list[Change]
    old: Tree
    new: Tree
    free: GitIgnoreSpec  # by `may_edit` and `unprotect`
    test_files: dict[str, FileEdits]  # those that the work changes, code that holds tests among them
    leave: set[str] = field(default_factory=set)  # those of them whose old tests the developer may change
    settings: list[str] = field(default_factory=list)  # the runner's settings and judging scripts that it edits

    @classmethod
    async def of(cls, store: Store, view: BatchView, feature: Feature, dossier: Dossier) -> "Candidate":
        """Raises Rejected if it holds what must never be committed."""
        base = dossier.base or view.head
        assert base
        work = dossier.work or base
        await store.fetch(base, work, dossier.locked_at)
        changes, old = await store.changes(base.commit, work.commit), await Tree.at(store, base.commit)
        new, free = old.changed(changes), freed(feature, view.settings)
        await require_small(store, changes, view.settings)
        await require_no_secret(store, base.commit, changes, new, view.settings)
        test_files = await changed_tests(changes, old, new)
        if (doctests := await _changed_doctests(changes, old, new)) and await _runs_doctests(store, view, base):
            test_files |= doctests
        leave = set(free.match_files(test_files))
        dossier = dossier.but(base=base, work=work)
        return cls(store, view, feature, dossier, base, work, changes, old, new, free, test_files, leave)

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]

    @property
    def edits(self) -> list[Edit]:
        """What the work does to tests that existed."""
        return [edit for file in self.test_files.values() for edit in file.edits]

    @property
    def tests(self) -> list[str]:
        """The files in which the work wrote tests."""
        written = (path for path, file in self.test_files.items() if file.written or path not in self.old.files)
        return [path for path in written if path in self.new.files and (is_test_source(path) or is_rust_code(path))]

    async def shown(self, heading: str, paths: Sequence[str] = ()) -> str:
        """For a person: the diff of some files, or of all."""
        chosen = paths[:_MOST_SHOWN]
        diff = await self.store.git("diff-tree", "-p", "-M", self.base.commit, self.work.commit, "--", *chosen)
        return f"{heading}\n{diff}".strip()

    async def command_for(self, tree: Tree, paths: Iterable[str]) -> str:
        """Runs the tests of these files, in the way in which the project runs its own."""
        features = (self.feature, *self.view.spec.features[:20])
        return await command_for(tree, list(paths), [self.view.settings.check, *(f.verification for f in features)])

    async def projects_command(self) -> str | None:
        """For the tests that the work wrote, if the check shows how to run them. It is surer than an agent's."""
        command = await self.command_for(self.new, self.tests)
        return command if await starts_as_usual(self.new, command, [self.view.settings.check]) else None

    async def test_side(self, command: str) -> Files:
        """What the work did to the tests, and to the way from `command` to them."""
        asked_for = (await trace(self.old, command)).absent
        way = asked_for | (await trace(self.new, command)).judges if asked_for else set()
        files: dict[str, Blob | bytes | None] = {}
        for path, old, new in self.changes:
            if not is_rust_code(path):
                files |= {path: new} if is_test_file(path) or path in way else {}
            elif old and path in self.test_files:
                files[path] = await _under_tests_of(self.old, self.new, path)
        return files

    async def before(self, command: str) -> str:
        """A commit of the code from before the change, under the tests from after it."""
        return await mixed(self.store, self.base.commit, await self.test_side(command))

    async def unaided(self) -> str:
        """A commit of the work without what its developer did to tests, unless there is leave for that."""
        locked = [path for path in self.dossier.locked if path not in self.leave]
        paths = [path for path in self.test_files if path not in self.leave and path not in locked]
        if any(self.test_files[path].edits for path in self.leave):  # edited tests may need the new helpers
            paths = [path for path in paths if path in self.old.files or self._can_aid(path)]
        files = await self._reverted(paths if self.old.tests or locked or self.edits else [])
        return await mixed(self.store, self.work.commit, {**files, **await self._as_locked(locked)})

    async def under_old_tests(self) -> str:
        """A commit of the work under the base's tests, data and settings."""
        locked = [path for path in self.dossier.locked if path in self.old.files]
        allowed = [self.test_files[path] for path in (*self.leave, *locked) if path in self.test_files]
        if not (self.settings or any(file.edits for file in allowed) or await self._as_locked(locked)):
            return await self.unaided()
        settings = {path: self.old.files[path] for path in self.settings}
        return await mixed(self.store, self.work.commit, {**await self._reverted(list(self.test_files)), **settings})

    def _can_aid(self, path: str) -> bool:
        """A runner loads a new file of tests, or one that it knows by name, although no old test asks for it."""
        file = self.test_files[path]
        return bool(file.edits) or any(unit.sort == "test" for unit in file.new.values())

    async def _reverted(self, paths: list[str]) -> Files:
        # Rust's tests cannot reach into each other, so new ones are no aid to the old.
        if not any(self.test_files[path].edits for path in paths if path.endswith(".rs")):
            paths = [path for path in paths if not path.endswith(".rs")]
        return await tests_of(self.old, self.new, paths)

    async def _as_locked(self, paths: Iterable[str]) -> Files:
        """The tester's form of the files that have changed since, with the work that has landed meanwhile."""
        if not (locked_at := self.dossier.locked_at):
            return {}
        then = await Tree.at(self.store, locked_at.commit)
        paths = [path for path in paths if then.files.get(path) != self.new.files.get(path)]
        if not paths:
            return {}
        merge = await self.store.merge(self.base.commit, locked_at.commit)
        merged, files = await Tree.at(self.store, merge.tree), dict[str, Blob | bytes | None]()
        for path in paths:
            form = then if path in merge.conflicts else merged
            if is_rust_code(path):
                files[path] = await _under_tests_of(self.new, form, path, docs=False)
            elif form.files.get(path) != self.new.files.get(path):
                files[path] = form.files.get(path)
        return files


async def changed_tests(changes: Iterable[Change], old: Tree, new: Tree) -> dict[str, FileEdits]:
    found: dict[str, FileEdits] = {}
    for path, was, now in changes:
        if is_test_file(path) or is_rust_code(path):
            texts = (await old.text(path) if was else None, await new.text(path) if now else None)
            file = await asyncio.to_thread(edits_of, path, *texts)
            found |= {path: file} if is_test_file(path) or file.edits or file.written else {}
    return with_moves(found)


async def _changed_doctests(changes: Iterable[Change], old: Tree, new: Tree) -> dict[str, FileEdits]:
    paths = [path for path, was, now in changes if was and now and may_hold_doctests(path)]
    found = {path: edited_doctests(path, await old.text(path), await new.text(path)) for path in paths}
    return {path: FileEdits({}, {}, edits) for path, edits in found.items() if edits}


async def _runs_doctests(store: Store, view: BatchView, base: Code) -> bool:
    """A project that never speaks of them has examples that are only prose."""
    commands = [view.settings.check, *(feature.verification for feature in view.features.values())]
    if any("doctest" in command for command in filter(None, commands)):
        return True
    return not (await store.git.run("grep", "-qiIE", "doctest|sybil", base.commit, ok=(0, 1))).returncode


async def tests_of(then: Tree, now: Tree, paths: Iterable[str]) -> Files:
    """What puts the tests of `then` back into these files of `now`. New data stays, as only new tests read it.

    Some new files are emptied and not removed, because their runner runs nothing if a file that it was given is gone.
    """
    files: dict[str, Blob | bytes | None] = {}
    for path in paths:
        if is_rust_code(path):
            files |= {path: await _under_tests_of(now, then, path)} if path in now.files else {}
        elif may_hold_doctests(path):
            if path in now.files:
                files[path] = with_doctests_of(path, await now.text(path), await then.text(path))
        elif path in then.files:
            files[path] = then.files[path]
        elif is_test_source(path):
            files[path] = b"" if _NAMED_IN_COMMANDS.search(path) else None
    return files


async def _under_tests_of(code: Tree, tests: Tree, path: str, docs: bool = True) -> bytes:
    return with_tests_of(await code.text(path), await tests.text(path), docs).encode(errors="surrogateescape")


async def mixed(store: Store, commit: str, files: Files) -> str:
    """The commit with these files in place of its own."""
    if not files or (tree := await store.edit(await store.tree(commit), files)) == await store.tree(commit):
        return commit
    return await store.commit(tree, [commit], "Trial\n", dated=False)
