"""A command for tests that came without one. It starts the runner as the project's own commands do."""

import fnmatch
import posixpath
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from greenline.gate.commands import makefile, programs, shell
from greenline.gate.commands.trace import json_object
from greenline.git.tree import Tree

_PYTHON = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_GO_TEST = re.compile(r"^func (?!TestMain\b)((?:Test|Example|Fuzz)\w*)\(", re.M)
_PREPARES = ("export", "source", ".")
# Flags that pick tests, or that judge a whole run, each with whether its value is a word of its own.
_LEFT_OUT = dict.fromkeys(("-k", "-run", "-t", "--grep", "-g", "--testNamePattern", "--test-name-pattern"), True)
_LEFT_OUT |= dict.fromkeys(("--cov-fail-under", "--cov-report", "--cov-config", "-coverprofile"), True)
_LEFT_OUT |= dict.fromkeys(("--cov", "--cov-branch", "--coverage", "--recursive"), False)
_CARGO_TARGETS = {"--test": True, "--bin": True, "-p": True, "--package": True}
_CARGO_TARGETS |= dict.fromkeys(("--lib", "--tests", "--doc", "--bins", "--all-targets", "--workspace", "--all"), False)
_TAKES_A_PATH = re.compile(
    r"-[cpr]|--(config[\w-]*|require|import|loader|file|root[dD]ir|root|dir|ignore[\w-]*|exclude|deselect|confcutdir"
    r"|setup\w*|env-file|project|directory|manifest-path|settings|reporter|test-reporter)"
)
_DEEPEST = 4


class _Start(NamedTuple):
    """How a command of the project starts a runner, without the tests that it names."""

    runner: str
    folder: str
    text: str


def joined(commands: Iterable[str | None]) -> str:
    """One command that passes if all do."""
    distinct = list(dict.fromkeys(filter(None, commands)))
    if len(distinct) == 1:
        return distinct[0]
    return " && ".join(f"( {each}\n)" if re.search(r"[#\n]", each) else f"( {each} )" for each in distinct)


async def command_for(tree: Tree, test_files: Sequence[str], usual: Iterable[str | None] = ()) -> str:
    """Runs just these tests, with the launcher and flags of the `usual` commands. Empty if no runner is known."""
    commands = dict.fromkeys(filter(None, usual)) if test_files else ()
    starts = [start for command in commands for start in await _starts(tree, command, "", _DEEPEST)]
    groups: dict[str, list[str]] = {}
    for path in sorted(test_files):
        for start, operand in await _ways(tree, path, starts, test_files):
            groups.setdefault(start, []).append(operand)
    return joined(f"{start} {shlex.join(dict.fromkeys(filter(None, rest)))}".strip() for start, rest in groups.items())


async def starts_as_usual(tree: Tree, command: str, usual: Iterable[str | None]) -> bool:
    """Whether each runner in a derived command is started as one of the `usual` commands does it, and not guessed."""
    known = {start.runner for each in filter(None, usual) for start in await _starts(tree, each, "", _DEEPEST)}
    needed = {start.runner for start in await _starts(tree, command, "", _DEEPEST)}
    return bool(needed) and needed <= known


async def _ways(tree: Tree, path: str, starts: Sequence[_Start], together: Sequence[str]) -> list[tuple[str, str]]:
    """Each start of a command, with the word that names the file to it."""
    text = await tree.text(path)
    near = [start for start in starts if path.startswith(f"{start.folder}/") or not start.folder]

    def usual(*runners: str, folder: str | None = None) -> _Start | None:
        fitting = (s for runner in runners for s in near if s.runner == runner and folder in (None, s.folder))
        return next(fitting, None)

    def naming_the_file(start: _Start) -> list[tuple[str, str]]:
        operand = posixpath.relpath(path, start.folder or ".")
        as_module = start.runner == "unittest" and "unittest" not in start.text
        return [(_inside(start.folder, start.text), operand[:-3].replace("/", ".") if as_module else operand)]

    if _PYTHON.search(path) and "def test" in text:
        only_cases = "TestCase" in text and not re.search(r"pytest|^(async )?def test", text, re.M)
        if start := usual("pytest", "unittest") if only_cases else usual("pytest"):
            return naming_the_file(start)
        if "django" in text and "pytest" not in text and "manage.py" in tree.files:
            return naming_the_file(_Start("unittest", "", "python manage.py test"))
        python = "uv run python" if "uv.lock" in tree.files else "python" if shutil.which("python") else "python3"
        return [(f"{python} -m {'unittest' if only_cases else 'pytest -q'}", path)]
    if path.endswith("_test.go") and _GO_TEST.search(text):
        beside = [each for each in sorted(together) if posixpath.dirname(each) == posixpath.dirname(path)]
        names = [name for each in beside for name in _GO_TEST.findall(await tree.text(each))]
        root = _nearest(tree, path, "go.mod")
        package, start = posixpath.relpath(posixpath.dirname(path) or ".", root or "."), usual("go", folder=root)
        command = f"{start.text if start else 'go test'} -run '^({'|'.join(names)})$'"
        return [(_inside(root, command), "." if package == "." else f"./{package}")]
    if path.endswith(".rs"):
        root = _nearest(tree, path, "Cargo.toml")
        cargo = _inside(root, start.text if (start := usual("cargo", folder=root) or usual("cargo")) else "cargo test")
        if target := re.fullmatch(r"tests/([^/]+?)(\.rs|/main\.rs)", posixpath.relpath(path, root or ".")):
            return [(cargo, f"--test={target[1]}")]
        in_library = posixpath.join(root, "src/lib.rs") in tree.files and not re.search(
            r"(^|/)(tests|bin|main)\b", path
        )
        ways = [(cargo, "--lib" if in_library else "--tests")] if "test]" in text else []
        return ways + ([(f"{cargo} --doc", "")] if in_library and re.search(r"//[/!] *```", text) else [])
    if _JAVASCRIPT.search(path) and re.search(r"\b(test|it)(\.\w+)? ?\(", text):
        if "node:test" in text:
            return naming_the_file(usual("node") or _Start("node", "", "node --test"))
        if start := usual("vitest", "jest", "mocha"):
            return naming_the_file(start)
        for root in _folders(path):
            manifest = await tree.text(posixpath.join(root, "package.json"))
            for runner, plain in (("vitest", "npx vitest run"), ("jest", "npx jest"), ("mocha", "npx mocha")):
                if f'"{runner}"' in manifest:
                    scripted = (s for s in await _starts(tree, "npm test", root, _DEEPEST) if s.runner == runner)
                    return naming_the_file(next(scripted, _Start(runner, root, plain)))
    return []


