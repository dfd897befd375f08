"""A scripted batch in which any repeated or lost edit shows, and the checks of what it left."""

import random
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from typing import Any

from benchmarks.scratch import BRANCH, Scratch
from greenline.testing import Reply, Seen, call, say

# Each edit appends, so doing one twice or not at all fails the feature's command.
_STEPS = (1, 2, 3)
_THINKING_SECONDS = 2
_LEEWAY = 4  # calls by which the batch may run ahead of a mark

Call = tuple[str, int]  # a feature, and the turn of its conversation


def tally_features(count: int, seed: int) -> list[dict[str, Any]]:
    """A third of them depend on an earlier one."""
    chance, names = random.Random(seed), [f"F{number:03}" for number in range(count)]
    return [
        {
            "id": name,
            "behavior": f"{name}.txt counts to three",
            "verification": f'test "$(tr -d "\\n" < {name}.txt)" = 123',
            "depends_on": [chance.choice(names[:at])] if at and chance.random() < 1 / 3 else [],
        }
        for at, name in enumerate(names)
    ]


def tally_replies(feature: str) -> list[Reply]:
    """Every fourth feature stops early, and needs a fix round."""
    replies = [call("execute_code", command=f"echo {step} >> {feature}.txt") for step in _STEPS]
    if int(feature[1:]) % 4 == 3:
        replies.insert(2, say("Done."))
    return [*replies, say("Done.")]


def tally_script(seen: Seen) -> Reply:
    replies = tally_replies(seen.feature or "")
    return replies[min(seen.turn, len(replies) - 1)]


def tally_calls(features: list[dict[str, Any]]) -> int:
    return sum(len(tally_replies(feature["id"])) for feature in features)


class HeldModel:
    """Notes when each call is asked, and holds the batch back so that whatever is done to it falls inside it."""

    def __init__(self, calls: int) -> None:
        self.asked: dict[Call, list[float]] = defaultdict(list)
        self._calls, self._allowed = calls, 0
        self._moved = threading.Condition()

    def __call__(self, seen: Seen) -> Reply:
        with self._moved:
            self.asked[seen.feature or "", seen.turn].append(time.time())
            place = list(self.asked).index((seen.feature or "", seen.turn))
            self._moved.wait_for(lambda: place < self._allowed)
        time.sleep(random.Random(place).uniform(0, _THINKING_SECONDS))
        return tally_script(seen)

    def allow(self, mark: int | None) -> None:
        """Answers calls up to a little past `mark`, but not the last. None answers all."""
        with self._moved:
            self._allowed = 2**31 if mark is None else min(mark + _LEEWAY, self._calls - 1)
            self._moved.notify_all()

    def step(self) -> None:
        """Answers one more call, if one is held back."""
        self.allow(min(self._allowed + 1, len(self.asked)) - _LEEWAY)


def faults(project: Scratch, features: list[dict[str, Any]]) -> list[str]:
    """What is wrong with the branch. Each feature must be there once and whole, and the history sound."""
    landed = Counter(project.git("log", "--format=%(trailers:key=Greenline-Feature,valueonly)", BRANCH).split())
    found = [f"{f['id']} landed {landed[f['id']]} times" for f in features if landed[f["id"]] != 1]
    found += [
        f"{f['id']} fails on the branch" for f in features if project.passes_outside(f["verification"]).returncode
    ]
    checks = {
        "git fsck": ["git", "-C", str(project.root), "fsck", "--full", "--strict"],
        "greenline audit": [sys.executable, "-m", "greenline", "audit", "--repo", str(project.root)],
    }
    for name, command in checks.items():
        done = subprocess.run(command, env=project.env, capture_output=True, text=True)
        if done.returncode:
            found.append(f"`{name}` ends with {done.returncode}: {done.stdout}{done.stderr}")
    return found
