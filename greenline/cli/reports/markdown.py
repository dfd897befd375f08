"""The report as the body of a pull request. Nothing that a model or a user wrote can act as markup."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from greenline.cli.reports.facts import Report
from greenline.cli.reports.gallery import file_name
from greenline.cli.reports.markup import code, table_row, text
from greenline.cli.summary import spending, tally, time_spent
from greenline.cli.text import count, dollars, duration, percent
from greenline.client.overview import reason
from greenline.client.review import Landing, for_the_whole_batch, not_yet_told, open_order, review_of
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.review import Criterion

_MAX_CHARACTERS = 65_000  # GitHub takes 65,536 in a pull request's body
_SCORES = ("reasonableness", "executability", "satisfaction", "total", "threshold")
_OTHERS = {"Not finished": ("active", "not_started"), "Dropped": ("dropped",), "Unverified": ("unverified",)}
_TITLE, _BLOCKER, _NAMED_TESTS = 300, 600, 5

Rows = Sequence[Sequence[str]]


def markdown(report: Report, characters: int = _MAX_CHARACTERS, pictures_in: str | None = None) -> str:
    """Long lists lose entries from their ends until the whole fits. `pictures_in` is the gallery's folder."""
    most = 1024
    while len(whole := "\n\n".join(_Writer(report, most, pictures_in).blocks()) + "\n") > characters and most > 1:
        most = most * 3 // 4
    return whole


def _entry(feature: Feature, details: Sequence[str]) -> str:
    lines = [f"- **{text(feature.id)}**: {text(feature.title, _TITLE)}", *(f"  - {line}" for line in details)]
    return "\n".join(lines)


def _findings(reasons: tuple[str, ...], criteria: tuple[Criterion, ...]) -> list[str]:
    return [*(f"⚠ {text(line)}" for line in reasons), *map(_requirement, not_yet_told(criteria, reasons))]


def _requirement(criterion: Criterion) -> str:
    if not criterion.proved:
        return f"✗ {text(criterion.text)} (**not proved**)"
    tests, more = criterion.tests[:_NAMED_TESTS], len(criterion.tests[_NAMED_TESTS:])
    return f"✓ {text(criterion.text)} ({', '.join(map(code, tests))}{f' and {more} more' if more else ''})"


