"""Follows a command through make, package scripts and shell scripts, down to the programs that it starts.

An executed file either judges the work or is the work. It judges if it leads to a test runner, or is named
like a check. It probably judges if it runs ahead of the tests, or if its exit code alone is the verdict.
"""

import fnmatch
import json
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from greenline.gate.commands import makefile, programs, shell
from greenline.gate.known_runners import MENTION, others
from greenline.gate.known_runners.runner import Runner
from greenline.git.tree import Tree
from greenline.git.watched_tree import Answers, WatchedTree
from greenline.project_files import is_test_file

_CHECK_NAME = re.compile(r"(^|[/_.-]|run)(tests?|checks?|verify|lint|smoke|e2e|ci|acceptance|prove)([/_.\d-]|$)", re.I)
_EXPECTATION = re.compile(r"expect|golden|fixture|snapshot|baseline|\bwant", re.I)
_FOLDER_FLAGS = {"-C", "--directory", "--prefix", "--dir", "--cwd"}
_SELECTING_FLAGS = {"--filter", "-F", "--workspace", "-w", "workspace"}
_EVERY_PACKAGE = {"-r", "--recursive", "--workspaces", "-ws", "workspaces", "turbo", "lerna", "nx", *_SELECTING_FLAGS}
_TASK_FILES = {"just": ("justfile", "Justfile", ".justfile"), "task": ("Taskfile.yml", "Taskfile.yaml")}
_TASK_FILES |= {"invoke": ("tasks.py",), "rake": ("Rakefile",), "turbo": ("turbo.json",)}
_TEST_OPERAND = re.compile(r"(?!.*node_modules/)[\w.][\w./-]*\.(py|[cm]?[jt]sx?)(::|$)")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")
_OWN_FOLDER = re.compile(r"\$\((cd \W*\$\()?dirname [^()]*\)([^()]*pwd\))?|\$\{(0|BASH_SOURCE[^%]*)%/\*\}")
_NOT_FROM_NPM = {"export", "unset", "node", "make", "cargo", "go", "python", *programs.SHELLS}
_CHANGE_THE_SHELL = {"export", "unset", "source", "."}
_KEEP_VARIABLES = {"declare", "local", "readonly", "typeset", *_CHANGE_THE_SHELL}
_DEEPEST = 12
_MOST_KEPT, _LONGEST_KEPT = 10_000, 1000


