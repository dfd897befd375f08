"""What the gate cannot judge alone, and how that ends a step: the work lands, goes back once, or waits for a person."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.features.proof import Proof
from greenline.gate.protection.leaks import without_keys
from greenline.git.store import Store
from greenline.sandbox.process import clip
from greenline.settings import Settings

_MOST_LINES = 40
_SHOWN_CHARACTERS = 60_000
_IN_A_SUMMARY = 3
_PLACES = re.compile(rb"^@@ .*\n|^index .*\n(?=--- )", re.M)


class Doubt(NamedTuple):
    reason: Literal["protected", "old-tests", "kind", "not-red", "unshown", "conflict", "secret"]
    line: str  # for `review`
    cure: str = ""  # what the developer can do; with none, the developer is not asked
    shown: str = ""  # what a person must see to judge it
    output: str = ""  # of the run behind it


@dataclass
class Findings:
    doubts: list[Doubt] = field(default_factory=list)
    review: list[str] = field(default_factory=list)

    @property
    def lines(self) -> tuple[str, ...]:
        lines = list(dict.fromkeys([*(doubt.line for doubt in self.doubts), *self.review]))
        if len(rest := lines[_MOST_LINES:]) > 1:
            files = ", ".join(dict.fromkeys(re.split(r"[: ]", line)[0] for line in rest))
            lines[_MOST_LINES:] = [f"and {len(rest)} more, in {files}"]
        return tuple(_printable(" ".join(line.split())) for line in lines)

    @property
    def feedback(self) -> str:
        """For the developer."""
        cures: dict[str, list[str]] = {}
        for doubt in (doubt for doubt in self.doubts if doubt.cure):
            cures.setdefault(doubt.cure, []).append(f"{doubt.line}\n{doubt.output}".strip())
        return _printable("\n\n".join("\n".join([*lines[:_MOST_LINES], cure]) for cure, lines in cures.items()))


async def decide(store: Store, settings: Settings, dossier: Dossier, findings: Findings, proof: Proof) -> Outcome:
    """For work on which every command holds. Outcomes: pass; fail, to tell the developer once; waits."""
    dossier = dossier.but(review=findings.lines, proof=proof, needs=None, shown=None, doubt=None)
    if not (doubts := findings.doubts):
        return Outcome("pass", dossier, "verified")
    digest = await _digest(store, dossier, findings)
    if dossier.approved == digest:
        return Outcome("pass", dossier.but(proof=proof.but(approved=True)), "verified, as a person allowed")
    untold = {doubt.reason for doubt in doubts if doubt.cure}.difference(dossier.told)
    tells = bool(untold) and dossier.attempt <= settings.max_fixes
    if settings.review_later and not tells:
        return Outcome("pass", dossier, "verified, and left for review")

    shown = "\n\n".join(dict.fromkeys(doubt.shown or doubt.line for doubt in doubts))
    blob = store.blobs.put(_printable(clip(without_keys(shown), _SHOWN_CHARACTERS)).encode())
    dossier = dossier.but(proof=None, suite=None, needs="approval", shown=blob, doubt=digest)
    more = f"; and {len(doubts) - _IN_A_SUMMARY} more" if len(doubts) > _IN_A_SUMMARY else ""
    summary = "; ".join(findings.lines[: min(len(doubts), _IN_A_SUMMARY)]) + more
    if not tells:
        return Outcome("waits", dossier, summary, doubts[0].reason)
    feedback = f"{findings.feedback}\n\nIf the work is right as it is, change nothing, and a person will judge it."
    told = tuple(sorted({*dossier.told, *untold}))
    return Outcome("fail", dossier.but(feedback=feedback, told=told), summary, doubts[0].reason)


async def _digest(store: Store, dossier: Dossier, findings: Findings) -> str:
    """Of the whole diff and the sorts of doubt. It stays the same when other work only moves the lines."""
    assert dossier.base and dossier.work
    diff = await store.git.run("diff-tree", "-p", "-U1", "--full-index", dossier.base.commit, dossier.work.commit)
    reasons = " ".join(sorted({doubt.reason for doubt in findings.doubts}))
    return hashlib.sha256(reasons.encode() + _PLACES.sub(b"", diff.stdout)).hexdigest()


def _printable(text: str) -> str:
    """Files need not be UTF-8, and the log must be."""
    return text.encode(errors="replace").decode()