class _Writer:
    def __init__(self, report: Report, most_rows: int, pictures_in: str | None) -> None:
        self._pictures_in = pictures_in
        self._report, self._view, self._most = report, report.view, most_rows
        self._review = review_of(report.view)

    def blocks(self) -> Iterator[str]:
        report = self._report
        yield f"## Greenline: {tally(self._view)}"
        yield "\n".join(f"- **{name}:** {value}" for name, value in self._facts().items() if value)
        yield from self._list("Waits for you", [self._waiting(feature) for feature in report.having("waiting")])
        for heading, landings in self._review.by_risk().items():
            yield from self._list(heading, [self._landed(landing) for landing in landings])
        common = for_the_whole_batch(self._view, self._review)
        yield from self._list("For the whole batch", [f"- {text(line)}" for line in common])
        yield from self._list("Blocked", [self._blocked(f) for f in report.having("blocked", "passing") if f.blocker])
        told = {landing.feature.id for landing in self._review.landings}
        for heading, states in _OTHERS.items():
            features = [feature for feature in report.having(*states) if feature.id not in told]
            yield from self._list(heading, [_entry(f, [text(self._view.why_not(f))]) for f in features])
        notes = [f"- From {text(note.feature)}: {text(note.text)}" for note in self._view.backlog]
        yield from self._list("Backlog", notes)
        if figures := [*self._cost(), *self._figures()]:
            yield from ("<details><summary>Figures of this batch</summary>", *figures, "</details>")

    def _facts(self) -> dict[str, str]:
        report, view = self._report, self._view
        stop, rate, runs = view.paused or view.ended, view.completion_rate, view.spent.runs
        why = f": {text(stop.reason)}" if stop and stop.reason else ""
        earlier = self._review.earlier
        return {
            "Branch": code(view.settings.branch) + (f" at {view.head.commit[:10]}" if view.head else ""),
            "Batch": f"{view.id}, {report.phase} after {duration(view.time - view.started)}{why}",
            "Check": code(view.settings.check or "") or "none was set",
            "From before": f"{earlier:,} still passing" if earlier else "",
            "Completion rate": "" if rate is None else f"{percent(rate)} of the features that were started",
            "Cost of this batch": spending(view.usage) if report.total.calls else "no model call was counted",
            "Test runs": f"{runs.total()}, of which {runs['check']} for the check",
            "Time, summed over the features": time_spent(view),
        }

    def _waiting(self, feature: Feature) -> str:
        why = reason(self._view, feature)
        asked = f"{'Asks' if feature.needs == 'answer' else 'Needs your approval'}: {text(why)}"
        more = tuple(line for line in feature.review if line not in why)
        return _entry(feature, [asked, *_findings(more, feature.criteria), *self._pictures(feature)])

    def _landed(self, landing: Landing) -> str:
        result = landing.evidence.partition(": ")[2]
        run = f"; {code(landing.command)}: {text(result)}" if landing.command and result else ""
        proof = f"Proof at {text(landing.commit)}: {text(landing.proof)}{run}"
        findings = _findings(landing.reasons, landing.criteria)
        order = [f"→ {text(words)}"] if (words := open_order(self._view, landing)) else []
        return _entry(landing.feature, [*order, *findings, *self._pictures(landing.feature), proof])

    def _pictures(self, feature: Feature) -> Iterator[str]:
        comparisons = self._report.gallery.get(feature.id, [])
        if self._pictures_in is None:
            if comparisons:
                names = ", ".join(map(code, dict.fromkeys(each.name for each in comparisons)))
                yield f"Pictures of {names} come with `greenline report -o review.md`."
            return
        folder = quote(self._pictures_in)
        for name, before, after in comparisons:
            sides = {when: picture for when, picture in (("before", before), ("after", after)) if picture}
            images = " ".join(f"![{when}]({folder}/{file_name(picture)})" for when, picture in sides.items())
            yield f"{code(name)}, {' and '.join(sides)}:\n\n    {images}"

    def _blocked(self, feature: Feature) -> str:
        kept = self._report.kept_work(feature)
        work = [f"Its work is kept at {code(kept)}."] if kept else []
        return _entry(feature, [text(self._view.why_not(feature), _BLOCKER), *work])

    def _cost(self) -> Iterator[str]:
        report, usage = self._report, self._view.usage
        yield from self._table(
            "Cost",
            ("Role", "Model", "Calls", "Tokens in", "From cache", "Tokens out", "Cost"),
            [
                (
                    *(text(role), text(model), str(spent.calls), count(spent.usage.input_tokens)),
                    *(
                        percent(spent.usage.cache_share),
                        count(spent.usage.output_tokens),
                        dollars(spent.usage.cost_usd),
                    ),
                )
                for (role, model), spent in report.by_role.items()
            ],
        )
        if usage.cache_share is None and not report.misses:
            return
        saved = report.total.saved_usd
        effect = "What that saved is unknown" if saved is None else f"That saved {dollars(saved)}"
        if saved and saved < 0:
            effect = f"Writing to it cost {dollars(-saved)} more than reading saved"
        yield "### Cache"
        if usage.cache_share is None:
            yield "How much of the input came from the cache is unknown."
        else:
            yield f"{percent(usage.cache_share)} of the input came from the cache. {effect}."
        by_cause: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for (feature, role, _, why), calls in report.misses.most_common():
            by_cause[role, why][feature or ""] += calls
        rows = [
            (text(named([name for name in features if name])), text(role), text(why), str(features.total()))
            for (role, why), features in by_cause.items()
        ]
        yield from self._table("", ("Features", "Role", "Cause of the miss", "Calls"), rows)

    def _figures(self) -> Iterator[str]:
        report = self._report
        yield from self._table(
            "Scores",
            ("Feature", *map(str.capitalize, _SCORES)),
            [(text(name), *(_figure(scores.get(key)) for key in _SCORES)) for name, scores in report.scores.items()],
        )
        yield from self._table(
            "Quality",
            ("Feature", "Files", "Lines", "Highest complexity", "New lint findings"),
            [
                (
                    text(feature.id),
                    _figure(quality.get("files")),
                    f"+{_figure(quality.get('added'))} -{_figure(quality.get('removed'))}",
                    f"{_figure(quality.get('max_complexity'))} {code(quality.get('most_complex') or '')}".strip(),
                    _figure((quality.get("lint") or {}).get("findings")),
                )
                for feature in report.having("passing")
                if (quality := report.quality.get(feature.id))
            ],
        )

    def _list(self, heading: str, entries: list[str]) -> Iterator[str]:
        if entries:
            yield f"### {heading}"
            yield "\n".join(entries[: self._most])
            yield from self._left_out(len(entries))

    def _table(self, heading: str, columns: Sequence[str], rows: Rows) -> Iterator[str]:
        if rows:
            yield from [f"### {heading}"] if heading else []
            yield "\n".join(map(table_row, (columns, ["---"] * len(columns), *rows[: self._most])))
            yield from self._left_out(len(rows))

    def _left_out(self, rows: int) -> Iterator[str]:
        if rows > self._most:
            yield f"{rows - self._most:,} more rows are left out. `greenline report --json` has them all."


def _figure(value: Any) -> str:
    return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else text(value)
