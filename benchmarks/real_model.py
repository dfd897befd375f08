"""A model that nobody scripted: small tasks through the tool loop, beside the same model asked directly."""

import argparse
import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.local_model import MODELS, served
from benchmarks.scratch import scratch

_MAX_OUTPUT = 600
_CONFIG = f"max_output = {_MAX_OUTPUT}\ntemperature = 0\nmax_steps = 10\ncontext_tokens = 6000\ncall_timeout = 3600\n"


class Exercise(NamedTuple):
    name: str
    signature: str
    behavior: str
    examples: dict[str, object]  # results, by arguments

    @property
    def stub(self) -> str:
        return f"def {self.name}({self.signature}):\n    raise NotImplementedError\n"

    @property
    def words(self) -> str:
        return f"{self.name}({self.signature}) in {self.name}.py {self.behavior}."

    @property
    def test(self) -> str:
        lines = "".join(f"    assert {self.name}({given}) == {result!r}\n" for given, result in self.examples.items())
        return f"from {self.name} import {self.name}\n\n\ndef test_{self.name}():\n{lines}"


WITH_TESTS = (
    Exercise("clamp", "x, low, high", "returns x, limited to the range low to high", {"5, 0, 3": 3, "-1, 0, 3": 0}),
    Exercise("vowels", "text", "counts the vowels, in either case", {"'Apple'": 2, "'xyz'": 0}),
    Exercise("unique", "items", "returns the list without repeats, in order", {"[3, 1, 3, 2]": [3, 1, 2]}),
    Exercise("initials", "name", "returns each word's first letter, in capitals", {"'ada king'": "AK", "''": ""}),
    Exercise("chunks", "items, size", "splits a list into lists of that size", {"[1, 2, 3], 2": [[1, 2], [3]]}),
    Exercise("clock", "seconds", "formats seconds as M:SS", {"65": "1:05", "600": "10:00"}),
)
IN_PROSE = (
    Exercise("double", "n", "returns twice n", {"4": 8, "-1": -2}),
    Exercise("shout", "text", "returns the text in capitals", {"'hi'": "HI"}),
)


def solved_directly(url: str, exercise: Exercise) -> bool:
    question = f"Write the Python function {exercise.words} Answer with one code block and no comments."
    body = {"messages": [{"role": "user", "content": question}], "max_tokens": _MAX_OUTPUT, "temperature": 0}
    with urllib.request.urlopen(f"{url}/chat/completions", json.dumps(body).encode()) as reply:
        answer = json.load(reply)["choices"][0]["message"]["content"]
    code = re.search(r"```\w*\n(.*?)```", answer, re.S)
    return _holds(code[1] if code else answer, exercise)


def _holds(code: str, exercise: Exercise) -> bool:
    """By the examples, which in the prose tasks no agent has seen."""
    program = f"{code}\n{exercise.test.partition(chr(10))[2]}\ntest_{exercise.name}()"
    return subprocess.run([sys.executable, "-I", "-c", program], capture_output=True, timeout=60).returncode == 0


def through_greenline(url: str, exercises: tuple[Exercise, ...], prose: bool, transcript: Path | None) -> None:
    files: dict[str, str] = {"greenline.toml": _CONFIG}
    if prose:  # a project with a check, and one test whose style the tester can follow
        old = WITH_TESTS[0]
        files["greenline.toml"] += 'check = "python -m pytest -q --tb=line"\n'
        files[f"{old.name}.py"] = old.stub.replace("raise NotImplementedError", "return min(max(x, low), high)")
        files[f"test_{old.name}.py"] = old.test
    features: list[dict[str, Any]] = []
    for each in exercises:
        files[f"{each.name}.py"] = each.stub
        features.append({"id": each.name, "behavior": each.words})
        if not prose:
            files[f"test_{each.name}.py"] = each.test
            features[-1]["verification"] = f"python -m pytest -q --tb=line test_{each.name}.py"
    flags = ["--model", "llama.cpp", "--base-url", url, "--workers", "1", "--max-fixes", "2"]
    with scratch() as project:
        project.commit(files, features)
        result = project.run(*flags, *([] if prose else ["--flow", "direct"]))
        for each, feature in zip(exercises, result["features"], strict=True):
            landed = feature["state"] == "passing"
            right = landed and _holds(project.passes_outside(f"cat {each.name}.py").stdout, each)
            verdict = f"landed, and is {'right' if right else 'WRONG'}" if landed else feature["blocker"]
            print(f"{each.name}: {verdict or 'not started'}", flush=True)
            if transcript:
                with transcript.open("a") as file:
                    log = [sys.executable, "-m", "greenline", "log", each.name, "--repo", str(project.root)]
                    subprocess.run(log, env=project.env, stdout=file)
    print(f"tokens: {result['usage']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=list(MODELS))
    parser.add_argument("parts", nargs="+", choices=["direct", "prose", "asked"])
    parser.add_argument("--transcript", type=Path, help="a file to which each feature's log is added")
    arguments = parser.parse_args()
    with served(arguments.model) as url:
        for part in arguments.parts:
            print(f"== {arguments.model}, {part} (real local model)", flush=True)
            if part == "asked":
                for each in (*WITH_TESTS, *IN_PROSE):
                    print(f"{each.name}: {'right' if solved_directly(url, each) else 'wrong'}", flush=True)
            else:
                prose = part == "prose"
                through_greenline(url, IN_PROSE if prose else WITH_TESTS, prose, arguments.transcript)


if __name__ == "__main__":
    main()
