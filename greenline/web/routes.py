"""The HTTP API. Each route's docstring is its description in /openapi.json."""

import asyncio
import time
from typing import Annotated, Any

import msgpack
from fastapi import APIRouter, Depends, FastAPI, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse, StreamingResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from greenline import __version__
from greenline.actors.metrics import CONTENT_TYPE
from greenline.build import build_id
from greenline.bus.bus import WAIT_SECONDS, Bus
from greenline.bus.log import FORMAT
from greenline.client.remote import Missing
from greenline.client.steering import Order, Receipt
from greenline.client.wire import Accepted, BatchInfo, BatchStatus, Handover, Pool, require_same_format
from greenline.errors import Refusal
from greenline.record import Record
from greenline.web import details
from greenline.web.admission import Forbidden
from greenline.web.feed import feed
from greenline.web.guard import faults
from greenline.web.intake import Intake, Stale, Work
from greenline.web.page import STATIC

_STATUS = {Forbidden: 403, Missing: 404, Stale: 409}
_BYTES: dict[str, Any] = {"content": {"application/octet-stream": {}}}


class Faults(Record):
    faults: list[str]


class About(Record):
    version: str
    build: str
    format: int  # of its log. It serves only clients of this format
    repository: str | None  # where work from the page goes
    branch: str


async def _intake(request: Request) -> Intake:
    intake: Intake = request.app.state.intake
    return intake


Service = Annotated[Intake, Depends(_intake)]

public = APIRouter()
# The guard has checked the token before any route is looked for. This puts it in the description.
api = APIRouter(
    prefix="/api",
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"model": Faults, "description": "Refused, with each cause and its cure."}},
)


@public.get("/health")
async def health() -> dict[str, str]:
    """Answers once the service takes work."""
    return {"status": "ok"}


@public.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: Service) -> Response:
    """For Prometheus."""
    await service.batches.catch_up()
    return Response(service.batches.metrics.render(), headers={"Content-Type": CONTENT_TYPE})


@public.get("/", include_in_schema=False)
async def page() -> Response:
    return FileResponse(STATIC / "index.html")


@api.get("/service")
async def about(service: Service) -> About:
    """The version, and the repository that `/api/work` builds in."""
    repository = str(service.home.root) if service.home else None
    return About(
        version=__version__, build=build_id(), format=FORMAT, repository=repository, branch=service.settings.branch
    )


@api.get("/batches")
async def batches(service: Service, repository_key: str | None = None, branch: str | None = None) -> list[BatchInfo]:
    """Newest first."""
    await service.batches.catch_up()
    return service.batches.infos(repository_key, branch)


@api.post("/batches")
async def submit(service: Service, handover: Handover) -> Accepted:
    """Starts a batch, or goes on with the open one of its branch. A repeat starts nothing."""
    return await service.take(handover)


@api.post("/work")
async def work(service: Service, work: Work) -> Accepted:
    """Builds a request or a list in the service's own repository."""
    return await service.take_work(work)


@api.put("/pool")
async def limit(service: Service, pool: Pool) -> Pool:
    """Sets the number of workers that all batches share. Shrinking lets work finish."""
    await service.limit(pool)
    return pool


@api.get("/batches/{batch}")
async def status(service: Service, batch: str) -> BatchStatus:
    """The batch as it stands."""
    await service.batches.catch_up()
    return (await service.batches.board(batch)).status()


@api.post("/batches/{batch}/orders")
async def steer(service: Service, batch: str, order: Order) -> Receipt:
    """Retries, revises, drops, cancels, approves, rejects or scales, or lets a paused batch continue."""
    return await service.order(batch, order)


@api.get("/batches/{batch}/features/{feature:path}")
async def feature(service: Service, batch: str, feature: str) -> details.Details:
    """A feature with its flow, conversations, verdicts and evidence."""
    return await details.details(service.batches, batch, feature)


@api.get("/batches/{batch}/diffs/{feature:path}", response_class=PlainTextResponse)
async def diff(service: Service, batch: str, feature: str) -> str:
    """All of a feature's commits, and its work so far."""
    return await details.diff(service.batches, batch, feature)


@api.get("/batches/{batch}/reviews/{feature:path}")
async def review(service: Service, batch: str, feature: str) -> details.Review:
    """A feature's commits and its work so far, file by file, with the check's result and screenshots of the app."""
    return await details.review(service.batches, batch, feature)


@api.get("/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}})
async def events(service: Service, batch: str | None = None, last_event_id: Annotated[int, Header()] = 0) -> Response:
    """Server-sent events: the list of batches, and what has changed in `batch` since Last-Event-ID."""
    if batch:
        await service.batches.board(batch)
    stream = feed(service, batch, last_event_id)
    return StreamingResponse(stream, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@api.get("/log", response_class=Response, responses={200: _BYTES})
async def log(
    service: Service,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    kind: Annotated[list[str] | None, Query(max_length=100)] = None,
    batch: str | None = None,
    topic: str | None = None,
    wait: Annotated[float, Query(ge=0, le=WAIT_SECONDS)] = 0,
    format: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    """Stored events in msgpack, as `[[[seq, time, kind, body], ...], cursor]`. It waits for a first one."""
    require_same_format(format)
    deadline = time.monotonic() + wait
    while True:
        page, cursor = await service.batches.bus.log.read(after, kind, batch, topic, 0)
        after = cursor
        if page or time.monotonic() >= deadline or service.batches.closing:
            return Response(msgpack.packb([page, after]), media_type="application/octet-stream")
        await service.batches.beyond(after, deadline - time.monotonic())


@api.post("/blobs", openapi_extra={"requestBody": _BYTES})
async def upload(service: Service, request: Request) -> dict[str, str]:
    """Stores the body under its SHA-256."""
    bus = Bus(service.batches.bus.log)
    digest = await asyncio.to_thread(bus.put, await request.body())
    await bus.publish()
    return {"digest": digest}


@api.get("/blobs/{digest}", response_class=Response, responses={200: _BYTES})
async def download(service: Service, digest: str) -> Response:
    """A blob, compressed with zlib."""
    if (packed := await service.batches.bus.log.blob(digest)) is None:
        raise Missing(f"the log holds no blob {digest}.")
    return Response(packed, media_type="application/octet-stream")


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return faults(_STATUS.get(type(error), 400), *error.faults)
        case RequestValidationError():
            return faults(422, *(_invalid(fault) for fault in error.errors()[:20]))
        case HTTPException():
            return faults(error.status_code, error.detail)
        case OSError():
            return faults(507, f"the service cannot use its disk: {error.strerror}.")
    return faults(400, "the request broke off.")


def _invalid(fault: dict[str, Any]) -> str:
    """Without the value, which may be large or secret."""
    return f"{'.'.join(map(str, fault['loc']))[:200]}: {fault['msg']}"


def application(intake: Intake) -> FastAPI:
    app = FastAPI(
        title="Greenline",
        version=__version__,
        summary="A batch of features goes in. A branch of verified commits comes out.",
        docs_url=None,  # both load their scripts from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.intake = intake
    app.include_router(public)
    app.include_router(api)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (Refusal, RequestValidationError, HTTPException, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    return app
