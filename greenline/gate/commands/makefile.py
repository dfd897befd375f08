"""As much of a make file as shows which commands a goal runs."""

import re
from collections import defaultdict
from collections.abc import Sequence

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make looks for them

_ASSIGNMENT = re.compile(r"(?:export\s+|override\s+)*([\w.-]+)\s*([:?+!]*)=\s*(.*)")
_INCLUDE = re.compile(r"[-s]?include\s+(.*)")
_RULE = re.compile(r"([^:#=]+)::?([^;#]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$\$|\$[({]([\w.-]+)[)}]")
_FUNCTION = re.compile(r"\$\((?:wildcard|abspath|realpath)\s+([^()]*)\)")
_NESTING = 8
_LONGEST = 20_000


def only_gains_rules(before: str, after: str) -> bool:
    """Whether rules for new targets were appended, and nothing else."""
    old = set(re.findall(r"[\w./%-]+", before))
    added = after.removeprefix(before.rstrip()).replace("\\\n", " ").lstrip("\n")
    heads = [line for line in added.splitlines() if line.strip() and not line.startswith(("\t", "#", ".PHONY:"))]
    rules = [re.fullmatch(r"([\w-]+) *:[^=$]*", line) for line in heads]
    appended = after.startswith(before.rstrip()) and not re.match(r"(\s*(#|\.PHONY).*\n)*\s*?\t", added)
    return appended and all(rule and rule[1] not in old for rule in rules)


class Makefile:
    def __init__(self) -> None:
        self.variables = {"MAKE": "make", "CURDIR": ".", "PWD": "."}
        self.made: set[str] = set()  # targets on the way that make skips if a file has their name
        self.exports = False
        self.is_partly_read = False  # it has conditions, or commands that set variables
        self._needs: dict[str, list[str]] = defaultdict(list)
        self._recipes: dict[str, list[str]] = defaultdict(list)

    def read(self, text: str) -> list[str]:
        """Takes in one file, and returns the names or globs that it includes."""
        self.exports |= bool(re.search(r"^\s*(export\b|\.EXPORT_ALL)", text, re.M))
        self.is_partly_read |= bool(re.search(r"^ *(ifn?(eq|def)|define|\.ONESHELL)\b|\$\(shell|!=", text, re.M))
        included, targets = list[str](), list[str]()
        for line in text.replace("\\\n", " ").splitlines():
            if line.startswith("\t"):
                for target in targets:
                    self._recipes[target].append(line)
            elif match := _INCLUDE.match(line.strip()):
                included += self._expand(match[1]).split()
            elif match := _ASSIGNMENT.match(line.strip()):
                name, how, value = match.groups()
                if how != "?" or name not in self.variables:
                    self.variables[name] = f"{self.variables.get(name, '')} {value}" if how == "+" else value
            elif match := _RULE.match(line):
                targets = self._expand(match[1]).split()
                for target in targets:
                    self._needs[target] += self._expand(match[2]).split()
                    self._recipes[target] += filter(None, [match[3]])
        return included

    def commands(self, goals: Sequence[str]) -> list[str] | None:
        """The recipes' lines in the order in which they run. None if a goal has no rule."""
        first = self.variables.get(".DEFAULT_GOAL") or next((t for t in self._needs if t[0] not in ".%"), "")
        goals = goals or [first.strip()]
        if not all(goal in self._needs or self._pattern(goal) for goal in goals):
            return None
        lines, seen = list[str](), set[str]()
        ahead = [(goal, False) for goal in reversed(goals)]
        while ahead:
            target, ready = ahead.pop()
            rule = target if target in self._needs else self._pattern(target)
            if ready:
                lines += [self._expand(line).lstrip("@-+ \t").replace("$$", "$") for line in self._recipes[rule]]
            elif rule and target not in seen:
                seen.add(target)
                ahead += [(target, True), *((need, False) for need in reversed(self._needs[rule]))]
        self.made |= seen - set(self._needs.get(".PHONY", ()))
        return lines

    def _pattern(self, target: str) -> str:
        for rule in self._needs:
            start, mark, end = rule.partition("%")
            if mark and target.startswith(start) and target.endswith(end):
                return rule
        return ""

    def _expand(self, text: str) -> str:
        for _ in range(_NESTING):
            text = _REFERENCE.sub(lambda m: self.variables.get(m[1], "") if m[1] else m[0], text)[:_LONGEST]
        return _FUNCTION.sub(r"\1", text)
