"""GitHub, and GitHub Enterprise."""

from collections.abc import Callable
from functools import partial

from greenline.forge.protocol import Check, Comment, Issue, Line, PullRequest
from greenline.forge.rest import ForgeRefused, Json, RestForge, comment, summary

_VERSION = "2022-11-28"  # the one that Enterprise Server has too
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""
_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } }
  } } }
}"""
_FAILED = ("failure", "timed_out")


class GitHub(RestForge):
    page_size = {"per_page": 100}
    write_gap = 1.0
    replies_in_threads = True

    def __init__(self, url: str, api: str, name: str, token: str, tell: Callable[[str], None]) -> None:
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        super().__init__(url, api, name, headers | {"X-GitHub-Api-Version": _VERSION}, tell)

    def may_write(self, user: str) -> bool:
        """Only a writer may ask, which someone who works from a fork seldom is."""
        try:
            return super().may_write(user)
        except ForgeRefused as refusal:
            if not (self.fork and refusal.status == 403):
                raise
        self._tell(f"the token may not ask whether {user} has write access. Reply to them to have it carried out")
        return False

    def may_push_workflows(self) -> bool | None:
        """Only a classic token lists its scopes."""
        scopes = self._send("GET", "", None).headers.get("x-oauth-scopes")
        return "workflow" in scopes.replace(",", " ").split() if scopes else None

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
        asked = {"head": self._qualified(head), "base": base, "title": title, "body": body, "draft": draft}
        try:
            return self._request(self._json(self._send("POST", "/pulls", asked)))
        except ForgeRefused as refusal:
            if not (draft and refusal.status == 422 and "draft" in str(refusal).lower()):
                raise
        self._tell("this repository has no draft pull requests, so it is opened as an ordinary one")
        return self.open_request(head, base, title, body, False)

    def update(self, request: PullRequest, title: str, body: str, draft: bool) -> None:
        if draft != request.draft:  # only GraphQL can change it
            change = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
            query = f"mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
            if errors := self._graphql(query, id=request.node).get("errors"):
                self._tell(f"the pull request's draft state stays as it is: {errors[0].get('message')}")
        if (title, body) != (request.title, request.body):
            self._send("PATCH", f"/pulls/{request.number}", {"title": title, "body": body})

    def comments(self, request: PullRequest) -> list[Comment]:
        reviews = {review["id"]: summary(review) for review in self._reviews(request)}
        lines = list(self._pages(f"/pulls/{request.number}/comments"))
        resolved, found = self._resolved(request) if lines else set(), list(reviews.values())
        for each in lines:
            review = reviews.get(each.get("pull_request_review_id"))
            if each.get("pull_request_review_id") and not review:  # its review has not been sent yet
                continue
            thread = each.get("in_reply_to_id") or each["id"]
            withdrawn = thread in resolved or bool(review and review.withdrawn)
            said = comment("line", each)._replace(line=_line(each), thread=thread, withdrawn=withdrawn)
            found.append(said._replace(review=review.key) if review else said)
        return [*found, *self._conversation(request)]

    def _resolved(self, request: PullRequest) -> set[int]:
        """The first comments of resolved threads. Only GraphQL knows of them."""
        owner, _, name = self._name.partition("/")
        found, after = set[int](), None
        while True:
            answer = self._graphql(_THREADS, owner=owner, name=name, number=request.number, after=after)
            if errors := answer.get("errors"):
                self._tell(f"the forge does not say which threads are resolved: {errors[0].get('message')}")
                return found
            page = answer["data"]["repository"]["pullRequest"]["reviewThreads"]
            for thread in (thread for thread in page["nodes"] if thread["isResolved"]):
                found.update(int(first["fullDatabaseId"]) for first in thread["comments"]["nodes"])
            if not page["pageInfo"]["hasNextPage"]:
                return found
            after = page["pageInfo"]["endCursor"]

    def reply(self, request: PullRequest, thread: int | None, body: str) -> None:
        if thread is None:
            return super().reply(request, None, body)
        self._send("POST", f"/pulls/{request.number}/comments/{thread}/replies", {"body": body})

    def checks(self, commit: str) -> list[Check]:
        try:
            runs = list(self._pages(f"/commits/{commit}/check-runs", inside="check_runs"))
        except ForgeRefused as refusal:
            if refusal.status != 403:
                raise
            # A fine-grained token cannot be given the right to checks. A job of Actions has its check's id and name.
            newest = {job["name"]: job for job in reversed(list(self._jobs(commit)))}
            runs = [job | {"app": {"slug": "github-actions"}} for job in newest.values()]
        ended = (run for run in runs if run["conclusion"] in ("success", *_FAILED))
        found = [Check(run["name"], run["conclusion"] in _FAILED, partial(self._log, run)) for run in ended]
        return [*found, *self._statuses(commit)]

    def _log(self, run: Json) -> str:
        parts = [run.get("output", {}).get(part) for part in ("title", "summary", "text")]
        if (run.get("app") or {}).get("slug") == "github-actions":
            parts.append(self._job_log(run["id"]))
        return "\n".join(filter(None, parts))


def _line(item: Json) -> Line:
    number = None if item.get("side") == "LEFT" else item.get("original_line") or item.get("line")
    first = item.get("original_start_line") if number else None
    return Line(item["original_commit_id"], item["path"], number, first, item.get("diff_hunk") or "")
