"""The work of `greenline audit`: history first, and commands where history cannot tell."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

from greenline.client.outlook import outlook
from greenline.client.scratch_runs import scratch_runs
from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.reading import parse_native
from greenline.gate.audit import Finding, History, commands_of
from greenline.gate.judge.holding import hold_green, hold_proof
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.record import read_record, read_states
from greenline.gate.observing import Observer, together
from greenline.git.repository import Repository
from greenline.settings import Settings


class Verdict(NamedTuple):
    ref: str
    feature: str
    verdict: Literal["verified", "rerun", "unverified", "failing", "forged", "dropped"]
    why: str
    shows_change: bool = True  # false where its proof shows only that nothing broke
    approved: bool = False
    review: tuple[str, ...] = ()

    @property
    def bad(self) -> bool:
        return self.verdict in ("failing", "forged")


async def audit(repository: Repository, settings: Settings, ref: str | None, rerun: bool) -> list[Verdict]:
    """Of `ref`, or else of the result branch and HEAD."""
    verdicts: list[Verdict] = []
    accepted: set[tuple[str, str, str | None]] = set()
    async with scratch_runs(repository, settings) as observer:
        for commit, name in (await _targets(repository, settings.branch, ref)).items():
            listed = await _list(repository, commit, name)
            # The user's own list may say done of what the branch has since verified.
            claims = [f for f in listed if f.state == "passing" and (f.evidence or _request(f) not in accepted)]
            taken_out = {} if rerun else await _taken_out(repository, commit, settings.branch)
            verdicts += [Verdict(name, f.id, "dropped", taken_out[f.id]) for f in claims if f.id in taken_out]
            claims = [feature for feature in claims if feature.id not in taken_out]
            history = History(repository.git, commit)
            pairs = list(zip(claims, await history.weigh(claims), strict=True))
            found = await together(_verdict(name, commit, *pair, listed, observer, rerun) for pair in pairs)
            accepted |= {_request(feature) for feature, verdict in zip(claims, found, strict=True) if not verdict.bad}
            for feature, verdict in zip(claims, found, strict=True):
                verdict = verdict._replace(review=history.review_of(feature))
                if proof := feature.proof:
                    verdict = verdict._replace(shows_change=proof.shows_change, approved=proof.approved)
                verdicts.append(verdict)
            drops = ((feature, history.drop_of(feature)) for feature in listed if feature.dropped)
            verdicts += [Verdict(name, f.id, "dropped", f"reverted in {drop[:10]}") for f, drop in drops if drop]
    return verdicts


async def _taken_out(repository: Repository, commit: str, branch: str) -> dict[str, str]:
    """The features that the user has undone since the record was written, each with how. `status` asks the same."""
    tip = await repository.git.resolve(f"refs/heads/{branch}")
    return dict((await outlook(repository, None, None, commit, tip)).shown.reverted)


def _request(feature: Feature) -> tuple[str, str, str | None]:
    return feature.id, feature.behavior, feature.verification


async def _targets(repository: Repository, branch: str, ref: str | None) -> dict[str, str]:
    """The commits to audit, each with its name."""
    git, targets = repository.git, dict[str, str]()
    if ref and (ref.startswith("-") or not await git.resolve(ref)):
        raise Refusal(f"there is no commit {ref} in {repository.root}. Fetch it first.")
    copies = await git("for-each-ref", "--format=%(refname)", f"refs/heads/{branch}", f"refs/remotes/*/{branch}")
    for name in [ref] if ref else [*copies.split()[:1], "HEAD"]:
        commit = await git.resolve(name)
        if commit and (await git.read(commit, LIST_PATH) is not None or await read_states(git, commit)):
            targets.setdefault(commit, name.removeprefix("refs/heads/").removeprefix("refs/remotes/"))
    if not targets:
        raise Refusal(
            f"there is no {LIST_PATH} in {ref or f'{branch} or HEAD'}, so there is nothing to audit. "
            "Name the commit that has it: greenline audit REF"
        )
    return targets


async def _list(repository: Repository, commit: str, name: str) -> tuple[Feature, ...]:
    """A record that no longer reads as one must not pass for a list with no claims."""
    states = await read_states(repository.git, commit)
    if await read_record(repository.git, commit):
        return states
    text = (await repository.git.read(commit, LIST_PATH) or b"").decode("utf-8-sig", errors="replace")
    try:
        return parse_native(text) if "passing" in text and not states else states
    except Refusal as error:
        raise Refusal(f"{LIST_PATH} in {name} cannot be read, so it cannot be audited: {error}") from None


async def _verdict(
    ref: str,
    commit: str,
    feature: Feature,
    finding: Finding,
    listed: Sequence[Feature],
    observer: Observer,
    rerun: bool,
) -> Verdict:
    if finding.forged:
        return Verdict(ref, feature.id, "forged", finding.why)
    if not feature.proof:
        return Verdict(ref, feature.id, "unverified", finding.why)
    commands = finding.commands or (commands_of(feature) if rerun else ())
    # A command that features still to come share may be red for their sake.
    unfinished = {other.verification for other in listed if other.state != "passing"}
    for command in commands:
        trial = Trial(commit, command, "probe")
        result = await observer.run(trial)
        try:
            if command == feature.proof.command:
                # Where the check stands for a proof, it may have tests that were red before the work.
                stands_in = not feature.proof.shows_change and command not in set(finding.given) - unfinished
                shared = feature.proof.shared and bool(feature.proof.tests or (stands_in and result.report))
                await observer.decide(partial(hold_proof, trial=trial, proof=feature.proof.but(shared=shared)))
            elif command not in unfinished:
                await observer.decide(partial(hold_green, trial=trial))
        except Refuse as refusal:
            return Verdict(ref, feature.id, "failing", f"{finding.why}, and {refusal.summary}: {result.last_line}")
    why = f"{finding.why}, and its command passes now" if commands else finding.why
    return Verdict(ref, feature.id, "rerun" if finding.commands else "verified", why)
