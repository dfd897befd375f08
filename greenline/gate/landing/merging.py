"""Merges work with the branch, settles the conflicts that need no developer, and describes the rest."""

import asyncio
import contextlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.gate.context import GateContext
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.additions import Hunk, both, is_changelog
from greenline.gate.landing.bindings import faults_of_merge
from greenline.gate.landing.clashes import clashes_of
from greenline.gate.landing.generating import generator_of, written_again
from greenline.git.code import Code
from greenline.git.store import Blob, Store
from greenline.sandbox.process import clip

_BRANCH, _BEFORE, _YOURS = "the branch (work that landed first)", "before both", "your work"
_HUNK = re.compile(
    rf"^<{{7}} {re.escape(_BRANCH)}\r?\n(.*?)^\|{{7}} {_BEFORE}\r?\n(.*?)^={{7}}\r?\n(.*?)^>{{7}} {_YOURS}\r?\n",
    re.S | re.M,
)
_SHOWN_HUNKS, _SHOWN_HUNK, _CONTEXT_LINES = 8000, 2500, 3
_REMEMBERED = 256


class Conflict(NamedTuple):
    marked: bool  # the file holds conflict markers
    description: str


class Merged(NamedTuple):
    tree: str
    conflicts: dict[str, Conflict]
    review: tuple[str, ...] = ()  # for the conflicts that were settled with no developer
    clashes: Mapping[str, str] = {}  # by file or folder: what does not fit, although git sees no conflict

    @property
    def unsettled(self) -> set[str]:
        return {*self.conflicts, *self.clashes}


class _Sides(NamedTuple):
    branch: Blob | None
    base: Blob | None
    work: Blob | None


class Merger:
    def __init__(self, gate: GateContext) -> None:
        self._gate, self._store = gate, gate.store
        self._known: dict[tuple[str, str], Merged] = {}

    async def merge(self, branch: str, dossier: Dossier) -> Merged:
        """Only the work's own change is merged. Its base may hold what the branch has since been rid of."""
        assert dossier.work
        base, work = (dossier.base or dossier.work).commit, dossier.work.commit
        if base == work:
            return Merged(await self._store.tree(branch), {})
        if (branch, work) not in self._known:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            merged = await self._merge(branch, base, work)
            if branch != base:
                sides = (base, branch, work, merged.tree, merged.conflicts)
                merged = merged._replace(clashes=await clashes_of(self._store, self._gate.settings.sequential, *sides))
            self._known[branch, work] = merged
        return self._known[branch, work]

    async def _merge(self, branch: str, base: str, work: str) -> Merged:
        store, ours = self._store, branch
        if branch == base:
            return Merged(await store.tree(work), {})
        if not await store.git.is_ancestor(base, branch):
            ours = await store.commit(await store.tree(branch), [base], "Trial\n", dated=False)
        tree, paths = await store.merge(ours, work)
        if not paths:
            return Merged(tree, {})
        listings = [await store.files(commit) for commit in (branch, base, work)]
        merged, unions = await store.files(tree), await self._union_files(branch, paths)
        files: dict[str, Blob | bytes | None] = {}
        conflicts: dict[str, Conflict] = {}
        review: list[str] = []
        for path in paths:
            sides = _Sides(*(listing.get(path) for listing in listings))
            text = await self._merged_text(sides, union=path in unions)
            if text is None and path in merged:  # git may have followed a rename, and marked the file itself
                text = _relabelled(await self._text(merged[path]), ours, work)
            if text is None:
                conflicts[path] = Conflict(False, _unmarked(path, sides, branch, work))
                continue
            text = await self._with_additions(path, text, sides)
            content = _HUNK.sub(_without_base, text).encode(errors="surrogateescape")
            files[path] = merged[path]._replace(id=await store.git("hash-object", "-w", "--stdin", stdin=content))
            if f"<<<<<<< {_BRANCH}" in text:
                conflicts[path] = Conflict(True, _hunks(path, text))
            elif path not in unions and not is_changelog(path):
                review.append(f"{path} conflicted with work that had landed, and both sides' additions were kept")
        tree = await store.edit(tree, files) if files else tree
        if conflicts and (written := await written_again(self._gate, tree, branch, conflicts)):
            review.append(f"{named(conflicts)} conflicted with work that had landed, and was generated again")
            return Merged(written, {}, tuple(review))
        return Merged(tree, conflicts, tuple(review))

    async def _with_additions(self, path: str, text: str, sides: _Sides) -> str:
        """Keep both sides of each hunk that only adds entries, unless that makes nonsense of the file."""

        def settled(found: re.Match[str]) -> str:
            hunk = Hunk(text[: found.start()], found[1], found[2], found[3], text[found.end() :])
            return both(path, hunk) or found[0]

        if generator_of(self._gate.settings, path):
            return text
        merged, originals = _HUNK.sub(settled, text), [await self._text(side) for side in (sides.branch, sides.work)]
        faults = await asyncio.to_thread(faults_of_merge, path, merged, originals)
        return text if faults and not _HUNK.search(merged) else merged

    async def _text(self, blob: Blob | None) -> str:
        done = await self._store.git.run("cat-file", "blob", blob.id, ok=None) if blob else None
        return done.stdout.decode(errors="surrogateescape") if done else ""

    async def _merged_text(self, sides: _Sides, union: bool) -> str | None:
        """With markers that name the sides. None unless both are plain files of text with the same mode."""
        if not (sides.branch and sides.work) or not all(each.mode.startswith("100") for each in sides if each):
            return None
        if sides.base is None and sides.branch.mode != sides.work.mode:
            return None
        with tempfile.TemporaryDirectory(dir=self._store.root) as folder:
            names = [f"{folder}/{at}" for at in range(3)]
            for name, blob in zip(names, sides, strict=True):
                Path(name).write_bytes((await self._text(blob)).encode(errors="surrogateescape"))
            labels = ("-L", _BRANCH, "-L", _BEFORE, "-L", _YOURS)
            style = ("--diff3", *(["--union"] if union else []))
            done = await self._store.git.run("merge-file", "-p", *style, *labels, *names, ok=None)
        return done.stdout.decode(errors="surrogateescape") if 0 <= done.returncode < 128 else None

    async def _union_files(self, branch: str, paths: tuple[str, ...]) -> set[str]:
        """By the branch's attributes, so that work cannot give them to itself."""
        if not any(path.endswith(".gitattributes") for path in await self._store.all_files(branch)):
            return set()
        git = self._store.git
        listed = b"".join(os.fsencode(git.from_top(path)) + b"\0" for path in paths)
        with tempfile.TemporaryDirectory(dir=self._store.root) as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            await git("read-tree", branch, env=env)
            fields = (await git("check-attr", "--cached", "-z", "--stdin", "merge", stdin=listed, env=env)).split("\0")
        return {path for path, value in zip(paths, fields[2::3], strict=False) if value == "union"}

    async def send_back(self, merged: Merged, head: Code, dossier: Dossier) -> Outcome:
        """The developer goes on from the merged files."""
        store, before = self._store, dossier.work
        assert before
        unmarked = tuple(path for path, conflict in merged.conflicts.items() if not conflict.marked)
        work = await store.work(merged.tree, head, after=before.commit)
        if unmarked:  # so that `git show` finds the work's own side, on any node
            commit = await store.commit(merged.tree, [head.commit], "Work in progress\n", dated=False)
            work = await store.ship(commit, head, before)
        summary = f"other work landed first, and conflicts with yours in {named(merged.unsettled)}"
        parts = [f"{summary}. Resolve each so that both sides keep working."]
        parts += [*merged.clashes.values(), *(merged.conflicts[path].description for path in unmarked)]
        generators = {generator_of(self._gate.settings, path) for path in merged.conflicts}
        parts += [f"Some of these files are generated: run `{command}` last." for command in filter(None, generators)]
        if hunks := "\n\n".join(each.description for each in merged.conflicts.values() if each.marked):
            parts += ["These files now hold conflict markers. Here each hunk also shows what both sides began from:"]
            parts += [clip(hunks, _SHOWN_HUNKS)]
        feedback = "\n\n".join(parts).encode(errors="replace").decode()
        dossier = dossier.but(base=head, work=work, feedback=feedback)
        if unmarked:
            dossier = dossier.but(unmarked=tuple(dict.fromkeys([*dossier.unmarked, *unmarked])), unmarked_work=before)
        return Outcome("conflict", dossier, ". ".join([summary, *merged.clashes.values()]), "conflict")


