"""Answers a round's wishes in few comments: one in each thread, and one for all the rest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from greenline.forge.protocol import BODY_CHARACTERS, Comment, Forge, PullRequest
from greenline.forge.wishes import Wish, marker
from greenline.secrets.mask import mask

_WISHES_IN_A_COMMENT = 25  # so that it fits, even if each has a long answer of its own


class Answer(NamedTuple):
    wish: Wish
    paragraphs: Sequence[str]  # one for each feature that the wish was about


def post(forge: Forge, request: PullRequest, answers: Sequence[Answer], code: Callable[[str], str]) -> None:
    by_thread: dict[int | None, list[Answer]] = defaultdict(list)
    for answer in answers:
        comment = answer.wish.comment
        by_thread[comment.thread if comment and forge.replies_in_threads else None].append(answer)
    for thread, all_there in by_thread.items():
        for start in range(0, len(all_there), _WISHES_IN_A_COMMENT):
            some = all_there[start : start + _WISHES_IN_A_COMMENT]
            markers = "\n".join(marker(answer.wish.key) for answer in some)
            body = "\n\n".join([markers, *_paragraphs(some, code, is_in_thread=thread is not None)])
            forge.reply(request, thread, mask(body)[:BODY_CHARACTERS])


def _paragraphs(answers: Sequence[Answer], code: Callable[[str], str], is_in_thread: bool) -> list[str]:
    """Each thing is said once. Outside a thread, it begins with links to all that it answers."""
    causes: dict[str, list[str]] = defaultdict(list)
    for wish, paragraphs in answers:
        for paragraph in paragraphs:
            if wish.comment:
                causes[paragraph].append(_link(wish.comment, code))
            else:
                causes[paragraph] += ["the failed checks"] if wish.order else []
    return [
        f"On {', '.join(links)}: {paragraph}" if links and not is_in_thread else paragraph
        for paragraph, links in causes.items()
    ]


def _link(comment: Comment, code: Callable[[str], str]) -> str:
    if line := comment.line:
        name = code(f"{line.path}:{line.number}" if line.number else line.path)
    else:
        name = "the review" if comment.review else "the comment"
    return f"[{name}]({comment.url})"
