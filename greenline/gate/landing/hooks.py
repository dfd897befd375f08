"""Runs the project's commit hooks in the sandbox: `pre-commit` on a change, and `commit-msg` on its message."""

import posixpath
import shlex
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field

from greenline.bus.events.batch import BatchSpec
from greenline.gate.execution import Staged
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.commit_rules import COMMIT_MSG, PRE_COMMIT, RULES, CommitRules
from greenline.gate.results import RunResult
from greenline.gate.runs import CommandRunner, Control
from greenline.git.code import Blobs, Code
from greenline.git.store import Store
from greenline.settings import Settings

_PASSES = 3  # a formatter may fail the hook by mending a file, and pass the next time


async def rules_of(spec: BatchSpec, blobs: Blobs) -> CommitRules:
    digest = spec.attachments.get(RULES)
    return CommitRules.model_validate_json(await blobs.get(digest)) if digest else CommitRules()


@dataclass
class Hooks:
    """A hook that cannot pass here whatever the work is left out, and `tell` says so."""

    runner: CommandRunner
    store: Store
    settings: Settings
    rules: CommitRules
    files: str | None  # a blob: the installed hooks
    tell: Callable[[str], Awaitable[object]]
    left_out: set[str] = field(default_factory=set)  # those that have failed whatever the work, and those told of

    async def formatted(
        self, base: Code, commit: str, feature: str | None = None, locked: Collection[str] = ()
    ) -> tuple[str, Refuse | None]:
        """The tree with what `pre-commit` has mended in the changed files, and the hook's objection if it has one."""
        store = self.store
        changed = await store.changes(base.commit, commit) if self._runs(PRE_COMMIT) else []
        own = {c.path for c in changed if c.path not in locked and not self._is_hook(c.path)}
        for _ in range(_PASSES if changed else 0):
            result = await self._run(PRE_COMMIT, base, commit, feature)
            left = Code.model_validate_json(result.left) if result.left else None
            await store.fetch(left)
            written = await store.changes(commit, left.commit) if left else []
            if mended := {change.path: change.new for change in written if change.path in own}:
                tree = await store.edit(await store.tree(commit), mended)
                commit = await store.commit(tree, [base.commit], "Trial\n", dated=False)
            if result.green or not mended:
                break
        tree = await store.tree(commit)
        if not changed or result.green or not await self.works(PRE_COMMIT, base, result):
            return tree, None
        if await self._fails_alike_on(base, [change.path for change in changed], result):
            await self._tell_left_out(PRE_COMMIT, result)
            return tree, None
        return tree, Refuse("hook", "the project's pre-commit hook refuses the change", _shown(result, PRE_COMMIT))

    async def choose(self, base: Code, commit: str, messages: Sequence[str], feature: str | None = None) -> int:
        """The first of the messages that `commit-msg` accepts. Raises Refuse if it accepts none."""
        results = []
        for at, message in enumerate(messages if self._runs(COMMIT_MSG) else ()):
            results.append(await self._run(COMMIT_MSG, base, commit, feature, message))
            if results[-1].green:
                return at
        if not results or not await self.works(COMMIT_MSG, base, results[0]):
            return 0
        why = f"the project's commit-msg hook refuses the commit message `{messages[0].partition(chr(10))[0]}`"
        raise Refuse("hook", f"{why}: write another, or set commit_pattern", _shown(results[0], COMMIT_MSG))

    async def works(self, name: str, base: Code, failed: RunResult | None = None) -> bool:
        """Whether the hook passes with nothing staged, or with the subject of one of the user's own commits."""
        if failed and failed.caused == "setup":
            return False  # the proof's own run will say so
        if failed and failed.fault:
            self.left_out.add(name)
        else:
            asked = ("--no-merges", "--max-count=5", "--format=%s", "--invert-grep", "--grep=^Greenline-", base.commit)
            subjects = (await self.store.git("log", *asked)).splitlines() if name == COMMIT_MSG else [""]
            for subject in [*subjects, *["chore: tidy up"] * (name == COMMIT_MSG)]:
                if (failed := await self._run(name, base, base.commit, None, subject)).green:
                    return True
            self.left_out.add(name)
        assert failed
        await self._tell_left_out(name, failed)
        return False

    async def _fails_alike_on(self, base: Code, paths: Sequence[str], failed: RunResult) -> bool:
        """Stage files of the same types as the work's, but as the base has them, and compare what the hook says.

        A hook may start a program only for some files. If it says the very same of the user's own, the work is not
        the cause.
        """
        files = await self.store.files(base.commit)
        by_type = {posixpath.splitext(path)[1]: path for path in files if not self._is_hook(path)}
        by_type |= {posixpath.splitext(path)[1]: path for path in paths if path in files}
        endings = {posixpath.splitext(path)[1] for path in paths}
        samples = [by_type[ending] for ending in endings & by_type.keys()] or list(by_type.values())[:1]
        tree = await self.store.edit(await self.store.tree(base.commit), dict.fromkeys(samples))
        without = await self.store.work(tree, base)
        again = await self._run(PRE_COMMIT, without, base.commit, None)
        return (again.exit_code, again.output) == (failed.exit_code, failed.output)

    async def _tell_left_out(self, name: str, failed: RunResult) -> None:
        if (told := f"told of {name}") in self.left_out:
            return
        self.left_out.add(told)
        why = f"it {failed.fault.text}" if failed.fault else failed.last_line
        await self.tell(
            f"the {name} hook cannot pass in a clean checkout ({why}), so commits are made without it. "
            "Give it what it needs with setup, caches or network."
        )

    def _runs(self, name: str) -> bool:
        return name in self.rules.hooks and name not in self.left_out

    def _is_hook(self, path: str) -> bool:
        return posixpath.dirname(self.store.git.from_top(path)) == self.rules.folder

    async def _run(self, name: str, base: Code, commit: str, feature: str | None, message: str = "") -> RunResult:
        lines = ['cd "$(git rev-parse --show-toplevel)" && git add --all || exit']
        if folder := self.rules.folder:  # the user's own, whatever the work has made of them
            lines += [f'mkdir -p {shlex.quote(folder)} && cp -Rf "$GREENLINE_GIT_HOOKS"/. {shlex.quote(folder)}']
        if name == COMMIT_MSG:
            lines += [f"printf '%s\\n' {shlex.quote(message.strip())} > .git/COMMIT_EDITMSG; set .git/COMMIT_EDITMSG"]
        command = "\n".join([f"# the {name} hook", *lines, self.rules.hooks[name]])
        control = Control(self.settings, base.commit) if commit != base.commit else None
        staged = Staged(parent=base, hooks=self.files)
        result = await self.runner.run(self.settings, commit, command, "hook", feature, control=control, staged=staged)
        if result.fault and result.fault.kind not in ("tool", "limit"):
            raise Inconclusive.of(_shown(result, name))
        return result


def _shown(result: RunResult, name: str) -> RunResult:
    return result.but(command=name)
