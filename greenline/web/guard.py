"""Stands before every route: checks Host, Origin, the token and the body's size, and adds protective headers."""

import hashlib
import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from greenline.client.wire import MAX_BLOB_BYTES, MAX_JSON_BYTES, TOKEN_VARIABLE
from greenline.web.page import sign_in

_OPEN = ("/health", "/metrics")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def faults(status: int, *lines: str) -> JSONResponse:
    """The form of every refusal."""
    readable = [line.encode(errors="replace").decode() for line in lines]
    return JSONResponse({"faults": readable}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


@dataclass(frozen=True)
class Door:
    """Who may come in."""

    token: str
    names: frozenset[str]  # host names beside localhost
    any_address: bool  # it listens beyond loopback. No other site can take on a numeric address.

    def knows(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name == "localhost" or name in self.names:
                return True
            return ipaddress.ip_address(name).is_loopback or self.any_address
        except ValueError:
            return False

    @property
    def page_pass(self) -> tuple[str, str]:
        """A cookie for the page's own files. Browsers send it to every port of a host, so it opens nothing else."""
        digest = hmac.new(self.token.encode(), b"page", hashlib.sha256).hexdigest()
        return f"greenline_{digest[:8]}", digest[8:]


class Guard:
    def __init__(self, app: ASGIApp, door: Door) -> None:
        self._app, self._door = app, door

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope), scope["path"]
        limit = MAX_BLOB_BYTES if path == "/api/blobs" else MAX_JSON_BYTES
        too_large = f"the request's body is larger than {limit >> 20} MB."
        signing_in = path == "/" and _same(request.query_params.get("token", "").strip(), self._door.token)
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        async def protecting(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if signing_in and message["status"] == 200:
                    headers["Set-Cookie"] = "=".join(self._door.page_pass) + "; Path=/; HttpOnly; SameSite=Lax"
            await send(message)

        refusal = self._stranger(request) or (None if signing_in or path in _OPEN else self._locked(request, path))
        if refusal is None and int(request.headers.get("content-length", 0)) > limit:
            refusal = faults(413, too_large)
        await (refusal or self._app)(scope, counting, protecting)

    def _stranger(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._door.knows(host):
            return faults(403, f"the service does not answer to {host[:100]}. Start it with `--allow-host NAME`.")
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            return faults(403, "requests from the pages of other sites are refused.")
        return None

    def _locked(self, request: Request, path: str) -> Response | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(token.strip(), self._door.token):
            return None
        name, value = self._door.page_pass
        if (path == "/" or path.startswith("/static/")) and _same(request.cookies.get(name, ""), value):
            return None
        if path == "/":
            return sign_in(refused="token" in request.query_params)
        return faults(401, f"this needs the header `Authorization: Bearer ${TOKEN_VARIABLE}`.")


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
