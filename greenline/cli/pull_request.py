"""The work of `--pr`, `--watch` and `--label`: read the forge, run a batch, then push, describe and answer.

Every step first looks at what the forge and the branch hold already, so after a crash none is done twice.
"""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from greenline.bus.view import BatchView
from greenline.cli.locating import Target
from greenline.cli.reports.facts import Report
from greenline.cli.reports.markdown import markdown
from greenline.cli.reports.markup import code, text
from greenline.cli.running import Drive, building
from greenline.cli.text import error, note
from greenline.client import overview
from greenline.client.host import Host, Watcher
from greenline.client.listing import the_list
from greenline.client.steering import describe, waiting_steps
from greenline.errors import Refusal, named
from greenline.features.feature import Feature
from greenline.features.reading import FeatureList, read_content
from greenline.forge import feedback
from greenline.forge.feedback import Wish
from greenline.forge.issues import list_of_issues
from greenline.forge.protocol import BODY_CHARACTERS, Issue, PullRequest
from greenline.forge.remote import GitRemote
from greenline.forge.rest import ForgeRefused
from greenline.git.repository import Repository
from greenline.secrets.mask import mask
from greenline.settings import Settings

Build = Callable[[Drive], BatchView]

_DRAFTED = "<!-- greenline made this a draft -->"
_FIRST_POLL, _SLOWEST_POLL = 5.0, 60.0  # seconds
_SHOWN_CHARACTERS = 20_000
_HOW_TO_STEER = (
    "People with write access can comment on a line, or write `/greenline revise ID TEXT`, `retry ID TEXT`, "
    "`approve ID` or `drop ID`. Each change goes through the gate."
)


