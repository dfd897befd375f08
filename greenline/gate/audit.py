"""Weighs a list's `passing` entries against git history. It reads, and runs nothing."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from greenline.features.feature import LIST_PATH, Feature
from greenline.gate.landing.commits import OURS, RECORD, Commit, landed_for, read_commits
from greenline.gate.landing.message import one_line_trailer, short_trailer
from greenline.gate.landing.record import RECORD_PATHS, read_record
from greenline.git.command import Git

_EVIDENCE = re.compile(r"([0-9a-f]{7,64}):")
_WITHOUT_A_COMMIT = ("inherited", "other-work")


class Finding(NamedTuple):
    """What history says of one entry: it is `forged`, it is proven, or `commands` must be run to tell."""

    why: str
    forged: bool = False
    commands: tuple[str, ...] = ()
    given: tuple[str, ...] = ()  # those of them that the user's list had before


def _claim(feature: Feature) -> tuple[object, ...]:
    return feature.id, feature.behavior, feature.verification, feature.evidence, feature.proof


def _ran(landing: Commit, command: str) -> bool:
    """Whether a commit's trailer names the command, whole or cut short."""
    return landing.trailer("Command") in (one_line_trailer(command), short_trailer(command))


def commands_of(feature: Feature) -> tuple[str, ...]:
    proven = feature.proof.command if feature.proof else None
    return tuple(dict.fromkeys(filter(None, [feature.verification, proven])))


class History:
    def __init__(self, git: Git, tip: str) -> None:
        self._git, self._tip = git, tip
        self._commits: list[Commit] = []  # the verifier's, newest first
        self._lists: dict[str, dict[str, Feature]] = {}
        self._landings: dict[str, list[Commit]] = defaultdict(list)  # by feature
        self._written: dict[tuple[object, ...], list[Commit]] = defaultdict(list)  # where each claim first stood

    async def weigh(self, claims: Sequence[Feature]) -> list[Finding]:
        """A claim may also be one that only trailers show, where a batch has made no record commit."""
        self._commits = await read_commits(self._git, *OURS, self._tip)
        for commit in self._commits:
            self._landings[commit.trailer("Feature")].append(commit)
        for commit in await read_commits(self._git, "--full-history", self._tip, "--", LIST_PATH):
            before = [await self._list(parent) for parent in commit.parents]
            for name, feature in (await self._list(commit.id)).items():
                known = (_claim(old[name]) for old in before if name in old and old[name].state == "passing")
                if feature.state == "passing" and _claim(feature) not in known:
                    self._written[_claim(feature)].append(commit)
        return [await self._weigh(feature) for feature in claims]

    async def _weigh(self, feature: Feature) -> Finding:
        cited = _EVIDENCE.match(feature.evidence or "")
        writers = self._written[_claim(feature)]
        if not (feature.verification or feature.evidence or await self._earlier_commands(feature, writers)):
            return Finding("the list says done, and there is no command to show it")
        if not cited or not feature.proof or not feature.verification:
            return Finding("it has no evidence from the verifier", forged=True)
        command, landings = feature.proof.command, self._landings[feature.id]
        if landing := next((commit for commit in landings if commit.id.startswith(cited[1])), None):
            return await self._weigh_landed(feature, landing, writers)
        if not writers:
            return Finding("no commit records it as it stands", forged=True)

        recorded = any(commit.trailer(RECORD) for commit in writers)
        if feature.proof.origin in _WITHOUT_A_COMMIT:
            why = "it needed no commit of its own"
        elif (commit := await self._git.resolve(cited[1])) and await self._git.is_ancestor(commit, self._tip):
            return Finding(f"its evidence, {cited[1]}, is not a commit that the verifier made for it", forged=True)
        elif not recorded and all([await self._touches_only_the_record(commit) for commit in writers]):
            return Finding(f"it was marked passing by hand in {writers[0].id[:10]}", forged=True)
        else:
            why = f"{cited[1]} is not in this history"
        rebased = recorded and any(_ran(landing, command) for landing in landings)
        earlier = [] if rebased else await self._earlier_commands(feature, writers)
        return Finding(why, commands=tuple(dict.fromkeys([*commands_of(feature), *earlier])), given=tuple(earlier))

    async def _weigh_landed(self, feature: Feature, landing: Commit, writers: Sequence[Commit]) -> Finding:
        assert feature.proof
        short, later = landing.id[:10], self._commits[: self._commits.index(landing)]
        why = f"{'revised in' if feature.proof.work == 'revise' else 'landed as'} {short}"
        if drop := next(
            (commit for commit in later if commit.trailer("Dropped") == one_line_trailer(feature.id)), None
        ):
            return Finding(f"it was dropped in {drop.id[:10]}", forged=True)
        if not writers:
            return Finding(f"{why}, which only its trailers record")
        recorded = any(commit.trailer(RECORD) for commit in writers)
        if not _ran(landing, feature.proof.command):
            if recorded and any(commit.trailer("Review") or commit.trailer("Dropped") for commit in later):
                return Finding(f"{why}, and later work changed its tests", commands=(feature.proof.command,))
            return Finding(f"{short} was verified with another command, `{landing.trailer('Command')}`", forged=True)
        if not recorded or not await self._agrees(feature, landing):
            return Finding(f"its entry was changed by hand in {writers[0].id[:10]}", forged=True)
        return Finding(why)

    def review_of(self, feature: Feature) -> tuple[str, ...]:
        """With the lines of its commits, which no edit of the list can take away."""
        own = set(landed_for(feature, self._commits))
        written = (commit.trailers.get("Review", ()) for commit in self._landings[feature.id] if commit.id in own)
        recorded = [one_line_trailer(line) for line in feature.review]
        cut = set(map(short_trailer, recorded))
        return tuple(dict.fromkeys([*recorded, *(line for lines in written for line in lines if line not in cut)]))

    def drop_of(self, feature: Feature) -> str | None:
        return next(
            (commit.id for commit in self._commits if commit.trailer("Dropped") == one_line_trailer(feature.id)), None
        )

    async def _agrees(self, feature: Feature, landing: Commit) -> bool:
        """The entry's command is what was verified or a part of it, or a tester's test stood in for it."""
        assert feature.proof
        listed = (await self._list(landing.id)).get(feature.id)
        joined = feature.proof.origin == "tester" or (feature.verification or "") in feature.proof.command
        stood_in = joined and (listed is None or listed.verification in (feature.verification, None))
        return stood_in or feature.verification == feature.proof.command

    async def _earlier_commands(self, feature: Feature, writers: Sequence[Commit]) -> list[str]:
        """The feature's command as it was, before the commit that says that it passes."""
        entries = [(await self._list(parent)).get(feature.id) for commit in writers for parent in commit.parents]
        return [entry.verification for entry in entries if entry and entry.verification]

    async def _touches_only_the_record(self, commit: Commit) -> bool:
        """A squash brings code along with the list."""
        if not commit.parents:
            return False
        paths = await self._git("diff-tree", "-r", "-z", "--name-only", commit.parents[0], commit.id)
        return {*RECORD_PATHS, ""}.issuperset(paths.split("\0"))

    async def _list(self, commit: str) -> dict[str, Feature]:
        if commit not in self._lists:
            self._lists[commit] = {feature.id: feature for feature in await read_record(self._git, commit)}
        return self._lists[commit]
