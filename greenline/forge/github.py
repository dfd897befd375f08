"""GitHub, and GitHub Enterprise."""

import contextlib
from collections.abc import Callable

from greenline.forge.protocol import Comment, FailedCheck, Issue, Line, PullRequest
from greenline.forge.rest import ForgeRefused, Json, RestForge, comment

_VERSION = "2022-11-28"  # the one that Enterprise Server has too
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""


class GitHub(RestForge):
    page_size = {"per_page": 100}
    write_gap = 1.0

    def __init__(self, url: str, api: str, name: str, token: str, tell: Callable[[str], None]) -> None:
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        super().__init__(url, api, name, headers | {"X-GitHub-Api-Version": _VERSION}, tell)

    def changed_since_labelled(self, issue: Issue, label: str) -> bool:
        labelled, edits = "", []
        for event in self._pages(f"/issues/{issue.number}/events"):
            if event["event"] == "labeled" and event["label"]["name"].casefold() == label.casefold():
                labelled = max(labelled, event["created_at"])
            elif event["event"] == "renamed":
                edits.append(event["created_at"])
        owner, _, name = self._name.partition("/")
        answer = self._graphql(_LAST_EDIT, owner=owner, name=name, number=issue.number)  # no event tells of the body
        if errors := answer.get("errors"):
            raise ForgeRefused(f"the forge does not say when issue {issue.number} was edited: {errors[0]['message']}")
        edits.append(answer["data"]["repository"]["issue"]["lastEditedAt"])
        return any(edit >= labelled for edit in edits if edit)

    def _graphql(self, query: str, **variables: object) -> Json:
        address = f"{self._api.removesuffix('/v3')}/graphql"
        answer: Json = self._json(self._send("POST", address, {"query": query, "variables": variables}))
        return answer

    def requests(self, open: bool) -> list[PullRequest]:
        if open:
            return [self._request(pull) for pull in self._pages("/pulls", state="open")]
        latest = self._get("/pulls", state="closed", sort="updated", direction="desc", **self.page_size)
        return [self._request(pull) for pull in latest]

    def open_request(self, head: str, base: str, title: str, body: str, draft: bool) -> PullRequest:
        asked = {"head": head, "base": base, "title": title, "body": body, "draft": draft}
        try:
            return self._request(self._json(self._send("POST", "/pulls", asked)))
        except ForgeRefused as refusal:
            if not (draft and refusal.status == 422 and "draft" in str(refusal).lower()):
                raise
        self._tell("this repository has no draft pull requests, so it is opened as an ordinary one")
        return self.open_request(head, base, title, body, False)

    def update(self, request: PullRequest, body: str, draft: bool) -> None:
        if draft != request.draft:  # only GraphQL can change it
            change = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
            query = f"mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
            if errors := self._graphql(query, id=request.node).get("errors"):
                self._tell(f"the pull request's draft state stays as it is: {errors[0].get('message')}")
        if body != request.body:
            self._send("PATCH", f"/pulls/{request.number}", {"body": body})

    def comments(self, request: PullRequest) -> list[Comment]:
        reviews = self._reviews(request)
        sent = {None, *(review["id"] for review in reviews)}
        lines = [
            comment("line", each)._replace(line=_line(each), thread=each.get("in_reply_to_id") or each["id"])
            for each in self._pages(f"/pulls/{request.number}/comments")
            if each.get("pull_request_review_id") in sent
        ]
        return [*self._conversation(request), *(comment("review", review) for review in reviews), *lines]

    def reply(self, request: PullRequest, to: Comment | None, body: str) -> None:
        if to is None or to.thread is None:
            return super().reply(request, to, body)
        self._send("POST", f"/pulls/{request.number}/comments/{to.thread}/replies", {"body": body})

    def failed_checks(self, commit: str) -> list[FailedCheck]:
        runs = self._pages(f"/commits/{commit}/check-runs", inside="check_runs")
        failed = [
            FailedCheck(run["name"], self._log(run)) for run in runs if run["conclusion"] in ("failure", "timed_out")
        ]
        return [*failed, *self._failed_statuses(commit)]

    def _log(self, run: Json) -> str:
        parts = [run["output"].get(part) for part in ("title", "summary", "text")]
        if (run.get("app") or {}).get("slug") == "github-actions":
            with contextlib.suppress(ForgeRefused):  # it has expired, or the token may not read it
                parts.append(
                    self._send("GET", f"/actions/jobs/{run['id']}/logs", None).text.partition("Post job cleanup")[0]
                )
        return "\n".join(filter(None, parts))


def _line(item: Json) -> Line:
    number = None if item.get("side") == "LEFT" else item.get("original_line") or item.get("line")
    return Line(item["original_commit_id"], item["path"], number)
