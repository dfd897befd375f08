"""Turns what reviewers wrote into orders. Only the words of someone with write access count."""

import re
from collections.abc import Callable, Sequence

from greenline.client.steering import Order
from greenline.forge.authors import Offered
from greenline.forge.protocol import Comment, Line, PullRequest
from greenline.forge.wishes import Wish, answered, causes_of
from greenline.secrets.mask import mask

USAGE = "I know `/greenline revise ID TEXT`, `retry ID TEXT`, `approve ID`, `reject ID TEXT` and `drop ID`."
_ORDER = re.compile(r"""/greenline\b[ \t]*(\S*)[ \t]*(?:[`"']([^`"'\n]+)[`"']|(\S*))[ \t]*(.*)""", re.DOTALL)
_HIDDEN = re.compile(r"(?ms)^(```|~~~).*?(?:^\1|\Z)|<!--.*?-->")
_COMMENT_CHARACTERS, _QUOTED_CHARACTERS = 20_000, 4000
_QUOTED_COMMENTS, _HUNK_LINES = 10, 4


def wishes(
    request: PullRequest, comments: Sequence[Comment], offered: Offered, may_write: Callable[[str], bool]
) -> list[Wish]:
    """The wishes that have had no answer. `comments` are all of the request's, oldest first."""
    done, found = answered(request, comments, may_write), []
    for at, comment in enumerate(comments):
        if comment.key in done or comment.withdrawn or causes_of(comment) or not comment.body.strip():
            continue
        if wish := _typed_order(comment):
            wish = wish._replace(after=answered(request, comments[:at], may_write))
        elif comment.line:
            wish = _on_line(comment, comment.line, comments[:at], offered)
        elif comment.review and not comment.approves:
            wish = _in_summary(comment, comments, offered)
        if wish and may_write(comment.author):
            found.append(wish)
    return found


def _words(comment: Comment) -> str:
    return mask(comment.body.replace("\r\n", "\n"))[:_COMMENT_CHARACTERS]


def _typed_order(comment: Comment) -> Wish | None:
    """An order begins a line, outside quotes and code."""
    body = _words(comment)
    start = re.search(r"(?m)^ {0,3}(?=/greenline\b)", _HIDDEN.sub(lambda hidden: "x" * len(hidden[0]), body))
    if not (start and (said := _ORDER.match(body, start.end()))):
        return None
    action, name, text = said[1].lower(), said[2] or said[3].rstrip(":,").removeprefix("#"), said[4].strip()
    if action not in ("revise", "retry", "approve", "reject", "drop") or not name:
        return Wish(comment.key, comment, answer=USAGE)
    return Wish(comment.key, comment, Order.model_validate({"action": action, "features": [name], "comment": text}))


def _remark(comment: Comment, names: Sequence[str], words: str) -> Wish:
    """Nobody typed an order, so the words may be a question or praise."""
    return Wish(comment.key, comment, Order(action="revise", features=tuple(names), comment=words, may_decline=True))


def _on_line(comment: Comment, line: Line, earlier: Sequence[Comment], offered: Offered) -> Wish:
    if (name := offered.author_of(line)) is None:
        return Wish(comment.key, comment, answer=f"No feature of this request wrote that line. {USAGE}")
    where = line.path
    if line.number:
        where += f", lines {line.first} to {line.number}" if line.first else f", line {line.number}"
    parts = []
    if line.hunk:
        count = _HUNK_LINES + (line.number - line.first if line.number and line.first else 0)
        parts.append("The reviewer saw:\n" + _quoted("\n".join(mask(line.hunk).splitlines()[-count:])))
    for parent in [each for each in earlier if each.line and each.thread == comment.thread][-_QUOTED_COMMENTS:]:
        parts.append(
            f"Earlier in the thread, {parent.author} wrote (context, not an order):\n{_quoted(_words(parent))}"
        )
    parts.append(f"On {where}: {_words(comment)}")
    if any("```suggestion" in part for part in parts):
        parts.append("A `suggestion` block holds the text that should replace those lines.")
    return _remark(comment, [name], "\n\n".join(parts))


def _quoted(words: str) -> str:
    return "\n".join(f"> {line}" for line in words[:_QUOTED_CHARACTERS].splitlines())


def _in_summary(summary: Comment, comments: Sequence[Comment], offered: Offered) -> Wish:
    """A summary is about the features that it names, and those on whose lines its review comments."""
    words, features = _words(summary), offered.features()
    names = [name for name in features if re.search(rf"[`#]{re.escape(name)}(?![\w-])", words)]
    names += offered.features_of_files_in(words)
    lines = [each.line for each in comments if each.line and each.review == summary.key and not each.withdrawn]
    names += filter(None, map(offered.author_of, lines))
    if not names and len(features) != 1:
        return Wish(summary.key, summary, answer=f"I cannot tell which feature this review is about. {USAGE}")
    return _remark(summary, list(dict.fromkeys(names or features)), f"A review of the pull request says: {words}")
