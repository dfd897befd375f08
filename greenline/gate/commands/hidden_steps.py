"""Finds the steps of a command that judge the code, and whose failure the command does not pass on."""

import re

from greenline.gate.commands import programs, shell

_PREPARES = {"cd", "export", "unset", "source", ".", "echo", "printf", "set", "true", ":", "sleep", "rm", "mkdir"}
_JUDGING_WORD = re.compile(r"(?<![a-z])(tests?|check|verify|lint|diff|cmp)(?![a-z])")


def hidden_steps(command: str) -> list[str]:
    """In `lint; test` and in `(lint || true) && test`, it is `lint`."""
    steps = shell.commands(command)
    handles_codes = "$?" in command or any(re.match(r"set .*(-\w*e|errexit)", " ".join(s.words)) for s in steps)
    hidden = []
    for link in shell.chain(command):
        inside = [step.words for step in steps if link.start <= step.start < link.end]
        if not inside or any(words[0] in ("exit", "return") for words in inside):
            continue
        is_excused = "||" in link.text and inside[-1][0] in ("true", ":", "echo")
        if is_excused or not (link.decides or handles_codes):
            hidden += [" ".join(words) for words in inside if _judges(programs.launched(words))]
    return hidden


def _judges(words: list[str]) -> bool:
    if not words or words[0] in _PREPARES:
        return False
    return bool(programs.runner(words) or programs.role(words) == "checks" or _JUDGING_WORD.search(" ".join(words[:3])))
