"""The stand-in's HTTP server."""

import contextlib
import itertools
import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from greenline.models.usage import Usage
from greenline.testing.cache import BYTES_IN_A_TOKEN, Bill, Cache, tokens
from greenline.testing.claude_wire import ClaudeExchange
from greenline.testing.gemini_wire import GeminiExchange
from greenline.testing.openai_wire import OpenAIExchange
from greenline.testing.responses_wire import ResponsesExchange
from greenline.testing.script import Reply, Script, Seen, fail
from greenline.testing.wire import Exchange, Invalid, Json, written


class StandIn:
    """Speaks Gemini's, Anthropic's and OpenAI's two formats on one port. Four bytes count as a token.

    It answers 429 beyond `max_parallel` calls at once, refuses any key but `key` and any prompt over
    `context_tokens`, and lets cache entries expire by `clock`.
    """

    def __init__(
        self,
        script: Script,
        *,
        max_parallel: int | None = None,
        key: str | None = None,
        context_tokens: int | None = None,
        clock: Callable[[], float] = time.monotonic,
        host: str = "127.0.0.1",
    ) -> None:
        self.script, self.max_parallel, self.key, self.context_tokens = script, max_parallel, key, context_tokens
        self.requests: list[Seen] = []  # those that reached the script
        self.bills: list[tuple[Seen, Usage]] = []
        self.ledger = Usage(cost_usd=None)  # all that it has billed
        self.invalid: list[str] = []  # why it refused requests, as the real service would have
        self.refused = 0  # calls beyond `max_parallel`
        self.peak = 0  # the most calls at once
        self._running = 0
        self._cache, self._lock = Cache(clock), threading.Lock()
        self._host, self._server = host, _Server(host, self._serve)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def base_url(self, provider: str = "openai") -> str:
        """What `--base-url` must be for this provider's SDK."""
        paths = {
            "gemini": "",
            "anthropic": "",
            "openai": "/v1",
            "vertex": "",
            "bedrock": "",
            "foundry": "",
            "azure": "",
        }
        return f"http://{self._host}:{self._server.server_port}{paths.get(provider, f'/{provider}/v1')}"

    def _serve(self, exchange: Exchange, client: "_Client") -> None:
        if self.key is not None and client.key != self.key:
            return client.send_failure(exchange, fail("key"))
        try:
            exchange.check()
            seen, prompt = exchange.seen(), exchange.prompt()
        except (Invalid, LookupError, TypeError, AttributeError) as error:
            why = str(error) if isinstance(error, Invalid) else f"the request has the wrong shape: {error!r}"
            self.invalid.append(why)
            return client.send_failure(exchange, Reply(why, status=getattr(error, "status", 400)))
        if self.context_tokens is not None and prompt.tokens > self.context_tokens:
            return client.send_failure(exchange, fail("context"))
        if not self._admit(seen):
            return client.send_failure(exchange, fail("throttled"))
        # The place is free before the client hears the end, so its next call never meets this one.
        with contextlib.ExitStack() as place:
            place.callback(self._leave)
            with self._lock:
                bill = self._cache.read(prompt, exchange.rules.minimum)
            reply = self.script(seen)
            if reply.body is not None or reply.status != 200 or reply.failure not in (None, "cut"):
                place.close()
                return client.send_failure(exchange, reply)
            with self._lock:
                self._cache.write(prompt, exchange.rules.minimum)
            self._answer(exchange, client, seen, reply, bill, place.close)

    def _answer(
        self, exchange: Exchange, client: "_Client", seen: Seen, reply: Reply, bill: Bill, leave: Callable[[], None]
    ) -> None:
        reply, output = _within(reply, exchange.output_limit())
        bill, cut = bill._replace(output=output), reply.failure == "cut"
        self._charge(seen, (exchange.opening_bill(bill) if exchange.streamed else None) if cut else bill)
        events = exchange.stream(reply, bill)
        if exchange.streamed:
            client.begin(200, {"content-type": "text/event-stream"})
            client.send_events(itertools.islice(events, 2))
        if reply.hold:
            reply.hold()
        leave()
        if not cut and exchange.streamed:
            client.send_events(events)
        elif not cut:
            client.send_json(200, exchange.whole(reply, bill))

    def _admit(self, seen: Seen) -> bool:
        with self._lock:
            if self.max_parallel is not None and self._running >= self.max_parallel:
                self.refused += 1
                return False
            self._running += 1
            self.peak = max(self.peak, self._running)
            self.requests.append(seen)
            return True

    def _leave(self) -> None:
        with self._lock:
            self._running -= 1

    def _charge(self, seen: Seen, bill: Bill | None) -> None:
        if bill:
            usage = Usage(
                input_tokens=bill.input,
                cached_tokens=bill.read,
                cache_write_tokens=bill.written,
                output_tokens=bill.output,
                cost_usd=None,
            )
            with self._lock:
                self.bills.append((seen, usage))
                self.ledger += usage


