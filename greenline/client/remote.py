"""A connection to `greenline serve`, which carries a batch there and its branch back."""

import asyncio
import fcntl
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, cast
from urllib.parse import quote

import httpx2
import msgpack

from greenline import __version__
from greenline.bus.bus import WAIT_SECONDS, Bus, Entry
from greenline.bus.events.batch import HandedIn, Notice
from greenline.bus.log import FORMAT, Lease, Log, Row, Stored
from greenline.bus.view import BatchView
from greenline.client.branch import BranchKeeper
from greenline.client.host import Watcher, follow
from greenline.client.session import NoBatch, Session, mark_delivered, was_delivered
from greenline.client.steering import Order, Receipt
from greenline.client.submission import prepare
from greenline.client.wire import (
    MAX_BLOB_BYTES,
    TOKEN_VARIABLE,
    Accepted,
    BatchInfo,
    BatchStatus,
    Handover,
    Pool,
    usable_token,
)
from greenline.errors import Refusal
from greenline.features.reading import FeatureList
from greenline.git.code import Blobs
from greenline.git.repository import Repository
from greenline.record import Record
from greenline.settings import Settings

_OUTAGE_SECONDS = 900.0
_GATEWAY_FAULTS = (502, 503, 504)


class Missing(Refusal):
    """The service has no such thing."""


class Remote:
    def __init__(self, url: str, token: str | None = None) -> None:
        address = _address(url)
        self.url, self._token = str(address).rstrip("/"), usable_token(token)
        self.bus = Bus(cast(Log, _LogOverHttp(self)))
        self._on_outage: Callable[[str], None] | None = None
        self._http = httpx2.AsyncClient(
            base_url=address,
            headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
            timeout=httpx2.Timeout(WAIT_SECONDS * 4, connect=10),
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),  # no proxy gets a local token
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._http.aclose()

    def be_patient(self, tell: Callable[[str], None]) -> None:
        """From now on, reading waits for a service that is down to come back."""
        self._on_outage = tell

    async def batches(self, **filters: str | None) -> list[BatchInfo]:
        """Newest first."""
        return [BatchInfo.model_validate(each) for each in await self.json("GET", "/api/batches", None, **filters)]

    async def latest(self, repository: Repository, branch: str) -> str | None:
        found = await self.batches(repository_key=repository.key, branch=branch)
        return found[0].id if found else None

    async def only_batch(self, branch: str | None, steering: bool) -> str:
        """For someone who names no batch and has no repository. An order never goes to a batch by guess."""
        found = await self.batches(branch=branch)
        if not found:
            raise NoBatch(f"{self.url} has no batch yet. Send one with `greenline submit`.")
        live = [info for info in found if info.phase in ("running", "paused")]
        if steering and len({(info.repository_key, info.branch) for info in live or found}) > 1:
            choices = "".join(f"\n{i.id}  {i.phase:9} {i.repository} {i.branch}" for i in (live or found)[:10])
            raise Refusal(f"{self.url} has several batches. Name one with --batch:{choices}")
        return (live or found)[0].id

    async def status(self, batch: str) -> BatchStatus:
        return BatchStatus.model_validate(await self.json("GET", _path(batch)))

    async def view(self, batch: str) -> BatchView:
        if view := await BatchView.load(self.bus, batch):
            return view
        raise Missing(f"{self.url} has no batch {batch}.")

    async def session(self, batch: str) -> Session:
        return Session(self.bus, await self.view(batch), True, partial(self.steer, batch), served=True)

    async def steer(self, batch: str, order: Order) -> Receipt:
        return Receipt.model_validate(await self.json("POST", f"{_path(batch)}/orders", order))

    async def limit(self, workers: int) -> None:
        await self.json("PUT", "/api/pool", Pool.model_construct(workers=workers))

    async def hand_over(self, handover: Handover) -> Accepted:
        await self.bus.publish()  # uploads the blobs that the spec names
        return Accepted.model_validate(await self.json("POST", "/api/batches", handover))

    async def json(self, method: str, path: str, body: Record | None = None, **query: Any) -> Any:
        response = await self.request(method, path, body, **query)
        try:
            return response.json()
        except ValueError:
            raise Refusal(f"{self.url} does not answer as `greenline serve` does. Check the address.") from None

    async def request(
        self, method: str, path: str, body: Record | bytes | None = None, **query: Any
    ) -> httpx2.Response:
        kind = "application/json" if isinstance(body, Record) else "application/octet-stream"
        request = self._http.build_request(
            method,
            path,
            params={name: value for name, value in query.items() if value is not None},
            content=body.model_dump_json() if isinstance(body, Record) else body,
            headers={} if body is None else {"Content-Type": kind},
        )
        response = await self._send(request)
        if response.is_success:
            return response
        if response.status_code == 401:
            cause = "refuses this token" if self._token else "needs a token"
            raise Refusal(f"{self.url} {cause}. Set {TOKEN_VARIABLE} to the one that `greenline serve` has.")
        try:
            faults = [str(fault) for fault in response.json()["faults"]]
        except (ValueError, KeyError, TypeError):
            raise Refusal(f"{self.url} answered {response.status_code}. Is it a `greenline serve`?") from None
        raise (Missing if response.status_code == 404 else Refusal)(*faults)

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        down_since = None
        while True:
            try:
                response = await self._http.send(request)
                if response.status_code not in _GATEWAY_FAULTS:
                    return response
                cause = f"HTTP {response.status_code}"
            except httpx2.RequestError as error:
                cause = str(error) or type(error).__name__
            if not self._on_outage or request.method != "GET":
                raise Refusal(f"{self.url} cannot be reached ({cause}). Is `greenline serve` running there?")
            if down_since is None:
                down_since = time.monotonic()
                self._on_outage(f"lost {self.url}; waiting for it to come back")
            elif time.monotonic() - down_since > _OUTAGE_SECONDS:
                raise Refusal(f"{self.url} has not come back ({cause}). When it has, the same command goes on.")
            await asyncio.sleep(1)


