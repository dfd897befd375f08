"""Tells a shell command from prose. It judges the text alone, so every machine gives the same answer."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise


class Trust(IntEnum):
    """How far a field's name says that it holds a command."""

    PROSE = 0  # `acceptance`: only a well-known program or a script counts
    EITHER = 1  # `verification`
    COMMAND = 2  # `verify_cmd`


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PROGRAMS = _words(
    """[ [[ : Rscript ant awk bash bats bazel behave biome black bun bundle bunx cabal cargo cat cd clang cmake cmp
    composer coverage cp ctest curl cypress dart deno diff docker dotnet echo egrep elixir env eslint eval exec exit
    export false find flake8 flutter g++ gcc ginkgo git go golangci-lint gradle grep hatch head helm java javac jest jq
    julia just kubectl ls lua make meson mix mkdir mocha mvn mypy ninja node nox npm npx pdm perl php phpunit pip pipenv
    pixi playwright pnpm poetry prettier printf psql pwsh py pylint pyright pytest python rails rake rg rm rspec ruby
    ruff sbt sed set sh shellcheck sleep sort source sqlite3 stat swift tail terraform test timeout touch tox true
    ts-node tsc tsx uv uvx vitest wc wget xargs xcodebuild yarn zig zsh"""
)
_SUBCOMMANDS = _words("run test check verify build lint exec")
_LEADING = _words("! if then elif else while until do time")
_BLOCKS = _words("for case select function fi done esac")
_SEARCHES = _words("grep egrep rg")
_VERDICTS = _words(
    """should must passes succeeds fails exits works exists completes compiles successfully correctly cleanly manually
    pasa debe devuelve passe doit besteht muss"""
)
# These may as well name a folder or a target, so they count only with an object.
_VERBS = _words(
    """returns shows prints outputs displays reports contains builds runs loads renders responds produces emits matches
    covers confirms verifies"""
)
_LAST_WORDS = _words("pass passed passing green succeed present")
_GRAMMAR = _words(
    """the an and or then that this is are was be been has have can cannot will does not no with without in into on at
    to for of from by via when after before if it its they their there sure each every still"""
)
_OPENERS = _words(
    """manual manually visual visually review inspect inspection verify confirm ensure see look open click visit try
    run user users unit integration e2e smoke browser ui qa human tests all it works yes no ok done pending unknown
    later passes passed automated screenshot"""
)

_MASKED = re.compile(
    r"""\\\n|(?<!\S)\#.*|(\\.|'[^']*'|"(?:[^"\\]|\\[\s\S])*+"|`[^`]*`|\$?\(\([^()]*\)\)|\$\{[^{}]*\})"""
)
_SEPARATOR = re.compile(r"&&|\|\|?|;|\n|(?<![<>])&(?!>)|[$<]?\(|\)|(?<!\S)[{}](?!\S)")
_SHELL_SYNTAX = re.compile(r"&&|\||\$[({\w]|\d?>[&>]?\s*[/&\w]|<")
_NEVER_SHELL = re.compile(r"""['"`。、，：；（→⇒—]|\s[-=]>\s|<[\w-]+>|[\w/.]\s\(\w|^\s*(?:[-*•]|\d+[.)])\s""")
# A program with only options and paths. Most commands are, and a long list is read sooner for it.
_USUAL = re.compile(r"(\w+)(?: (?:--?\w[\w=-]*+|[\w.-]++/[\w./:-]*+(?<=[\w/])))++", re.ASCII)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_PLAIN = re.compile(r"[^\W\d_]+")
_PUNCTUATED = re.compile(r"[^\W_]{2}[.,!?]$")
_SCRIPT = re.compile(r"(?:\.{1,2}/|/|~/|\$)\S+|[\w.-]+(?:/[\w.-]+)+|[\w./-]+\.(?:sh|bash|py|js|mjs|rb|pl)", re.ASCII)
_NO_PROGRAM = re.compile(r"(?<!\w)test_\w+\.py|::|[._](?:test|spec)\.\w+$|\.(?:md|ya?ml|json|toml|txt|html|[jt]sx|ts)$")
_QUOTED = re.compile(r"```(?:\w*\n)?(.+?)```|`([^`]+)`|\$ (.+)", re.DOTALL)
_NEEDS_LINES = re.compile(r"<<|[\\|&{(]$|^\s*(?:if|for|while|case|until)\b", re.MULTILINE)


@lru_cache(maxsize=1024)
def command_in(text: str, trust: Trust) -> str | None:
    """The command, if that is all that the text is. Backticks or a `$ ` vouch for it, unless prose is expected."""
    text = plain_spaces(text).strip()
    if (quoted := _QUOTED.fullmatch(text)) and "```" not in (quoted[1] or ""):
        text = _script(quoted[1]) if quoted[1] else (quoted[2] or quoted[3]).strip()
        if trust > Trust.PROSE:
            return text or None
    return text if _is_command(text, trust) else None


def all_of(commands: Sequence[str]) -> str | None:
    """One command that passes only if each does, each from the repository's root."""
    unique = list(dict.fromkeys(commands))
    if len(unique) == 1:
        return unique[0]
    return " && ".join(_grouped(command, r"\|\||[;&]|\b(?:cd|exit|export)\b", "({})") for command in unique) or None


def plain_spaces(command: str) -> str:
    """A command copied from a web page has no-break spaces, at which no shell splits. Quoted ones may be meant."""
    if "\xa0" not in command:
        return command
    return re.sub("""('[^']*'|"[^"]*")|\xa0""", lambda found: found[1] or " ", command)


