"""Lets a person or another model play Greenline's model, through files in a folder.

    python -m benchmarks.relay serve /tmp/play -- greenline run &   # with no command, it prints what to export
    python -m benchmarks.relay next /tmp/play                       # waits for a request, and prints what is new in it
    python -m benchmarks.relay answer /tmp/play 1 <<'END'           # answers it, and waits for the next
    Any words of the reply come first.
    @call read_file path=calc.py first_line=10 last_line=40
    @call edit_file path=calc.py
    @arg old
        return a - b
    @arg new
        return a + b
    END

An `@arg` holds the lines up to the next `@arg` or `@call`, with nothing escaped. Its last line break is dropped,
except in `content`. A reply with no call ends the turn. Several players can share a folder: each gives `--role` or
`--feature`. `show N` prints a whole conversation, and `tally` the calls and tokens of each role.
"""

import argparse
import contextlib
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # a player's commands start faster without it
    from greenline.models.usage import Usage
    from greenline.testing import Reply, Seen

Json = dict[str, Any]

_POLL_SECONDS = 0.1
_DIRECTIVE = re.compile(r"^@(call|arg) +(\S.*)\n?", re.M)


def read_answer(text: str, tools: dict[str, Json]) -> tuple[str, list[tuple[str, Json]]]:
    """The reply's words and its calls. `tools` holds each tool's parameters. Raises ValueError."""
    words, *pieces = _DIRECTIVE.split(text)
    calls: list[tuple[str, Json]] = []
    for kind, line, block in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        name, *pairs = shlex.split(line)
        if kind == "call":
            if block.strip() or not all("=" in pair for pair in pairs):
                raise ValueError(f"after `@call {name}`, write NAME=VALUE, or a line `@arg NAME` and then the value")
            calls.append((name, dict(pair.split("=", 1) for pair in pairs)))
        elif calls:
            calls[-1][1][name] = block if name == "content" else block.removesuffix("\n")
        else:
            raise ValueError(f"`@arg {name}` stands before any `@call`")
    return words.strip(), [(name, _typed(name, arguments, tools)) for name, arguments in calls]


def _typed(tool: str, arguments: Json, tools: dict[str, Json]) -> Json:
    """A slip in the answer's form is caught here, so that it does not count as a call."""
    if tool not in tools:
        raise ValueError(f"there is no tool {tool}. This request has: {', '.join(tools) or 'none'}")
    known, required = tools[tool].get("properties", {}), tools[tool].get("required", [])
    if arguments.keys() - known.keys() or required - arguments.keys():
        raise ValueError(f"{tool} takes {', '.join(known) or 'nothing'}, and needs {', '.join(required) or 'nothing'}")
    is_text = {name: each.get("type", "string") == "string" for name, each in known.items()}
    return {name: value if is_text[name] else json.loads(value) for name, value in arguments.items()}


def _write(file: Path, text: str) -> None:
    """The file appears whole, since another process waits for it."""
    (draft := file.with_name(f".{file.name}")).write_text(text)
    draft.replace(file)


