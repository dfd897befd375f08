"""Turns what an outside program reports into the tokens and dollars of its last run."""

from greenline.agent.job import Job
from greenline.agent.outside_programs import Program
from greenline.agent.outside_reports import UNNAMED, Report, hindrance
from greenline.bus.events.calls import CallSettled
from greenline.models.prices import cost, saving
from greenline.models.providers import Choice
from greenline.models.usage import Usage
from greenline.record import Record
from greenline.sandbox.process import clip


class Session(Record):
    """A program's own conversation."""

    program: str
    id: str
    usage: dict[str, Usage] = {}  # as last reported


def bills(
    job: Job, program: Program, asked: Choice | None, report: Report, session: Session | None, seconds: float
) -> list[CallSettled]:
    """One for each model that the run used."""
    settings = job.view.settings
    unnamed = asked or Choice(program.provider or str(settings.agent), UNNAMED)
    earlier = session.usage if session and report.running_total else {}
    made: list[CallSettled] = []
    for name, total in report.usage.items():
        choice = unnamed if name == UNNAMED else Choice(unnamed.provider, name)
        usage = _since(total, earlier.get(name, Usage()))
        if usage.cost_usd is None and (dollars := cost(choice, usage, settings.prices)) is not None:
            usage = usage.but(cost_usd=float(dollars))
        saved = saving(choice, usage, settings.prices)
        bill = settled(job, choice, usage, 0 if made else seconds)
        made.append(bill.but(saved_usd=None if saved is None else float(saved)))
    if made:
        return made
    if cause := hindrance(report.error):
        return [settled(job, unnamed, Usage(), seconds).but(fault=cause, error=clip(report.error, 400), cut_off=True)]
    return [settled(job, unnamed, Usage.unknown(), seconds)]


def _since(total: Usage, earlier: Usage) -> Usage:
    if (total.tokens or 0) < (earlier.tokens or 0):  # the program began to count again
        return total
    return Usage(**{name: value and max(value - (getattr(earlier, name) or 0), 0) for name, value in total})


def settled(job: Job, choice: Choice, usage: Usage, seconds: float) -> CallSettled:
    return CallSettled(
        batch=job.view.id,
        call=f"{job.task.id}/{job.lease.number}/{job.steps}/{choice.name}",
        feature=job.feature.id,
        role=job.task.role,
        provider=choice.provider,
        model=choice.name,
        usage=usage,
        seconds=seconds,
    )
