"""What a simple command really starts, behind launchers such as `env`, `uv run` and `npx`."""

import posixpath
import re
from collections.abc import Collection, Sequence
from typing import Literal

from greenline.gate.known_runners import RUNNERS
from greenline.gate.known_runners.runner import Call, Runner

SHELLS = {"sh", "bash", "dash", "zsh", "source", "."}
PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.S)

_LAUNCHERS = {"env", "exec", "command", "time", "timeout", "nice", "nohup", "cross-env", "xvfb-run", "npx", "uvx"}
_LAUNCHERS |= {"bunx", "c8", "nyc", "xargs"}
_LAUNCHING = {(name, "run") for name in ("uv", "poetry", "pdm", "pipenv", "hatch", "rye", "pixi", "conda")}
_LAUNCHING |= {(name, "exec") for name in ("npm", "pnpm", "yarn", "bundle")}
_LAUNCHING |= {("bun", "x")}
_FIND_IN_NODE_MODULES = {"npx", "bunx", *PACKAGE_MANAGERS}
_FIND_PROGRAMS = {"uvx", *_FIND_IN_NODE_MODULES, *(name for name, _ in _LAUNCHING)}
_LAUNCHERS_FROM_NPM = {"cross-env", "c8", "nyc", "tsx"}
_LAUNCHER_VALUES = {"--with", "--extra", "--group", "--python", "--project", "--package", "--directory", "--from"}
_LAUNCHER_VALUES |= {"--env-file", "-p", "-u", "-n", "-k", "-s"}
_INTERPRETER_VALUES = {"-W", "-X", "-r", "--require", "--import", "--loader", "-o", "-eo", "-euo", "--rcfile"}
_INTERPRETERS = {"python", "node", "tsx", "ts-node", "ruby", "perl", "php", "bats", *SHELLS}
_ONLY_ASKS = {"--version", "--help", "-h", "--no-run", "--list", "-list", "--listTests", "--collect-only", "--co"}
_ONLY_CHECKS = re.compile(
    r"^(ruff|mypy|pyright|flake8|black|isort|biome|prettier|shellcheck|rubocop|phpstan|echo|printf|true|set|grep)\b"
    r"|^(go vet|cargo (clippy|check))|^(\S+ run )?\S*(lint|fmt|format|type-?check)|^(make|yarn|pnpm) \S*lint"
)
_BUILDS = re.compile(r"^(tsc|cmake|maturin|restart)\b|(\b|pre)(build|build_ext|compile|generate|codegen|migrate)\b")


def program(word: str) -> str:
    name = posixpath.basename(word)
    return "python" if re.fullmatch(r"(python|pypy)[\d.]*", name) else name


def launched(words: Sequence[str]) -> list[str]:
    """The command without its assignments and launchers."""
    rest = list(words)
    while rest:
        name = program(rest[0])
        if ASSIGNMENT.match(rest[0]):
            del rest[0]
        elif rest[1:3] == ["-m", "coverage"]:
            del rest[:2]
        elif [name, *rest[1:2]] == ["coverage", "run"]:
            rest[:2] = ["python"]
        elif (name in _LAUNCHERS and rest[1:2] != ["-v"]) or (name, *rest[1:2]) in _LAUNCHING:
            del rest[: 1 if name in _LAUNCHERS else 2]
            while rest and re.match(r"-(?!m$)|\d", rest[0]):
                del rest[: 2 if rest[0] in _LAUNCHER_VALUES else 1]
            if rest[:1] == ["-m"]:
                rest.insert(0, "python")
        else:
            break
    return rest


def outside_package(words: Sequence[str], local: Collection[str] = ()) -> tuple[str, ...]:
    """Return words of a package's script as they must be elsewhere. `local` names programs in node_modules.

    The first such program needs `npx`, unless a launcher ahead of it finds programs itself.
    """
    for at, word in enumerate(words):
        if program(word) in _FIND_PROGRAMS:
            break
        if word in local or word in _LAUNCHERS_FROM_NPM:
            return (*words[:at], "npx", *words[at:])
    return tuple(words)


def handed_down(launchers: Sequence[str]) -> tuple[str, ...]:
    """Return the launchers that also shape what their program starts. A last `npx` only finds that program."""
    for at in reversed(range(len(launchers))):
        if program(launchers[at]) in _FIND_IN_NODE_MODULES:
            return tuple(launchers[:at])
        if program(launchers[at]) in _LAUNCHERS:
            break
    return tuple(launchers)


def within(launchers: Sequence[str], words: Sequence[str]) -> tuple[str, ...]:
    """Return the words behind the launchers. Only the shell reads assignments, so behind a program they need `env`."""
    needs_env = words and ASSIGNMENT.match(words[0]) and not all(map(ASSIGNMENT.match, launchers))
    return (*launchers, *(["env"] if needs_env else []), *words)


def interpreted(words: Sequence[str]) -> tuple[str, list[str]]:
    """How an interpreter is used (`file`, `module`, `inline`, or nothing), and the words from its subject on."""
    if program(words[0]) not in _INTERPRETERS:
        return ("file" if "/" in words[0] else ""), list(words)
    inline = r"-\w*c" if program(words[0]) in (*SHELLS, "python") else r"-[ep]|--eval|--print"
    at = 1
    while at < len(words) and words[at].startswith("-"):
        if words[at] == "-m" or re.fullmatch(inline, words[at]):
            return "module" if words[at] == "-m" else "inline", list(words[at + 1 :])
        at += 2 if words[at] in _INTERPRETER_VALUES else 1
    return "file", list(words[at:])


def runner(words: Sequence[str]) -> tuple[Runner, int] | None:
    """The known test runner that a launched command starts, and where that runner's own arguments begin."""
    how, subject = interpreted(words)
    if _ONLY_ASKS.intersection(words) or how == "inline":
        return None
    name = re.sub(r"\.([cm]?js|phar)$", "", program(subject[0])) if subject else ""
    call = Call(words, name, len(words) - len(subject) + 1, how == "module")
    return next(((known, at) for known in RUNNERS.values() if (at := known.arguments_at(call))), None)


def role(words: Sequence[str]) -> Literal["prepares", "checks", "unknown"]:
    """What a launched command that leads to no runner means for the tests that come after it."""
    how, subject = interpreted(words)
    named = " ".join([program(subject[0]), *subject[1:3]]) if subject and how != "inline" else ""
    if words[0] in ("export", "unset", "source", "."):
        return "prepares"
    if "--noEmit" in words or _ONLY_CHECKS.search(named):
        return "checks"
    return "prepares" if _BUILDS.search(named) else "unknown"