class _LogOverHttp:
    """The part of `Log` that a client has: it reads events and blobs, and adds only blobs."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    async def read(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None, wait: float
    ) -> tuple[list[Stored], int]:
        filters = {"after": after, "kind": kinds, "batch": batch, "topic": topic, "wait": wait, "format": FORMAT}
        response = await self._remote.request("GET", "/api/log", None, **filters)
        try:
            page, cursor = msgpack.unpackb(response.content)
            return [Stored(*row) for row in page], cursor
        except (ValueError, TypeError):
            raise Refusal(f"{self._remote.url} does not answer as `greenline serve` does. Check the address.") from None

    async def blob(self, digest: str) -> bytes | None:
        try:
            return (await self._remote.request("GET", f"/api/blobs/{quote(digest, safe='')}")).content
        except Missing:
            return None

    async def append(self, rows: Sequence[Row], blobs: Mapping[str, bytes], lease: Lease | None) -> bool:
        assert not rows, "only the service adds events"
        for packed in blobs.values():
            if len(body := zlib.decompress(packed)) > MAX_BLOB_BYTES:
                sizes = f"{len(body) >> 20} MB, and a service takes {MAX_BLOB_BYTES >> 20} MB"
                raise Refusal(f"the repository packs to {sizes}. Submit from a shallow clone.")
            await self._remote.request("POST", "/api/blobs", body)
        return True


def _path(batch: str) -> str:
    return f"/api/batches/{quote(batch, safe='')}"


def _address(url: str) -> httpx2.URL:
    try:
        address = httpx2.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address.copy_with(query=None, fragment=None)
    except httpx2.InvalidURL:
        pass
    raise Refusal(f"{url!r} is not the address of a service. One looks like http://localhost:8765.")


class SharedKeeper(BranchKeeper):
    """Several may bring one branch back at once, such as two terminals and the service itself."""

    def __init__(self, repository: Repository, blobs: Blobs) -> None:
        super().__init__(repository, blobs)
        self.repository = repository

    async def sync(self, view: BatchView, always: bool = False) -> list[str]:
        folder = self.repository.state_dir(view.settings.branch)
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "fetched", "a") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            has_ended = view.ended is not None  # a service's view goes on while the branch is being moved
            if not has_ended and await self._is_ahead_of(view):
                return []
            notices = await super().sync(view, always)
            if has_ended and not self.behind:
                mark_delivered(folder, view.id)
            return notices

    async def catch_up(self, view: BatchView) -> list[str]:
        """Does nothing for a batch whose end has come back before: since then the branch is the user's."""
        return [] if was_delivered(self.repository.state_dir(view.settings.branch), view.id) else await self.sync(view)

    async def _is_ahead_of(self, view: BatchView) -> bool:
        git, tip = self.repository.git, await self.repository.git.resolve(f"refs/heads/{view.settings.branch}")
        if not (view.head and tip) or tip == view.head.commit:
            return False
        return (await git.run("merge-base", "--is-ancestor", view.head.commit, tip, ok=None)).returncode == 0


class RemoteHost:
    """A `Host`. The service builds whether or not anyone follows. With `batch`, it is bound to that one."""

    def __init__(self, remote: Remote, repository: Repository, settings: Settings, batch: str | None = None) -> None:
        self.bus, self._remote, self._repository, self._settings = remote.bus, remote, repository, settings
        self._batch, self._keeper = batch, SharedKeeper(repository, remote.bus)

    async def latest(self) -> BatchView | None:
        batch = self._batch or await self._remote.latest(self._repository, self._settings.branch)
        return await self._remote.view(batch) if batch else None

    async def submit(self, listed: FeatureList, head: str | None = None, work: HandedIn | None = None) -> Accepted:
        remote, settings = self._remote, self._settings.but(address=None, bus=None)
        if work:
            raise Refusal("a service takes no work done by hand. Run `greenline verify` without it.")
        about = await remote.json("GET", "/api/service")
        if about.get("format", 1) < FORMAT:
            raise Refusal(
                f"{remote.url} is Greenline {about.get('version')}, and you have {__version__}. Upgrade the service."
            )
        last = await self.latest()
        notices = await self._keeper.catch_up(last) if last else []
        submission = await prepare(self._repository, listed, settings, last, self.bus, travels=True, head=head)
        handover = Handover(
            version=__version__,
            format=FORMAT,
            spec=submission.spec,
            notices=(*notices, *submission.notices),
            after=last and last.id,
            after_ended=bool(last and last.ended),
        )
        return await remote.hand_over(handover)

    async def steer(self, order: Order) -> Receipt:
        return await self._remote.steer((await self._required()).id, order)

    async def follow(self, watcher: Watcher) -> BatchView:
        view = await self._required()
        self._remote.be_patient(
            lambda text: watcher.seen(view, Entry(view.seq, view.time, Notice(batch=view.id, text=text)))
        )
        view.notices += await self._keeper.sync(view)
        watcher.begin(view)
        session = Session(self.bus, view, True, partial(self._remote.steer, view.id), served=True)
        if not view.ended and (not view.stopped or await watcher.paused(session)):
            await follow(session, self._keeper, watcher, self._settings.notify)
        return view

    async def _required(self) -> BatchView:
        if view := await self.latest():
            return view
        raise NoBatch(f"{self._remote.url} has no batch for {self._settings.branch}. Send one with `greenline submit`.")
