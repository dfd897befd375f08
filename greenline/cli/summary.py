"""A batch in plain lines: what needs the user, what has landed, riskiest first, and what it cost."""

import shlex
import shutil
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from greenline.bus.view import BatchView
from greenline.cli.text import abridged, count, dollars, duration, one_line, percent, plain, shortened
from greenline.client import overview
from greenline.client.overview import state_of
from greenline.client.refs import blocked_ref
from greenline.client.review import Landing, for_the_whole_batch, not_yet_told, open_order, review_of
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.review import Criterion
from greenline.models.usage import Usage

_COLUMNS = ("feature", "title", "state", "now", "round", "time", "tokens", "cache", "cost")
_SPARED_FIRST = ("cache", "tokens", "round", "cost")  # where the terminal is narrow
_MOST_ROWS = 40  # of a section that only informs
_TITLE = 300


def _row(view: BatchView, feature: Feature, now: float) -> dict[str, str]:
    progress = view.progress[feature.id]
    state = "paused" if feature.state == "active" and view.held else state_of(feature).replace("_", " ")
    doing = overview.doing(view, feature)
    row = {"feature": one_line(feature.id, 24), "title": feature.title, "state": state, "now": doing * (doing != state)}
    if progress.started is None:
        return row
    usage = progress.usage
    writing = feature.state == "active" and any(t.role in ("developer", "solver") for t in progress.tasks.values())
    return row | {
        "round": str(progress.attempt + writing or ""),
        "time": duration((progress.ended or now) - progress.started),
        "tokens": count(usage.tokens) if usage.tokens else "",
        "cache": "" if usage.cache_share is None else percent(usage.cache_share),
        "cost": dollars(usage.cost_usd) if usage.cost_usd else "",
    }


