"""The stand-in's HTTP server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from greenline.models.usage import Usage
from greenline.testing.script import Script, Seen


class StandIn:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.requests: list[Seen] = []
        self.ledger = Usage(cost_usd=None)  # all that it has billed
        self._lock = threading.Lock()
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                status, headers, body = stand_in._answer(
                    json.loads(self.rfile.read(int(self.headers["content-length"])))
                )
                data = json.dumps(body).encode()
                self.send_response(status)
                for name, value in {
                    "content-type": "application/json",
                    "content-length": len(data),
                    **headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def base_url(self, provider: str = "openai") -> str:
        """What `--base-url` must be for this provider's SDK."""
        return f"http://127.0.0.1:{self._server.server_port}/v1"

    def _answer(self, body: dict[str, Any]) -> tuple[int, dict[str, Any], dict[str, Any]]:
        texts = [(message["role"], message.get("content") or "") for message in body["messages"]]
        seen = Seen(
            model=body["model"],
            system="".join(text for role, text in texts if role == "system"),
            tools=tuple(tool["function"]["name"] for tool in body.get("tools", ())),
            messages=tuple(item for item in texts if item[0] != "system"),
            body=body,
        )
        self.requests.append(seen)
        reply = self.script(seen)
        if reply.status != 200:
            headers = {} if reply.retry_after is None else {"retry-after": reply.retry_after}
            return reply.status, headers, {"error": {"message": reply.text}}
        calls = [
            {
                "id": f"call_{seen.turn}_{at}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(values)},
            }
            for at, (name, values) in enumerate(reply.calls)
        ]
        message = {"role": "assistant", "content": reply.text, "tool_calls": calls}
        read, written = len(json.dumps(body)) // 4, len(json.dumps(message)) // 4
        with self._lock:
            self.ledger += Usage(input_tokens=read, output_tokens=written)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "prompt_tokens_details": {"cached_tokens": 0},
        }
        return (
            200,
            {},
            {
                "choices": [{"message": message, "finish_reason": "tool_calls" if calls else "stop"}],
                "usage": usage,
            },
        )
