"""Everything that a request may add to the log: batches and orders."""

import asyncio
import re
from dataclasses import dataclass, replace

from pydantic import Base64Bytes, Field

from greenline.bus.events.batch import BatchRevised, BatchSpec
from greenline.bus.events.fleet import FLEET, Pooled
from greenline.bus.view import BatchView
from greenline.client.new_project import request_list
from greenline.client.outlook import tell_of_reverts
from greenline.client.steering import Asked, Order, Receipt, give
from greenline.client.submission import Submission, order_on_service, prepare, submit
from greenline.client.wire import Accepted, Handover, Pool
from greenline.errors import Refusal, named
from greenline.features.reading import FeatureList, read_content
from greenline.git.repository import Repository
from greenline.settings import Settings
from greenline.web.admission import CAPS, Forbidden, Policy, require_sound
from greenline.web.batches import Batches

# JSON, a checklist under its headings, or CSV with a header of our own fields.
_LIST = re.compile(r"""\s*(\[\s*[{\]]|\{\s*"|(#.*\s+)*[-*+] \[[ xX]\] |id[,;\t](behaviou?r|title)\b)""")


class Stale(Refusal):
    """The branch's batch is no longer the one that the request had in mind."""


class Work(Asked):
    """Work for the service's own repository."""

    text: str = Field("", description="A request in free text, or the contents of a feature list.")
    file: Base64Bytes | None = Field(None, description="A list's bytes in base64, in place of `text`.")
    file_name: str | None = Field(
        None,
        pattern=r"^[^/\x00]{0,100}[^/.\x00]$",
        description="The list's name, such as tasks.md; null for a request.",
    )
    may_remove: bool | None = Field(
        None,
        description="If false, a list that lacks unfinished features is refused with 409. Null is true for a list.",
    )


