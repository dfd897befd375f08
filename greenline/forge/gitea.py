"""Gitea and Forgejo."""

import contextlib
import re
from collections.abc import Callable
from datetime import datetime

from greenline.forge.protocol import Check, Comment, Issue, Line, PullRequest
from greenline.forge.rest import ForgeRefused, Json, RestForge, comment, login, summary

_DRAFT = re.compile(r"^\s*(WIP:|\[WIP\])\s*", re.IGNORECASE)  # a title that makes a draft
_EVENT = re.compile(r" \((push|pull_request\w*)\)$")  # Actions end a status's name with what started the job


class Gitea(RestForge):
    page_size = {"limit": 50}

    def __init__(self, url: str, api: str, name: str, token: str, tell: Callable[[str], None]) -> None:
        super().__init__(url, api, name, {"Authorization": f"token {token}"}, tell)

    def may_write(self, user: str) -> bool:
        """Only an administrator may ask about others. In a person's own repository, the assignees are its writers."""
        try:
            return super().may_write(user)
        except ForgeRefused as refusal:
            if refusal.status != 403:
                raise
        try:
            self._send("GET", f"{self._api}/orgs/{self._name.partition('/')[0]}", None)
        except ForgeRefused as refusal:
            if refusal.status == 404:
                return any(each["login"] == user for each in self._get("/assignees"))
        self._tell(
            f"the token may not ask whether {user} has write access. Make its account an admin of the repository"
        )
        return False

    def changed_since_labelled(self, issue: Issue, label: str) -> bool:
        """Gitea's API tells of no edit of a body, so any change counts, a comment too."""
        timeline = self._pages(f"/issues/{issue.number}/timeline")
        labelled = [datetime.fromisoformat(entry["created_at"]) for entry in timeline if entry["type"] == "label"]
        updated = datetime.fromisoformat(self._get(f"/issues/{issue.number}")["updated_at"])
        return not labelled or updated > max(labelled)

    def requests(self, open: bool) -> list[PullRequest]:
        if open:
            return [self._request(pull) for pull in self._pages("/pulls", state="open")]
        return [
            self._request(pull) for pull in self._get("/pulls", state="closed", sort="recentupdate", **self.page_size)
        ]

    def open_request(self, head: str, base: str, title: str, body: str, draft: bool) -> PullRequest:
        asked = {"head": self._qualified(head), "base": base, "title": "WIP: " * draft + title, "body": body}
        return self._request(self._json(self._send("POST", "/pulls", asked)))

    def update(self, request: PullRequest, title: str, body: str, draft: bool) -> None:
        if (title, body, draft) != (request.title, request.body, request.draft):
            self._send("PATCH", f"/pulls/{request.number}", {"title": "WIP: " * draft + title, "body": body})

    def comments(self, request: PullRequest) -> list[Comment]:
        """Gitea has no threads of its own. It shows the comments on one line as one, and resolves the first.

        A comment's commit is the one that wrote its line, so a line that has been rewritten begins a new thread.
        Each review's comments are also shown apart, and can be resolved there.
        """
        found, lines, reviews = [], [], self._reviews(request)
        dismissed = self._dismissed_by_people(request, reviews)
        for review in reviews:
            found.append(whole := summary(review)._replace(withdrawn=review["id"] in dismissed))
            if review["comments_count"]:
                address = f"/pulls/{request.number}/reviews/{review['id']}/comments"
                lines += [(each, review, whole) for each in self._get(address)]
        firsts: dict[tuple[object, ...], Json] = {}
        for each, review, whole in sorted(lines, key=lambda row: row[0]["id"]):
            place = (each["path"], each["position"], each["original_position"], each["commit_id"])
            first, first_in_review = firsts.setdefault(place, each), firsts.setdefault((*place, review["id"]), each)
            commit = review["commit_id"] or each["commit_id"]
            line = Line(commit, each["path"], each["position"] or None, hunk=each.get("diff_hunk") or "")
            withdrawn = whole.withdrawn or bool(first.get("resolver") or first_in_review.get("resolver"))
            said = comment("line", each)._replace(line=line, thread=first["id"])
            found.append(said._replace(review=whole.key, withdrawn=withdrawn))
        return [*found, *self._conversation(request)]

    def _dismissed_by_people(self, request: PullRequest, reviews: list[Json]) -> set[int]:
        """Gitea itself marks a review as dismissed once its author gives another verdict, but its words still stand.

        What a person does is in the timeline. It covers that reviewer's earlier verdicts too.
        """
        marked = {review["id"]: login(review) for review in reviews if review.get("dismissed")}
        timeline = self._pages(f"/issues/{request.number}/timeline") if marked else ()
        named = [entry["review_id"] for entry in timeline if entry and entry["type"] == "dismiss_review"]
        return {own for own, author in marked.items() if any(own <= n and marked.get(n) == author for n in named)}

    def may_push(self) -> bool:
        """Gitea lets every reader begin a push, since one to `refs/for/` opens a pull request."""
        return bool(self._get(f"{self._api}/repos/{self.fork}" if self.fork else "")["permissions"]["push"])

    def checks(self, commit: str) -> list[Check]:
        return [check._replace(name=_EVENT.sub("", check.name)) for check in self._statuses(commit)]

    def _status_log(self, commit: str, status: Json) -> str:
        """A status of the forge's own Actions has a relative address. Older servers and Forgejo give no logs."""
        parts = [super()._status_log(commit, status)]
        if "/actions/runs/" in (status.get("target_url") or ""):
            name = _EVENT.sub("", status["context"])
            with contextlib.suppress(ForgeRefused):
                jobs = [job for job in self._jobs(commit) if name.endswith(f" / {job['name']}")]
                parts += [self._job_log(job["id"]) for job in jobs if job["conclusion"] == "failure"][:1]
        return "\n".join(parts)

    def _request(self, pull: Json) -> PullRequest:
        """Once a branch is deleted, only `label` still holds its name."""
        request = super()._request(pull)
        head = request.head and pull["head"]["label"]
        return request._replace(head=head, title=_DRAFT.sub("", request.title), draft=bool(_DRAFT.match(request.title)))
