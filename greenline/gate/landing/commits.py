"""Reads commits with Greenline's trailers. All that asks git's history about features does so through this file."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from greenline.features.feature import Feature
from greenline.gate.landing.message import one_line_trailer, request_of, trailer_name
from greenline.git.command import Git

RECORD = "Record"  # the trailer that marks a commit of states and evidence
_MARKS = ("Feature", "Dropped", RECORD, "Skeleton")
_REVERTS = re.compile(r"^This reverts commit ([0-9a-f]{7,64})", re.M)
_FIELDS = ("%H", "%P", "%at", "%s", "%(trailers:only,unfold)", "%b")

OURS = tuple(f"--grep=^{trailer_name(name)}: " for name in _MARKS)
"""Arguments for `read_commits` that leave only the verifier's commits."""

REVERTS = ("--grep=^This reverts commit ",)


class Commit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    authored: str  # a time, which a rebase or an amend keeps
    subject: str
    trailers: dict[str, list[str]]  # Greenline's own, without their prefix
    reverts: tuple[str, ...]  # the commits that `git revert` names in its message

    def trailer(self, name: str) -> str:
        return next(iter(self.trailers.get(name, ())), "")

    @property
    def is_ours(self) -> bool:
        return any(name in self.trailers for name in _MARKS)

    @property
    def identity(self) -> tuple[str, ...]:
        """What a copy of one of the verifier's commits has in common with it."""
        return self.authored, *(self.trailer(name) for name in (*_MARKS, "Request", "Work"))


async def read_commits(git: Git, *arguments: str) -> list[Commit]:
    """Those that `git rev-list` chooses by these arguments, newest first."""
    shape = "--format=" + "".join(f"{field}%x00" for field in _FIELDS)
    fields = (await git("rev-list", "--no-commit-header", "--topo-order", shape, *arguments)).split("\0")
    rows = zip(*[iter(fields)] * len(_FIELDS), strict=False)
    return [
        Commit(name.strip(), tuple(parents.split()), time, subject, _trailers(trailers), tuple(_REVERTS.findall(body)))
        for name, parents, time, subject, trailers, body in rows
    ]


def _trailers(text: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key, _, value in (line.partition(": ") for line in text.split("\n")):
        if key.startswith(trailer_name("")) and value.strip():
            found.setdefault(key.removeprefix(trailer_name("")), []).append(value.strip())
    return found


async def newest_commit(git: Git, commit: str, *trailers: str) -> str | None:
    """The newest in a commit's history that has one of these trailers."""
    patterns = [f"--grep=^{trailer_name(name)}: " for name in trailers]
    found = await read_commits(git, "--max-count=20", *patterns, commit)
    return next((each.id for each in found if each.trailers.keys() & set(trailers)), None)


def landed_for(feature: Feature, history: Iterable[Commit]) -> tuple[str, ...]:
    """The feature's commits, oldest first, where nothing else names them: in an earlier format, or after a rebase.

    `history` is newest first. A commit for other words under the same id belongs to another feature.
    """
    name, request, found = one_line_trailer(feature.id), request_of(feature), list[str]()
    for commit in history:
        is_own = commit.trailer("Feature") == name and commit.trailer("Request") in (request, "")
        if is_own:
            found.append(commit.id)
        if (is_own and commit.trailer("Work") != "revise") or commit.trailer("Dropped") == name:
            break
    return tuple(reversed(found))
