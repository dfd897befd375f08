"""Finds out what the user has done with the result branch's commits: taken them, reverted them, or left them behind."""

import os
from collections.abc import Iterable
from functools import cached_property

from greenline.bus.entry import Dropped, OnBranch
from greenline.bus.snapshot import GitShows, Snapshot
from greenline.features.feature import LIST_PATH, Feature
from greenline.gate.landing.commits import OURS, RECORD, REVERTS, Commit, landed_for, read_commits
from greenline.gate.landing.record import read_record, record_paths
from greenline.git import merging
from greenline.git.repository import Repository

_SEARCHED_COMMITS = 200


async def what_git_shows(repository: Repository, project: Snapshot, head: str, tip: str | None) -> GitShows:
    """`head` is the commit that the user wants to build on, and `tip` is the result branch."""
    git = repository.top_git
    checkout = await git.resolve("HEAD") or head
    if tip is None and not any(entry.landed for entry in project.entries):
        return GitShows(checkout=checkout, ahead=False)
    history = _History(repository, project, head, tip or head)
    await history.read()
    copied, squashed = history.copied(), await history.squashed()
    removed = await history.removed(checkout) - copied - squashed
    left = {commit.id for commit in history.work} - copied - squashed - removed
    left_out = set[str]()
    if removed or squashed or (not left and history.theirs):
        left_out = {commit.id for commit in history.untaken} - left if not left else removed | copied | squashed

    landed = {entry.spec.id: entry.landed for entry in project.entries if entry.landed}
    own = {entry.spec.id: history.commits_of(entry.spec, entry.landed) for entry in project.entries if entry.landed}
    taken = {name for name in landed if left.isdisjoint(own[name])}
    untaken_drops = {commit.trailer("Dropped") for commit in history.work if commit.id in left}
    taken |= {entry.spec.id for entry in project.entries if isinstance(entry.work, Dropped)} - untaken_drops
    return GitShows(
        checkout=checkout,
        ahead=bool(left),
        taken=tuple(sorted(taken)),
        reverted=await history.reverted({name: commits for name, commits in own.items() if commits}, taken, removed),
        commits={name: commits for name, commits in own.items() if commits != landed[name].commits},
        removed=tuple(commit.id for commit in history.work if commit.id in removed and not commit.is_ours),
        left_out=tuple(sorted(left_out)),
    )


