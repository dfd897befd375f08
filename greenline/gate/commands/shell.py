"""Splits shell text into simple commands. It expands nothing, and never fails on text that it cannot follow."""

import re
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r]+|\\\n|\#[^\n]*)
      | (?P<open>[$<>]\(|`)
      | (?P<redirect>\d*(?:<<<|<<-?|[<>]&|&>>?|>>|[<>]))
      | (?P<operator>&&|\|\||\|&|[;&|()\n])
      | (?P<word>(?:'[^']*'|"(?:\\.|\$\([^()]*\)|[^"\\])*"|\\.|\$\{[^}]*\}|\$(?!\()|[^\s;&|()<>`'"\\$])+)""",
    re.X | re.S,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|\$\([^()]*\)|[^"\\])*)"|\\(.)""", re.S)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_HEREDOC = re.compile(r"""<<-?[ \t]*['"]?(\w+)['"]?([^\n]*\n).*?^\t*\1$""", re.S | re.M)
_LITERAL = re.compile(r"""(?:'[^']*'|"[^"$`\\]*"|[\w@%+=:,./^-])+""")
_KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}"}
_PASSES_ON = {"tee", "tail", "head", "cat"}


@dataclass
class Step:
    words: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)  # files given with `<`
    examined: bool = False  # what it prints is kept or looked at, so its exit code is not the verdict
    depth: int = 0  # the subshells around it


def steps(text: str) -> list[Step]:
    found: list[Step] = []
    current, redirect, piped = Step(), "", None
    outer: list[tuple[str, Step]] = []  # each open bracket, and the command that it interrupts

    def begin() -> Step:
        return Step(examined=any(opener != "(" for opener, _ in outer), depth=len(outer))

    for token in _TOKEN.finditer(_HEREDOC.sub(r"\2", text)):
        kind, value = token.lastgroup, token[0]
        closes = bool(outer) and value == ("`" if outer[-1][0] == "`" else ")")
        if kind == "redirect":
            redirect = value
        elif kind == "word":
            found += _substituted(value, len(outer) + 1)
            word = _QUOTED.sub(lambda part: part[part.lastindex or 0], value)
            if redirect == "<":
                current.inputs.append(word)
            elif redirect in (">", ">>"):
                current.examined |= word != "/dev/null"
            elif not redirect and (current.words or word not in _KEYWORDS):
                if piped and not current.words:
                    piped.examined |= word not in _PASSES_ON
                current.words.append(word)
            redirect = ""
        elif closes:
            found.append(current)
            current = outer.pop()[1]
        elif kind == "open" or value == "(":
            outer.append((value, current))
            current, redirect = begin(), ""
        elif kind == "operator":
            found.append(current)
            piped = current if value in ("|", "|&") else None
            current = begin()
    return [step for step in (*found, current, *(step for _, step in outer)) if step.words]


def literal_steps(text: str) -> list[list[str]] | None:
    """The words of each step in `a && b`. None if the shell would do anything else: expand, redirect or branch."""
    found: list[list[str]] = [[]]
    for token in re.findall(r"""&&|(?:'[^']*'|"[^"]*"|[^ \t&])+|&""", text.strip()):
        if token == "&&":
            found.append([])
        elif _LITERAL.fullmatch(token):
            found[-1].append(_QUOTED.sub(lambda part: part[part.lastindex or 0], token))
        else:
            return None
    return found if all(found) else None


def _substituted(word: str, depth: int) -> list[Step]:
    """The commands inside a word's double quotes."""
    quoted = " ".join(part[2] or "" for part in _QUOTED.finditer(word))
    inner = [step for match in _SUBSTITUTION.finditer(quoted) for step in steps(match[1] or match[2] or "")]
    return [Step(step.words, step.inputs, examined=True, depth=depth) for step in inner]