def _without_base(found: re.Match[str]) -> str:
    """The file gets git's usual markers, which every tool knows."""
    start, base = found.start(), found.end(2)
    return found[0][: found.end(1) - start] + found[0][base - start :]


def _relabelled(text: str, branch: str, work: str) -> str | None:
    text, count = re.subn(rf"^<{{7,}} {branch}[^\r\n]*", f"<<<<<<< {_BRANCH}", text, flags=re.M)
    return re.sub(rf"^>{{7,}} {work}[^\r\n]*", f">>>>>>> {_YOURS}", text, flags=re.M) if count else None


def _hunks(path: str, text: str) -> str:
    lines, shown = text.splitlines(), []
    for start in (at for at, line in enumerate(lines) if line == f"<<<<<<< {_BRANCH}"):
        with contextlib.suppress(ValueError):
            end = lines.index(f">>>>>>> {_YOURS}", start)
            hunk = "\n".join(lines[max(0, start - _CONTEXT_LINES) : end + 1 + _CONTEXT_LINES])
            shown.append(f"{path}:\n{clip(hunk, _SHOWN_HUNK)}")
    return "\n\n".join(shown)


def _unmarked(path: str, sides: _Sides, branch: str, work: str) -> str:
    """What each side did to a file that cannot hold markers, and where its version is."""
    path, aside, side = path.rpartition("~") if path.endswith((f"~{branch}", f"~{work}")) else (path, "", "")
    if aside:
        whose = "the branch's" if side == branch else "your"
        return f"{path}: the two sides made different things of this name. Git moved {whose} file to {path}~{side}."

    def did(blob: Blob | None, commit: str) -> str:
        if blob is None:
            return "deleted or renamed it" if sides.base else "has no such file"
        verb = "left it as it was" if blob == sides.base else "changed it" if sides.base else "added or moved it here"
        return f"{verb} (`git show {commit[:12]}:./{path}`)"

    kind = "it is binary or a link, so it holds the branch's version" if sides.branch and sides.work else ""
    kind = kind or ("the version that remains is in place" if sides.branch or sides.work else "it is gone")
    return f"{path}: the branch {did(sides.branch, branch)}, and your work {did(sides.work, work)}. No markers: {kind}."


async def require_resolved(store: Store, dossier: Dossier) -> None:
    """Markers in a file that no test reads would land otherwise."""
    if not (dossier.base and dossier.work):
        return
    await store.fetch(dossier.base, dossier.work)
    marker = rf"^(<{{7}} {re.escape(_BRANCH)}|>{{7}} {_YOURS})".replace("\\ ", " ")
    found = await store.git(
        "diff-tree", "-r", "-z", "--name-only", f"-G{marker}", dossier.base.commit, dossier.work.commit
    )
    if paths := [store.git.from_project(path) for path in found.split("\0") if path]:
        raise Refuse("conflict", f"conflict markers are left in {named(paths)}: resolve them")