class Relay:
    """The stand-in's script. For request N it writes N.json, N.request and N.whole, and waits for N.answer."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._count = 0
        self._open: dict[str, int] = {}  # the number of each unanswered request, by its body

    def __call__(self, seen: "Seen") -> "Reply":
        from greenline.testing import Reply

        body = json.dumps(seen.body)
        with self._lock:
            if body not in self._open:  # a call that timed out comes again, and is the same request to the player
                self._count += 1
                self._open[body] = self._count
                self._publish(self._count, seen)
            answer = self._folder / f"{self._open[body]}.answer"
        while not answer.exists():
            time.sleep(_POLL_SECONDS)
        self._open.pop(body, None)
        try:
            words, calls = read_answer(answer.read_text(), _tools(seen))
        except ValueError as why:  # the file was not written by `answer`, which checks it
            return Reply(f"{answer} cannot be read: {why}", status=500)
        return Reply(words, tuple(calls))

    def _publish(self, number: int, seen: "Seen") -> None:
        tools = [json.dumps(tool["function"]) for tool in seen.body.get("tools", ())]
        standing = "\n".join(["--- instructions", seen.system, *(["--- tools", *tools] if tools else []), ""])
        name = f"{seen.role}-{hashlib.sha256(standing.encode()).hexdigest()[:6]}.txt"
        _write(self._folder / name, standing)

        messages = [message for message in seen.body["messages"] if message["role"] != "system"]
        replied = max((at + 1 for at, message in enumerate(messages) if message["role"] == "assistant"), default=0)
        start = "" if seen.turn else "a new conversation, "
        heading = f"=== request {number}: {seen.role} of {seen.feature}, {start}call {seen.turn + 1} (see {name})"
        texts = [self._readable(message) for message in messages]
        form = [f"--- answer with JSON of this schema\n{json.dumps(seen.schema)}"] if seen.schema else []
        _write(self._folder / f"{number}.whole", "\n".join([heading, standing, *texts, *form, ""]))
        facts = {"role": seen.role, "feature": seen.feature, "standing": name, "tools": _tools(seen)}
        _write(self._folder / f"{number}.json", json.dumps(facts))
        _write(self._folder / f"{number}.request", "\n".join([heading, *texts[replied:], *form, ""]))

    def _readable(self, message: Json) -> str:
        from greenline.testing.cache import pictures_in
        from greenline.testing.wire import text_of

        lines = [f"--- {message['role']}", text_of(message.get("content"))]
        for picture in pictures_in(message):
            suffix = "png" if picture.startswith(b"\x89PNG") else "jpg"
            (file := self._folder / f"{hashlib.sha256(picture).hexdigest()[:8]}.{suffix}").write_bytes(picture)
            lines.append(f"[a picture: {file}]")
        lines += [
            f"{call['function']['name']} {call['function']['arguments']}" for call in message.get("tool_calls", ())
        ]
        return "\n".join(filter(None, lines))


def _tools(seen: "Seen") -> dict[str, Json]:
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in seen.body.get("tools", ())}


def tally(bills: "list[tuple[Seen, Usage]]") -> str:
    """A table of the calls and tokens of each role."""
    rows: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for seen, usage in bills:
        counts = {"calls": 1, "input": usage.input_tokens, "cached": usage.cached_tokens, "output": usage.output_tokens}
        for role in (seen.role or "other", "all"):
            rows[role].update({name: count or 0 for name, count in counts.items()})
    lines = ["| Role | Calls | Input tokens | Of those, cached | Output tokens |", "|---|--:|--:|--:|--:|"]
    for role in sorted(rows, key=lambda role: (role == "all", role)):
        lines.append("| {} | {calls:,} | {input:,} | {cached:,} | {output:,} |".format(role, **rows[role]))
    return "\n".join([*lines, "", "Four bytes count as a token.", ""])


def serve(folder: Path, command: list[str]) -> int:
    """Serves until the command ends, and returns its exit code. With no command, it serves until it is stopped."""
    from greenline.testing import StandIn

    if any(folder.glob("*.request")):
        raise SystemExit(f"{folder} holds the requests of an earlier run. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    # The cache's clock stands still, since a player is slower than a model.
    with StandIn(Relay(folder), clock=lambda: 0.0) as stand_in, contextlib.suppress(KeyboardInterrupt):
        settings = {"MODEL": "openai:relay", "BASE_URL": stand_in.base_url(), "CALL_TIMEOUT": "86400"}
        variables = {f"GREENLINE_{name}": value for name, value in settings.items()}
        print("export", *(f"{name}={value}" for name, value in variables.items()), file=sys.stderr, flush=True)
        process = subprocess.Popen(command, env=os.environ | variables) if command else None
        counted, code = -1, None
        while code is None:
            time.sleep(_POLL_SECONDS)
            code = process.poll() if process else None
            if counted != len(bills := list(stand_in.bills)):
                counted = len(bills)
                _write(folder / "tally", tally(bills))
        _write(folder / "ended", f"The run has ended with exit {code}.\n")
        return code
    return 0


def wait_for_next(folder: Path, role: str | None, feature: str | None, seconds: float) -> str:
    """The oldest unanswered request for this player. Instructions and tools that it has not seen come with it."""
    deadline = time.monotonic() + seconds
    while not (folder / "ended").exists():
        for number in sorted(int(file.stem) for file in folder.glob("*.request") if file.stem.isdigit()):
            if (folder / f"{number}.answer").exists():
                continue
            facts = json.loads((folder / f"{number}.json").read_text())
            if role in (None, facts["role"]) and feature in (None, facts["feature"]):
                player = hashlib.sha256(repr((role, feature)).encode()).hexdigest()[:8]
                shown = folder / f".shown-{player}-{facts['standing']}"
                standing = "" if shown.exists() else (folder / facts["standing"]).read_text()
                shown.touch()
                return standing + (folder / f"{number}.request").read_text()
        if time.monotonic() > deadline:
            return f"No request came in {seconds:g} s. The verifier may be at work, so ask for `next` again.\n"
        time.sleep(_POLL_SECONDS)
    return (folder / "ended").read_text() + (folder / "tally").read_text()


def answer(folder: Path, number: int, text: str) -> None:
    """Raises ValueError, and then sends nothing."""
    if not (folder / f"{number}.request").exists() or (folder / f"{number}.answer").exists():
        raise ValueError(f"request {number} does not wait for an answer")
    if not text.strip():
        raise ValueError("the answer is empty. Give it on standard input")
    read_answer(text, json.loads((folder / f"{number}.json").read_text())["tools"])
    _write(folder / f"{number}.answer", text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("serve", "next", "answer", "show", "tally"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("number", type=int, nargs="?", help="the request, for `answer` and `show`")
    parser.add_argument("--role", help="wait only for this role's requests")
    parser.add_argument("--feature", help="wait only for this feature's requests")
    parser.add_argument("--wait", type=float, default=300, help="seconds to wait for the next request")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    given = parser.parse_args(words[:split])
    if given.action in ("answer", "show") and given.number is None:
        parser.error(f"{given.action} needs the request's number")
    try:
        if given.action == "serve":
            raise SystemExit(serve(given.folder.resolve(), words[split + 1 :]))
        if given.action in ("show", "tally"):
            name = "tally" if given.action == "tally" else f"{given.number}.whole"
            print((given.folder / name).read_text(), end="")
            return
        if given.action == "answer":
            answer(given.folder, given.number, sys.stdin.read())
        print(wait_for_next(given.folder, given.role, given.feature, given.wait), end="")
    except (ValueError, OSError) as why:
        raise SystemExit(f"error: {why}") from None


if __name__ == "__main__":
    main()
