"""What Greenline needs of a forge. Every method may raise Refusal."""

from typing import NamedTuple, Protocol

BODY_CHARACTERS = 65_536


class Issue(NamedTuple):
    number: int
    title: str
    body: str
    labels: tuple[str, ...]
    author: str
    url: str


class PullRequest(NamedTuple):
    number: int
    url: str
    author: str
    title: str
    body: str
    head: str  # its branch; empty for one in a fork
    commit: str
    base: str
    draft: bool
    open: bool
    node: str = ""  # GitHub's other name for it


class Line(NamedTuple):
    commit: str
    path: str
    number: int | None  # none for a removed line, or for the file as a whole


class Comment(NamedTuple):
    key: str  # names it among all kinds of comment
    author: str
    body: str
    time: str
    url: str
    line: Line | None = None
    thread: int | None = None  # where a reply can go under it


class FailedCheck(NamedTuple):
    name: str
    log: str


class Forge(Protocol):
    url: str  # of the repository's page

    def default_branch(self) -> str: ...

    def may_write(self, user: str) -> bool: ...

    def issues(self, label: str) -> list[Issue]:
        """The open ones, oldest first."""
        ...

    def changed_since_labelled(self, issue: Issue, label: str) -> bool:
        """True if its words may no longer be those that someone read before giving it the label."""
        ...

    def requests(self, open: bool) -> list[PullRequest]:
        """All that are open, or the latest that are not."""
        ...

    def request(self, number: int) -> PullRequest: ...

    def open_request(self, head: str, base: str, title: str, body: str, draft: bool) -> PullRequest: ...

    def update(self, request: PullRequest, body: str, draft: bool) -> None: ...

    def comments(self, request: PullRequest) -> list[Comment]:
        """Those in the conversation, in reviews and on lines."""
        ...

    def reply(self, request: PullRequest, to: Comment | None, body: str) -> None: ...

    def failed_checks(self, commit: str) -> list[FailedCheck]: ...
