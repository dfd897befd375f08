"""A project that is only data, so that the judge can be asked about it with no repository and no process.

Code is a table of values. A test says which value it expects, as in `("rate", 19)`. A value that is a `Turns` is
another one each time that a test reads it.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count

from greenline.gate.judge import judge
from greenline.gate.judge.case import FOLLOW_UPS, KINDS, Case, Commands, Diff, EditedFile
from greenline.gate.judge.edits import Edit
from greenline.gate.judge.trials import Form, Need, Observation, Seen
from greenline.gate.judge.verdicts import Ask, EnvironmentChanged, Land, Refuse
from greenline.gate.results import Report, RunResult, Step

CHECK = "test && lint"
SKIPPED, ALWAYS = ("skipped", None), ("always", None)


class Turns:
    """The values in this order. Then the last of them for good, or all again with `again`."""

    def __init__(self, *values, again=False):
        self._values, self._again, self._reads = values, again, count()

    def read(self):
        at = next(self._reads)
        return self._values[at % len(self._values) if self._again else min(at, len(self._values) - 1)]


@dataclass
class Commit:
    code: dict
    tests: dict  # by file, then by name

    def but(self, code={}, tests={}):  # noqa: B006
        files = {path: self.tests.get(path, {}) | changed for path, changed in tests.items()}
        merged = {
            path: {name: test for name, test in file.items() if test} for path, file in (self.tests | files).items()
        }
        return Commit(self.code | code, merged)


@dataclass
class World:
    commits: dict
    seconds: float = 1
    reruns: int = 2
    unsteady: set = field(default_factory=set)
    cannot_load: set = field(default_factory=set)  # commands under which no file of tests loads
    runs: Counter = field(default_factory=Counter)  # by command, with `alone` for a few of its tests
    _results: dict = field(default_factory=dict)

    def decide(self, rule):
        observations = {}
        while True:
            try:
                answer = rule(Seen(observations, self.reruns, 5, self.unsteady))
            except (Need, Refuse, EnvironmentChanged) as raised:
                answer = raised
            if not isinstance(answer, Need):
                return answer
            for trial, runs in answer.wanted.items():
                attempts = tuple(self._attempt(trial, number) for number in range(runs))
                observations[trial] = Observation(attempts, attempts[0].report.missing)

    def _attempt(self, trial, number):
        commit = self.commits[trial.code]
        tests = commit.tests | {
            p: self.commits[form.commit].tests.get(p, {}) for form in trial.forms for p in form.files
        }
        key = (trial.code, repr(sorted(tests.items())), trial.command, trial.only, trial.beside, number)
        if key not in self._results:
            self.runs["alone" if trial.only else trial.command] += 1
            self._results[key] = self._run(commit.code, tests, trial)
        return self._results[key]

    def _run(self, code, tests, trial):
        files = [path for path in tests if trial.command == CHECK or path in trial.command.split()]
        chosen = {f"{path}::{name}": test for path in files for name, test in tests[path].items()}
        chosen = {name: test for name, test in chosen.items() if not trial.only or _is_among(name, trial.only)}
        report = Report(tests={name: _status(code, *test) for name, test in chosen.items()}, missing=not chosen)
        if trial.command in self.cannot_load:
            report = Report(broken=tuple(f"{path}::" for path in files))
        report = report.but(files={name: name.partition("::")[0] for name in chosen})
        lint_fails = trial.command == CHECK and not trial.only and code.get("lint") == "fails"
        steps = (Step(command="lint", exit_code=1, runs_tests=False, at_fault=True),) if lint_fails else ()
        exit_code = int(report.red or report.missing or lint_fails)
        seconds = 0.1 if trial.only or trial.command != CHECK else self.seconds
        return RunResult(
            command=trial.command, exit_code=exit_code, output="", report=report, steps=steps, seconds=seconds
        )

    def case(self, kind="feature", own=None, permitted=(), check_waits=False, **more):
        base, work = self.commits["base"], self.commits["work"]
        changed = [path for path in work.tests if work.tests[path] != base.tests.get(path, {})]
        edits = [
            Edit(
                path,
                "changed" if name in work.tests[path] else "removed",
                name,
                str(test),
                str(work.tests[path].get(name, "")),
            )
            for path in changed
            for name, test in base.tests.get(path, {}).items()
            if work.tests[path].get(name) != test
        ]
        edited = sorted({edit.path for edit in edits})
        allowed = changed if kind == "change" else permitted
        unaided = tuple(path for path in changed if path not in allowed)
        diff = Diff(
            "base",
            "work",
            paths=("code",),
            written=tuple(changed),
            extended=tuple(path for path in changed if path in base.tests),
            fresh_tests=tuple(
                (p, name) for p in changed for name in work.tests[p] if name not in base.tests.get(p, {})
            ),
            edits=tuple(edits),
            edited=tuple(EditedFile(path, True, (), f"test {path}", f"test {path}") for path in edited),
            permitted=frozenset(allowed),
            new_form=Form("work", tuple(changed)) if changed else None,
            old_forms=(Form("base", tuple(changed)),),
            unaided_forms=(Form("base", unaided),) if unaided else (),
        )
        derived = [f"test {' '.join(changed)}"] if changed else []
        ways = (own,) if own else (*derived, CHECK) if changed else ()
        commands = Commands(CHECK, check_waits, True, own, ways=ways, derived=frozenset(derived))
        return replace(Case("F", (KINDS | FOLLOW_UPS)[kind], diff, commands), **more)

    def verdict(self, **given):
        case = self.case(**given)
        return self.decide(lambda seen: judge(case, seen))


def _is_among(test, tests_or_files):
    return test in tests_or_files or test.partition("::")[0] in tests_or_files


def _status(code, name, expected):
    if (name, expected) in (SKIPPED, ALWAYS):
        return "skipped" if name == "skipped" else "passed"
    value = code.get(name)
    return "passed" if (value.read() if isinstance(value, Turns) else value) == expected else "failed"


def told(verdict):
    """The verdict in one line."""
    match verdict:
        case Land():
            return "; ".join(["lands", *verdict.findings.review])
        case Ask():
            return "waits: " + "; ".join(doubt.line for doubt in verdict.doubts)
        case Refuse():
            return f"refused: {verdict.summary}"
    return f"inconclusive: {', '.join(sorted(verdict.failing))}"