class _History:
    def __init__(self, repository: Repository, project: Snapshot, head: str, tip: str) -> None:
        self._repository, self._git, self._project = repository, repository.top_git, project
        self._head, self._tip = head, tip
        self._record_paths = {repository.git.from_top(path) for path in record_paths(project.list_path)}

    async def read(self) -> None:
        git, head, tip = self._git, self._head, self._tip
        self.untaken = await read_commits(git, tip, f"^{head}")  # on the branch, and not in the user's history
        self.theirs = await read_commits(git, head, f"^{tip}") if self.untaken else []
        self.work = [commit for commit in self.untaken if len(commit.parents) < 2 and not commit.trailer(RECORD)]
        self._marked = await read_commits(git, *OURS, *REVERTS, head, tip)

    # Taken

    @cached_property
    def _copies(self) -> dict[str, str]:
        """The ids that a rebase, a cherry-pick or an amend has given to the branch's commits."""
        theirs = {commit.identity: commit.id for commit in self.theirs if commit.is_ours}
        return {each.id: theirs[each.identity] for each in self.untaken if each.is_ours and each.identity in theirs}

    def copied(self) -> set[str]:
        return set(self._copies)

    def commits_of(self, feature: Feature, landed: OnBranch) -> tuple[str, ...]:
        """Its commits, under the ids that they have in the user's history if they are there."""
        commits = landed.commits
        if not (commits and self._marked_ids.issuperset(commits)):
            commits = landed_for(feature, self._by_feature.get(feature.id, ())) or commits
        return tuple(self._copies.get(commit, commit) for commit in commits)

    @cached_property
    def _marked_ids(self) -> set[str]:
        return {commit.id for commit in self._marked}

    @cached_property
    def _by_feature(self) -> dict[str, list[Commit]]:
        found, copies = dict[str, list[Commit]](), set(self._copies.values())
        for commit in (commit for commit in self._marked if commit.id not in copies):
            found.setdefault(commit.trailer("Feature") or commit.trailer("Dropped"), []).append(commit)
        return found

    async def squashed(self) -> set[str]:
        """The branch's commits whose work the user has taken under commits of their own."""
        if not (self.work and self.theirs):
            return set()
        touched = await self._paths(self.theirs)
        changed = {path for paths in (await self._paths(self.work)).values() for path in paths} - self._record_paths
        is_work_there = any(not changed.isdisjoint(paths) for paths in touched.values())
        if is_work_there and await self._adds_nothing([c for c in self.theirs if changed & touched[c.id].keys()]):
            return {commit.id for commit in self.untaken}
        list_path = self._repository.git.from_top(LIST_PATH)
        writers = [c for c in self.theirs if list_path in touched[c.id] and (is_work_there or c.trailer(RECORD))]
        record = await self._record_among(writers)
        return set((await self._git("rev-list", record, f"^{self._head}")).split()) if record else set()

    async def _adds_nothing(self, theirs: list[Commit]) -> bool:
        """Whether merging the branch would change nothing. Later edits may hide that, so an earlier commit will do."""
        for commit in dict.fromkeys([self._head, *(each.id for each in theirs[::-1][:_SEARCHED_COMMITS])]):
            merge = await merging.merge(self._git, commit, self._tip)
            if self._record_paths.issuperset([*merge.conflicts, *await self._differing(commit, merge.tree)]):
                return True
        return False

    async def _record_among(self, writers: list[Commit]) -> str | None:
        """The branch's newest record commit whose evidence came with one of these. That survives a tidied line."""
        git = self._repository.git
        seen = {f.evidence for commit in writers[-_SEARCHED_COMMITS:] for f in await read_record(git, commit.id)}
        untaken = {commit.id[:10] for commit in self.untaken}
        for record in (commit.id for commit in self.untaken if seen and commit.trailer(RECORD)):
            cited = {f.evidence for f in await read_record(git, record) if (f.evidence or "")[:10] in untaken}
            if cited and cited <= seen:
                return record
        return None

    # Taken out

    async def removed(self, checkout: str) -> set[str]:
        """Commits that the user's branch held when the result was built on it, and no longer holds."""
        git = self._git
        stood_on = {self._project.checkout, *(commit.trailer("Base") for commit in self.untaken)}
        bases = await git.present(commit for commit in stood_on if commit and commit.isalnum())
        if not (bases and self.work):
            return set()
        still_held = [self._head, checkout]
        upstream = (await git.run("rev-parse", "--verify", "--quiet", "@{upstream}", ok=None)).stdout.decode().strip()
        if upstream and await git.is_ancestor(checkout, upstream):  # the checkout is only behind
            still_held.append(upstream)
        gone = set((await git("rev-list", *bases, *(f"^{commit}" for commit in still_held))).split())
        removed = [commit for commit in self.work if commit.id in gone]
        if any(commit.is_ours for commit in removed) and not await self._branch_was_at(bases):
            return {commit.id for commit in removed if not commit.is_ours}  # they have only left for another branch
        return {commit.id for commit in removed}

    async def _branch_was_at(self, commits: list[str]) -> bool:
        branch = await self._repository.on_branch()
        visited = await self._git("rev-list", "--walk-reflogs", f"refs/heads/{branch}") if branch else ""
        return self._project.checkout in commits and self._project.checkout in visited.split()

    async def reverted(self, own: dict[str, tuple[str, ...]], taken: set[str], removed: set[str]) -> dict[str, str]:
        """The features, given with their commits, that the user has taken out again, each with how."""
        firsts = {name: commits[0] for name, commits in own.items()}
        found = {name: "you took its commit out of your branch" for name, first in firsts.items() if first in removed}
        for side, names in ((self._head, taken), (self._tip, firsts.keys() - taken)):
            absent = await self._absent_from(side, {firsts[name]: own[name] for name in names if name in own})
            found |= {name: "you took its change out again" for name in names if firsts.get(name) in absent}
        reverts = self._standing_reverts()
        for name, first in firsts.items():
            if by := next((revert for cited, revert in reverts.items() if first.startswith(cited)), None):
                found[name] = f"you reverted it in {by[:10]}"
        return found

    def _standing_reverts(self) -> dict[str, str]:
        """By reverted commit, the revert, unless that has been reverted in its turn."""
        reverts: dict[str, str] = {}
        for commit in self._marked:
            if commit.reverts and not commit.is_ours and not any(map(commit.id.startswith, reverts)):
                reverts |= dict.fromkeys(commit.reverts, commit.id)
        return reverts

    async def _absent_from(self, side: str, commits: dict[str, tuple[str, ...]]) -> set[str]:
        """The first commits whose whole change was there when the verifier last looked, and is missing from `side`.

        Each is given with all of its feature's commits.
        """
        git = self._git
        ours = (commit.id for commit in self._marked if commit.is_ours)
        verified = next(iter(await git.present(filter(None, [self._project.head, next(ours, None)]))), None)
        if not (commits and verified) or verified == side:
            return set()
        differing, absent = await self._differing(verified, side), set[str]()
        for commit, paths in (await self._paths_of(await git.present(commits))).items():
            added = {path for path, status in paths.items() if status == "A"}
            may_be_absent = differing & paths.keys() and added <= differing
            if not may_be_absent or await self._lacks(verified, commit):
                continue
            if await self._lacks(side, commit) or await self._has_undone(side, verified, commits[commit]):
                absent.add(commit)
        return absent

    async def _has_undone(self, side: str, verified: str, commits: tuple[str, ...]) -> bool:
        """Compares with `verified`, so that git cannot take a later feature's file for a deleted one, renamed."""
        git, without = self._git, verified
        if len(await git.present(commits)) < len(commits):
            return False
        for commit in reversed(commits):
            without, conflicts = await merging.undo(git, commit, without)
            if conflicts:
                return False
        merge = await merging.pick(git, await merging.scratch_commit(git, without, verified), side)
        return bool(await self._differing(verified, without)) and await self._changes_nothing(merge, side)

    async def _lacks(self, side: str, commit: str) -> bool:
        return await self._changes_nothing(await merging.undo(self._git, commit, side), side)

    async def _changes_nothing(self, merge: merging.Merge, side: str) -> bool:
        return not merge.conflicts and not await self._differing(side, merge.tree)

    async def _differing(self, old: str, new: str) -> set[str]:
        return set((await self._git("diff-tree", "-r", "-z", "--name-only", old, new)).split("\0")[:-1])

    async def _paths(self, commits: Iterable[Commit]) -> dict[str, dict[str, str]]:
        return await self._paths_of([commit.id for commit in commits])

    async def _paths_of(self, commits: list[str]) -> dict[str, dict[str, str]]:
        """By commit, each path that it changes with git's letter for how."""
        found: dict[str, dict[str, str]] = {commit: {} for commit in commits}
        asked = os.fsencode("".join(f"{commit}\n" for commit in commits))
        fields = iter((await self._git("diff-tree", "--stdin", "-r", "-z", "--name-status", stdin=asked)).split("\0"))
        paths: dict[str, str] = {}
        for field in fields:
            if field in found:
                paths = found[field]
            elif field:
                paths[next(fields)] = field
        return found
