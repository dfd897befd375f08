"""Decides whether work may land, from what was read in its diff and what was seen when tests ran.

Nothing in this folder runs a command or touches git, the bus or asyncio. Where a rule needs a run that has not been
made, the judge answers `Need`, and is asked again once `observe` has made it.
"""

from greenline.errors import named
from greenline.features.proof import Proof, SuiteChange
from greenline.gate.judge.case import Case
from greenline.gate.judge.comparing import failed_steps, red_tests, skipped_tests
from greenline.gate.judge.criteria import marked
from greenline.gate.judge.edits import is_about
from greenline.gate.judge.following import follow_proofs
from greenline.gate.judge.holding import hold_holdout
from greenline.gate.judge.old_tests import Comparison, OldTests
from greenline.gate.judge.pins import require_red_pin
from greenline.gate.judge.proving import prove
from greenline.gate.judge.trials import Need, Seen, side_by_side
from greenline.gate.judge.verdicts import Ask, Doubt, Findings, Land, Refuse
from greenline.gate.results import RunResult


def judge(case: Case, seen: Seen) -> Land | Ask | Refuse | Need:
    try:
        return verdict_on(case, seen)
    except (Refuse, Need) as answer:
        return answer


def verdict_on(case: Case, seen: Seen) -> Land | Ask:
    """The same as `judge`, but it raises Refuse and Need."""
    findings, proofs = case.findings.copy(), list[Proof]()
    old_tests = OldTests(case, seen, findings)
    side_by_side(lambda: proofs.append(case.claim or prove(case, seen, findings)), old_tests.hold_check)
    for pin in case.pins:
        if pin.release != "approval":
            require_red_pin(case, seen, pin)
    suite = old_tests.judge()
    suite = suite.but(proofs=follow_proofs(case, seen, suite, old_tests.added, findings))
    if case.kind.undoes:
        _doubt_what_the_drop_leaves(case, seen, findings)
    else:
        hold_holdout(seen, case.diff.work, case.feature, case.commands.holdout)

    proof, check = proofs[0], old_tests.compared.get(case.commands.check or "")
    runs = [each.now for each in old_tests.compared.values()]
    if not case.claim and proof.tests:
        runs.append(seen.run(case.on_work(proof.command)))
    _note_skipped_tests(case, runs, findings)
    _note_red_steps(check, findings)
    findings.review += [stumble_line(name) for name in sorted(seen.stumbled)]

    passed = frozenset(test for run in runs for test in run.passed)
    land = Land(proof, findings, suite if suite != SuiteChange() else None, check.now if check else None, passed)
    if not case.claim:
        land = land._replace(criteria=marked(case.criteria, runs, findings))
    open_doubts = tuple(doubt for doubt in findings.doubts if not doubt.keys <= case.approved)
    return Ask(open_doubts, land) if open_doubts else land


def stumble_line(name: str) -> str:
    return f"{name or 'the run'} failed once with this work, and passed when it was run again"


def _note_skipped_tests(case: Case, runs: list[RunResult], findings: Findings) -> None:
    """A new test that is skipped looks like proof in the diff, and is none."""
    unfiltered = [run for run in runs if run.command not in case.commands.filtered]
    skipped = {test for run in unfiltered for test in skipped_tests(run)} - {t for run in runs for t in run.passed}
    if new := {test for test in skipped for path, name in case.diff.fresh_tests if is_about(test, path, name)}:
        findings.note("unproved", f"new tests were skipped, and so prove nothing: {named(new)}")


def _note_red_steps(check: Comparison | None, findings: Findings) -> None:
    """A step that failed on the base is tolerated. Once no red test can explain it, a person should know."""
    if check and not red_tests(check.now) and (steps := failed_steps(check.now)):
        findings.review.append(
            f"the check still fails, as it did before this work, in {named([f'`{s}`' for s in steps])}"
        )


def _doubt_what_the_drop_leaves(case: Case, seen: Seen, findings: Findings) -> None:
    """A feature whose proof still holds in the form that it had has not been taken out."""
    proof = case.landed
    if not (proof and proof.shows_change) or proof.origin in ("other-work", "inherited"):
        return
    run = seen.run(case.on_work(proof.command, case.diff.old_forms))
    if run.passed.issuperset(proof.tests) if proof.tests else run.green:
        line = f"the feature is still there: its proof, `{proof.command}`, holds after the drop"
        cure = "Take out the code that the feature added, and not only its tests."
        findings.doubts.append(Doubt("kind", line, cure, f"{line}\n{case.diff.text}"))
