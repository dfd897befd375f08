"""Pushes a batch's result, and opens or updates its pull request."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from greenline.bus.view import BatchView
from greenline.features.feature import Feature
from greenline.forge.branch import RequestBranch
from greenline.forge.description import described, peoples_words, title_for
from greenline.forge.protocol import BODY_CHARACTERS, PullRequest
from greenline.forge.remote import GitRemote
from greenline.forge.rest import ForgeRefused
from greenline.forge.voice import Voice
from greenline.secrets.mask import mask

_SHOWN_CHARACTERS = 20_000
_MARKERS_CHARACTERS = 1000
_HOW_TO_STEER = (
    "People with write access can review this, or write `/greenline revise ID TEXT`, `retry ID TEXT`, "
    "`approve ID`, `reject ID TEXT` or `drop ID`. Each change goes through the gate."
)


class Publisher(NamedTuple):
    remote: GitRemote
    branch: RequestBranch
    voice: Voice

    def publish(self, view: BatchView, tip: str, to_approve: Mapping[str, str]) -> PullRequest | None:
        """`to_approve` holds, by feature, the text that a person must judge."""
        remote, branch, forge = self.remote, self.branch, self.remote.forge
        waits = bool(view.approvals or any(feature.needs for feature in view.features.values()))
        built = branch.offered(tip).features()
        held = [feature for feature in view.known.values() if feature.id in built and feature.standing_proof]
        if not (branch.request or held or (waits and not remote.is_ancestor(tip, branch.base))):
            self.voice.note("nothing has landed that the base lacks, so there is no pull request")
            return None
        # People may have closed the request, or written in it, while the batch ran.
        request = branch.request and forge.request(branch.request.number)
        if request and not request.open:
            self.voice.note(f"{request.url} was merged or closed meanwhile, so nothing is pushed")
            return None
        branch.push(tip)

        written, title = branch.memory.described, title_for(held, view.settings.commit_pattern)
        room = BODY_CHARACTERS - _MARKERS_CHARACTERS - (len("".join(peoples_words(request, written))) if request else 0)
        ending = "\n\n".join(filter(None, [*self._diffs(to_approve), _HOW_TO_STEER, self._closing(held)]))
        part = mask(f"{self.voice.report(room - len(ending))}\n{ending}")
        if request is None:
            request = self._open(title, part, waits)
        else:
            forge.update(request, *described(request, title, part, waits, written))
            self.voice.note(f"updated {request.url}")
        branch.remember(described=part)
        return request

    def _open(self, title: str, part: str, waits: bool) -> PullRequest:
        forge, name = self.remote.forge, self.branch.name
        try:
            request = forge.open_request(name, self.remote.base, *described(None, title, part, waits))
        except ForgeRefused:  # another run may have been first
            if (other := next((each for each in forge.requests(open=True) if each.head == name), None)) is None:
                raise
            forge.update(request := other, *described(other, title, part, waits))
        self.voice.note(f"opened {request.url}")
        return request

    def _diffs(self, to_approve: Mapping[str, str]) -> list[str]:
        blocks = []
        for name, whole in to_approve.items():
            shown = whole[: _SHOWN_CHARACTERS // len(to_approve)]
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", shown))])
            cut = "" if shown == whole else "\n\n**This is only its start.** `greenline log ID --waiting` shows all."
            blocks.append(f"### To approve: {self.voice.text(name, 300)}\n\n{fence}diff\n{shown}\n{fence}{cut}")
        return blocks

    def _closing(self, held: list[Feature]) -> str:
        """GitHub closes issues only with a merge into the default branch, so any other request says so."""
        address = re.compile(rf"{re.escape(self.remote.forge.url)}/issues/(\d+)", re.I)
        issues = (address.fullmatch(str(url)) for feature in held for url in (feature.model_extra or {}).values())
        lines = list(dict.fromkeys(f"Closes #{issue[1]}" for issue in issues if issue))
        if lines and self.remote.base != self.remote.default_branch:
            lines.append("\nThe base is not the default branch, so you may have to close these by hand.")
        return "\n".join(lines)
