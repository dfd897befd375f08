"""Runs one batch through a real coding program and the stand-in, and prints what happened."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from greenline.testing import StandIn, call, say
from tests.project import Project, makes, states

SHELLS = {"claude": "Bash", "gemini": "run_shell_command"}


class Responses(BaseHTTPRequestHandler):
    """Just enough of OpenAI's Responses API for Codex, with the same script. Each call bills 100 and 10 tokens."""

    results = []  # how many each request held

    def do_POST(self):
        items = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        fixing = "Your work came back" in json.dumps(items)
        self.results.append(sum(item.get("type") == "function_call_output" for item in items))
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if self.results[-1] <= fixing:
            arguments = json.dumps({"cmd": "touch A.txt" if fixing else "touch wrong.txt"})
            item = {
                "type": "function_call",
                "call_id": f"c{len(items)}",
                "name": "exec_command",
                "arguments": arguments,
            }
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        self.send_response(200)
        self.end_headers()
        for event in (
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r", "usage": usage}},
        ):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


def serve_codex(home):
    server = HTTPServer(("127.0.0.1", 0), Responses)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (home / ".codex").mkdir()
    provider = f'name = "own"\nbase_url = "http://127.0.0.1:{server.server_port}/v1"\nenv_key = "OPENAI_API_KEY"'
    (home / ".codex/config.toml").write_text(f'model_provider = "own"\n[model_providers.own]\n{provider}\n')


def main(name, model, folder):
    went_on = []

    def script(seen):
        fixing = any("Your work came back" in text for _, text in seen.messages)
        file = "A.txt" if fixing else "wrong.txt"
        if name == "aider":
            return say(f"{file}\n```\nx\n```\n")
        results = sum(role == "tool" for role, _ in seen.messages)
        went_on.append(fixing and results == 2)
        return call(SHELLS[name], command=f"touch {file}") if seen.tools and results <= fixing else say("Done.")

    (folder / "home/.gemini").mkdir(parents=True)
    (folder / "home/.gemini/settings.json").write_text('{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
    serve_codex(folder / "home")
    project = Project(folder / "project").commit(features=[makes("A")])
    with StandIn(script) as stand_in:
        os.environ |= {
            "HOME": str(folder / "home"),
            "ANTHROPIC_BASE_URL": stand_in.base_url("anthropic"),
            "GOOGLE_GEMINI_BASE_URL": stand_in.base_url("gemini"),
            "OPENAI_API_BASE": stand_in.base_url(),
            "AIDER_EDIT_FORMAT": "whole",
            **{f"{maker}_API_KEY": "stand-in" for maker in ("ANTHROPIC", "GEMINI", "OPENAI")},
        }
        view = project.run(agent=name, model=model, flow="direct")
    ledger, calls = stand_in.ledger, len(Responses.results)
    seen = {
        "states": states(view),
        "paused": view.paused and view.paused.reason,
        "files": sorted(project.files()),
        "counted": [view.usage.input_tokens, view.usage.output_tokens],
        "billed": [ledger.input_tokens + 100 * calls, ledger.output_tokens + 10 * calls],
        "went_on": any(went_on) or 2 in Responses.results,
    }
    print(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
