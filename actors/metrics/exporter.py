"""The exporter: it folds the bus into one /metrics endpoint for the whole fleet.

It lives in the process that drives the run, so its address is known on any cluster, and it outlives the fleet.
"""

import asyncio
import concurrent.futures
import contextlib
import socket
import socketserver
import threading
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any

from greenline.actors.metrics import CONTENT_TYPE, Metrics
from greenline.bus.bus import Bus
from greenline.errors import Refusal
from greenline.settings import Settings

_USUAL_INTERVAL = 15.0  # of the configuration that Prometheus ships with
_LONGEST_INTERVAL = 60.0  # its default
_SLACK = 1.0


@dataclass
class Scrapers:
    """Who reads the endpoint, and how often. From that, how long a finished run stays up for them."""

    opened: float
    _last: dict[str, float] = field(default_factory=dict)
    _due: dict[str, float] = field(default_factory=dict)

    def seen(self, name: str, now: float, scheduled: bool) -> None:
        """Until its second visit its interval is a guess, and a longer one if it is `scheduled` to come back."""
        guess = _LONGEST_INTERVAL if scheduled else _USUAL_INTERVAL
        interval = now - self._last[name] if name in self._last else guess
        self._last[name], self._due[name] = now, now + min(interval * 1.25, _LONGEST_INTERVAL) + _SLACK

    def deadline(self, ended: float) -> float:
        """When everyone who has not yet seen the end should have come."""
        if not self._last:
            return self.opened + _USUAL_INTERVAL + _SLACK
        return max((self._due[name] for name, last in self._last.items() if last < ended), default=ended)


class Exporter:
    """It reads the log only when it is scraped, so it is never behind and costs an unwatched run nothing."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._metrics, self._cursor = bus, Metrics(), 0
        self._scrapers, self._served = Scrapers(time.monotonic()), asyncio.Event()
        self._reading = asyncio.Lock()

    async def render(self) -> bytes:
        async with self._reading:
            while True:
                page, self._cursor = await self._bus.read(self._cursor, Metrics.kinds)
                if not page:
                    return self._metrics.render()
                for entry in page:
                    self._metrics.apply(entry)
                await asyncio.sleep(0)  # a long replay must not hold up the run

    def served(self, scraper: str, asked: float, scheduled: bool) -> None:
        self._scrapers.seen(scraper, asked, scheduled)
        self._served.set()

    async def linger(self) -> None:
        """Waits for each scraper's next visit."""
        ended = time.monotonic()
        with contextlib.suppress(TimeoutError):
            while (left := self._scrapers.deadline(ended) - time.monotonic()) > 0:
                self._served.clear()
                await asyncio.wait_for(self._served.wait(), left)


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, exporter: Exporter) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.exporter, self.loop = exporter, asyncio.get_running_loop()
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = _LONGEST_INTERVAL

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError, concurrent.futures.CancelledError):  # either side has gone
            super().handle()

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            return self.send_error(404, "Greenline serves /metrics here")
        exporter, loop, asked = self.server.exporter, self.server.loop, time.monotonic()
        body = asyncio.run_coroutine_threadsafe(exporter.render(), loop).result()
        self.send_response(200)
        self.send_header("Content-Type", CONTENT_TYPE)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        scraper = f"{self.client_address[0]} {self.headers['User-Agent']}"
        scheduled = "X-Prometheus-Scrape-Timeout-Seconds" in self.headers
        with contextlib.suppress(RuntimeError):  # the run is over, and its loop closed
            loop.call_soon_threadsafe(exporter.served, scraper, asked, scheduled)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextlib.asynccontextmanager
async def exporting(bus: Bus, settings: Settings) -> AsyncIterator[None]:
    """Serves /metrics during the block. If that ends without an error, it stays until the end has been scraped."""
    host, port, exporter = settings.metrics_host, settings.metrics_port, Exporter(bus)
    assert port
    try:
        server = _Server(host, port, exporter)
    except OSError as error:
        raise Refusal(
            f"cannot serve /metrics on {host}:{port}: {error.strerror}. Choose another --metrics-port or metrics_host."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
            await exporter.linger()
        finally:
            server.shutdown()
