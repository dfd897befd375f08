"""The gate's part in a second look. It runs a challenger's tests, and holds later work to those that showed a fault.

Nothing here refuses work. A challenge that cannot be judged is dropped, and one that stays unmet waits for a person.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from greenline.bus.challenge import Challenge, Objection
from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.kinds import CHALLENGED_KINDS
from greenline.features.mapping import further_text
from greenline.gate.context import GateContext
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.case import Pin
from greenline.gate.judge.challenging import Held, judge_challenge, steady_result, trial_of
from greenline.gate.judge.comparing import red_tests, shown_names
from greenline.gate.judge.risk import Sort
from greenline.gate.judge.trials import Form
from greenline.gate.judge.verdicts import Doubt, Findings, Refuse
from greenline.gate.outcomes import quoted, refused
from greenline.gate.proof.candidate import Candidate, sides_of
from greenline.gate.proof.cases import candidate_of
from greenline.gate.proof.examining import protected_edits_of
from greenline.gate.proof.kinds import kind_of
from greenline.gate.proof.tests import asserts_nothing, require_sound
from greenline.git.code import Code
from greenline.git.tree import Tree
from greenline.project_files import holds_cases
from greenline.shortening import shortened

Verify = Callable[[Dossier, Findings], Awaitable[Outcome]]
"""Judges a dossier's work, with these findings added."""

_LONGEST_REASON = 300
_MEND_OR_DISPUTE = (
    "Make that test pass, and keep it: it lands with your work. If it asks for what the feature does not, "
    "change nothing and say why (`give_up`, if you have it). The tester then decides."
)
_MEND = "The test stands, so make it pass."


