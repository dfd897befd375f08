"""Keeps the result branch and the request's branch in step, so that what people did to either stands."""

import contextlib
import re

from greenline.bus.view import BatchView
from greenline.client.host import Host
from greenline.errors import Refusal, named
from greenline.forge.authors import Offered
from greenline.forge.protocol import PullRequest
from greenline.forge.remote import GitRemote
from greenline.gate.landing.message import trailer_name
from greenline.git.repository import IncompleteHistory, Repository
from greenline.record import Record


class Memory(Record):
    """What the forge held when we last agreed with it. It lies beside the log."""

    tips: dict[str, str] = {}  # by branch: the base, and the request's
    joined: dict[str, str] = {}  # by request's branch: what others pushed while a batch was open
    described: str = ""  # our part of the description


class RequestBranch:
    """One round's view of the remote. Making it fetches, and finds the request and the name to push to."""

    def __init__(self, repository: Repository, remote: GitRemote, branch: str) -> None:
        self._repository, self._remote, self._branch = repository, remote, branch
        self._file = repository.state_dir(branch) / "forge.json"
        self.memory = Memory.model_validate_json(self._file.read_bytes()) if self._file.exists() else Memory()
        self.base = remote.fetch(remote.name, remote.base)
        ours = re.compile(rf"{re.escape(branch)}(-\d+)?")
        tips = {name: tip for name, tip in remote.tips(remote.pushes_to, f"{branch}*").items() if ours.fullmatch(name)}
        opened = remote.forge.requests(open=True) if tips else []
        self.request = next((each for each in opened if each.head in tips), None)
        ended = [] if self.request else [r for r in remote.forge.requests(open=False) if ours.fullmatch(r.head)]
        latest = max(ended, key=lambda each: each.number, default=None)
        self.closed = latest if latest and not latest.merged else None

        # After a squash merge the old branch could only be forced, so the next request takes the next free name.
        spent = {each.commit for each in ended}
        live = self.request.head if self.request else next((name for name in tips if tips[name] not in spent), None)
        names = (branch, *(f"{branch}-{n}" for n in range(2, len(tips) + 3)))
        self.name = live or next(name for name in names if name not in tips)
        self.pushed = remote.fetch(remote.pushes_to, live) if live else None
        self._gone: set[str] = set()  # the commits that a force-push has taken out of the request

    def remember(self, **changes: object) -> None:
        self.memory = self.memory.but(**changes)
        self._file.parent.mkdir(parents=True, exist_ok=True)
        (draft := self._file.with_suffix(".new")).write_text(self.memory.model_dump_json())
        draft.replace(self._file)

    def offered(self, tip: str) -> Offered:
        return Offered(self._remote, self.base, tip)

    def offered_by(self, request: PullRequest) -> Offered:
        """The forge keeps a request's commits even when its branch is deleted."""
        remote = self._remote
        return self.offered(
            remote.resolve(request.commit) or remote.fetch(remote.name, f"{request.number}/head", "pull")
        )

    def taken_out(self) -> set[str]:
        """The features whose commits a force-push has taken out of the request."""
        if not (self._gone and self.pushed):
            return set()
        return set(self.offered(self.memory.tips[self.name]).features()) - set(self.offered(self.pushed).features())

    async def pull(self, host: Host) -> str:
        """Moves the result branch to what people made of it. Returns the commit to build on."""
        remote, last = self._remote, await host.latest()
        await self._restore(host, last)
        self._require_head_without(self._lost_by(remote.base, self.base), remote.base)
        self.remember(tips=self.memory.tips | {remote.base: self.base})
        head = remote.joined(remote.git("rev-parse", "HEAD"), self.base, remote.base)
        own, is_open = remote.resolve(f"refs/heads/{self._branch}"), last is not None and last.ended is None
        if self.pushed is None:
            if self.closed and own == self.closed.commit and not is_open:
                self._move(None, own)
            return head

        self._gone = self._lost_by(self.name, self.pushed)
        self._require_head_without(self._gone, self.name)
        if own is None:
            self._move(self.pushed, own)
        elif self._gone & remote.commits(own, f"^{self.pushed}"):
            if is_open:
                raise Refusal(
                    f"{self.name} was force-pushed while a batch is open on its old commits. "
                    "Finish that batch with a plain `greenline run`, and then run this again."
                )
            self._move(self.pushed, own)
            self.remember(joined={})
        elif self.pushed != self.memory.tips.get(self.name) and not remote.is_ancestor(self.pushed, own):
            if is_open:  # the log decides where an open batch's branch is, so the commits come in with the base
                self.remember(joined={self.name: self.pushed})
            else:
                self._move(remote.joined(own, self.pushed, self.name), own)
        theirs = self.memory.joined.get(self.name)
        return remote.joined(theirs, head, self.name) if theirs and remote.is_ancestor(theirs, self.pushed) else head

    async def _restore(self, host: Host, last: BatchView | None) -> None:
        """A nightly job has a fresh clone and yesterday's log, which may hold work that was never pushed."""
        remote = self._remote
        if not (last and last.head and last.project.ahead) or remote.resolve(f"refs/heads/{self._branch}"):
            return
        if self.pushed or last.head.commit not in self.memory.tips.values():
            with contextlib.suppress(IncompleteHistory):
                await self._repository.receive(last.head, host.bus, last.spec.source)
                self._move(last.head.commit, None)

    def _lost_by(self, branch: str, now: str) -> set[str]:
        before = self.memory.tips.get(branch)
        is_known = before and self._remote.resolve(before)
        return self._remote.commits(before, f"^{now}", f"^{self.base}") if before and is_known else set()

    def _require_head_without(self, gone: set[str], branch: str) -> None:
        if held := gone and gone & self._remote.commits("HEAD", f"^{self.base}"):
            raise Refusal(
                f"a force-push took {named(sorted(commit[:10] for commit in held))} out of {branch}, and your branch "
                f"would bring that back. Take it out of yours too, as with `git pull --rebase`, and run again."
            )

    def _move(self, commit: str | None, own: str | None) -> None:
        """Git refuses this if the branch is checked out. Commits that it would lose get a ref of their own."""
        if own and not (commit and self._remote.is_ancestor(own, commit)):
            self._remote.git("update-ref", f"refs/greenline/displaced/{own[:10]}", own)
        self._remote.git("branch", *(("--force", self._branch, commit) if commit else ("-D", self._branch)))

    def push(self, tip: str) -> None:
        remote, pushed = self._remote, self.pushed
        if self._gone & remote.commits(tip, f"^{self.base}"):
            raise Refusal(f"the result holds commits that a force-push took out of {self.name}. Run again.")
        remote.push(tip, self.name, pushed if pushed and self._was_stacked_again(pushed, tip) else None)
        self.pushed = tip
        self.remember(tips=self.memory.tips | {self.name: tip})

    def _was_stacked_again(self, pushed: str, tip: str) -> bool:
        """True if the user has rewritten commits under the work, and nobody else has a commit that would be lost."""
        remote = self._remote
        if pushed != self.memory.tips.get(self.name) or remote.is_ancestor(pushed, tip):
            return False
        # A commit of someone else's lies on top of one of ours. Those below all of ours came from the user's branch.
        ours = remote.commits(f"--grep=^{trailer_name('')}", pushed, f"^{self.base}")
        lost = remote.commits("--no-merges", "--cherry-pick", "--left-only", f"{pushed}...{tip}") - ours
        return all(ours.isdisjoint(remote.commits(commit, f"^{self.base}")) for commit in lost)