def _within(reply: Reply, limit: int | None) -> tuple[Reply, int]:
    """The reply as far as the request's limit lets it go, and its tokens."""
    size = len(reply.text) + sum(len(name) + len(written(arguments)) for name, arguments in reply.calls)
    if limit is None or tokens(size) <= limit:
        return reply, max(tokens(size), 1)
    room = limit * BYTES_IN_A_TOKEN
    text, calls = reply.text[:room], []
    room -= len(text)
    for name, arguments in reply.calls:
        if (room := room - len(name)) > 0:
            whole = written(arguments)
            calls.append((name, arguments if len(whole) <= room else whole[:room]))
            room -= len(whole)
    return replace(reply, text=text, calls=tuple(calls), stop="length"), limit


def _exchange(path: str, body: Json) -> Exchange | None:
    streamed = bool(body.get("stream"))
    if path == "/v1/messages":
        return ClaudeExchange("anthropic", body["model"], body, streamed)
    if found := re.fullmatch(r"/v1/projects/.+/publishers/anthropic/models/(.+):(rawPredict|streamRawPredict)", path):
        return ClaudeExchange("anthropic", found[1], body, streamed)
    if found := re.fullmatch(r"/v1\w*(?:/projects/.+)?/models/(.+):(generateContent|streamGenerateContent)", path):
        return GeminiExchange("gemini", found[1], body, found[2].startswith("stream"))
    if found := re.fullmatch(r"(?:/([^/]+))?/v1/(chat/completions|responses)", path):
        kind = ResponsesExchange if found[2] == "responses" else OpenAIExchange
        return kind(found[1] or "openai", body["model"], body, streamed)
    return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, host: str, serve: Callable[[Exchange, "_Client"], None]) -> None:
        self.serve = serve
        super().__init__((host, 0), _Client)


class _Client(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        with contextlib.suppress(ConnectionError):  # a client may give up at any time
            try:
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                exchange = _exchange(self.path.partition("?")[0], body)
            except (ValueError, LookupError, TypeError):
                return self.send_json(400, {"error": {"message": "the body must be a JSON object that names a model"}})
            if exchange is None:
                return self.send_json(404, {"error": {"message": f"nothing is served at {self.path}"}})
            self.server.serve(exchange, self)

    @property
    def key(self) -> str:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-goog-api-key") or self.headers.get("x-api-key") or bearer

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        self.begin(status, {"content-type": "application/json", "content-length": str(len(data)), **(headers or {})})
        self.wfile.write(data)

    def send_events(self, events: Iterable[Json | str]) -> None:
        for event in events:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            self.wfile.write(f"{name}data: {written(event)}\n\n".encode())

    def send_failure(self, exchange: Exchange, reply: Reply) -> None:
        if reply.body is not None:
            return self.send_json(reply.status, reply.body)
        status, message = exchange.failures[reply.failure] if reply.failure else (reply.status, reply.text)
        self.send_json(status, *exchange.error(status, message.replace("{model}", exchange.model), reply))

    def log_message(self, format: str, *args: Any) -> None:
        pass
