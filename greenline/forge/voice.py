"""How the pull request's loop speaks, and what it says of a feature in a reply."""

from collections.abc import Callable
from typing import NamedTuple

from greenline.bus.view import BatchView
from greenline.client import overview
from greenline.client.steering import waiting_steps


class Voice(NamedTuple):
    """The command that runs the loop supplies these."""

    note: Callable[[str], None]  # to the terminal
    error: Callable[[str], None]
    text: Callable[[object, int], str]  # any words as Markdown that mentions and closes nothing, cut to a width
    code: Callable[[str], str]
    report: Callable[[int], str]  # the report as Markdown, in at most so many characters

    def outcome(self, view: BatchView, name: str, subject_of: Callable[[str], str]) -> str:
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
            change = f"{commit}, “{self.text(subject_of(commit), 200)}”"
            return f"{shown} is verified in {change} ({overview.kind_of_proof(feature)}).{review}"
        if name in waiting_steps(view):
            return self.asks_approval(name)
        if feature.state != "blocked" and not view.ended:
            return ""
        why, retry = self.text(overview.reason(view, feature), 500), self._order("retry", name, "TEXT")
        if feature.needs == "answer":
            return f"{shown} asks: {why}\nAnswer with {retry}."
        return f"{shown} is not done: {why}\nTry again with {retry}."

    def asks_approval(self, name: str) -> str:
        orders = f"{self._order('approve', name)} or {self._order('reject', name, 'TEXT')}"
        return f"{self.code(name)} waits for approval. The description shows what to judge. Answer with {orders}."

    def _order(self, action: str, name: str, *rest: str) -> str:
        return self.code(" ".join(["/greenline", action, f'"{name}"' if " " in name else name, *rest]))
