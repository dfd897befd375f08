"""Runs the commands of a writer's README."""

import re
from dataclasses import replace
from textwrap import dedent

from greenline.bus.events.task import Dossier, Outcome
from greenline.features.feature import Feature
from greenline.gate import judge
from greenline.gate.bench import Bench
from greenline.gate.proof import Refused, named
from greenline.gate.protection import require_allowed

README = "README.md"

_SECONDS = 120.0  # a command that serves or waits must not hold the project for long
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*(\w*)[^\n]*\n(.*?)^[ \t]*\1[ \t]*$", re.M | re.S)
_SHELLS = ("sh", "bash", "shell", "zsh", "console")


def command_blocks(text: str) -> list[str]:
    """The shell blocks. Where lines begin with `$ `, the others are output."""
    blocks = []
    for _, language, body in _FENCED.findall(text.replace("\r\n", "\n")):
        code = dedent(body).strip()
        prompted = re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.M)
        if language.lower() in _SHELLS and re.search(r"^\s*[^#\s]", code, re.M):
            blocks.append("\n".join(prompted) or code)
    return blocks


async def readme(bench: Bench, feature: Feature, dossier: Dossier) -> Outcome:
    """Outcomes: pass, with the feature's proof; fail, if the README is at fault; red, if the feature is."""
    base = dossier.base or bench.head
    work = dossier.work or base
    await bench.store.fetch(base, work)
    blocks = command_blocks((await bench.store.git.read(work.commit, README) or b"").decode(errors="replace"))
    if not blocks:
        raise Refused("readme", f"{README} has no command in a ```sh block")
    # `set -e` passes over a failure inside `a && b`, so each block's status is looked at too.
    script = "set -e\n" + "".join(f"{block}\n[ $? = 0 ]\n" for block in blocks)
    limit = min(_SECONDS, bench.settings.command_timeout)
    hurried = replace(bench, override=bench.settings.but(command_timeout=limit))
    result = await hurried.run(work.commit, script, "readme", feature.id)
    if result.exit_code:
        raise Refused("readme", f"a command of {README} fails (exit {result.exit_code})", result)
    if not feature.parts:
        return await judge.verify(bench, feature, dossier)

    changes = await bench.store.changes(base.commit, work.commit)
    await require_allowed(bench.store, base.commit, changes, feature, bench.settings)
    if others := {change.path for change in changes} - {README}:
        raise Refused("scope", f"only {README} may change here, not {named(others)}")
    whole = await judge.probe(bench, feature.but(verification=feature.verification or bench.settings.check), dossier)
    if whole.name != "green":
        return Outcome("red", dossier, "its parts pass, and its own command does not", "command")
    return Outcome("pass", whole.dossier.but(base=base, work=work), "the README's commands run")
