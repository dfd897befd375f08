"""Finds out whether the tests look at the code that the work changes, by spoiling that code once.

If they stay as they were, either the set-up has built the code and the tests run that older build, or no test
reaches it. A fresh set-up tells the two apart.
"""

from collections import defaultdict

from greenline.errors import named
from greenline.gate.builds import group_of, set_up_for
from greenline.gate.context import GateContext
from greenline.gate.forms import laid_over
from greenline.gate.judge.case import Kind
from greenline.gate.judge.comparing import notices
from greenline.gate.judge.trials import SPOILED, Form, Trial
from greenline.gate.likely import likely_tests
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.kinds import changed_code
from greenline.gate.results import RunResult


async def unseen_code(gate: GateContext, candidate: Candidate, kind: Kind) -> list[str]:
    """Return a `review` line for changed code that no test reaches, and see to it that no stale build is tested.

    Work that must turn a test green shows by that alone that the tests look. So its code is spoiled only where a
    set-up might build it, and only the first time.
    """
    setup, builds = gate.settings.setup, gate.runner.builds
    needs_sight = kind.shown_by == "old tests" and not kind.undoes
    command = gate.settings.check or candidate.feature.verification
    if not command or not (needs_sight or setup):
        return []
    groups: dict[str, list[str]] = defaultdict(list)
    for path in await changed_code(candidate):
        if path in candidate.old.files and path in candidate.new.files:
            groups[group_of(path)].append(path)
    unseen: list[str] = []
    for group, paths in groups.items():
        is_built = builds.is_built(setup, group) if setup else False
        if not needs_sight and is_built is not None:
            continue
        trial = Trial(candidate.base.commit, command, "sight", candidate.feature.id)
        if await _is_seen(gate, candidate, trial, paths):
            found = bool(is_built)
        elif is_built is None and await _is_seen_after_set_up(gate, trial, paths):
            found = True
        else:
            found, unseen = bool(is_built), [*unseen, *paths]
        if setup and is_built is None:
            builds.remember(setup, group, found)
    return [f"no test reaches {named(unseen)}, so nothing shows that it still works"] if unseen and needs_sight else []


async def _is_seen(gate: GateContext, candidate: Candidate, trial: Trial, paths: list[str]) -> bool:
    """With a slow check, the likeliest tests are tried first."""
    forms = (Form(SPOILED, tuple(paths)),)
    check = await gate.latest_check()
    if check and await gate.check_is_slow() and (files := await likely_tests(candidate, check)):
        alone = trial._replace(only=tuple(files[:1]))
        if notices(await gate.run(alone), await gate.run(alone._replace(forms=forms))):
            return True
    return notices(await _unspoiled(gate, trial), await gate.run(trial._replace(forms=forms)))


async def _unspoiled(gate: GateContext, trial: Trial) -> RunResult:
    return await gate.run(trial._replace(purpose="check" if trial.command == gate.settings.check else "probe"))


async def _is_seen_after_set_up(gate: GateContext, trial: Trial, paths: list[str]) -> bool:
    spoiled = await laid_over(gate.store, trial.code, [Form(SPOILED, tuple(paths))])
    settings = set_up_for(gate.settings, await gate.store.files(spoiled))
    run = await gate.runner.run_once(settings, spoiled, trial.command, trial.purpose, trial.feature)
    if run.fault is None:
        return notices(await _unspoiled(gate, trial), run)
    if run.fault.kind != "setup":
        return False
    # A set-up builds without the user's logins, and may have failed only for lack of those.
    settings = set_up_for(gate.settings, await gate.store.files(trial.code))
    control = await gate.runner.run_once(settings, trial.code, "true", trial.purpose, trial.feature)
    return control.fault is None