class ForgeWork:
    def __init__(
        self,
        repository: Repository,
        settings: Settings,
        list_file: Path | None,
        label: str | None,
        server: str | None = None,
    ) -> None:
        if list_file and label:
            raise Refusal("there are two lists. Name a file, or pass --label.")
        self._repository, self._settings, self._list_file, self._label = repository, settings, list_file, label
        self._target = Target(repository.root, settings.branch, server, None)
        self._remote = GitRemote(repository, settings, note)
        self._forge = self._remote.forge
        self._request: PullRequest | None = None
        self._issues_read: list[Issue] = []
        self._base = self._pushed_as = ""
        self._wishes: list[Wish] = []

    @property
    def url(self) -> str:
        return self._request.url if self._request else ""

    def run(self, build: Build, pr: bool, watch: bool) -> BatchView:
        if not (pr or watch):
            return build(building(self._list(None)))
        view = self._round(build)
        while watch and self._request and self._news():
            try:
                view = self._round(build)
            except Refusal as refusal:  # the next push or comment may mend it
                error(str(refusal))
        return view

    def _round(self, build: Build) -> BatchView:
        head = self._pull()
        if self._request:
            self._wishes = feedback.wishes(self._remote, self._request, self._base, self._settings.max_repairs)
        listed = self._list(head)

        async def drive(host: Host, watcher: Watcher) -> BatchView:
            await host.submit(listed, head)
            await self._give_orders(host)
            return await host.follow(watcher)

        view = build(drive)
        if view.head and view.exit_code != 2:
            self._publish(view, view.head.commit)
        elif stop := view.paused or view.ended:
            error(stop.reason)
        self._answer(view)
        return view

    # Before the batch

    def _pull(self) -> str:
        """Returns the commit to build on: the user's, with the base as it is now, and whatever others have pushed."""
        remote, branch = self._remote, self._settings.branch
        self._base, head = remote.fetch(remote.base), remote.git("rev-parse", "HEAD")
        head = remote.joined(head, self._base, remote.base)
        ours = re.compile(rf"{re.escape(branch)}(-\d+)?")
        tips = {name: commit for name, commit in remote.tips(f"{branch}*").items() if ours.fullmatch(name)}
        requests = self._forge.requests(open=True) if tips else []
        self._request = next((each for each in requests if each.head in tips), None)
        # After a squash merge the old branch could only be forced, so the next request takes the next free name.
        spent = {each.commit for each in self._forge.requests(open=False)} if tips and not self._request else set()
        live = self._request.head if self._request else next((name for name in tips if tips[name] not in spent), None)
        free = (name for name in (branch, *(f"{branch}-{n}" for n in range(2, len(tips) + 3))) if name not in tips)
        self._pushed_as = live or next(free)
        if live:
            pushed, own = (
                remote.fetch(live),
                remote.run("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}").stdout.strip(),
            )
            if not own:  # a fresh clone goes on from what an earlier one pushed
                remote.git("update-ref", f"refs/heads/{branch}", pushed, "")
            elif not remote.is_ancestor(pushed, own):
                head = remote.joined(pushed, head, live)
        return head

    def _list(self, head: str | None) -> FeatureList:
        """A list that the user has not edited is read as it stands in `head`."""
        root = self._repository.root
        if self._label:
            return self._issues(self._label)
        listed = the_list(self._list_file, root, self._settings.branch)
        path = listed.path.resolve()
        if head and path.is_relative_to(self._repository.top):
            name = str(path.relative_to(self._repository.top))
            if self._remote.git("diff", "--name-only", "HEAD", head, "--", name) and not self._remote.git(
                "status", "--porcelain", "--", name
            ):
                content = (asyncio.run(self._repository.top_git.read(head, name)) or b"").decode(errors="replace")
                newer = read_content(path.name, content) if content else listed
                listed = replace(newer, path=listed.path, text=content if listed.text else "", in_file=True)
        note(listed.origin)
        return listed

    def _issues(self, label: str) -> FeatureList:
        self._issues_read = self._forge.issues(label)
        count = len(self._issues_read)
        note(f"{count:,} open issue{'s' * (count != 1)} with the label {label}")
        return list_of_issues(self._forge, self._issues_read, label)

    async def _give_orders(self, host: Host) -> None:
        view = await host.latest()
        obeyed = {cause for entry in view.project.entries.values() for cause in entry.causes} if view else set()
        for at, wish in enumerate(self._wishes):
            if wish.order and wish.key not in obeyed:
                try:
                    await host.steer(wish.order.but(causes=(wish.key,)))
                except Refusal as refusal:
                    self._wishes[at] = wish._replace(order=None, answer=f"Nothing was done: {text(refusal, 500)}")

    # After it

    def _publish(self, view: BatchView, tip: str) -> None:
        remote, waits = self._remote, bool(view.approvals or any(f.needs for f in view.features.values()))
        built = set(feedback.features_in(remote, self._base, tip).values())
        if not (self._request or built or (waits and not remote.is_ancestor(tip, self._base))):
            return note("nothing has landed that the base lacks, so there is no pull request")
        remote.push(tip, self._pushed_as)
        settled = [feature for feature in view.known.values() if feature.id in built and feature.state == "passing"]
        body = asyncio.run(self._body(settled, waits))
        if self._request is None:
            title = "Greenline: " + re.sub(
                r"[#@!]", "", named([feature.id for feature in settled]) or "waiting for you"
            )
            try:
                self._request = self._forge.open_request(self._pushed_as, remote.base, title[:200], body, waits)
                return note(f"opened {self.url}")
            except ForgeRefused:  # another run may have been first
                self._request = next((r for r in self._forge.requests(open=True) if r.head == self._pushed_as), None)
                if self._request is None:
                    raise
        # A draft that a person made stays one.
        self._forge.update(self._request, body, waits or (self._request.draft and _DRAFTED not in self._request.body))
        return note(f"updated {self.url}")

    async def _body(self, settled: list[Feature], waits: bool) -> str:
        issues = (
            re.fullmatch(rf"{re.escape(self._forge.url)}/issues/(\d+)", str(url), re.I)
            for f in settled
            for url in (f.model_extra or {}).values()
        )
        closing = "\n".join(dict.fromkeys(f"Closes #{issue[1]}" for issue in issues if issue))
        async with self._target.session() as session:
            report, judged = await Report.load(session.bus, session.view, session.attended), []
            for name, step in (steps := waiting_steps(session.view)).items():
                shown = (await describe(session.view, session.bus, step)).text[: _SHOWN_CHARACTERS // len(steps)]
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", shown))])
                judged.append(f"### To approve: {text(name)}\n\n{fence}diff\n{shown}\n{fence}")
        ending = "\n\n".join(filter(None, [*judged, _HOW_TO_STEER, closing, _DRAFTED * waits]))
        return mask(f"{markdown(report, BODY_CHARACTERS - len(ending) - 500)}\n{ending}")

    def _answer(self, view: BatchView) -> None:
        """Work that is still under way is answered by a later run."""
        for wish in self._wishes:
            answer = _outcome(view, wish.order.features[0]) if wish.order else wish.answer
            if self._request and answer and (view.exit_code != 2 or not wish.order):
                about = "The failed checks: " if wish.comment is None and wish.order else ""
                if wish.comment and wish.comment.thread is None:
                    about = f"[In reply]({wish.comment.url}): "
                body = f"{feedback.marker(wish.key)}\n\n{about}{mask(answer)}"
                self._forge.reply(self._request, wish.comment, body)

    def _news(self) -> bool:
        """Waits until there is something to do. False once the request is merged or closed."""
        assert self._request
        note(f"watching {self.url}. Ctrl-C stops, and the same command goes on.")
        known, gap = {wish.key for wish in self._wishes}, _FIRST_POLL
        while True:
            time.sleep(gap)
            gap = min(gap * 1.5, _SLOWEST_POLL)
            try:
                if not (request := self._forge.request(self._request.number)).open:
                    note(f"{self.url} is merged or closed")
                    return False
                found = feedback.wishes(self._remote, request, self._base, self._settings.max_repairs)
                if any(wish.key not in known for wish in found) or self._has_moved(request):
                    return True
            except Refusal as refusal:
                if isinstance(refusal, ForgeRefused) and refusal.status in (401, 404):
                    raise
                note(str(refusal))

    def _has_moved(self, request: PullRequest) -> bool:
        """The base, the request's branch by another hand, or the label's issues."""
        remote = self._remote
        if self._label and self._forge.issues(self._label) != self._issues_read:
            return True
        pushed = remote.run("cat-file", "-e", f"{request.commit}^{{commit}}").returncode != 0
        return pushed or remote.tips(remote.base).get(remote.base) != self._base


def _outcome(view: BatchView, name: str) -> str:
    feature = view.known.get(name)
    if feature is None:
        return f"There is no feature {code(name)} any more."
    commit = view.progress[name].commit or (feature.evidence or "").partition(":")[0]
    if feature.dropped:
        return f"{code(name)} is dropped" + (f", in {commit}." if commit else ".")
    if feature.state == "passing" and not feature.blocker:
        review = f" To look at: {text('; '.join(feature.review), 500)}" if feature.review else ""
        return f"{code(name)} is verified in {commit} ({overview.kind_of_proof(feature)}).{review}"
    if feature.state == "blocked" or view.ended:
        state = f"waits for your {feature.needs}" if feature.needs else "is not done"
        return f"{code(name)} {state}: {text(overview.reason(view, feature), 500)}"
    return ""