def unquoted(command: str) -> str:
    """The command without comments or a here-document, and with `$_` for each quoted part."""
    before, here, _ = _MASKED.sub(lambda found: "$_" if found[1] else " ", command).partition("<<")
    return before + here


def _grouped(command: str, loose: str, form: str) -> str:
    if "\n" in command or re.search(r"\s#", command):
        return form.replace("; ", "").format(command + "\n")
    return form.format(command.rstrip(";")) if re.search(loose, unquoted(command).replace("&&", "")) else command


def _script(block: str) -> str:
    """A fenced block as one command. A shell would report only its last line's failure."""
    lines = [line.strip() for line in block.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    lines = [line[2:] for line in lines if line.startswith("$ ")] or lines
    if len(lines) > 1 and (_NEEDS_LINES.search(block) or any(re.search("['\"]", unquoted(line)) for line in lines)):
        return "set -e\n" + re.sub(r"(?m)^\$ ", "", block.strip())
    return lines[0] if len(lines) == 1 else " && ".join(_grouped(line, r"\|\||;", "{{ {}; }}") for line in lines)


def _is_command(text: str, trust: Trust) -> bool:
    if (usual := _USUAL.fullmatch(text)) and usual[1] in _PROGRAMS:
        return True
    bare = unquoted(text)
    steps = [words for part in _SEPARATOR.split(bare) if (words := _from_program(part.split()))]
    if not steps:
        return False
    if steps[0][0] in _BLOCKS or re.match(r"(?:if|while|until)\s", bare):
        return bool(re.search(r"[;\n]\s*(?:fi|done|esac|\})(?!\w)", bare))
    if _NEVER_SHELL.search(re.sub(r"\b(?:then|do|else|if|time)\s+\(", "(", bare)):
        return False
    shell = bool(_SHELL_SYNTAX.search(bare.replace("$_", "")))
    return _starts_a_command(steps[0], shell, trust) and not any(_is_sentence(words, shell) for words in steps)


def _from_program(words: list[str]) -> list[str]:
    for at, word in enumerate(words):
        if word not in _LEADING and not _ASSIGNMENT.match(word):
            return words[at:]
    return []


def _starts_a_command(words: list[str], shell: bool, trust: Trust) -> bool:
    program, rest = words[0], words[1:]
    if program in _PROGRAMS or re.fullmatch(r"python[\d.]+|\.", program):
        return bool(rest) or trust > Trust.PROSE or program in ("pytest", "tox", "make")
    if _SCRIPT.fullmatch(program):
        if program == "$_":  # a quoted path, or a quoted sentence
            return trust > Trust.PROSE and (shell or any(word.startswith("-") for word in rest))
        if trust > Trust.PROSE:
            return program.startswith("./") or not _NO_PROGRAM.search(program)
        # Criteria often start with a file's name: "scripts/build.sh updated for arm".
        worded = bool(rest) and bool(_PLAIN.fullmatch(rest[0])) and rest[0] not in _SUBCOMMANDS and not shell
        return not worded and (program.startswith("./") or program.endswith(".sh"))
    if trust == Trust.PROSE or not re.fullmatch(r"[A-Za-z_][\w.+-]*", program, re.ASCII):
        return False
    if program.lower() in _OPENERS or program.lower() in _GRAMMAR:
        return program.islower() and bool(rest) and rest[0].startswith("-")
    if not program.islower():
        return bool(rest) and bool(re.match(r"--?\w", rest[0]))
    plain = all(_PLAIN.fullmatch(word) or word.isdigit() for word in rest)
    return shell or trust == Trust.COMMAND or not plain or len(rest) < 2 or rest[0] in _SUBCOMMANDS


def _is_sentence(words: list[str], shell: bool) -> bool:
    """Whether one step of a command line reads as words, as in `pytest tests/ passes with 0 failures`."""
    program = words[0]
    if program in ("echo", "printf") or program in _BLOCKS:
        return False
    if program.istitle() and program.isalpha() and program not in _PROGRAMS and words[1:] and words[1].isalpha():
        return True
    free = _operands(words)
    module = words[1:2] == ["-m"] and words[2:3] not in (["pytest"], ["unittest"])
    scripted = module or (program not in ("pytest", "go", "cargo") and any(map(_SCRIPT.fullmatch, words[:2])))
    if scripted and shell:  # a script's arguments may be any words
        return False
    if _PUNCTUATED.search(words[-1]) or any(word in _VERDICTS or _PUNCTUATED.search(word) for word in free):
        return True
    if any(verb in _VERBS and verb in free and not re.match(r"-|\S*/", word) for verb, word in pairwise(words)):
        return True
    grammar = [word for word in free if word in _GRAMMAR]
    if scripted:
        return len(grammar) > 1 or "and" in grammar or any(word in _LAST_WORDS for word in free[1:][-1:])
    if len(words) > 2 and free and words[-1] == free[-1] in _LAST_WORDS:
        return True
    return len(grammar) > shell or any(map(_is_east_asian, free))


def _operands(words: list[str]) -> list[str]:
    """The words that may be a sentence's: not a search's pattern, nor what may be an option's value."""
    if words[0] in _SEARCHES:
        return [word for word in words[1:] if not word.startswith("-")][1:]
    return [
        word
        for at, (before, word) in enumerate(pairwise(words), 2)
        if not before.startswith(("-", "=", "!=", ">", "<"))
        or before in ("-q", "-v", "--quiet", "--verbose")
        or (words[at:] and (word in _VERDICTS or word in _VERBS))
    ]


def _is_east_asian(word: str) -> bool:
    return not re.search("[./]", word) and any("\u3040" <= letter <= "\ud7af" for letter in word)
