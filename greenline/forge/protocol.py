"""What Greenline needs of a forge. Every method may raise Refusal."""

from collections.abc import Callable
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
    head: str  # its branch; empty if that is not in the repository to which Greenline pushes
    commit: str
    base: str
    draft: bool
    open: bool
    merged: bool = False
    node: str = ""  # GitHub's other name for it


class Hosted(NamedTuple):
    """A repository on the forge."""

    default_branch: str
    parent: str  # OWNER/REPOSITORY of which it is a fork, if it is one


class Line(NamedTuple):
    commit: str
    path: str
    number: int | None  # none for a removed line, or for the file as a whole
    first: int | None = None  # where a range begins that ends at `number`
    hunk: str = ""  # the diff that the reviewer saw, down to that line


class Comment(NamedTuple):
    key: str  # names it among all kinds of comment
    author: str
    body: str
    time: str
    url: str
    line: Line | None = None
    thread: int | None = None  # the first comment on the same lines
    review: str = ""  # the key of the review that it is part of; its own key, for a review's summary
    approves: bool = False  # it is the summary of an approving review
    withdrawn: bool = False  # its thread is resolved, or its review is dismissed


class Check(NamedTuple):
    """One that has ended."""

    name: str
    failed: bool
    read_log: Callable[[], str]


class Forge(Protocol):
    url: str  # of the repository's page

    fork: str  # OWNER/REPOSITORY of the fork that holds the request's branch, if one does

    replies_in_threads: bool

    def repository(self, name: str) -> Hosted: ...

    def require_right_to_open(self, base: str) -> None:
        """Raises Refusal if the token may not open a pull request. Nothing is opened."""
        ...

    def may_push(self) -> bool:
        """False if the forge will refuse a push that it lets pass as a dry run."""
        ...

    def may_push_workflows(self) -> bool | None:
        """None if the forge does not say."""
        ...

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

    def update(self, request: PullRequest, title: str, body: str, draft: bool) -> None: ...

    def comments(self, request: PullRequest) -> list[Comment]:
        """Those in the conversation, in reviews and on lines."""
        ...

    def reply(self, request: PullRequest, thread: int | None, body: str) -> None:
        """With no thread, it goes to the request's conversation."""
        ...

    def checks(self, commit: str) -> list[Check]: ...
