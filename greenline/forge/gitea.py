"""Gitea and Forgejo."""

import contextlib
import re
from collections.abc import Callable
from datetime import datetime

from greenline.forge.protocol import Comment, FailedCheck, Issue, Line, PullRequest
from greenline.forge.rest import ForgeRefused, Json, RestForge, comment

_DRAFT = re.compile(r"^\s*(WIP:|\[WIP\])\s*", re.IGNORECASE)  # a title that makes a draft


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
        asked = {"head": head, "base": base, "title": "WIP: " * draft + title, "body": body}
        return self._request(self._json(self._send("POST", "/pulls", asked)))

    def update(self, request: PullRequest, body: str, draft: bool) -> None:
        if (body, draft) != (request.body, request.draft):
            title = request.title if draft == request.draft else "WIP: " * draft + _DRAFT.sub("", request.title)
            self._send("PATCH", f"/pulls/{request.number}", {"title": title, "body": body})

    def comments(self, request: PullRequest) -> list[Comment]:
        found = self._conversation(request)
        for review in self._reviews(request):
            found.append(comment("review", review))
            for each in (
                self._get(f"/pulls/{request.number}/reviews/{review['id']}/comments")
                if review["comments_count"]
                else ()
            ):
                line = Line(review["commit_id"] or each["commit_id"], each["path"], each["position"] or None)
                found.append(comment("line", each)._replace(line=line))
        return found

    def failed_checks(self, commit: str) -> list[FailedCheck]:
        failed = self._failed_statuses(commit)
        logs = self._job_logs(commit) if any(f"{self.url}/actions/" in check.log for check in failed) else {}
        return [
            check._replace(log="\n".join([check.log, *(log for job, log in logs.items() if job in check.name)]))
            for check in failed
        ]

    def _job_logs(self, commit: str) -> dict[str, str]:
        """Of the forge's own Actions, by job. Older servers and Forgejo have no way to them."""
        logs = {}
        with contextlib.suppress(ForgeRefused):
            for job in self._get("/actions/jobs", status="failure", **self.page_size).get("jobs") or ():
                if job["head_sha"] == commit:
                    logs[job["name"]] = self._send("GET", f"/actions/jobs/{job['id']}/logs", None).text
        return logs

    def _request(self, pull: Json) -> PullRequest:
        return super()._request(pull)._replace(draft=bool(_DRAFT.match(pull["title"])))
