"""A scripted model for whole teams: each role has its own replies, in order."""

import asyncio
import json
import threading

from greenline.bus.events.batch import Steered
from greenline.bus.events.task import EdgeTaken
from greenline.testing import Reply, StandIn, call, say

SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 8 8"><circle r="4"/></svg>'


def answer(**fields):
    return say(json.dumps(fields))


def turn(files, ending="Done."):
    """The replies of an agent that writes the files, and ends its turn."""
    writing = sum((call("write_file", path=path, content=text) for path, text in files.items()), Reply())
    return [writing, say(ending)]


def shell_test(name, text=None):
    """A tester's turn. The test is a shell script, which costs no test runner's start."""
    path = f"tests/{name}.sh"
    return turn({path: text or f"grep -q done {name}.txt\n"}, json.dumps({"command": f"bash {path}"}))


def builds(name, text="done\n"):
    return turn({f"{name}.txt": text})


def verdict(score):
    return answer(reasonableness=score, satisfaction=score, to_be_more_reasonable="Simplify.", to_satisfy_more="More.")


REFINED = answer(task="Write the file.", implicit_needs=["It ends with a newline"], edge_cases=[])
APPROACH = answer(approach="Write it in one go.", time="O(1)", space="O(1)")
NO_ISSUES = answer(issues=[])
NO_ASSETS = answer(style="", assets=[])


class Cast:
    """Replies by role, or by `role feature`. A single reply is given every time, and a function is called."""

    def __init__(self, replies):
        self._replies = {key: list(each) if isinstance(each, list) else each for key, each in replies.items()}
        self._lock, self.requests = threading.Lock(), []

    def __call__(self, seen):
        with self._lock:
            self.requests.append(seen)
            own = self._replies.get(f"{seen.role} {seen.feature}", self._replies.get(seen.role, []))
            if isinstance(own, list):
                return own.pop(0) if own else Reply(f"the {seen.role} has no reply left", status=400)
        return own(seen) if callable(own) else own

    def asked(self, role):
        return [seen for seen in self.requests if seen.role == role]

    def run(self, project, **settings):
        with StandIn(self) as stand_in:
            return project.run_with(stand_in, **settings)


def steer(project, name, action, **more):
    asyncio.run(project.publish(lambda batch: Steered(batch=batch, action=action, feature=name, **more)))


def edges(project):
    """Those that the last run took, as `source outcome target`."""
    return [f"{edge.source} {edge.outcome} {edge.target}" for edge in project.events(EdgeTaken)]
