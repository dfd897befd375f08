"""The report as the body of a pull request. Nothing that a model or a user wrote can act as markup."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from greenline.cli.reports.facts import Report
from greenline.cli.summary import spending, tally, time_spent
from greenline.cli.text import count, dollars, duration, one_line, percent
from greenline.client.overview import kind_of_proof, reason, to_review

_MAX_CHARACTERS = 65_000  # GitHub takes 65,536 in a pull request's body
_SCORES = ("reasonableness", "executability", "satisfaction", "total", "threshold")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# A mention would notify someone, "fixes #1" would close an issue, and an address would become a link.
_LIVE = r"((?:https?://|www\.|(?<![\w`])[\w.+-]*@|(?:[#!]|(?i:\bGH-))(?=\d))[\w./:?=%#@~+-]*\w)"
_MARKUP = re.compile(rf"{_LIVE}|[\\`*\[\]|~$<>&]|(?<![^\W_])_|_(?![^\W_])")
_OTHERS = {"Not finished": ("active", "not_started"), "Dropped": ("dropped",), "Unverified": ("unverified",)}

Rows = Sequence[Sequence[str]]


def markdown(report: Report, characters: int = _MAX_CHARACTERS) -> str:
    """Long tables are cut until the whole fits."""
    most = 1024
    while len(whole := "\n\n".join(_Writer(report, most).blocks()) + "\n") > characters and most > 1:
        most = most * 3 // 4
    return whole


def text(words: object, width: int = 300) -> str:
    def escaped(found: re.Match[str]) -> str:
        return f"`{found[1]}`" if found[1] else _ENTITIES.get(found[0], f"\\{found[0]}")

    # Two code spans that touch would be read as one.
    return re.sub(r"(?<!\\)``", "` `", _MARKUP.sub(escaped, one_line(str(words), width)))


def code(words: str, width: int = 200) -> str:
    line = one_line(words, width)
    return text(line) if re.search(r"[`<]|\\\|", line) or not line else "`" + line.replace("|", "\\|") + "`"


class _Writer:
    def __init__(self, report: Report, most_rows: int) -> None:
        self._report, self._view, self._most = report, report.view, most_rows

    def blocks(self) -> Iterator[str]:
        report, view = self._report, self._view
        yield f"## Greenline: {tally(view)}"
        head = f" at {view.head.commit[:10]}" if view.head else ""
        stop = view.paused or view.ended
        why = f": {text(stop.reason)}" if stop and stop.reason else ""
        cost = spending(view.usage) if report.total.calls else "no model call was counted"
        check, rate = view.settings.check, view.completion_rate
        yield "\n".join(
            [
                f"- **Branch:** {code(view.settings.branch)}{head}",
                f"- **Batch:** {view.id}, {report.phase} after {duration(view.time - view.started)}{why}",
                f"- **Check:** {code(check) if check else 'none was set'}",
                f"- **Completion rate:** {'none started' if rate is None else percent(rate)} (passing ÷ started)",
                f"- **Cost:** {cost}",
                f"- **Test runs:** {view.spent.runs.total()}, of which {view.spent.runs['check']} for the check",
                *([f"- **Time, summed over the features:** {parts}"] if (parts := time_spent(view)) else []),
            ]
        )
        yield from self._features()
        yield from self._table(
            "Backlog", ("From", "Note"), [(text(n.feature), text(n.text, 500)) for n in view.backlog]
        )
        yield from self._table(
            "Flaky commands",
            ("Passed and failed on one tree", "Tests"),
            [(code(f.command), text(", ".join(f.tests))) for f in view.flaky],
        )
        yield from self._cost()
        yield from self._figures()

    def _features(self) -> Iterator[str]:
        report, view = self._report, self._view
        yield from self._table(
            "Waits for you",
            ("Feature", "Behaviour", "Needs", "Why"),
            [
                (text(f.id), text(f.title, 120), f.needs or "", text(reason(view, f), 600))
                for f in report.having("waiting")
            ],
        )
        yield from self._table(
            "Look at this first",
            ("Feature", "What a machine cannot judge"),
            [
                (text(f.id), text(line, 600))
                for f in (*report.having("waiting"), *to_review(view))
                for line in f.review
                if line != reason(view, f)
            ],
        )
        yield from self._table(
            "Landed",
            ("Feature", "Behaviour", "Command", "Evidence", "Proof"),
            [
                (text(f.id), text(f.title, 120), code(f.proof.command), text(f.evidence, 120), kind_of_proof(f))
                for f in report.having("passing")
                if f.proof
            ],
        )
        yield from self._table(
            "Blocked",
            ("Feature", "Behaviour", "Why", "Its work"),
            [
                (text(f.id), text(f.title, 120), text(report.view.why_not(f), 600), code(report.kept_work(f) or ""))
                for f in report.having("blocked", "passing")
                if f.blocker
            ],
        )
        for heading, states in _OTHERS.items():
            rows = [(text(f.id), text(f.title, 120), text(report.view.why_not(f))) for f in report.having(*states)]
            yield from self._table(heading, ("Feature", "Behaviour", "Why"), rows)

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
        yield f"{percent(usage.cache_share)} of the input came from the cache. {effect}."
        rows = [(text(f or "-"), text(role), text(why), str(n)) for (f, role, _, why), n in report.misses.most_common()]
        yield from self._table("", ("Feature", "Role", "Cause of the miss", "Calls"), rows)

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

    def _table(self, heading: str, columns: Sequence[str], rows: Rows) -> Iterator[str]:
        if not rows:
            return
        yield from [f"### {heading}"] if heading else []
        yield "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows[: self._most]))
        if len(rows) > self._most:
            yield f"{len(rows) - self._most:,} more rows are left out. `greenline report --json` has them all."


def _figure(value: Any) -> str:
    return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else text(value)
