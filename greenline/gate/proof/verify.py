"""The gate's two jobs on a feature's own work: probe its command before any work, and verify what was done."""

from functools import partial

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.proof import Proof
from greenline.gate.commands.inferred import joined
from greenline.gate.context import GateContext
from greenline.gate.judge import verdict_on
from greenline.gate.judge.case import Case, Kind
from greenline.gate.judge.holding import hold_holdout
from greenline.gate.judge.probing import Probe, probe_command
from greenline.gate.judge.proving import proof_of
from greenline.gate.judge.verdicts import Findings, Land, Refuse
from greenline.gate.landing.generating import outdated_files
from greenline.gate.observing import together
from greenline.gate.outcomes import concluded, feedback_on
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.cases import batch_starts, candidate_of, case_of, is_shared
from greenline.gate.proof.challenge import verify_challenged
from greenline.gate.proof.early_warning import warn_early
from greenline.gate.proof.kinds import kind_of, kind_without_tester
from greenline.gate.proof.leftovers import without_leftovers
from greenline.gate.proof.logins import wait_for_logins
from greenline.gate.proof.pinning import given_pin
from greenline.gate.proof.reviewing import note_for_review, relied_on
from greenline.gate.proof.sight import unseen_code
from greenline.gate.protection.prose import is_prose


async def probe(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Run the command before any work. Outcomes: red (for the developer), needs_test, green (no agent is needed)."""
    kind = kind_of(gate.view, feature, dossier)
    base = dossier.base if dossier.base and gate.view.unbuilt(feature) else gate.head  # it may have a head start
    await gate.store.fetch(base)
    dossier = dossier.but(base=base, work=base)
    if not kind.starts_red and (feature.follow_up or not feature.parts):
        return Outcome("red", dossier, f"its kind is `{kind.name}`, so it needs no red test")
    command = feature.verification or _command_of_parts(gate, feature)
    if not command:
        return Outcome("needs_test", dossier.but(needs_test=True), "it has no command")
    found = await _probed(gate, feature, command, base.commit)
    if found.state == "red":
        return Outcome("red", dossier, f"`{command}` fails, as it should")
    if found.state == "turned green" or (found.state == "green" and feature.parts and not is_shared(gate, feature)):
        proof = proof_of(found.run, "other-work" if kind.starts_red else "refactor")
        return Outcome("green", dossier.but(proof=_of_kind(proof, kind)), "other work made it pass")
    why = "names no test that exists" if found.state == "no test" else "passes before any work"
    return Outcome("needs_test", dossier.but(needs_test=True), f"`{command}` {why}")


async def _probed(gate: GateContext, feature: Feature, command: str, commit: str) -> Probe:
    """A command that other features share proves nothing for this one by having turned green."""
    await gate.store.fetch(gate.view.first_base, gate.view.base)
    starts = () if is_shared(gate, feature) else batch_starts(gate)
    found = await gate.decide(lambda seen: probe_command(seen, feature.id, command, commit, starts))
    if found.run.green and (pin := await given_pin(gate, feature, feature, commit)):
        return await gate.decide(lambda seen: probe_command(seen, feature.id, command, commit, starts, pin))
    return found


def _command_of_parts(gate: GateContext, feature: Feature) -> str:
    proofs = (gate.view.features[part].proof for part in feature.parts if part in gate.view.features)
    return joined(proof.command for proof in proofs if proof)


def _of_kind(proof: Proof, kind: Kind) -> Proof:
    return proof.but(work=None if kind.name == "feature" else kind.name)


async def verify(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Judge the work alone on its base. Outcomes: pass, fail, waits, disputed.

    Raises Refuse for what nobody can allow.
    """
    if dossier.challenge and dossier.challenge.tests:
        return await verify_challenged(gate, feature, dossier, partial(_verify, gate, feature))
    return await _verify(gate, feature, dossier, Findings())


async def _verify(gate: GateContext, feature: Feature, dossier: Dossier, found: Findings) -> Outcome:
    """`found` holds the findings that are known already."""
    candidate = await candidate_of(gate, feature, dossier)
    if held := await wait_for_logins(gate, candidate.dossier):
        return held
    found = found.copy()
    dossier = await without_leftovers(gate, candidate, found)
    if dossier.work != candidate.work:
        candidate = await candidate_of(gate, feature, dossier)
    if (dossier := await _with_generated_files(gate, candidate, dossier, found)).work != candidate.work:
        candidate = await candidate_of(gate, feature, dossier)
    if kind := await kind_without_tester(candidate):
        dossier = candidate.dossier = dossier.but(kind=kind)
    case, stumbled = await case_of(gate, candidate), set[str]()
    case.findings.add(found)
    if candidate.changes:
        await note_for_review(candidate, case.kind, case.findings)
        for line in await unseen_code(gate, candidate, case.kind):
            case.findings.note("unreached", line)
        try:
            verdict, _ = await together(
                [gate.decide(partial(verdict_on, case), stumbled), warn_early(gate, candidate, case)]
            )
        except Refuse as refusal:
            left_out = [line for line in found.review if found.sorts.get(line) == "left out"]
            refusal.besides = "\n".join([*left_out, feedback_on(case.findings.doubts)]).strip()
            raise
        assert verdict
    else:
        verdict = await _done_by_others(gate, candidate, case)
    dossier = candidate.dossier.but(kind=dossier.kind or "feature", stumbled=tuple(sorted(stumbled)))
    outcome = await concluded(gate.store, gate.settings, dossier.but(relies_on=relied_on(candidate)), verdict)
    if proof := outcome.dossier.proof:
        return outcome._replace(dossier=outcome.dossier.but(proof=_of_kind(proof, case.kind)))
    return outcome


async def _with_generated_files(gate: GateContext, candidate: Candidate, dossier: Dossier, found: Findings) -> Dossier:
    """A command that generates files before it tests would pass on a commit in which they are out of date."""
    if not gate.settings.generated or all(is_prose(path) or path in candidate.tests.files for path in candidate.paths):
        return dossier
    written = await outdated_files(gate, candidate.work)
    outdated = {path: new for path, new in written.items() if path not in dossier.locked}
    if not outdated:
        return dossier
    found.note("remark", f"{named(outdated)} did not match the work, and was generated again")
    tree = await gate.store.edit(await gate.store.tree(candidate.work.commit), outdated)
    return dossier.but(work=await gate.store.work(tree, candidate.base, after=candidate.work.commit))


async def _done_by_others(gate: GateContext, candidate: Candidate, case: Case) -> Land:
    """Nothing is left of the work, as after a conflict with work that did the same."""
    feature, command = candidate.feature, candidate.feature.verification
    if command and case.kind.starts_red and not case.commands.shared:
        found = await _probed(gate, feature, command, candidate.base.commit)
        if found.state == "turned green":
            await gate.decide(lambda seen: hold_holdout(seen, case.diff.work, feature.id, feature.holdout))
            return Land(proof_of(found.run, "other-work"), Findings())
        if not found.run.green:
            raise Refuse("empty", f"nothing was changed, and `{command}` still fails", found.run)
    raise Refuse("empty", "nothing was changed")
