"""Judges what the work does to the tests that existed, by running them in their old form on the new code."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple, get_args

from greenline.errors import named
from greenline.features.proof import SuiteChange
from greenline.gate.judge.case import Case, EditedFile, Pin
from greenline.gate.judge.comparing import is_red, red_tests, stem
from greenline.gate.judge.edits import How, is_about
from greenline.gate.judge.holding import hold_no_worse
from greenline.gate.judge.pins import broken_tests
from greenline.gate.judge.trials import SPOILED, Form, Seen, Trial
from greenline.gate.judge.verdicts import Doubt, Findings, Refuse
from greenline.gate.results import RunResult
from greenline.project_files import is_source

_MEND = (
    "Make the code pass these tests as they were, and put the tests back. "
    "Keep your edit only if the feature's own words ask for behaviour that they contradict."
)


class Comparison(NamedTuple):
    """One command on the base, and on the work as it is."""

    base: RunResult
    now: RunResult


class OldTests:
    """The base's tests are a pin under each command that runs them. Earlier work's old forms are further pins."""

    def __init__(self, case: Case, seen: Seen, findings: Findings) -> None:
        self._case, self._diff, self._seen, self._findings = case, case.diff, seen, findings
        self.compared: dict[str, Comparison] = {}  # by command
        self._may_fail: set[str] = set()  # the tests of a feature that is being dropped
        self._released: set[str] = set()  # tests that fail in their old form, with permission
        self._unrun: set[str] = set()  # files whose examples no command runs
        self._broken: dict[str, RunResult] = {}  # those that do so without

    def hold_check(self) -> None:
        """A slow check is left to the train, unless only its run can say which tests the work takes away."""
        case, check = self._case, self._case.commands.check
        self._may_fail = self._tests_of_dropped_feature()
        if check and (not case.commands.check_waits or case.kind.changes_behaviour or self._diff.settings):
            self._hold(check)

    def judge(self) -> SuiteChange:
        """Add what a person should read or must judge to the findings. Raises Refuse for what nobody can allow."""
        case = self._case
        if case.commands.own and not case.kind.undoes and not (case.claim and case.commands.own == case.commands.check):
            self._hold(case.commands.own)
        for file in self._diff.edited:
            self._hold_command_that_runs(file)
        if case.commands.check and self._diff.patching and (self._broken or self._released):
            self._hold(case.commands.check)  # the train could not tell what else the edit accounts for
        for pin in case.pins:
            if pin.source == "landed":
                self._hold_landed(pin)
        self._note_edits()
        self._note_examples()
        retired = {test for each in self.compared.values() for test in each.base.passed - each.now.passed}
        retired -= self._may_fail | self._seen.unsteady
        self._note_tests_that_settings_hide(retired)
        return SuiteChange(
            retired=tuple(sorted(retired)),
            reddened=tuple(sorted(self._may_fail)),
            released=tuple(sorted({*self._released, *self._broken, *self._may_fail})),
            may_aid=self._diff.patching if case.commands.check and case.commands.check not in self.compared else (),
        )

    @property
    def added(self) -> set[str]:
        return {test for each in self.compared.values() for test in each.now.passed - each.base.passed}

    def _hold(self, command: str, on_work: str | None = None) -> None:
        """Hold the base's pin under one command. `on_work` runs the same tests on the work, if they have moved."""
        case, seen, diff = self._case, self._seen, self._diff
        if command in self.compared:
            return
        base, old = case.on_base(command), case.on_work(command, diff.old_forms)
        if on_work == "":
            now = RunResult(command=command, exit_code=0, output="")
        else:
            now = self._hold_as_it_is(command, on_work or command)
        before = seen.run(base)
        if not (before.passed or (before.green and (diff.edits or diff.settings or diff.data))):
            self.compared[command] = Comparison(before, now)
            return
        expects_other_data = bool(diff.data) or any(not edit.name for edit in diff.edits)
        is_foreseen, has_permission = partial(self._is_foreseen, command), partial(self._has_permission, command)
        released, broken = broken_tests(seen, old, base, is_foreseen, has_permission, expects_other_data)
        if aided := [test for test in broken if test in now.passed and not (diff.edits or diff.data or diff.settings)]:
            why = "these tests pass only with the test code that you added, and must pass without it"
            raise Refuse("tests", f"{why}: {named(aided)}", broken[aided[0]], aided)
        self._released |= released - self._may_fail
        self._broken |= broken
        if diff.data and diff.edits:
            self._hold_with_data_as_work(command)
        self.compared[command] = Comparison(before, now)

    def _hold_with_data_as_work(self, command: str) -> None:
        """A file that only tests name may be the work itself. Its old form would then hide what it breaks."""
        case, diff = self._case, self._diff

        def without_data(forms: tuple[Form, ...]) -> tuple[Form, ...]:
            return tuple(form._replace(files=tuple(p for p in form.files if p not in diff.data)) for form in forms)

        def is_permitted(test: str) -> bool:
            all_permitted = diff.permitted.issuperset(edit.path for edit in diff.edits)
            return all_permitted and not self._is_only_weakened(command, test, without_data(diff.unaided_forms))

        trial, base = case.on_work(command, without_data(diff.old_forms)), case.on_base(command)
        self._hold_further_form(trial, base, is_permitted, with_steps=True)

    def _hold_further_form(
        self, trial: Trial, base: Trial, is_permitted: Callable[[str], bool], with_steps: bool = False
    ) -> None:
        """Judge the tests that fail under one more form. One that an earlier form has judged keeps that verdict."""
        judged = {*self._released, *self._broken, *self._may_fail}

        def has_permission(test: str) -> bool:
            return is_permitted(test) and self._kind_excuses(test)

        def is_foreseen(test: str) -> bool:
            return test in judged or (self._is_itself_edited(test) and has_permission(test))

        released, broken = broken_tests(self._seen, trial, base, is_foreseen, has_permission, with_steps)
        self._released |= released - judged
        self._broken |= broken

    def _hold_as_it_is(self, command: str, on_work: str) -> RunResult:
        case, seen = self._case, self._seen
        base, trial = case.on_base(command), case.on_work(on_work)
        seen.want(base, trial)
        self._may_fail |= _parts_wholly_within(self._may_fail, seen.run(base), seen.run(trial))
        reason = "check" if command == case.commands.check else "tests"
        now = hold_no_worse(seen, trial, base, reason, [SuiteChange(reddened=tuple(self._may_fail))], may_vanish=True)
        if rewritten := set(filter(is_source, now.rewritten)) - {*seen.run(base).rewritten, *self._diff.written}:
            raise Refuse("tampered", f"the run itself writes to test files: {named(rewritten)}", now)
        return now

    def _is_foreseen(self, command: str, test: str) -> bool:
        """True if the work sets out to end this very test's old form, so that its failure needs no further run."""
        return test in self._may_fail or (self._is_itself_edited(test) and self._has_permission(command, test))

    def _has_permission(self, command: str, test: str) -> bool:
        """True if a test fails in its old form, and a change that had permission accounts for that."""
        case, diff = self._case, self._diff
        if not self._kind_excuses(test):
            return False
        unaided = self._seen.run(case.on_work(command, diff.unaided_forms))
        old = self._seen.run(case.on_work(command, diff.old_forms))
        if test in old.failures - red_tests(old) or not (unaided.report and old.report):
            return not unaided.fails(test) and diff.unaided_forms != diff.old_forms
        if is_red(unaided, test) or self._is_only_weakened(command, test, diff.unaided_forms):
            return False
        return is_red(old, test) or self._is_edited_with_permission(test) or case.kind.changes_behaviour

    def _is_only_weakened(self, command: str, test: str, unaided: tuple[Form, ...]) -> bool:
        """True if a test needs the tester's rewrite of shared code to pass, and that asks nothing new of the product.

        Such a test passes on the old code and on the new alike, so it may have stopped seeing what the work breaks.
        """
        case, diff, seen = self._case, self._diff, self._seen
        if not diff.before_rewrites or self._is_itself_edited(test):
            return False
        if test not in seen.run(case.on_base(command, (*diff.testers_forms, *diff.unaided_forms))).passed:
            return False
        return test not in seen.run(case.on_work(command, (*unaided, *diff.before_rewrites))).passed

    def _is_edited_with_permission(self, test: str) -> bool:
        return any(edit.is_about(test) for edit in self._diff.edits if edit.path in self._diff.permitted)

    def _is_itself_edited(self, test: str) -> bool:
        """True if an edit with permission is of the test, and not just of a helper in its group."""
        return any(
            edit.is_about(test) and not edit.group for edit in self._diff.edits if edit.path in self._diff.permitted
        )

    def _kind_excuses(self, test: str) -> bool:
        """A revision or a drop may touch only its own feature's tests, even in a file that it shares with others."""
        landed = self._case.landed
        if landed is None:
            return True
        if landed.tests and not landed.unnamed and not self._case.kind.undoes:
            return stem(test) in map(stem, landed.tests)
        return test in landed.tests or not any(test in proof.tests for proof in self._case.others.values())

    def _hold_landed(self, pin: Pin) -> None:
        case = self._case
        if pin.command == case.commands.check and pin.command not in self.compared and not self._may_release(pin):
            return  # the train runs it with the slow check
        trial = case.on_work(pin.command, pin.forms)
        if self._seen.run(trial).green:
            return
        base = case.on_base(pin.command, pin.forms)

        def is_permitted(test: str) -> bool:
            report = self._seen.run(base).report
            file = report.file_of(test) if report else None
            is_free = file in pin.free if file else bool(pin.free)
            return is_free or self._is_edited_with_permission(test)

        self._hold_further_form(trial, base, is_permitted)

    def _may_release(self, pin: Pin) -> bool:
        """True if an approval or a permission may cover a failure of the pin. The train would refuse any."""
        pinned = {path for form in pin.forms for path in form.paths}
        return bool(self._case.approved or pin.free or pinned & self._diff.permitted)

    def _hold_command_that_runs(self, file: EditedFile) -> None:
        """Find a command that runs the old form of an edited file. If there is none, a person must judge the edit."""
        case, seen, check = self._case, self._seen, self._case.commands.check
        if any(self._runs(each.base, file) for each in self.compared.values()) or case.kind.undoes:
            return None
        if check and not file.holds_tests and seen.run(case.on_base(check)).passed:
            return self._hold(check)
        if file.old_command and seen.run(case.on_base(file.old_command)).passed:
            return self._hold(file.old_command, file.new_command)
        for command in filter(None, [*file.named_by[:1], check]):
            spoiled = seen.run(case.on_base(command, (Form(SPOILED, (file.path,)),)))
            if spoiled.failures - seen.run(case.on_base(command)).failures:
                return self._hold(command, None if file.remains or command == check else "")
        if file.is_example:
            self._unrun.add(file.path)
        elif file.existed and file.path not in self._diff.permitted:
            shown = "\n\n".join(edit.shown for edit in self._diff.edits if edit.path == file.path)
            line = f"{file.path} was edited, and no command is known that runs it"
            self._findings.doubts.append(Doubt("old-tests", line, shown=shown, covers=(shown,)))
        return None

    def _runs(self, base: RunResult, file: EditedFile) -> bool:
        report = base.report
        # A runner that is also given a file which the base lacks may run nothing there.
        if base.command in file.named_by and (report is None or (report.tests and not report.missing)):
            return True
        if not (report and report.tests):
            return False
        if not file.holds_tests:
            return base.command == self._case.commands.check
        known = (*report.tests, *report.broken)
        if not file.path.endswith(".rs") and any(test.startswith(f"{file.path}::") for test in known):
            return True
        return any(is_about(test, file.path, name) for name in file.test_names for test in known)

    def _tests_of_dropped_feature(self) -> set[str]:
        """Return the tests that a dropped feature had turned green, which may now fail."""
        case, proof = self._case, self._case.landed
        if not (case.kind.undoes and proof and proof.tests and proof.shows_change):
            return set()
        own = set(proof.tests)
        if proof.unnamed:
            own |= self._seen.run(case.on_base(proof.command)).passed
        if case.landed_on:
            own -= self._seen.run(case.trial(case.landed_on, proof.command, "probe")).passed
        return own

    def _note_edits(self) -> None:
        """Each edit goes into `review`, removals and skips first. A test that fails without permission is a doubt."""
        failing, findings = {*self._released, *self._broken}, self._findings
        order = get_args(How).index
        edits = [] if self._case.kind.undoes else sorted(self._diff.edits, key=lambda edit: order(edit.how))
        unexplained = set(failing)
        for edit in (edit for edit in edits if edit.path not in self._unrun):
            tests = set(filter(edit.is_about, failing))
            unexplained -= tests
            line = f"{edit.line}; its old form fails on the new code" if tests else edit.line
            if broken := sorted(tests & self._broken.keys()):
                covers = (edit.shown, *broken)
                findings.doubts.append(Doubt("old-tests", line, _MEND, edit.shown, self._broken[broken[0]], covers))
            else:
                is_weaker = tests or edit.how in ("removed", "skipped")
                findings.note("changed expectation" if is_weaker else "edited test", line)
        self._doubt_other_tests(unexplained & self._broken.keys())
        if (tests := unexplained - self._broken.keys()) and not self._case.kind.undoes:
            findings.note("changed expectation", f"in their old form, these no longer pass: {named(tests)}")

    def _doubt_other_tests(self, tests: Collection[str]) -> None:
        """These tests were not edited themselves, so a helper, their data or the code is the cause."""
        by_fate: dict[str, list[str]] = {}
        for test in sorted(tests):
            by_fate.setdefault(_fate(self._broken[test], test), []).append(test)
        edits = [] if self._case.kind.undoes else [edit.shown for edit in self._diff.edits]
        causes = [*edits, *([self._diff.data_text] if self._diff.data else [])]
        with_data = f", with the old {named(self._diff.data)}" if self._diff.data else ""
        for fate, names in by_fate.items():
            line = f"tests that passed {fate}{with_data}: {named(names)}"
            shown = "\n\n".join([f"Tests that passed {fate}:\n" + "\n".join(names), *causes])
            doubt = Doubt("old-tests", line, _MEND, shown, self._broken[names[0]], (*names, *edits))
            self._findings.doubts.append(doubt)

    def _note_examples(self) -> None:
        """A new example in a document reads like a fact, so a person should know if nothing has tried it."""
        run = {file.path for file in self._diff.edited} - self._unrun
        run |= {test.partition("::")[0] for each in self.compared.values() for test in each.now.passed}
        for path in (path for path in self._diff.examples if path not in run):
            self._findings.review.append(f"{path} has a new or changed example, which no command has run")

    def _note_tests_that_settings_hide(self, retired: set[str]) -> None:
        judged = {*self._released, *self._broken}
        hidden = {test for test in retired - judged if not any(edit.is_about(test) for edit in self._diff.edits)}
        if hidden and self._diff.settings:
            line = f"with the change to {named(self._diff.settings)}, these no longer run: {named(hidden)}"
            self._findings.note("changed expectation", line)


def _fate(run: RunResult, test: str) -> str:
    if test in run.failures:
        return "fail on the new code in their old form"
    return "cannot load on the new code in their old form" if is_red(run, test) else "are gone or skipped"


def _parts_wholly_within(tests: set[str], base: RunResult, now: RunResult) -> set[str]:
    """Return the parts that no longer load, and had no passing test but these."""
    broken = now.report.broken if tests and now.report else ()
    return {part for part in broken if part and all(test in tests for test in base.passed if test.startswith(part))}
