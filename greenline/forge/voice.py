"""How the pull request's loop speaks, and what it says of a feature in a reply."""

from collections.abc import Callable
from typing import NamedTuple

from greenline.bus.view import BatchView
from greenline.client import overview


class Voice(NamedTuple):
    """The command that runs the loop supplies these."""

    note: Callable[[str], None]  # to the terminal
    error: Callable[[str], None]
    text: Callable[[object, int], str]  # any words as Markdown that mentions and closes nothing, cut to a width
    code: Callable[[str], str]
    report: Callable[[int], str]  # the report as Markdown, in at most so many characters

    def outcome(self, view: BatchView, name: str) -> str:
        """What came of an order about the feature. Empty while its work is still under way."""
        feature, shown = view.known.get(name), self.code(name)
        if feature is None:
            return f"There is no feature {shown} any more."
        commit = view.progress[name].commit or (feature.evidence or "").partition(":")[0]
        if feature.dropped:
            return f"{shown} is dropped" + (f", in {commit}." if commit else ".")
        if feature.state == "passing" and feature.blocker:
            return f"{shown} stays as it was: {self.text(feature.blocker, 500)}"
        if feature.state == "passing" and (answer := view.project.entries[name].answer):
            return f"{shown} stays as it is. Its developer says: {self.text(answer, 2000)}"
        if feature.state == "passing":
            review = f" To look at: {self.text('; '.join(feature.review), 500)}" if feature.review else ""
            return f"{shown} is verified in {commit} ({overview.kind_of_proof(feature)}).{review}"
        if feature.state == "blocked" or view.ended:
            state = f"waits for your {feature.needs}" if feature.needs else "is not done"
            return f"{shown} {state}: {self.text(overview.reason(view, feature), 500)}"
        return ""