async def challenge(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Run the challenger's tests. Outcomes: pass, with the work as it was verified; fail, if they show a fault."""
    objection, earlier = dossier.objection, dossier.challenge
    dossier = dossier.but(objection=None, challenge=earlier or Challenge())
    if earlier or not objection or kind_of(gate.view, feature, dossier).name not in CHALLENGED_KINDS:
        return Outcome("pass", dossier, "there is no objection")
    try:
        return await _judged(gate, feature, dossier, objection)
    except (Refuse, Inconclusive) as why:
        return Outcome("pass", dossier, f"the challenge does not hold: {why}")


async def _judged(gate: GateContext, feature: Feature, dossier: Dossier, objection: Objection) -> Outcome:
    """Raises Refuse if the challenge does not hold."""
    assert dossier.base and dossier.work
    await gate.store.fetch(dossier.base, dossier.work, objection.work)
    files = await _new_test_files(gate, dossier.work, objection.work)
    tests = await _with_files(gate, dossier, files, objection.work)
    added = await candidate_of(gate, feature, Dossier(base=dossier.work, work=tests))
    made = Challenge(state="held", tests=tests, files=files, command=await _command_for(added))

    words = "\n".join([feature.behavior, further_text(feature), dossier.notes.get("user", "")])
    pin, base, work = _pin(feature, made), dossier.base.commit, dossier.work.commit
    held = await gate.decide(lambda seen: judge_challenge(seen, pin, base, work, words, objection.quote))
    if isinstance(held, str):
        raise Refuse("challenge", held)
    if held.sort == "unmet":
        await require_sound(added, files, held.run)

    made = made.but(line=_what_it_shows(held, made, objection))
    refusal = Refuse("challenge", f"the challenger showed that {made.line}", held.run)
    refusal.besides = f"Its test is in your files, at {', '.join(files)}. {_MEND_OR_DISPUTE}"
    notes = dossier.notes | {"challenger": refusal.summary}
    return refused(refusal, dossier.but(challenge=made, work=tests, proof=None, suite=None, notes=notes))


async def _new_test_files(gate: GateContext, work: Code, left: Code) -> tuple[str, ...]:
    """Whatever else the challenger wrote or edited is ignored."""
    sides = await sides_of(gate.store, gate.view, work.commit, left.commit, await gate.latest_check())
    changes = await gate.store.changes(work.commit, left.commit)
    new = [path for path, old, now in changes if not old and now and now.mode.startswith("100")]
    if not (files := [path for path in new if holds_cases(path) and await sides.of(path) == "tests"]):
        raise Refuse("challenge", "it left no new file of tests")
    return tuple(files)


async def _command_for(added: Candidate) -> str:
    """Return the command that runs the challenger's files. Raises Refuse if they are no plain tests."""
    if protected := await protected_edits_of(added):
        raise Refuse("challenge", f"{named(protected)} would change how the work is judged")
    if await asserts_nothing(added):
        raise Refuse("challenge", "its test asserts nothing about the code")
    if not (command := await added.command_for(added.new, added.paths)):
        raise Refuse("challenge", f"no command is known that runs {named(added.paths)}")
    return command


def _what_it_shows(held: Held, made: Challenge, objection: Objection) -> str:
    tests = shown_names(red_tests(held.run) or made.files)
    if held.sort == "broke":
        shown = f"{tests} passed before this work and failed with it"
    else:
        shown = f"{tests} failed, which tests “{_short(objection.quote)}”"
    return f"{shown} ({_short(objection.why).rstrip('.')})" if objection.why.strip() else shown


def _short(text: str) -> str:
    return shortened(text, _LONGEST_REASON)


def _pin(feature: Feature, made: Challenge) -> Pin:
    assert made.tests
    return Pin("challenger", made.command, (Form(made.tests.commit, made.files),), owner=feature.id)


async def _with_files(gate: GateContext, dossier: Dossier, paths: tuple[str, ...], source: Code) -> Code:
    """Return the dossier's work with these files as `source` has them, or without those that it lacks."""
    assert dossier.base and dossier.work
    store, theirs = gate.store, await gate.store.files(source.commit)
    tree = await store.edit(await store.tree(dossier.work.commit), {path: theirs.get(path) for path in paths})
    return await store.work(tree, dossier.base, after=dossier.work.commit)


async def verify_challenged(gate: GateContext, feature: Feature, dossier: Dossier, verify: Verify) -> Outcome:
    """Verify work against which a challenge has held. Outcomes: those of `verify`, and disputed.

    The challenger's tests stay in the work only once they pass, so they can never be why it is refused.
    """
    made = dossier.challenge
    assert made and made.tests and dossier.base
    await gate.store.fetch(dossier.base, dossier.work, made.tests)
    without = dossier.but(work=await _with_files(gate, dossier, made.files, dossier.base))
    pinned = dossier.but(work=await _with_files(gate, dossier, made.files, made.tests))
    assert pinned.work

    if (ruling := dossier.ruling) and not ruling.upheld:
        line = f"the challenger showed that {made.line}, and the tester set that aside: {_short(ruling.why)}"
        return await verify(without, _noted("disputed challenge", line.rstrip(": ")))
    try:
        result = await gate.decide(partial(steady_result, pin=_pin(feature, made), code=pinned.work.commit))
    except (Refuse, Inconclusive):
        result = "unsteady"
    is_unchanged = await gate.store.tree(pinned.work.commit) == await gate.store.tree(made.tests.commit)
    if result == "red":
        return await _still_unmet(gate, feature, without, pinned, verify)
    if result == "unsteady" or is_unchanged:
        return await verify(without, _noted("remark", f"the challenger's {named(made.files)} is flaky, and left out"))
    return await _mended(dossier, without, pinned, verify)


async def _mended(dossier: Dossier, without: Dossier, pinned: Dossier, verify: Verify) -> Outcome:
    """The developer may have tidied the test for the project's linter. That form is tried after the pinned one."""
    made = dossier.challenge
    assert made
    after_dispute = " after a dispute" if dossier.ruling else ""
    line = f"the challenger showed that {made.line}, and the developer mended that{after_dispute}"
    tries = [(pinned, line)]
    if dossier.work and dossier.work.commit not in {each.work.commit for each in (pinned, without) if each.work}:
        tries.append((dossier, f"{line}, and edited the test"))
    tries.append((without, f"{line}; the test is left out, since the check fails with it"))
    refusals = []
    for each, said in tries:
        try:
            return await verify(each.but(challenge=made.but(state="met")), _noted("mended challenge", said))
        except Refuse as refusal:
            refusals.append(refusal)
    raise refusals[-1]


async def _still_unmet(
    gate: GateContext, feature: Feature, without: Dossier, pinned: Dossier, verify: Verify
) -> Outcome:
    """Work that leaves the test red disputes it. Unless the tester then sets it aside, only a person can."""
    made = without.challenge
    assert made and made.tests and pinned.work
    run = await gate.run(trial_of(_pin(feature, made), pinned.work.commit))
    if made.state == "held":
        await verify(without, Findings())  # any other fault goes back to the developer first
        disputed = pinned.but(challenge=made.but(state="disputed"), feedback=quoted(run))
        return Outcome("disputed", disputed, f"the developer disputes that {made.line}", "challenge")

    ruled = f"; the tester upheld that: {_short(without.ruling.why)}".rstrip(": ") if without.ruling else ""
    line = f"the challenger showed that {made.line}, and it still fails{ruled}"
    tests = await Tree.at(gate.store, made.tests.commit)
    shown = "\n\n".join([line, *[f"{path}:\n{await tests.text(path)}" for path in made.files], quoted(run)])
    outcome = await verify(without, Findings([Doubt("challenge", line, _MEND, shown, run, (made.tests.commit,))]))
    if outcome.name != "fail":
        return outcome
    work = await _with_files(gate, outcome.dossier, made.files, made.tests)
    return outcome._replace(dossier=outcome.dossier.but(work=work))


def _noted(sort: Sort, line: str) -> Findings:
    return Findings(review=[line], sorts={line: sort})