async def _starts(tree: Tree, command: str, folder: str, depth: int, packaged: bool = False) -> list[_Start]:
    """Follows package scripts and make. In a package's script, `npx` finds what npm would."""
    found, prepared = [], ""
    for step in shell.commands(command) if depth else ():
        words = programs.launched(step.words)
        if step.words[0] in _PREPARES:
            prepared += f"{_quoted(step.words)} && "
        elif words[:1] == ["cd"]:
            folder = posixpath.normpath(posixpath.join(folder, words[-1])).removeprefix(".")
        elif words and (runner := programs.runner(words)):
            launcher = step.words[: max(0, len(step.words) - len(words))]
            launcher += ["npx"] if packaged and words[0] == runner != "node" and "npx" not in launcher else []
            rest = _without_tests(tree, folder, runner, step.words[len(step.words) - len(words) :])
            found.append(_Start(runner, folder, prepared + _quoted([*launcher, *rest])))
        elif words:
            for text in await _behind(tree, words, folder):
                inner = await _starts(tree, text, folder, depth - 1, words[0] in programs.PACKAGE_MANAGERS)
                ahead = _quoted(step.words[: len(step.words) - len(words)])
                found += [s._replace(text=f"{prepared}{ahead} {s.text}".strip()) for s in inner]
    return [start for start in found if "$(" not in start.text]


async def _behind(tree: Tree, words: Sequence[str], folder: str) -> list[str]:
    """The shell texts that a step runs."""
    operands = [word for word in words[1:] if word[:1] != "-" and "=" not in word and word != "run"]
    if words[0] in programs.PACKAGE_MANAGERS and operands:
        scripts = json_object(await tree.text(posixpath.join(folder, "package.json"))).get("scripts")
        return [str(scripts.get(operands[0], ""))] if isinstance(scripts, dict) else []
    if words[0] == "make" and not {"-C", "-f"} & set(words):
        rules = makefile.Makefile()
        rules.read(await tree.text(posixpath.join(folder, "Makefile")))
        return rules.commands(operands) or []
    return []


def _without_tests(tree: Tree, folder: str, runner: str, words: Sequence[str]) -> list[str]:
    if runner == "unittest":  # what follows `discover` or `test` only says where the tests are
        end = next(at for at, word in enumerate(words) if word in ("unittest", "test"))
        return [*words[: end + 1], *(word for word in words[end + 1 :] if word.startswith("--settings="))]
    left_out, kept, skip = _LEFT_OUT | (_CARGO_TARGETS if runner == "cargo" else {}), [words[0]], False
    for last, word in pairwise(words):
        if runner == "cargo" and word == "--":
            break
        if skip or word.partition("=")[0] in left_out:
            skip = not skip and left_out.get(word, False)
        elif (
            word[0:1] == "-"
            or _TAKES_A_PATH.fullmatch(last)
            or programs.program(word).startswith(runner)
            or not _names_tests(tree, folder, word)
        ):
            kept.append(word)
    if runner == "cargo":  # a word straight after `test` picks tests by name
        kept = [word for last, word in zip(["", *kept], kept, strict=False) if last != "test" or word[:1] == "-"]
    return [*kept, "run"] if runner == "vitest" and not {"run", "--run"} & set(kept) else kept


def _names_tests(tree: Tree, folder: str, word: str) -> bool:
    if word == "test" and any(posixpath.join(folder, name) in tree.files for name in ("go.mod", "Cargo.toml")):
        return False
    path = posixpath.normpath(posixpath.join(folder, word.partition("::")[0].removesuffix("...")))
    is_file = path in tree.files or bool(re.search(r"\.(py|[cm]?[jt]sx?)$", path))
    return (
        is_file or path in tree.folders or path == "." or word in ("$@", "$*") or bool(fnmatch.filter(tree.files, path))
    )


def _quoted(words: Iterable[str]) -> str:
    """A variable stays one, and an assignment too."""

    def quote(word: str) -> str:
        name, value = (f"{given[1]}=", given[2]) if (given := programs.ASSIGNMENT.match(word)) else ("", word)
        return name + (f'"{value}"' if "$" in value and not re.search(r'["`\\]', value) else shlex.quote(value))

    return " ".join(map(quote, words))


def _folders(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


def _nearest(tree: Tree, path: str, manifest: str) -> str:
    return next((folder for folder in _folders(path) if posixpath.join(folder, manifest) in tree.files), "")


def _inside(folder: str, command: str) -> str:
    return f"cd {shlex.quote(folder)} && {command}" if folder else command