def table(view: BatchView, features: Sequence[Feature], now: float, width: int) -> list[dict[str, str]]:
    """A heading and a row for each feature, as padded cells that fit `width`. Text is cut between words."""
    rows = [_row(view, feature, now) for feature in features]
    shown = [name for name in _COLUMNS if any(row.get(name) for row in rows)]
    rows.insert(0, {name: name for name in shown})
    widths = {name: max(len(one_line(row.get(name, ""))) for row in rows) for name in shown}
    texts = [name for name in ("title", "now") if name in shown]

    def room() -> int:
        return width - sum(widths[name] for name in shown if name not in texts) - 2 * (len(shown) - 1)

    for name in _SPARED_FIRST:
        if name in shown and room() < min(56, sum(widths[text] for text in texts)):
            shown.remove(name)
    left = room()
    for at, name in enumerate(sorted(texts, key=widths.__getitem__)):
        widths[name] = max(8, min(widths[name], left // (len(texts) - at)))
        left -= widths[name]
    pad = {name: str.ljust if _COLUMNS.index(name) < 4 else str.rjust for name in shown}
    return [{n: pad[n](shortened(row.get(n, ""), widths[n]), widths[n]) for n in shown} for row in rows]


def spending(usage: Usage) -> str:
    if usage.tokens is None:
        return "tokens unknown"
    cached = "" if usage.cache_share is None else f" ({percent(usage.cache_share)} from cache)"
    cost = "cost unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    return f"{count(usage.input_tokens)} tokens in{cached}, {count(usage.output_tokens)} out, {cost}"


def time_spent(view: BatchView) -> str:
    return ", ".join(f"{part} {duration(seconds)}" for part, seconds in view.spent.seconds.items() if seconds >= 0.5)


def _counted_as(feature: Feature) -> str:
    order = feature.follow_up
    return f"to {order.action}" if order and feature.state == "not_started" else state_of(feature)


def tally(view: BatchView) -> str:
    states = Counter(map(_counted_as, view.features.values()))
    parts = [f"{states.pop('passing', 0)} of {len(view.features)} passing"]
    return ", ".join(parts + [f"{number} {state.replace('_', ' ')}" for state, number in sorted(states.items())])


def waits_until(view: BatchView) -> str:
    assert view.paused and view.resumes_at
    clock = time.strftime("%H:%M:%S", time.localtime(view.resumes_at))
    return f"{view.paused.reason}\nIt tries again by itself at {clock}."


def _requirement(criterion: Criterion) -> str:
    words = abridged(criterion.text, 600)
    if not criterion.proved:
        return f"✗ {words} (not proved)"
    return f"✓ {words} ({one_line(named({test.rpartition('::')[2] for test in criterion.tests}), 600)})"


class Context(NamedTuple):
    """What the advice on the next step depends on, beside the batch."""

    repo: str = ""  # the repository, if it is not here
    server: str | None = None
    attended: bool = False  # a run or a service is working on the batch
    served: bool = False  # by a service in this repository
    request: str = ""  # the address of its pull request
    take: Sequence[tuple[str, str]] = ()  # the commands that take the result, each with what it is for

    @property
    def git(self) -> str:
        return f"git -C {shlex.quote(self.repo)}" if self.repo else "git"


def closing(view: BatchView, context: Context) -> list[str]:
    return [f"{plain(view.settings.branch)}: {tally(view)}", *Sections(view, context).lines()]


class Sections:
    def __init__(self, view: BatchView, context: Context) -> None:
        self._view, self._context = view, context
        self._features = list(view.features.values())
        self._width = min(shutil.get_terminal_size((120, 24)).columns, 120)
        self._indent = max((len(one_line(name, 24)) for name in view.carried | view.features), default=0) + 4
        self._git = context.git
        self._review = review_of(view)

    def lines(self) -> Iterator[str]:
        landed = {heading: list(self._landed(group)) for heading, group in self._review.by_risk().items()}
        list(landed.values())[-1].extend(self._taking())
        sections: dict[str, Iterable[str]] = {
            "Needs you": self._needs(),
            **landed,
            "For the whole batch": self._common(),
            "Not built" if self._view.ended else "Under way": self._rest(),
            "Cost": self._cost(),
        }
        for heading, section in sections.items():
            if lines := list(section):
                yield from ("", heading, *lines)

    def _needs(self) -> Iterator[str]:
        view, context = self._view, self._context
        if view.paused and not view.resumes_at and view.paused.cause != "approval":
            yield from self._text(f"Paused: {view.paused.reason}")
        if view.ended and view.ended.reason:
            yield from self._text(f"{view.ended.outcome.capitalize()}: {view.ended.reason}")
        for feature in (feature for feature in self._features if feature.needs == "answer"):
            yield from self._titled(feature, f"asks: {overview.reason(view, feature)}", 1500)
            yield from self._commands([(self._order("retry", feature, "--comment ANSWER"), "answer it")])
        steps = {task.feature.id: task.step for task in view.approvals if task.feature}
        for feature in (feature for feature in self._features if feature.needs == "approval" or feature.id in steps):
            why = f"the step {steps[feature.id]}" if feature.id in steps else overview.reason(view, feature)
            if sum(line in why for line in feature.review) > 1:  # each then gets a line of its own
                why = ""
            yield from self._titled(feature, f"waits for your approval: {why}")
            yield from self._findings(tuple(line for line in feature.review if line not in why), feature.criteria)
            see, allow = self._order("log", feature, "--waiting"), self._order("approve", feature)
            yield from self._commands([(see, "see what to judge"), (allow, "or `reject`, with a comment")])
        blocked = [feature for feature in self._features if feature.state == "blocked" and not feature.needs]
        for feature in blocked:
            yield from self._titled(feature, f"is blocked: {feature.blocker}")
            commands = [(self._order("retry", feature, "--comment HINT"), "go on from its work")]
            if feature is blocked[0]:
                progress = view.progress[feature.id]
                commands.insert(0, (self._order("log", feature), "see why"))
                if progress.work != progress.base:
                    commands.insert(1, (f"{self._git} show {blocked_ref(feature.id)}", "see its work"))
            yield from self._commands(commands)
        for feature in (feature for feature in self._features if feature.state == "passing" and feature.blocker):
            yield from self._titled(feature, f"stands as it did, as {feature.blocker}")
            again, forget = self._order("retry", feature, "--comment HINT"), self._order("cancel", feature)
            yield from self._commands([(again, "go on from its work"), (forget, "take the order back")])
        if context.served and not context.server and view.held and not view.resumes_at:
            yield from self._text("Choose Continue on the service's page.")
        if (context.server and view.ended) or (context.served and not context.server):  # it needs no `run`
            return
        idle = not context.attended or view.ended or (view.held and not view.resumes_at)
        if idle and (not view.ended or view.exit_code):
            again = f"greenline {'submit' if context.server else 'run'}{self._where}"
            yield from self._commands([(again, "go on; repeat any list and flags that you gave")], indent=2)

    def _landed(self, landings: list[Landing]) -> Iterator[str]:
        """Only landings of which there is nothing to say are left out of a long list."""
        plain_ones = [each for each in landings if each.risk == "low" and not (each.reasons or each.feature.follow_up)]
        left_out = {each.feature.id for each in plain_ones[_MOST_ROWS:]}
        for landing in (each for each in landings if each.feature.id not in left_out):
            title = abridged(landing.feature.title, _TITLE)
            yield from self._item(landing.feature, f"{landing.commit} {title} ({landing.proof})", 1500)
            if order := open_order(self._view, landing):
                yield from self._item(None, f"→ {order}")
            yield from self._findings(landing.reasons, landing.criteria)
        if left_out:
            yield from self._text(f"and {len(left_out):,} more, which `greenline report` lists")

    def _findings(self, reasons: tuple[str, ...], criteria: tuple[Criterion, ...]) -> Iterator[str]:
        lines = [f"! {abridged(line, 1500)}" for line in reasons]
        lines += map(_requirement, not_yet_told(criteria, reasons))
        for line in lines:
            yield from self._wrapped(line, " " * self._indent, " " * (self._indent + 2))

    def _taking(self) -> Iterator[str]:
        view = self._view
        if earlier := self._review.earlier:
            yield from self._text(f"{earlier:,} from before {'is' if earlier == 1 else 'are'} still passing.")
        if self._context.request:
            yield from self._text(f"The pull request: {self._context.request}")
        elif overview.has_result(view) and self._context.take:
            steps = list(self._context.take)
            if not self._context.server and any(service.address for service in view.settings.services.values()):
                steps.insert(1, (f"greenline report -o review.md{self._where}", "see its screenshots"))
                steps.insert(2, (f"greenline preview{self._where}", "click through the app"))
            yield from self._commands(steps, indent=2)

    def _common(self) -> Iterator[str]:
        view = self._view
        lines = for_the_whole_batch(view, self._review)
        if number := len(view.backlog):
            lines.append(f"Agents left {number} note{'s' * (number > 1)} in BACKLOG.md on the branch.")
        for line in lines:
            yield from self._wrapped(abridged(line, 1500), "  ", "    ")

    def _rest(self) -> Iterator[str]:
        view = self._view
        if view.resumes_at:
            yield from self._text(waits_until(view))
        # A landed feature has a row here too only while the batch may work on an order about it.
        told = {each.feature.id for each in self._review.landings if view.ended or each.feature.dropped}
        rest = [f for f in self._features if f.state in ("active", "not_started") and f.id not in told]
        rest.sort(key=lambda feature: feature.state != "active")
        if view.ended:
            for feature in rest[:_MOST_ROWS]:
                yield from self._item(feature, view.why_not(feature))
        elif rest:
            now = time.time() if self._context.attended and not view.paused else view.time
            rows = table(view, rest[:_MOST_ROWS], now, self._width - 2)
            yield from ("  " + "  ".join(row.values()).rstrip() for row in rows)
        if len(rest) > _MOST_ROWS:
            yield from self._text(f"and {len(rest) - _MOST_ROWS:,} more")

    def _cost(self) -> Iterator[str]:
        view = self._view
        yield from self._text(spending(view.usage))
        if parts := time_spent(view):
            yield from self._text(f"{duration(view.time - view.started)} in all; summed over the features, {parts}")

    @property
    def _where(self) -> str:
        repo, server, settings = self._context.repo, self._context.server, self._view.settings
        where = f" --repo {shlex.quote(repo)}" * bool(repo) + (f" --server {shlex.quote(server)}" if server else "")
        usual = settings.branch == type(settings).model_fields["branch"].default
        return where if usual else f"{where} --branch {shlex.quote(settings.branch)}"

    def _order(self, command: str, feature: Feature, more: str = "") -> str:
        return f"greenline {command} {shlex.quote(feature.id)} {more}".rstrip() + self._where

    def _item(self, feature: Feature | None, text: str, most: int = 600) -> list[str]:
        name = f"  {one_line(feature.id, 24) if feature else ''}".ljust(self._indent)
        return self._wrapped(abridged(text, most), name, " " * self._indent)

    def _titled(self, feature: Feature, text: str, most: int = 600) -> list[str]:
        return [*self._item(feature, feature.title, _TITLE), *self._item(None, text, most)]

    def _text(self, text: str) -> list[str]:
        return [line for part in plain(text).splitlines() for line in self._wrapped(part, "  ", "  ")]

    def _wrapped(self, text: str, first: str, later: str) -> list[str]:
        return textwrap.TextWrapper(self._width, first, later, break_long_words=False, break_on_hyphens=False).wrap(
            text
        )

    def _commands(self, steps: list[tuple[str, str]], indent: int = 0) -> list[str]:
        width = max(len(command) for command, _ in steps)
        return [f"{' ' * (indent or self._indent)}{plain(command):{width}}  # {why}" for command, why in steps]
