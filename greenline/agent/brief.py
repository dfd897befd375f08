"""What an agent is asked to do: how its work is judged, what others have said of it, and last the task itself."""

from collections.abc import Sequence

from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.errors import named
from greenline.features import kinds
from greenline.features.mapping import further_text
from greenline.run_output import uncoloured

TESTERS_COMMAND = "testers_command"  # in a dossier's data: the command as the tester gave it

_USER = "user"  # the name of a person's words among a dossier's notes
_JUDGING = "# How the work is judged"
_NEEDS_TEST = "No test proves this feature yet. It needs a new test that fails without the change."
_MAY_NEED_TEST = "This needs no test, unless you change what the product's code does."
_SLOW_CHECK_SECONDS = 10


def brief(job: Job) -> str:
    """The feature's words stand last, where a model heeds them most. Only what a person has added follows them."""
    feature, dossier = job.feature, job.dossier
    kind = kinds.brief(feature, dossier.kind)
    rules = paragraphs(not feature.follow_up and kind, _command(job), _test_wanted(job), _check(job), _limits(job))
    return paragraphs(
        rules and f"{_JUDGING}\n{rules}",
        *(_note(role, note) for role, note in dossier.notes.items() if role != _USER),
        f"# Feature {feature.id}\n{feature.behavior.strip()}",
        further_text(feature),
        _USER in dossier.notes and _note(_USER, dossier.notes[_USER]),
        bool(feature.follow_up) and f"# Your task\n{kind}",
    )


def words_of(job: Job) -> str:
    """What was asked for and nothing else, for a role that must judge by that alone."""
    feature = job.feature
    return paragraphs(f"# Feature {feature.id}\n{feature.behavior.strip()}", further_text(feature), persons_words(job))


def command_of(job: Job) -> str | None:
    """The command that the work must make pass."""
    order = job.feature.follow_up
    return None if order and order.action == "drop" else job.dossier.verification or job.feature.verification


def decides_kind(job: Job) -> bool:
    """True while it is for the tester to say which kind of work the feature is, and so whether it needs a test."""
    undecided = not (kinds.given_kind(job.feature) or job.dossier.kind or job.dossier.attempt)
    return undecided and job.task.role == "tester" and not job.task.options.get("after")


def what_must_pass(job: Job) -> str:
    """Return the command and the check as they are now, for a conversation that goes on."""
    rules = paragraphs(_command(job), _check(job))
    return rules and f"{_JUDGING} now\n{rules}"


def changed_judging(job: Job, told: Sequence[str]) -> str:
    """Return what must pass, if the last of the texts in `told` that speaks of it is out of date."""
    last = next((text for text in reversed(told) if _JUDGING in text), None)
    is_stale = last is not None and not all(f"{rule}\n" in f"{last}\n" for rule in (_command(job), _check(job)))
    return what_must_pass(job) if is_stale else ""


def _command(job: Job) -> str:
    command, testers = command_of(job), job.dossier.data.get(TESTERS_COMMAND)
    replaced = command and testers and command.split() != testers.split()
    return paragraphs(
        command and f"This command must pass:\n    {command}",
        replaced and f"The verifier runs that in place of the tester's command, `{testers}`.",
    )


def _test_wanted(job: Job) -> str:
    if not (job.dossier.needs_test and kinds.needs_red_test(job.feature)) or decides_kind(job):
        return ""
    return _MAY_NEED_TEST if kinds.plain_kind(job.feature) and not job.dossier.kind else _NEEDS_TEST


def _check(job: Job) -> str:
    if not (check := job.view.settings.check):
        return ""
    said = "The verifier will run the project's check"
    if job.check_seconds:
        said += f", which takes about {_duration(job.check_seconds)}"
    if job.check_seconds > _SLOW_CHECK_SECONDS:
        said += ", so run only the tests that you affect"
    return f"{said}. Nothing that passes in it may break:\n    {check}"


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"


def _limits(job: Job) -> str:
    scope, may_edit = ", ".join(job.feature.scope), ", ".join(job.feature.may_edit)
    return paragraphs(
        scope and f"Change only: {scope}", may_edit and f"You may also change these protected files: {may_edit}"
    )


def _note(role: str, note: str) -> str:
    return f"## From the {role}\n{note}"


def persons_words(job: Job) -> str:
    """All the answers and comments that a person has given on this feature."""
    return _note(_USER, job.dossier.notes[_USER]) if _USER in job.dossier.notes else ""


def unseen_notes(job: Job, told: Sequence[str]) -> str:
    """The notes of people and of other roles that none of the texts in `told` holds."""
    others = {role: note for role, note in job.dossier.notes.items() if role != job.task.role}
    return paragraphs(*(_note(role, note) for role, note in others.items() if not any(note in text for text in told)))


def why_back(job: Job) -> str:
    """Why the work came back, in the words of the verifier, a role or a person. Empty if it did not."""
    if not (feedback := uncoloured(job.dossier.feedback)):
        return ""
    ignored = job.dossier.data.get("ignored")
    return paragraphs(
        feedback,
        ignored
        and f"Git ignores {named(ignored)}, so that was left out of your work and may be gone from the "
        "workspace. If it is needed, write it again under another name, or add an exception to .gitignore.",
    )


def repair(job: Job) -> str:
    """The message that begins a developer's later turn. Empty in its first."""
    why = why_back(job)
    return why and f"Your work came back: {why}\n\nAct on that. Keep what works; do not start again."