@dataclass
class Intake:
    batches: Batches
    settings: Settings
    home: Repository | None  # where work from the page goes
    policy: Policy | None  # none without a service, where only `greenline run` starts a batch

    def __post_init__(self) -> None:
        self._bus, self._turn = self.batches.bus, asyncio.Lock()

    async def take(self, handover: Handover) -> Accepted:
        if self.policy is None:
            raise Forbidden("this is the page of one `greenline run`. Submit to a `greenline serve`.")
        submission = self.policy.admit(Submission(handover.spec, handover.notices))
        await require_sound(spec := submission.spec, self._bus)
        async with self._turn:
            last = await self._latest(spec.source.key, spec.settings.branch)
            stale = (last and last.id, bool(last and last.ended)) != (handover.after, handover.after_ended)
            if last and _request(last.spec) == _request(spec) and (stale or _adds_nothing(spec, last)):
                return Accepted(batch=last.id, repeated=True)
            if stale:
                raise Stale(f"the batch of {spec.settings.branch} changed meanwhile. Submit again.")
            return await self._start(submission, last)

    async def take_work(self, work: Work) -> Accepted:
        if self.home is None:
            raise Refusal("this service has no repository of its own. Start it with --repo, or use `greenline submit`.")
        async with self._turn:
            last = await self._latest(self.home.key, self.settings.branch)
            if self.policy is None and (last is None or last.ended):
                raise Stale("this run is over. Start another with `greenline run`.")
            listed = await self._listed(self.home, work, last)
            chosen = last.project.chosen if last else {}  # the service's own settings are only defaults
            travels, settings = bool(self.policy or self.settings.address), self.settings.but(bus=None, **chosen)
            submission = await prepare(self.home, listed, settings, last, self._bus, travels)
            if last and not (work.may_remove or (work.may_remove is None and work.file_name)):
                _require_nothing_removed(submission.spec, last)
            if self.policy:
                inherited = tuple(name for name in CAPS if name not in chosen)
                submission = replace(submission, spec=self.policy.staffed(submission.spec).but(inherited=inherited))
            if last and _request(last.spec) == _request(submission.spec) and _adds_nothing(submission.spec, last):
                return Accepted(batch=last.id, repeated=True)
            return await self._start(submission, last)

    async def order(self, batch: str, order: Order) -> Receipt:
        async with self._turn:
            spec = (await self.batches.board(batch)).view.spec
            view = await self._latest(spec.source.key, spec.settings.branch)
            assert view
            if view.id != batch:
                raise Stale(f"the batch {view.id} has followed {batch} on its branch. Steer that one.")
            # A view of its own, since the board must see each event itself.
            own = await BatchView.load(self._bus, batch) if view.ended else None
            if own and self.home and self.home.key == spec.source.key:
                await tell_of_reverts(self.home, self._bus, own)
            receipt = await (order_on_service if self.policy else give)(self._bus, own or view, order)
            if own and not self.policy:
                receipt = receipt.but(notes=(*receipt.notes, "Your next `greenline run` carries it out."))
            if order.action == "scale" and self.batches.pool and self.batches.pool < (order.workers or 0):
                await self._set_pool(order.workers)  # or the order would do nothing
            await self.batches.catch_up()
            return receipt

    async def pass_on_caps(self) -> None:
        """An open batch that has the service's caps gets those that the service has now."""
        for info in self.batches.infos():
            if info.phase in ("running", "paused"):
                spec = (await self.batches.board(info.id)).view.spec
                settings = spec.settings.but(**{name: getattr(self.settings, name) for name in spec.inherited})
                if dict(settings) != dict(spec.settings):
                    await self._bus.publish(
                        BatchRevised(batch=info.id, spec=spec.but(settings=settings), same_list=True)
                    )

    async def limit(self, pool: Pool) -> None:
        if self.policy is None:
            raise Forbidden("this is the page of one `greenline run`, which has no pool. Scale its batch.")
        await self._set_pool(pool.workers)

    async def start_pool(self) -> None:
        """A limit that a person has set stays, unless the service is started with another --workers than before."""
        pools = [entry.event async for entry in self._bus.replay([Pooled], topic=Pooled.TOPIC)]
        if not (pools and isinstance(last := pools[-1], Pooled) and last.started_with == self._workers_flag):
            await self._set_pool(self._workers_flag or None)

    async def _set_pool(self, workers: int | None) -> None:
        await self._bus.publish(Pooled(batch=FLEET, workers=workers, started_with=self._workers_flag))

    @property
    def _workers_flag(self) -> int:
        return self.settings.workers if "workers" in self.settings.model_fields_set else 0

    async def _latest(self, repository_key: str, branch: str) -> BatchView | None:
        await self.batches.catch_up()
        board = await self.batches.latest(repository_key, branch)
        return board.view if board else None

    async def _start(self, submission: Submission, last: BatchView | None) -> Accepted:
        batch = await submit(self._bus, submission, last)
        await self.batches.catch_up()
        return Accepted(batch=batch)

    async def _listed(self, home: Repository, work: Work, last: BatchView | None) -> FeatureList:
        if work.file is None and work.file_name is None and not _LIST.match(work.text):
            return await request_list(home, work.text, self.settings, last, follows=not (last and last.spec.list_text))
        return await asyncio.to_thread(read_content, work.file_name or "list", work.file or work.text)


def _require_nothing_removed(spec: BatchSpec, last: BatchView) -> None:
    staying = {feature.id for feature in spec.features}
    if gone := [feature.id for feature in last.features.values() if not feature.settled and feature.id not in staying]:
        raise Stale(
            f"this list lacks {named(gone)}, so the unfinished work on {'them' if gone[1:] else 'it'} would go."
        )


def _request(spec: BatchSpec) -> object:
    """What a spec asks for, without how far the work had come when it was made."""
    features = [(feature.definition(), feature.priority, feature.estimate) for feature in spec.features]
    return spec.source.head.commit, features, dict(spec.settings), spec.flows, spec.rules, spec.attachments


def _adds_nothing(spec: BatchSpec, last: BatchView) -> bool:
    """Whether the same request finds nothing to do that `last` is not doing or has not done."""
    if last.ended is None:
        return last.paused is None
    if last.ended.outcome != "finished" or not (spec.source.branch and last.head):
        return False
    now = last.with_project(spec.project)
    is_left = any(
        f.state == "not_started" and not (f.settled or f.cancelled or now.unmet(f)) for f in now.features.values()
    )
    return spec.source.branch.commit == last.head.commit and not is_left
