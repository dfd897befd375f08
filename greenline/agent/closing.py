"""Reads a developer's closing words: the commit's message, a lesson, a caveat, or a question."""

import re

from greenline.agent.job import Job
from greenline.bus.dossier import Dossier
from greenline.shortening import shortened

_LONGEST_SUBJECT = 100
_LONGEST_LESSON = 240
_SUBJECTS = 6
_LESSON = re.compile(r"^[#*_ -]*lesson[*_]*:[*_]*(.*)$", re.I | re.M)
_CAVEAT = re.compile(r"^[#*_ -]*caveat[*_]*:[*_]*(.*)$", re.I | re.M)
_NEEDS = re.compile(r"^[#*_ -]*needs[*_]*:[*_]*(.*)$", re.I | re.M)
_LONGEST_CAVEAT = 400
MAY_ADD = (
    "If a reviewer should know that something is unproved, unfinished or guessed, add a line that begins with "
    "`Caveat:`. If you used code that another listed feature added, add `Needs:` and its id."
)
_LABEL = re.compile(r"^[#*_ ]*(?:(?:suggested |the )?commit(?: message)?|subject)[*_]*(?::[*_]*|$)\s*", re.I | re.M)
_FENCED = re.compile(r"(`{3,})\w*\n(.*?)\n\1", re.S)
# Words to the reader about the turn, where a subject says what the commit does.
_TALK = re.compile(
    r"(all )?(done|finished|completed|ok|okay|sure|great|perfect|sorry|ready|summary|nothing)\b(?!\(|:\s*\S)"
    r"|(i|we|it|the|this|that|these|here|there|your|everything|all|both|now)\b(?![-_.:(])"
    r"|no changes?\b|(tests?|checks?|feature \S+) (now )?(pass|is|are|has)|[{\[<]\W|```",
    re.I,
)

_styles: dict[str, str] = {}  # by commit


async def commit_style(job: Job) -> str:
    """Recent subjects from before the batch, so that every developer's prompt has the same bytes."""
    commit = (job.view.first_base or job.base).commit
    if commit not in _styles:
        options = ("--no-merges", "--format=- %<(100,trunc)%s", "--invert-grep", "--grep=^Greenline-")
        subjects = (await job.store.git.run("log", f"-{_SUBJECTS}", *options, commit)).stdout.decode(errors="replace")
        lines = "\n".join(line.rstrip() for line in subjects.splitlines())
        _styles[commit] = lines and f"# Recent commit subjects, whose convention yours follows\n{lines}"
    return _styles[commit]


def with_closing_words(dossier: Dossier, words: str, brief: str = "") -> Dossier:
    """Words that hold no message or no lesson, or only echo the `brief`, leave those of an earlier round."""
    words = words.replace("\r\n", "\n").strip()
    if words.startswith("# ") and words.partition("\n")[0] in brief.splitlines():
        return dossier
    lesson = " ".join(["", *_LESSON.findall(words)][-1].split())
    if len(lesson.split()) < 3 or len(lesson) > _LONGEST_LESSON:  # "None.", or an essay
        lesson = ""
    needed = [name.strip("`.") for line in _NEEDS.findall(words) for name in re.split(r"[\s,;]+", line) if name]
    message = commit_message(_NEEDS.sub("", _CAVEAT.sub("", _LESSON.sub("", words))))
    return with_caveat(dossier, "developer", caveat_in(words) or dossier.caveats.get("developer", "")).but(
        message=message or dossier.message,
        lesson=lesson or dossier.lesson,
        said_to_need=tuple(dict.fromkeys([*dossier.said_to_need, *needed])),
    )


def caveat_in(words: str) -> str:
    return " ".join(_CAVEAT.findall(words))


def with_caveat(dossier: Dossier, role: str, caveat: str) -> Dossier:
    """The caveat takes the place of the role's earlier one. A word such as "None" is no caveat."""
    others = {name: text for name, text in dossier.caveats.items() if name != role}
    own = {role: shortened(caveat, _LONGEST_CAVEAT)} if len(caveat.split()) >= 3 else {}
    return dossier.but(caveats=others | own)


def commit_message(words: str) -> str:
    """Empty if the words are no commit message."""
    text = _LABEL.split(words, maxsplit=1)[-1].strip()
    block = _FENCED.search(text)
    if block and (block.start() == 0 or "commit message" in text[: block.start()].lower()):
        text = block[2].strip()
    subject, _, body = text.partition("\n")
    subject = re.sub(r"^#+ ", "", re.sub(r"^(\*\*|`)([^`]+)\1$", r"\2", subject.strip()))
    if not len(subject.split()) > 1 or len(subject) > _LONGEST_SUBJECT or subject[-1] in ":?!" or _TALK.match(subject):
        return ""
    body = re.sub(r"^body:\s*", "", body.strip(), flags=re.I)
    return f"{subject}\n\n{body}".strip()


def question_in(words: str) -> str:
    """For a program whose own sandbox keeps it from the file: closing words that begin with `Question:`."""
    found = re.match(r"[*_\s]*question[*_]*:[*_]*(.+)", words, re.I | re.S)
    return found[1].strip() if found else ""
