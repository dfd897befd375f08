"""The work of `--pr`, `--watch` and `--label`: read the forge, drive a host, then push, describe and answer.

Every step first looks at what the forge and the branch hold already, so after a crash none is done twice.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from greenline.bus.view import BatchView
from greenline.client.host import Host, Watcher
from greenline.client.listing import the_list
from greenline.client.steering import describe, step_id, waiting_steps
from greenline.errors import Refusal, named
from greenline.features.kinds import speaks_of_ci
from greenline.features.reading import FeatureList, read_content
from greenline.forge import orders, repairs, replies, reviews
from greenline.forge.branch import RequestBranch
from greenline.forge.issues import list_of_issues
from greenline.forge.protocol import Issue, PullRequest
from greenline.forge.publishing import Publisher
from greenline.forge.remote import WORKFLOW_RIGHT, GitRemote
from greenline.forge.rest import ForgeRefused
from greenline.forge.voice import Voice
from greenline.forge.wishes import Wish, answered, shown_key
from greenline.git.repository import Repository
from greenline.settings import Settings

Build = Callable[[Callable[[Host, Watcher], Awaitable[BatchView]]], BatchView]
"""Opens a host, and calls its argument with it."""

_FIRST_POLL, _SLOWEST_POLL = 5.0, 60.0  # seconds


class ForgeLoop:
    def __init__(
        self, repository: Repository, settings: Settings, list_file: Path | None, label: str | None, voice: Voice
    ) -> None:
        if list_file and label:
            raise Refusal("there are two lists. Name a file, or pass --label.")
        self._repository, self._settings, self._list_file, self._label = repository, settings, list_file, label
        self._voice, self._remote = voice, GitRemote(repository, settings, cache(voice.note))  # each note once
        self._forge = self._remote.forge
        self._request: PullRequest | None = None
        self._branch: RequestBranch | None = None
        self._issues_read: list[Issue] = []
        self._answered: frozenset[str] = frozenset()
        self._known: set[str] = set()  # the wishes for which another round could do nothing

    @property
    def url(self) -> str:
        return self._request.url if self._request else ""

    def run(self, build: Build, pr: bool, watch: bool) -> BatchView:
        if not (pr or watch):
            return build(self._only_build)
        self._remote.require_right_to_push(self._settings.branch)
        view = self._round(build)
        while watch and self._wait_for_news():
            try:
                view = self._round(build)
            except Refusal as refusal:  # the next push or comment may mend it
                self._voice.error(str(refusal))
        return view

    async def _only_build(self, host: Host, watcher: Watcher) -> BatchView:
        await host.submit(await self._list(None))
        return await host.follow(watcher)

    def _round(self, build: Build) -> BatchView:
        branch = self._branch = RequestBranch(self._repository, self._remote, self._settings.branch)
        self._request, self._answered = branch.request, frozenset()
        if branch.request is None:
            self._forge.require_right_to_open(self._remote.base)
        wishes = self._wishes(branch, branch.request) if branch.request else []
        self._known = {wish.key for wish in wishes}
        given: dict[str, Wish | None] = {}
        to_approve: dict[str, str] = {}

        async def drive(host: Host, watcher: Watcher) -> BatchView:
            head = await branch.pull(host)
            listed = await self._list(head)
            self._require_right_to_workflows(listed, await host.latest())
            await host.submit(listed, head)
            await self._drop_what_people_refused(host, branch)
            for wish in wishes:
                given[wish.key] = await orders.give(host, wish, self._voice.text)
            view = await host.follow(watcher)
            for name, step in waiting_steps(view).items():
                to_approve[name] = (await describe(view, host.bus, step)).text
            return view

        view = build(drive)
        to_answer = [taken for taken in given.values() if taken]
        if view.head and view.exit_code != 2:
            self._request = Publisher(self._remote, branch, self._voice).publish(view, view.head.commit, to_approve)
            to_answer += self._announcements(view)
        elif stop := view.paused or view.ended:
            self._voice.error(stop.reason)
        self._answer(view, to_answer)
        for wish in wishes:
            if not given[wish.key] and wish.order and not orders.must_wait(view, wish.order):
                self._known.remove(wish.key)
        return view

    # Before the batch

    def _wishes(self, branch: RequestBranch, request: PullRequest) -> list[Wish]:
        comments = sorted(self._forge.comments(request), key=lambda comment: comment.time)
        may_write, offered = cache(self._forge.may_write), branch.offered_by(request)
        self._answered = answered(request, comments, may_write)
        found = reviews.wishes(request, comments, offered, may_write)
        try:
            return found + repairs.wishes(offered, self._answered, self._settings.max_repairs, self._voice.code)
        except ForgeRefused as refusal:
            self._voice.note(
                f"no check is repaired, as the forge does not show them (HTTP {refusal.status}). "
                "The token needs to read actions and commit statuses"
            )
            return found

    async def _list(self, head: str | None) -> FeatureList:
        """A list that the user has not edited is read as it stands in `head`."""
        if self._label:
            self._issues_read = self._forge.issues(self._label)
            count = len(self._issues_read)
            self._voice.note(f"{count:,} open issue{'s' * (count != 1)} with the label {self._label}")
            return list_of_issues(self._forge, self._issues_read, self._label)
        listed = await asyncio.to_thread(the_list, self._list_file, self._repository.root, self._settings.branch)
        path, git = listed.path.resolve(), self._remote.git
        if head and path.is_relative_to(self._repository.top):
            name = str(path.relative_to(self._repository.top))
            if git("diff", "--name-only", "HEAD", head, "--", name) and not git("status", "--porcelain", "--", name):
                content = (await self._repository.top_git.read(head, name) or b"").decode(errors="replace")
                newer = read_content(path.name, content) if content else listed
                listed = replace(newer, path=listed.path, text=content if listed.text else "", in_file=True)
        self._voice.note(listed.origin)
        return listed

    def _require_right_to_workflows(self, listed: FeatureList, last: BatchView | None) -> None:
        """One commit that changes a workflow without that right keeps the whole branch from being pushed."""
        known = last.known if last else {}
        wanted = [feature for feature in listed.features if not known.get(feature.id, feature).settled]
        names = [feature.id for feature in wanted if speaks_of_ci(feature, ".github/workflows/ci.yml")]
        allowed = self._forge.may_push_workflows() if names else True
        if allowed is None:
            self._voice.note(f"{named(names)} may change a workflow, which needs the token's permission Workflows")
        elif not allowed:
            raise Refusal(f"{named(names)} may change a workflow, which this token cannot push. {WORKFLOW_RIGHT}")

    async def _drop_what_people_refused(self, host: Host, branch: RequestBranch) -> None:
        again = "`greenline retry ID` builds one again"
        closed = branch.closed
        if closed and (names := await orders.drop_refused(host, closed, branch.offered_by(closed))):
            self._voice.note(f"dropped {named(names)}, as {closed.url} was closed without a merge. {again}")
        if branch.pushed and (names := await orders.drop_taken_out(host, branch.taken_out(), branch.pushed)):
            self._voice.note(f"dropped {named(names)}, which a force-push took out of {branch.name}. {again}")

    # After it

    def _announcements(self, view: BatchView) -> list[Wish]:
        """The comment's place in the conversation says which approvals were written with this step in view."""
        keys = {name: shown_key(step_id(step)) for name, step in waiting_steps(view).items()}
        return [
            Wish(key, None, answer=self._voice.asks_approval(name))
            for name, key in keys.items()
            if key not in self._answered
        ]

    def _answer(self, view: BatchView, wishes: list[Wish]) -> None:
        """Work that is still under way is answered by a later run."""
        answers = []
        for wish in wishes:
            if wish.order is None:
                answers.append(replies.Answer(wish, [wish.answer]))
            elif view.exit_code != 2:
                outcomes = [self._voice.outcome(view, name, self._remote.subject) for name in wish.order.features]
                answers += [replies.Answer(wish, outcomes)] if all(outcomes) else []
        if self._request:
            replies.post(self._forge, self._request, answers, self._voice.code)

    def _wait_for_news(self) -> bool:
        """Waits until there is something to do. False if there is no open request."""
        if not (self._request and self._branch):
            return False
        self._voice.note(f"watching {self.url}. Ctrl-C stops, and the same command goes on.")
        gap = _FIRST_POLL
        while True:
            time.sleep(gap)
            gap = min(gap * 1.5, _SLOWEST_POLL)
            try:
                if not (request := self._forge.request(self._request.number)).open:
                    self._voice.note(f"{self.url} is merged or closed")
                    return False
                if self._has_moved(self._branch, request):
                    return True
                if any(wish.key not in self._known for wish in self._wishes(self._branch, request)):
                    return True
            except Refusal as refusal:
                if isinstance(refusal, ForgeRefused) and refusal.status in (401, 404):
                    raise
                self._voice.note(str(refusal))

    def _has_moved(self, branch: RequestBranch, request: PullRequest) -> bool:
        """True if the base, the request's branch or the label's issues are not as the last round left them."""
        remote = self._remote
        if self._label and self._forge.issues(self._label) != self._issues_read:
            return True
        return request.commit != branch.pushed or remote.tips(remote.name, remote.base).get(remote.base) != branch.base