class Way(NamedTuple):
    """What leads up to a step, as far as it shapes that step."""

    prepared: tuple[tuple[str, tuple[str, ...]], ...] = ()  # the folder and the words of each export and each build
    launchers: tuple[str, ...] = ()  # the variables and launchers of the steps around it
    packaged: bool = False  # it is in a package's script
    guessed: bool = False  # it is in a file of tasks, of which any or none may run
    is_incomplete: bool = False  # something before or around it may shape it in a way that is not known

    @property
    def exports(self) -> list[tuple[str, ...]]:
        """The prepared steps that change only their own shell."""
        return [step for _, step in self.prepared if _changes_the_shell(step)]

    def after(self, folder: str, step: tuple[str, ...]) -> "Way":
        """Return it with one more prepared step. Steps that only repeat those just before them are kept once."""
        steps = (*self.prepared, (folder, step))
        repeated = (n for n in range(1, len(steps) // 2 + 1) if steps[-n:] == steps[-2 * n : -n])
        return self._replace(prepared=steps[: len(steps) - next(repeated, 0)])


class _Shell(NamedTuple):
    """What the steps so far have made of a shell or a subshell."""

    folder: str
    way: Way
    values: Mapping[str, str]  # of its variables


class Invocation(NamedTuple):
    """A step that starts a runner or a package script."""

    folder: str
    words: tuple[str, ...]  # with its assignments and launchers
    runner: Runner | None = None
    arguments_at: int = 0  # where the runner's own arguments begin
    way: Way = Way()

    @classmethod
    def of(cls, folder: str, words: Sequence[str], way: Way = Way()) -> "Invocation":  # noqa: B008 - it is frozen
        launched = programs.launched(words)
        runner, at = (programs.runner(launched) if launched else None) or (None, len(launched))
        return cls(folder, tuple(words), runner, len(words) - (len(launched) - at), way)


@dataclass
class Trace:
    runners: list[str] = field(default_factory=list)  # one for each step that starts a known runner
    tests_at: set[int] = field(default_factory=set)  # the offsets of the text's own commands that lead to tests
    named: set[str] = field(default_factory=set)  # those that the command's own text starts
    filtered: bool = False  # a runner is told to pick tests by name, and reports the others as skipped
    programs: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)  # those that are set on the way
    judges: set[str] = field(default_factory=set)  # also files that would take their place
    probable_judges: set[str] = field(default_factory=set)
    goals: set[str] = field(default_factory=set)  # paths that, if they existed, would make `make` skip a step
    scripts: set[tuple[str, str]] = field(default_factory=set)  # a package.json, and the name of a script
    absent: set[str] = field(default_factory=set)  # where a test or a check that is asked for would be
    unbuilt: set[str] = field(default_factory=set)  # where any other goal or script that is asked for would be
    invocations: list[Invocation] = field(default_factory=list)
    exports: bool = False  # something on the way sets variables for the steps after it


_traced: dict[str, tuple[Answers, Trace]] = {}  # by command, the least recently used first


async def trace(tree: Tree, command: str) -> Trace:
    """Each candidate is judged by the traces of all features, so they are kept while their files stay the same.

    The result is shared, and must not be changed.
    """
    if not (known := _traced.pop(command, None)) or not known[0].hold_for(tree):
        known = (watched := WatchedTree(tree)).answers, await _trace(watched, command)
    if len(command) <= _LONGEST_KEPT:
        _traced[command] = known
    if len(_traced) > _MOST_KEPT:
        del _traced[next(iter(_traced))]
    return known[1]


async def _trace(tree: Tree, command: str) -> Trace:
    tracer = _Tracer(tree)
    await tracer.follow(command, "", verdict=True)
    return tracer.found


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _join(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined


def _options(words: Sequence[str], flags: set[str]) -> tuple[list[str], list[str]]:
    """The values of the flags, and the words that are neither flags nor those values."""
    split = [part for word in words for part in (word.split("=", 1) if word.partition("=")[0] in flags else [word])]
    pairs = list(zip(["", *split], split, strict=False))
    rest = [word for last, word in pairs if last not in flags and word not in flags and not word.startswith("-")]
    return [word for last, word in pairs if last in flags], rest


class _Tracer:
    def __init__(self, tree: Tree) -> None:
        self._tree, self.found = tree, Trace()
        self._values: Mapping[str, str] = {"PWD": "."}  # of the variables that the present step sees
        self._open: list[tuple[str, str]] = []
        self._followed: dict[tuple[str, str], list[str]] = {}  # with the runners that each led to
        self._assigned: dict[tuple[str, str], dict[str, str]] = {}  # the variables that each of those changed
        self._executed: list[str] = []
        self._way = Way()  # of the texts that the present step runs
        self._test_steps = 0  # the steps so far that start a runner, known or not

    async def follow(self, text: str, folder: str, verdict: bool) -> None:
        """With `verdict`, the exit code of this text is that of the whole command."""
        key, before = (text, folder), len(self.found.runners)
        if key in self._followed or len(self._open) > _DEEPEST:
            self.found.runners += self._followed.get(key, [])[:1]
            self._test_steps += bool(self._followed.get(key))
            self._values = {**self._values, **self._assigned.get(key, {})}
            return
        self._followed[key] = []
        self._open.append(key)
        outer, values, found = self._way, self._values, shell.commands(text)
        last = next((s for s in reversed(found) if s.words[0] not in ("echo", "tee", "tail", "head", "exit")), None)
        shells: dict[shell.Subshells, _Shell] = {(): _Shell(folder, outer, values)}
        for command in found:
            known = self._test_steps
            await self._command(command, shells, verdict and command is last)
            if len(self._open) == 1 and self._test_steps > known:
                self.found.tests_at.add(command.start)
        self._way, self._values = outer, shells[()].values
        self._assigned[key] = dict(self._values.items() - values.items())
        self._open.pop()
        self._followed[key] = self.found.runners[before:]

    async def _command(self, command: shell.Command, shells: dict[shell.Subshells, _Shell], verdict: bool) -> None:
        """Follows one command, and notes in `shells` what it leaves for the commands after it."""
        folder, way, values = command.enter(shells)
        whole = self._expanded(command, values)
        words = programs.launched(whole)
        assigned = {match[1]: match[2][:1000] for match in map(programs.ASSIGNMENT.match, whole) if match}
        self._values = {**values, **assigned}
        self.found.variables.update(assigned)
        self.found.exports |= _exports(whole, words)
        if words and words[0] in ("cd", "pushd"):
            folder = self._locate(folder, words[-1], self._tree.folders) or ""
        elif words and not await self._leads_to_tests(command, whole, folder, way, verdict):
            for outer in () if command.substituted else command.outer_shells:
                shells[outer] = shells[outer]._replace(
                    way=_behind_subshell(shells[outer].way, way, folder, whole, command)
                )
            way = _behind(way, folder, whole, command)
        keeps_variables = not words or words[0] in _KEEP_VARIABLES
        shells[command.subshells] = _Shell(folder, way, self._values if keeps_variables else values)

    @staticmethod
    def _expanded(command: shell.Command, values: Mapping[str, str]) -> list[str]:
        """Return a command's words with the values of the variables that are known."""

        def value(match: re.Match[str]) -> str:
            return values.get(match[1] or match[3], match[2] or match[0])

        words = [_VARIABLE.sub(value, word) for word in command.words]
        return [*words[0].split(), *words[1:]] if command.words[0].startswith("$") else words

    async def _leads_to_tests(
        self, command: shell.Command, whole: list[str], folder: str, way: Way, verdict: bool
    ) -> bool:
        """Follows the program that a command starts, and tells whether a runner lies behind it."""
        words = programs.launched(whole)
        own_way = way._replace(is_incomplete=way.is_incomplete or command.branches or command.examined)
        known, invocation = self._test_steps, Invocation.of(folder, whole, own_way)
        launchers = programs.handed_down(whole[: max(0, len(whole) - len(words))])
        launchers = programs.outside_package(launchers) if way.packaged else launchers
        self._way = own_way._replace(launchers=programs.within(way.launchers, launchers))
        if invocation.runner or words[0] in programs.PACKAGE_MANAGERS:
            self.found.invocations.append(invocation)
        if len(self._open) == 1 and invocation.runner and not {"-I", "-E", "-S"} & set(words):
            self.found.named.add(invocation.runner.name)
        self._operands(words, command.inputs, folder)
        await self._step(words, folder, verdict and not command.examined, command.examined)
        return self._test_steps > known

    async def _follow_each(self, texts: Sequence[tuple[str, bool]], folder: str, way: Way) -> None:
        """Follows texts that each get a shell of their own, one after the other. A build lasts, an export does not."""
        outer, values = self._way, self._values
        for text, verdict in texts:
            known, self._way, self._values = self._test_steps, way, values
            await self.follow(text, folder, verdict)
            for command in shell.commands(text) if self._test_steps == known else ():
                if command.words[0] == "cd":
                    way = way._replace(is_incomplete=True)
                    break
                if command.words[0] not in _CHANGE_THE_SHELL:
                    way = _behind(way, folder, command.words, command)
        self._way, self._values = outer, values

    def _locate(self, folder: str, word: str, known: Any) -> str | None:
        """A path that starts at an unknown variable is looked for here, and at the root."""
        word = re.sub(r"^\$[^/]*/", "", word)
        return next((path for path in (_join(folder, word), _join("", word)) if path in known), None)

    def _file(self, folder: str, word: str, module: bool = False) -> str | None:
        stem = word.replace(".", "/")
        names = [word, f"{word}.js", *([f"{stem}.py", f"{stem}/__main__.py", f"src/{stem}.py"] if module else [])]
        return next(filter(None, (self._locate(folder, name, self._tree.files) for name in names)), None)

    def _operands(self, words: list[str], inputs: list[str], folder: str) -> None:
        """Files that say what the right result is."""
        name = programs.program(words[0])
        files = [path for word in words[1:] if (path := self._file(folder, word))]
        if name in ("diff", "cmp", "grep", "cat", "sha256sum", "md5sum"):
            self.found.judges.update(filter(_EXPECTATION.search, files))
        if name in ("diff", "cmp") and len(files) == 1:
            self.found.probable_judges.update(files)
        self.found.probable_judges.update(filter(None, (self._file(folder, word) for word in inputs)))

    async def _step(self, words: list[str], folder: str, verdict: bool, examined: bool) -> None:
        name = programs.program(words[0])
        how, subject = programs.interpreted(words)
        self.found.programs |= {name, *(subject[:1] if how == "module" else [])}
        self._test_steps += not (others.WRITE_XML | others.START_RUNNERS).isdisjoint([name, *subject[:1]])
        if started := programs.runner(words):
            self._runner(started[0], words, folder)
            if how == "file" and subject and (script := self._file(folder, subject[0])):
                self.found.judges.add(script)
        elif name in ("make", "gmake"):
            await self._make(words[1:], folder, verdict)
        elif name in (*programs.PACKAGE_MANAGERS, "turbo", "lerna", "nx") or words[:2] == ["node", "--run"]:
            await self._package_script(words, folder, verdict)
        elif name in ("run-s", "run-p", "npm-run-all"):
            for script in _options(words[1:], set())[1]:
                await self._package_script(["npm", script], folder, verdict)
        elif how == "inline" and name in programs.SHELLS and subject:
            await self.follow(subject[0], folder, verdict)
        elif how in ("file", "module") and subject:
            await self._execute(words, folder, verdict, examined)
        for path in (_join(folder, file) for file in _TASK_FILES.get(name, ())):
            self.found.judges.add(path)
            lines = [(line.lstrip(" \t@-"), False) for line in (await self._tree.text(path)).splitlines()]
            await self._follow_each(lines, folder, Way(guessed=True))

    def _runner(self, runner: Runner, words: Sequence[str], folder: str) -> None:
        self._test_steps += 1
        self.found.runners.append(runner.name)
        self.found.programs.add(runner.name)
        flags = {word.partition("=")[0] for word in words}
        picks = "--test-only" in flags or not flags.isdisjoint(runner.filters)
        self.found.filtered |= picks and runner.reports_filtered_as_skipped
        self.found.probable_judges.update(self._executed)
        loaded = _options(words, set(runner.loading))[0]
        self.found.judges.update(filter(None, (self._file(folder, word, module=True) for word in loaded)))
        if not any("doctest" in word or word in ("related", "--findRelatedTests") for word in words):
            for name in (word.partition("::")[0] for word in words[1:] if _TEST_OPERAND.match(word)):
                path = self._file(folder, name)
                (self.found.judges if path else self.found.absent).add(path or _join(folder, name))

    async def _execute(self, command: list[str], folder: str, verdict: bool, examined: bool) -> None:
        how, words = programs.interpreted(command)
        interpreter, module = programs.program(command[0]), how == "module"
        found, path = self.found, self._file(folder, words[0], module)
        if path is None:
            wanted = _join(folder, words[0])
            if not (module or examined) and re.fullmatch(r"\w[\w./-]*\.\w+", wanted) and _is_check(wanted):
                found.absent.add(wanted)
            return
        real = await self._tree.resolve(path) or path
        text, before = await self._tree.text(real), len(found.runners)
        is_shell = interpreter in programs.SHELLS or path.endswith(".sh") or bool(re.match(r"#!.*sh\b", text))
        if is_shell:
            await self.follow(_OWN_FOLDER.sub(lambda _: posixpath.dirname(path) or ".", text), folder, verdict=False)
        elif MENTION.search(text) or _is_check(path):
            found.probable_judges.update(self._executed)
            for word in re.findall(r"""['"]([\w./-]+)['"]""", text):
                other = self._file(posixpath.dirname(path), word)
                if other and (_is_check(other) or _EXPECTATION.search(other)):
                    found.judges.add(other)
        asserts = re.search(r"\bassert", text) or MENTION.search(text)
        decides = is_shell or asserts or (len(words) == 1 and re.search(r"\b(exit|raise|throw)\b", text))
        if len(found.runners) > before or (_is_check(path) and not examined) or interpreter in ("source", "."):
            found.judges |= {path, real}
        elif (verdict and decides) or _is_check(path):
            found.probable_judges |= {path, real}
        if not examined:
            self._executed.append(real)

    async def _make(self, words: list[str], folder: str, verdict: bool) -> None:
        for change in _options(words, _FOLDER_FLAGS)[0]:
            folder = _join(folder, change)
        given = _options(words, {"-f", "--file", "--makefile"})[0]
        paths = [_join(folder, name) for name in given or makefile.NAMES]
        self.found.judges.update(paths)
        rules, read = makefile.Makefile(), set[str]()
        ahead = [path for path in paths if path in self._tree.files][: None if given else 1]
        while ahead:
            read.add(path := ahead.pop(0))
            text = await self._tree.text(await self._tree.resolve(path) or path)
            for pattern in (_join(folder, name) for name in rules.read(text)):
                self.found.judges.add(pattern)
                ahead += set(fnmatch.filter(self._tree.files, pattern)) - read
        self.found.variables.update(rules.variables)
        self.found.exports |= rules.exports or any("=" in word and word[0] != "-" for word in words)
        rest = _options(words, {"-f", "--file", "--makefile", *_FOLDER_FLAGS})[1]
        rules.variables.update(word.partition("=")[::2] for word in rest if "=" in word)
        goals = [word for word in rest if "=" not in word and not word.isdigit()]
        lines = rules.commands(goals)
        self.found.goals |= {_join(folder, target) for target in rules.made if re.fullmatch(r"[\w-]+", target)}
        if lines is None:
            (self.found.absent if any(map(_is_check, goals)) else self.found.unbuilt).update(read or paths)
        texts = [(line, verdict and at == len(lines or [])) for at, line in enumerate(lines or [], 1)]
        unsure = rules.exports or rules.is_partly_read or any("=" in word for word in rest)
        await self._follow_each(texts, folder, self._way._replace(is_incomplete=self._way.is_incomplete or unsure))

    async def _package_script(self, words: list[str], folder: str, verdict: bool) -> None:
        own = words[: words.index("--")] if "--" in words else words
        passed_on = shlex.join(words[len(own) + 1 :])
        for change in _options(own, _FOLDER_FLAGS)[0]:
            folder = _join(folder, change)
        rest = _options(own[1:], _FOLDER_FLAGS | _SELECTING_FLAGS)[1]
        rest = [word for word in rest if word not in ("run", "run-script", "run-many", "workspaces", "foreach")]
        if not rest:
            return
        name = {"t": "test", "i": "install", "ci": "install"}.get(rest[0], rest[0]) if "run" not in own else rest[0]
        while folder and _join(folder, "package.json") not in self._tree.files and not folder.startswith(("/", "..")):
            folder = posixpath.dirname(folder)
        manifests = [_join(folder, "package.json")]
        if _EVERY_PACKAGE.intersection(word.partition("=")[0] for word in own):
            manifests += fnmatch.filter(self._tree.files, "*/package.json")
        exists = name == "install"
        for manifest in manifests:
            scripts = json_object(await self._tree.text(manifest)).get("scripts")
            scripts = scripts if isinstance(scripts, dict) else {}
            wanted = fnmatch.filter(scripts, name) or [name]
            exists |= wanted[0] in scripts
            texts = []
            for script in (f"pre{name}", *wanted, f"post{name}", *(["prepare"] if name == "install" else [])):
                self.found.scripts.add((manifest, script))
                text = str(scripts.get(script, ""))
                text = f"{text} {passed_on}" if text and passed_on and script in wanted else text
                texts.append((text, verdict and script in wanted))
            way = self._way._replace(packaged=True, is_incomplete=self._way.is_incomplete or len(manifests) > 1)
            await self._follow_each(texts, posixpath.dirname(manifest), way)
        if not exists and words[0] != "npm" and (started := programs.runner(rest)):
            runner, at = started
            arguments_at = words.index(rest[at - 1]) + 1
            self.found.invocations.append(Invocation(folder, tuple(words), runner, arguments_at, self._way))
            self._runner(runner, words, folder)
        elif not exists and (name == "test" or "run" in own):
            (self.found.absent if _is_check(name.replace(":", "-")) else self.found.unbuilt).add(manifests[0])


def _behind(way: Way, folder: str, whole: Sequence[str], command: shell.Command) -> Way:
    """The way of the steps behind one that runs no tests."""
    words = programs.launched(whole)
    role = programs.role(words) if words else "checks"
    if role == "prepares" and not command.examined:
        local = [] if words[0] in _NOT_FROM_NPM or "/" in words[0] else words[:1]
        step = (*whole[: len(whole) - len(words)], *words)
        return way.after(folder, programs.outside_package(step, local) if way.packaged else step)
    return way if role == "checks" else way._replace(is_incomplete=True)


def _behind_subshell(way: Way, inner: Way, folder: str, whole: Sequence[str], command: shell.Command) -> Way:
    """The same for a step in a subshell whose way is `inner`. A build lasts, and an export does not.

    A build that follows one of the subshell's exports cannot be repeated outside it.
    """
    if _changes_the_shell(whole):
        return way
    behind = _behind(way, folder, whole, command)
    return behind if behind == way or inner.exports == way.exports else way._replace(is_incomplete=True)


def _changes_the_shell(whole: Sequence[str]) -> bool:
    return not _CHANGE_THE_SHELL.isdisjoint(programs.launched(whole)[:1])


def _exports(whole: Sequence[str], launched: Sequence[str]) -> bool:
    """Whether a step may change the environment of a runner other than itself."""
    if not launched or launched[0] in _CHANGE_THE_SHELL:
        return True
    return not programs.runner(launched) and any(map(programs.ASSIGNMENT.match, whole[: -len(launched)]))


def _is_check(path: str) -> bool:
    return bool(_CHECK_NAME.search(path)) or is_test_file(path)
