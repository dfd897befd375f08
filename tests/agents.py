"""Scripted agents for the tests of calls, caps and the cache."""

from greenline.testing import call, say
from tests.project import makes

CLAUDE = {"provider": "anthropic", "model": "claude-sonnet-5-5", "flow": "direct"}
RULES = {"AGENTS.md": "".join(f"Rule {number}: keep each function short.\n" for number in range(250))}


def features(count, **more):
    return [makes(f"F{number}", **more) for number in range(count)]


def working(steps=2):
    """Each agent makes `steps` calls with tools, the last of which does the feature, and then one to end its turn."""

    def script(seen):
        if seen.turn >= steps:
            return say("Done.")
        name = seen.feature if seen.turn == steps - 1 else f"{seen.feature}-note{seen.turn}"
        return call("write_file", path=f"{name}.txt", content="done\n")

    return script


def looping(seen):
    """It never finishes, and never repeats itself."""
    return call("read_file", path=f"missing-{seen.turn}.txt")


def first(replies, then):
    """The replies in order, whoever asks, and after them the script."""
    left = list(replies)
    return lambda seen: left.pop(0) if left else then(seen)


def counts(usage):
    return usage.model_dump(exclude={"cost_usd"})
