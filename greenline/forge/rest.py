"""A forge's HTTP API: pages, limits and faults, and the part of it that GitHub and Gitea share."""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx2

from greenline.errors import Refusal
from greenline.forge.protocol import Check, Comment, Hosted, Issue, PullRequest

Json = dict[str, Any]

_TRIES = 6
_LONGEST_WAIT = 3700.0  # a limit ends within the hour


class ForgeRefused(Refusal):
    """`status` is 0 if the forge did not answer."""

    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status


def http_client(address: str, headers: dict[str, str]) -> httpx2.Client:
    local = httpx2.URL(address).host in ("localhost", "127.0.0.1", "::1")  # no proxy gets a local token
    return httpx2.Client(headers=headers, timeout=60, follow_redirects=True, trust_env=not local)


class RestForge:
    page_size: dict[str, int]
    write_gap = 0.0  # seconds
    fork = ""
    replies_in_threads = False

    def __init__(self, url: str, api: str, name: str, headers: dict[str, str], tell: Callable[[str], None]) -> None:
        """`name` is OWNER/REPOSITORY."""
        self.url, self._api, self._name, self._tell = url, api, name, tell
        self._http = http_client(api, headers)
        self._seen: dict[str, httpx2.Response] = {}  # an answer that has not changed costs nothing of the limit
        self._wrote = 0.0

    def repository(self, name: str) -> Hosted:
        found = self._get(f"{self._api}/repos/{name}")
        return Hosted(found["default_branch"], (found.get("parent") or {}).get("full_name", ""))

    def require_right_to_open(self, base: str) -> None:
        """A forge checks the token's rights first, and only then refuses to merge a branch into itself."""
        try:
            self._send("POST", "/pulls", {"head": base, "base": base, "title": "Greenline checks its token"})
        except ForgeRefused as refusal:
            if refusal.status in (401, 403):
                raise

    def may_push(self) -> bool:
        return True

    def may_push_workflows(self) -> bool | None:
        return True

    def _qualified(self, branch: str) -> str:
        return f"{self.fork.partition('/')[0]}:{branch}" if self.fork else branch

    def may_write(self, user: str) -> bool:
        if user.casefold() in (name.partition("/")[0].casefold() for name in (self._name, self.fork) if name):
            return True
        try:
            return self._get(f"/collaborators/{quote(user, safe='')}/permission")["permission"] in (
                "owner",
                "admin",
                "write",
            )
        except ForgeRefused as refusal:
            if refusal.status == 404:  # a bot, or an account that is gone
                return False
            raise

    def issues(self, label: str) -> list[Issue]:
        found = (
            Issue(i["number"], i["title"], i.get("body") or "", _labels(i), login(i), i["html_url"])
            for i in self._pages("/issues", state="open", labels=label)
            if not i.get("pull_request")
        )
        # Gitea answers with every issue when it knows no such label.
        return sorted({issue for issue in found if label.casefold() in map(str.casefold, issue.labels)})

    def request(self, number: int) -> PullRequest:
        return self._request(self._get(f"/pulls/{number}"))

    def reply(self, request: PullRequest, thread: int | None, body: str) -> None:
        self._send("POST", f"/issues/{request.number}/comments", {"body": body})

    def _request(self, pull: Json) -> PullRequest:
        head, base = pull["head"], pull["base"]
        source = head.get("repo") or {}
        own = source.get("id") == base["repo"]["id"]
        if self.fork:
            own = source.get("full_name", "").casefold() == self.fork.casefold()
        return PullRequest(
            number=pull["number"],
            url=pull["html_url"],
            author=login(pull),
            title=pull["title"],
            body=pull.get("body") or "",
            head=head["ref"] if own else "",
            commit=head["sha"],
            base=base["ref"],
            draft=bool(pull.get("draft")),
            open=pull["state"] == "open",
            merged=bool(pull.get("merged_at")),
            node=pull.get("node_id", ""),
        )

    def _conversation(self, request: PullRequest) -> list[Comment]:
        return [comment("comment", each) for each in self._pages(f"/issues/{request.number}/comments")]

    def _reviews(self, request: PullRequest) -> list[Json]:
        return [each for each in self._pages(f"/pulls/{request.number}/reviews") if each["state"] != "PENDING"]

    def _statuses(self, commit: str) -> list[Check]:
        found = []
        for each in self._pages(f"/commits/{commit}/status", inside="statuses"):
            state = each.get("state") or each.get("status")
            if state in ("success", "failure", "error"):
                found.append(Check(each["context"], state != "success", partial(self._status_log, commit, each)))
        return found

    def _status_log(self, commit: str, status: Json) -> str:
        return "\n".join(filter(None, [status.get("description"), status.get("target_url")]))

    def _jobs(self, commit: str) -> Iterator[Json]:
        """The jobs that the forge's own Actions ran on the commit, newest run first."""
        for run in self._pages("/actions/runs", inside="workflow_runs", head_sha=commit):
            yield from self._pages(f"/actions/runs/{run['id']}/jobs", inside="jobs")

    def _job_log(self, job: int) -> str:
        """Empty if the log has expired, or the token may not read it."""
        with contextlib.suppress(ForgeRefused):
            return self._send("GET", f"/actions/jobs/{job}/logs", None).text.partition("Post job cleanup")[0]
        return ""

    def _get(self, path: str, **query: Any) -> Any:
        return self._json(self._send("GET", path, None, query))

    def _pages(self, path: str, inside: str | None = None, **query: Any) -> Iterator[Json]:
        query |= self.page_size
        while True:
            response = self._send("GET", path, None, query)
            items = (self._json(response)[inside] if inside else self._json(response)) or ()
            yield from items
            if "next" not in response.links:
                if len(items) in self.page_size.values():  # its ETag will not change when a next page appears
                    self._seen.pop(str(response.request.url), None)
                return
            query = dict(httpx2.URL(response.links["next"]["url"]).params)  # the token goes to no other address

    def _json(self, response: httpx2.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise ForgeRefused(f"{self._api} does not answer as a forge does. Check the setting forge_url.") from None

    def _send(self, method: str, path: str, body: Json | None, query: Json | None = None) -> httpx2.Response:
        """A write is sent again only where the forge says that it did not take it."""
        address = path if "://" in path else f"{self._api}/repos/{self._name}{path}"
        request = self._http.build_request(method, address, params=query or None, json=body)
        if (known := self._seen.get(str(request.url))) and method == "GET":
            request.headers["If-None-Match"] = known.headers["etag"]
        for tries in range(_TRIES):
            if method != "GET":
                time.sleep(max(0, self._wrote + self.write_gap - time.monotonic()))
                self._wrote = time.monotonic()
            try:
                response = self._http.send(request)
            except httpx2.RequestError as error:
                refusal, wait = ForgeRefused(f"{self._api} cannot be reached ({error}). Run again when it can."), None
            else:
                if response.status_code == 304 and known:
                    return known
                if response.is_success:
                    self._seen |= {str(request.url): response} if method == "GET" and "etag" in response.headers else {}
                    return response
                refusal, wait = self._refusal(response), _limit_seconds(response)
            if wait is None and method == "GET" and not 0 < refusal.status < 500 and tries < 2:
                time.sleep(2**tries)
            elif wait is None or wait > _LONGEST_WAIT or tries + 1 == _TRIES:
                break
            else:
                self._tell(f"the forge's rate limit is reached, so it is asked again in {wait:.0f} s")
                time.sleep(wait)
        raise refusal

    def _refusal(self, response: httpx2.Response) -> ForgeRefused:
        said = response.reason_phrase
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
            answer = response.json()
            details = (e.get("message") or e if isinstance(e, dict) else e for e in answer.get("errors") or ())
            said = "; ".join(map(str, [answer["message"], *details]))
        cures = {
            401: " Give a valid token.",
            403: " The token must be allowed to write contents and pull requests, and to read issues.",
            404: f" Check that the token can see {self._name}.",
        }
        what = f"{response.request.method} {response.request.url.path}"
        text = f"the forge refused {what} ({response.status_code}: {said[:300]}).{cures.get(response.status_code, '')}"
        return ForgeRefused(text, response.status_code)


def _limit_seconds(response: httpx2.Response) -> float | None:
    """How long to wait, if the answer is a rate limit."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdigit():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return max(1, float(headers["x-ratelimit-reset"]) - time.time())
    return 60 if response.status_code == 429 or "rate limit" in response.text.lower() else None


def login(item: Json) -> str:
    return str((item.get("user") or {}).get("login", ""))


def comment(kind: str, item: Json) -> Comment:
    when = item.get("created_at") or item.get("submitted_at") or ""
    return Comment(f"{kind}/{item['id']}", login(item), item.get("body") or "", when, item["html_url"])


def summary(review: Json) -> Comment:
    said = comment("review", review)
    state = review["state"]
    return said._replace(review=said.key, approves=state == "APPROVED", withdrawn=state == "DISMISSED")


def _labels(issue: Json) -> tuple[str, ...]:
    return tuple(label["name"] if isinstance(label, dict) else label for label in issue.get("labels") or ())
