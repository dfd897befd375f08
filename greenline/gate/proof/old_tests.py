"""Judges edits of existing tests by running them: the base's tests, in their old form, on the candidate's code."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import get_args

from greenline.errors import named
from greenline.features.proof import OldForm, Proof, SuiteChange
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.proof.candidate import Candidate, mixed
from greenline.gate.proof.findings import Doubt, Findings
from greenline.gate.proof.following import follow_proofs
from greenline.gate.proof.given import require_given
from greenline.gate.proof.kinds import Kind
from greenline.gate.proof.old_forms import failing_forms
from greenline.gate.proof.proving import at_base
from greenline.gate.proof.rules import Rejected, quoted, require_no_loss, require_unaided
from greenline.gate.proof.standing import NOTHING, expected
from greenline.gate.protection.edits import How, is_about
from greenline.gate.results import RunResult
from greenline.project_files import holds_cases, is_test_source

_MEND = (
    "Make the code pass these tests as they were, and put the tests back. "
    "Keep your edit only if the feature's own words ask for behaviour that they contradict."
)
_NO_CODE = b"this is no program (\n"


@dataclass
class Comparison:
    """One command on the base, on the work, and on the work under older tests."""

    base: RunResult
    after: RunResult
    unaided: RunResult  # without the developer's edits, unless they have leave
    old: RunResult  # without any

    @property
    def failing(self) -> set[str]:
        """What passed at the base, and does not in its old form on the new code."""
        if self.base.report is None:
            return {self.base.command} if self.base.green and not self.old.green else set()
        return self.base.passed - self.old.passed

    @property
    def hides_red(self) -> bool:
        """Something fails in its old form, and no longer shows."""
        return bool(self.old.failures - self.after.failures)


@dataclass
class OldTests:
    gate: GateContext
    candidate: Candidate
    kind: Kind
    may_fail: set[str] = field(default_factory=set)
    compared: dict[str, Comparison] = field(default_factory=dict)  # by command

    async def run_check(self) -> None:
        """A slow check is left to the train, unless only its run can say which tests the work takes away."""
        self.may_fail = await self.kind.may_fail(self.gate, self.candidate)
        may_lose = self.kind.may_lose_tests or self.candidate.settings
        if (check := self.gate.settings.check) and (may_lose or not await self.gate.check_is_slow()):
            await self._compare(check)

    async def judge(self, proof: Proof, findings: Findings) -> SuiteChange | None:
        """Notes what a person should read or must judge. Raises Rejected for what nobody can allow."""
        gate, candidate = self.gate, self.candidate
        if proof.command not in (NOTHING, gate.settings.check) or proof.command == candidate.feature.verification:
            await self._compare(proof.command)
        reach = {path: await self._reach(path, findings) for path, file in candidate.test_files.items() if file.edits}
        compared = list(self.compared.values())
        covered = gate.settings.check in self.compared and all(each == gate.settings.check for each in reach.values())
        await require_given(gate, candidate, others_too=not covered or any(each.hides_red for each in compared))

        failing = {test: each for each in compared for test in each.failing - self.may_fail}
        refused = {test: each.unaided for test, each in failing.items() if not self._has_leave(test, each)}
        forms = await failing_forms(gate, candidate.work.commit, gate.landings.suite_changes)
        earlier = {test: found for test, found in forms.items() if test not in failing and test not in self.may_fail}
        allowed = {*candidate.leave, *self._testers}
        for test, (form, result) in earlier.items():
            if not (allowed.intersection(form.files) and self.kind.excuses(candidate, test)):
                refused[test] = result
        self._note(findings, {*failing, *earlier}, refused)

        retired = {test for each in compared for test in each.base.passed - each.after.passed} - self.may_fail
        added = {test for each in compared for test in each.after.passed - each.base.passed}
        if unseen := {
            test for test in retired - failing.keys() if candidate.settings and not _is_edited(candidate, test)
        }:
            findings.review.append(
                f"with the change to {named(candidate.settings)}, these no longer run: {named(unseen)}"
            )
        change = SuiteChange(
            retired=tuple(sorted(retired)),
            reddened=tuple(sorted(self.may_fail)),
            released=tuple(sorted({*failing, *earlier, *self.may_fail})),
            old_forms=await self._old_forms(reach),
        )
        change = change.but(proofs=await follow_proofs(gate, candidate, change, added, findings))
        return change if change != SuiteChange() else None

    async def _compare(self, command: str, on_new: str | None = None) -> Comparison:
        """Raises Rejected if a test fails on the work as it is. `on_new` is the command for its tests, if another."""
        gate, candidate = self.gate, self.candidate
        if command in self.compared:
            return self.compared[command]
        purpose, whose = ("check", None) if command == gate.settings.check else ("proof", candidate.feature.id)

        async def no_failure(after: RunResult) -> None:
            base = await at_base(gate, candidate, command)
            self.may_fail |= _wholly_within(self.may_fail, base, after)
            base = expected(base, [SuiteChange(reddened=tuple(self.may_fail))])
            require_no_loss(base, after, "check" if whose is None else "tests", may_vanish=True)
            tests = filter(is_test_source, candidate.old.files.keys() & set(after.rewritten))
            if rewritten := set(tests) - set(base.rewritten):
                raise Rejected("tampered", f"the run itself writes to test files: {named(rewritten)}", after)

        if on_new == "":
            after = RunResult(command=command, exit_code=0, output="")
        else:
            after = await gate.steady(candidate.work.commit, on_new or command, purpose, whose, no_failure)
        base = await at_base(gate, candidate, command)

        async def under(commit: str, reruns: int) -> RunResult:
            if (commit == candidate.work.commit and on_new in (None, command)) or not (
                base.report or candidate.edits or candidate.settings
            ):
                return after
            for rerun in range(reruns + 1):
                result = await gate.run(commit, command, purpose, whose, rerun)
                if result.failures <= base.failures:
                    break
            return result

        unaided_commit, old_commit = await candidate.unaided(), await candidate.under_old_tests()
        unaided = await under(unaided_commit, gate.settings.flaky_reruns)
        old = unaided if old_commit == unaided_commit else await under(old_commit, 0)
        require_unaided(unaided, after, self._may_be_aided(after))
        self.compared[command] = Comparison(base, after, unaided, old)
        return self.compared[command]

    def _may_be_aided(self, after: RunResult) -> set[str]:
        """Where the developer edited tests, the old ones are judged later. The tester's new ones never are."""
        files = [(path, self.candidate.test_files[path]) for path in self._testers]
        locked = [(path, unit.name) for path, file in files for key, unit in file.new.items() if key not in file.old]
        passed = after.passed if self.candidate.edits else set()
        return {test for test in passed if not any(is_about(test, path, name) for path, name in locked)}

    @property
    def _testers(self) -> list[str]:
        return [path for path in self.candidate.dossier.locked if path in self.candidate.test_files]

    def _has_leave(self, test: str, comparison: Comparison) -> bool:
        """It fails in its old form, and an edit that was allowed accounts for that."""
        unaided, old = comparison.unaided, comparison.old
        if not self.kind.excuses(self.candidate, test):
            return False
        if not (unaided.report and old.report):
            return unaided.green or test in self.candidate.leave
        if unaided.report.is_red(test):
            return False
        edits = (edit for edit in self.candidate.edits if edit.path in (*self.candidate.leave, *self._testers))
        is_edited = any(edit.is_about(test) for edit in edits)
        return old.report.is_red(test) or is_edited or self.kind.may_lose_tests

    async def _reach(self, path: str, findings: Findings) -> str | None:
        """A command that runs the old form of the edited file. If there is none, a person must judge the edit."""
        gate, candidate, check = self.gate, self.candidate, self.gate.settings.check
        for command, comparison in self.compared.items():
            if await self._reaches(comparison.base, path):
                return command
        if self.kind.undoes:
            return None
        if self._is_helper(path) and check:
            return (await self._compare(check)).base.command
        paths = self._cases_behind(path)
        derived = await candidate.command_for(candidate.old, paths)
        if derived and (await at_base(gate, candidate, derived)).passed:
            kept = [each for each in paths if each in candidate.new.files]
            await self._compare(derived, await candidate.command_for(candidate.new, kept))
            return derived
        for command in await self._commands_that_may_reach(path):
            broken = await mixed(gate.store, candidate.base.commit, {path: _NO_CODE})
            base = await at_base(gate, candidate, command)
            if (await gate.run(broken, command, "proof", candidate.feature.id)).failures - base.failures:
                await self._compare(command, None if path in candidate.new.files or command == check else "")
                return command
        if path in candidate.old.files and path not in (*candidate.leave, *self._testers):
            line = f"{path} was edited, and no command is known that runs it"
            shown = "\n\n".join(edit.shown for edit in candidate.test_files[path].edits)
            findings.doubts.append(Doubt("old-tests", line, shown=shown))
        return None

    async def _reaches(self, base: RunResult, path: str) -> bool:
        file = self.candidate.test_files[path]
        # A runner that is also given a file which the base lacks may run nothing there.
        ran = base.report is None or (base.report.tests and not base.report.missing)
        if ran and path in (await trace(self.candidate.old, base.command)).judges:
            return True
        if not (base.report and base.report.tests):
            return False
        if self._is_helper(path):
            return base.command == self.gate.settings.check
        known = (*base.report.tests, *base.report.broken)
        if not path.endswith(".rs") and any(test.startswith(f"{path}::") for test in known):
            return True
        names = [edit.name for edit in file.edits if edit.name in file.old_tests] or file.old_tests
        return any(is_about(test, path, name) for name in names for test in known)

    def _is_helper(self, path: str) -> bool:
        """Or data. Any test may use it."""
        is_case = path in self.candidate.old.files and holds_cases(path)
        return not (is_case or self.candidate.test_files[path].old_tests)

    def _cases_behind(self, path: str) -> list[str]:
        """The file itself if it holds tests, and else those in the nearest folder above it that has any."""
        if not self._is_helper(path):
            return [path]
        folder, cases = path, list(filter(holds_cases, self.candidate.old.tests))
        while folder:
            folder = posixpath.dirname(folder)
            if near := [case for case in cases if case.startswith(f"{folder}/" if folder else "")]:
                return near
        return []

    async def _commands_that_may_reach(self, path: str) -> list[str]:
        proofs = {each.proof.command for each in self.gate.passing if each.proof}
        naming = [command for command in sorted(proofs) if path in (await trace(self.candidate.old, command)).judges]
        return [*naming[:1], *filter(None, [self.gate.settings.check])]

    def _note(self, findings: Findings, failing: Collection[str], refused: dict[str, RunResult]) -> None:
        """Each edit goes into `review`, removals and skips first. A test that fails without leave is a doubt."""
        candidate, unexplained = self.candidate, set(failing)
        edits = [] if self.kind.undoes else sorted(candidate.edits, key=lambda e: get_args(How).index(e.how))
        outputs = {result.command: quoted(result) for result in refused.values()}
        for edit in edits:
            tests = {test for test in failing if edit.is_about(test)}
            unexplained -= tests
            line = f"{edit.line}; its old form fails on the new code" if tests else edit.line
            if without_leave := sorted(tests & refused.keys()):
                output = outputs.pop(refused[without_leave[0]].command, "")
                findings.doubts.append(Doubt("old-tests", line, _MEND, edit.shown, output))
            else:
                findings.review.append(line)
        rest = unexplained & refused.keys()
        red = {test for test in rest if test in refused[test].failures}
        broken = {test for test in rest - red if _is_red(refused[test], test)}
        for tests, what in (
            (red, "fail on the new code in their old form"),
            (broken, "cannot load on the new code in their old form"),
            (rest - red - broken, "are gone or skipped"),
        ):
            if tests:
                line = f"tests that passed {what}: {named(tests)}"
                shown = "\n\n".join([line, *(edit.shown for edit in edits)])
                findings.doubts.append(Doubt("old-tests", line, _MEND, shown, "\n".join(outputs.values())))
        if (tests := unexplained - refused.keys()) and not self.kind.undoes:
            findings.review.append(f"in their old form, these no longer pass: {named(tests)}")

    async def _old_forms(self, reach: dict[str, str | None]) -> tuple[OldForm, ...]:
        """What was edited without leave. Where a slow check was not tried without the new tests, the train does so."""
        candidate, check, files = self.candidate, self.gate.settings.check, dict[str, list[str]]()
        for path, command in reach.items():
            if command and path not in (*candidate.leave, *self._testers):
                files.setdefault(command, []).append(path)
        if check and check not in self.compared and await candidate.unaided() != candidate.work.commit:
            files.setdefault(check, [])
        forms = []
        for command, paths in files.items():
            red = tuple(sorted((await at_base(self.gate, candidate, command)).failures))
            forms.append(OldForm(base=candidate.base.commit, files=tuple(paths), command=command, red=red))
        return tuple(forms)


def _is_edited(candidate: Candidate, test: str) -> bool:
    return any(edit.is_about(test) for edit in candidate.edits)


def _is_red(result: RunResult, test: str) -> bool:
    return bool(result.report and result.report.is_red(test))


def _wholly_within(tests: set[str], base: RunResult, after: RunResult) -> set[str]:
    """What no longer loads, and had no passing test but these."""
    broken = after.report.broken if tests and after.report else ()
    return {part for part in broken if part and all(test in tests for test in base.passed if test.startswith(part))}
