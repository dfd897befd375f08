"""Turns the judge's verdict into a step's outcome: the work lands, goes back, or waits for a person."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.shots import IN_DOSSIER, IN_FEEDBACK
from greenline.gate.judge.comparing import red_tests
from greenline.gate.judge.verdicts import Ask, Doubt, Findings, Land, Refuse
from greenline.gate.protection.leaks import without_keys
from greenline.gate.results import RunResult
from greenline.git.store import Store
from greenline.run_output import essentials
from greenline.sandbox.process import clip
from greenline.settings import Settings

_MOST_LINES = 40
_SHOWN_CHARACTERS = 60_000
_SHOWN_OUTPUT = 6000
_SHOWN_BEFORE_FAILURE = 3000
_IN_A_SUMMARY = 3


def refused(refusal: Refuse, dossier: Dossier, name: str = "fail") -> Outcome:
    summary = refusal.summary
    if ignored := dossier.data.get("ignored"):
        summary += f". Git ignores {named(list(map(str, ignored)))}, so that is not in the work"
    shots = refusal.run.shots if refusal.run else ()
    pictured = ", ".join(dict.fromkeys(shot.name for shot in shots if not shot.is_trace))
    if pictured:
        dossier = dossier.but(data=dossier.data | {IN_DOSSIER: [shot.model_dump() for shot in shots]})
    parts = [summary, pictured and IN_FEEDBACK + pictured, quoted(refusal.run), refusal.besides]
    feedback = "\n\n".join(filter(None, parts))
    return Outcome(name, dossier.but(feedback=_printable(feedback)), summary, refusal.reason)


def no_test_written() -> Refuse:
    refusal = Refuse("no-test", "no test was written")
    refusal.besides = "Write one in a test file, and give the command that runs it."
    return refusal


def quoted(run: RunResult | None) -> str:
    return f"$ {run.command}\n{_excerpt(run)}" if run else ""


def _excerpt(run: RunResult) -> str:
    """Return the start and the end of a run's output, and the place at which it first names a test that failed."""
    output = essentials(run.output)
    names = {test.rstrip(":").rpartition("::")[2] for test in red_tests(run)} - {""}
    first = min((at for name in names if (at := output.find(name)) >= 0), default=0)
    line = output.rfind("\n", 0, first) + 1
    return clip(output[:line], _SHOWN_BEFORE_FAILURE) + clip(output[line:], _SHOWN_OUTPUT)


def review_lines(findings: Findings, earlier: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the lines for a person, the doubts first and the rest by their weight."""
    given = [*(doubt.line for doubt in findings.doubts), *earlier, *findings.by_weight]
    lines = list(dict.fromkeys(_printable(" ".join(line.split())) for line in given))
    if len(rest := lines[_MOST_LINES:]) > 1:
        files = ", ".join(dict.fromkeys(re.split(r"[: ]", line)[0] for line in rest))
        lines[_MOST_LINES:] = [f"and {len(rest)} more, in {files}"]
    return tuple(lines)


def feedback_on(doubts: Sequence[Doubt]) -> str:
    """Return what the developer is told of the doubts that it could mend. Each run is quoted once."""
    cures: dict[str, list[str]] = {}
    quoted_commands: set[str] = set()
    for doubt in (doubt for doubt in doubts if doubt.cure):
        run = doubt.run if doubt.run and doubt.run.command not in quoted_commands else None
        quoted_commands.update([run.command] if run else [])
        cures.setdefault(doubt.cure, []).append(f"{doubt.line}\n{quoted(run)}".strip())
    return _printable("\n\n".join("\n".join([*lines[:_MOST_LINES], cure]) for cure, lines in cures.items()))


async def concluded(store: Store, settings: Settings, dossier: Dossier, verdict: Land | Ask) -> Outcome:
    """For work on which every command holds. Outcomes: pass; fail, to tell the developer once; waits."""
    land = verdict.then if isinstance(verdict, Ask) else verdict
    findings = land.findings
    dossier = dossier.but(review=review_lines(findings, dossier.settled), proof=land.proof, suite=land.suite)
    dossier = dossier.but(risk=findings.risk, criteria=land.criteria, needs=None, shown=None, doubt=None)
    if not findings.doubts:
        return Outcome("pass", dossier, "verified")
    if isinstance(verdict, Land) or await _was_approved_in_format_2(store, dossier, findings):
        allowed = dossier.but(proof=land.proof.but(approved=True), approved=_keys(dossier, findings))
        return Outcome("pass", allowed, "verified, as a person allowed")

    untold = {doubt.reason for doubt in verdict.doubts if doubt.cure}.difference(dossier.told)
    tells = bool(untold) and dossier.attempt <= settings.max_fixes
    if settings.review_later and not tells:
        return Outcome("pass", dossier, "verified, and left for review")
    outcome = waiting(store, dossier.but(proof=None, suite=None), verdict)
    if not tells:
        return outcome
    feedback = (
        f"{feedback_on(verdict.doubts)}\n\nIf the work is right as it is, change nothing, and a person will judge it."
    )
    told = tuple(sorted({*dossier.told, *untold}))
    return outcome._replace(name="fail", dossier=outcome.dossier.but(feedback=feedback, told=told))


def waiting(store: Store, dossier: Dossier, verdict: Ask) -> Outcome:
    """The person is shown just the doubts that they have not allowed yet."""
    doubts = verdict.doubts
    shown = "\n\n".join(dict.fromkeys(doubt.shown or doubt.line for doubt in doubts))
    blob = store.blobs.put(_printable(clip(without_keys(shown), _SHOWN_CHARACTERS)).encode())
    dossier = dossier.but(needs="approval", shown=blob, doubt=_keys(dossier, verdict.then.findings))
    more = f"; and {len(doubts) - _IN_A_SUMMARY} more" if len(doubts) > _IN_A_SUMMARY else ""
    summary = "; ".join(review_lines(Findings(list(doubts[:_IN_A_SUMMARY])))) + more
    return Outcome("waits", dossier, summary, doubts[0].reason)


def _keys(dossier: Dossier, findings: Findings) -> str:
    return " ".join(sorted({*(dossier.approved or "").split(), *findings.keys}))


async def _was_approved_in_format_2(store: Store, dossier: Dossier, findings: Findings) -> bool:
    """A log of format 2 holds an approval as one digest, of the whole diff and the sorts of doubt."""
    if len(dossier.approved or "") != hashlib.sha256().digest_size * 2:
        return False
    assert dossier.base and dossier.work
    diff = await store.git.run("diff-tree", "-p", "-U1", "--full-index", dossier.base.commit, dossier.work.commit)
    reasons = " ".join(sorted({doubt.reason for doubt in findings.doubts}))
    without_places = re.sub(rb"(?m)^@@ .*\n|^index .*\n(?=--- )", b"", diff.stdout)
    return dossier.approved == hashlib.sha256(reasons.encode() + without_places).hexdigest()


def _printable(text: str) -> str:
    """Files need not be UTF-8, and the log must be."""
    return text.encode(errors="replace").decode()
