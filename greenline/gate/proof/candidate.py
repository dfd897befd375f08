"""A feature's work beside its base: what it changes, and which of that lies on the tests' side."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from greenline.bus.dossier import Dossier
from greenline.bus.view import BatchView
from greenline.features.feature import Feature
from greenline.gate.commands.inferred import command_for
from greenline.gate.judge.edits import Edit
from greenline.gate.judge.trials import Form
from greenline.gate.proof.side import Sides
from greenline.gate.protection import freed
from greenline.gate.protection.doctests import edited_doctests, may_hold_doctests
from greenline.gate.protection.edits import FileEdits, edits_of, with_moves
from greenline.gate.protection.leaks import require_no_secret, require_small
from greenline.gate.protection.rust import is_rust_code
from greenline.gate.results import RunResult
from greenline.git.code import Code
from greenline.git.store import Change, Store
from greenline.git.tree import Tree
from greenline.project_files import is_source

_MOST_SHOWN = 200
_COMMANDS_TO_LEARN_FROM = 20


@dataclass
class TestChanges:
    """What a change does to tests."""

    files: dict[str, FileEdits] = field(default_factory=dict)  # those on the tests' side, and code that holds tests
    inline: set[str] = field(default_factory=set)  # the second sort: Rust's code, and whatever holds doctests
    data: list[str] = field(default_factory=list)  # other files, which tests name

    @property
    def edits(self) -> list[Edit]:
        """What it does to tests that existed."""
        return [edit for file in self.files.values() for edit in file.edits]

    def form(self, commit: str, paths: Iterable[str]) -> tuple[Form, ...]:
        """Return these files as they are in a commit, or nothing if there are none."""
        chosen = sorted(set(paths))
        whole = tuple(path for path in chosen if path not in self.inline)
        return (Form(commit, whole, tuple(path for path in chosen if path in self.inline)),) if chosen else ()


async def test_changes(sides: Sides, changes: Iterable[Change], old: Tree, new: Tree) -> TestChanges:
    found = TestChanges()
    for path, was, now in changes:
        side = await sides.of(path)
        if side == "data" and was:
            found.data.append(path)
        if side == "tests" or is_rust_code(path):
            texts = (await old.text(path) if was else None, await new.text(path) if now else None)
            file = await asyncio.to_thread(edits_of, path, *texts)
            if side == "tests" or file.edits or file.written:
                found.files[path] = file
                found.inline.update([] if side == "tests" else [path])
        elif was and now and may_hold_doctests(path):
            edits = edited_doctests(path, await old.text(path), await new.text(path))
            if edits:
                found.files[path] = FileEdits({}, {}, edits)
                found.inline.add(path)
    found.files = with_moves(found.files)
    return found


async def sides_of(store: Store, view: BatchView, old: str, new: str, check: RunResult | None) -> Sides:
    """`check` is a run of the check on the branch, whose report says where the runner finds its tests."""
    proofs = (feature.standing_proof for feature in view.features.values())
    reported = {test.partition("::")[0] for proof in proofs if proof for test in proof.tests}
    reported.update(check.report.files.values() if check and check.report else ())
    return Sides(store, old, new, view.settings.tests, reported)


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
    sides: Sides
    tests: TestChanges
    free: GitIgnoreSpec  # by `may_edit` and `unprotect`
    permitted: set[str]  # the files whose old tests the developer may change
    settings: list[str] = field(default_factory=list)  # the runner's settings and judging scripts that it edits

    @classmethod
    async def of(
        cls, store: Store, view: BatchView, feature: Feature, dossier: Dossier, check: RunResult | None = None
    ) -> "Candidate":
        """Raises Refuse if the work holds what must never be committed."""
        base = dossier.base or view.head
        assert base
        work = dossier.work or base
        changes, old = await store.changes(base.commit, work.commit), await Tree.at(store, base.commit)
        new, free = old.changed(changes), freed(feature, view.settings)
        await require_small(store, changes, view.settings)
        await require_no_secret(store, base.commit, changes, new, view.settings)
        sides = await sides_of(store, view, base.commit, work.commit, check)
        tests = await test_changes(sides, changes, old, new)
        examples = {path for path in tests.inline if not is_rust_code(path)}
        if examples and not await _speaks_of_doctests(store, view, base):
            tests.files = {path: file for path, file in tests.files.items() if path not in examples}
        permitted = set(free.match_files([*tests.files, *tests.data]))
        dossier = dossier.but(base=base, work=work)
        return cls(store, view, feature, dossier, base, work, changes, old, new, sides, tests, free, permitted)

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.changes]

    @property
    def written(self) -> list[str]:
        """The files in which the work wrote tests."""
        changed = (path for path, file in self.tests.files.items() if file.written or path not in self.old.files)
        return [path for path in changed if path in self.new.files and is_source(path)]

    @property
    def testers(self) -> list[str]:
        """The files that the tester wrote to."""
        return [path for path in self.dossier.locked if path in self.tests.files or path in self.tests.data]

    @property
    def usual_commands(self) -> list[str | None]:
        """The commands that show how this project starts its runner."""
        features = (self.feature, *self.view.spec.features[:_COMMANDS_TO_LEARN_FROM])
        return [self.view.settings.check, *(feature.verification for feature in features)]

    async def command_for(self, tree: Tree, paths: Iterable[str]) -> str:
        """Derive a command that runs the tests of these files, in the way in which the project runs its own."""
        return await command_for(tree, list(paths), self.usual_commands)

    async def diff(self, paths: Sequence[str] = ()) -> str:
        """Return the diff of some files, or of all."""
        return await self.store.git(
            "diff-tree", "-p", "-M", self.base.commit, self.work.commit, "--", *paths[:_MOST_SHOWN]
        )

    async def shown(self, heading: str, paths: Sequence[str] = ()) -> str:
        return f"{heading}\n{await self.diff(paths)}".strip()


async def _speaks_of_doctests(store: Store, view: BatchView, base: Code) -> bool:
    """A project that never speaks of them has examples that are only prose."""
    commands = [view.settings.check, *(feature.verification for feature in view.features.values())]
    if any("doctest" in command for command in filter(None, commands)):
        return True
    return bool(await store.files_holding(base.commit, "-iE", "doctest|sybil"))
