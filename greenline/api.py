"""The Python API: what `submit`, `status`, `log` and the steering commands do with --server."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from greenline.client import history
from greenline.client.config import load_settings
from greenline.client.host import Unwatched
from greenline.client.listing import remembered_list
from greenline.client.remote import Remote, RemoteHost
from greenline.client.steering import Order, find_feature
from greenline.client.wire import BatchInfo, BatchStatus
from greenline.errors import Refusal, suggestion
from greenline.features.reading import read_list
from greenline.git.repository import Repository
from greenline.settings import Settings

__all__ = ["BatchInfo", "BatchStatus", "Client", "Refusal"]

T = TypeVar("T")
StrPath = str | os.PathLike[str]


class Client:
    """A `greenline serve` at `url`. The token defaults to GREENLINE_TOKEN. Every method may raise `Refusal`.

    >>> client = Client("http://build:8765")
    >>> batch = client.submit("~/shop", workers=8, check="make test")
    >>> client.wait(batch.id, "~/shop").exit_code
    0
    """

    def __init__(self, url: str, token: str | None = None) -> None:
        self._url, self._token = url, token

    def submit(self, repo: StrPath = ".", list_file: StrPath | None = None, **settings: Any) -> BatchStatus:
        """Sends a batch and returns at once. Settings have the names of greenline.toml. A repeat starts nothing."""
        known = Settings.model_fields
        if unknown := [name for name in settings if name not in known]:
            raise Refusal(*(f"there is no setting {name}{suggestion(name, known)}" for name in unknown))
        repository = Repository(Path(repo).expanduser())
        chosen = load_settings(repository.root, settings)

        async def send(remote: Remote) -> str:
            if list_file:
                listed = read_list(Path(list_file).expanduser(), repository.root)
            else:
                listed = await remembered_list(repository.root, chosen.branch)
            return (await RemoteHost(remote, repository, chosen).submit(listed)).batch

        return self.status(self._call(send))

    def wait(self, batch: str, repo: StrPath = ".", timeout: float | None = None) -> BatchStatus:
        """Moves the branch in `repo` as work lands, until the batch ends or pauses. May raise TimeoutError."""
        repository = Repository(Path(repo).expanduser())

        async def follow(remote: Remote) -> None:
            async with asyncio.timeout(timeout):
                await RemoteHost(remote, repository, Settings(), batch).follow(Unwatched())

        self._call(follow)
        return self.status(batch)

    def batches(self) -> list[BatchInfo]:
        """Newest first."""
        return self._call(lambda remote: remote.batches())

    def status(self, batch: str) -> BatchStatus:
        return self._call(lambda remote: remote.status(batch))

    def log(self, batch: str, feature: str | None = None) -> list[history.Item]:
        """The batch's course, or one feature's conversations, output and verdicts."""

        async def read(remote: Remote) -> list[history.Item]:
            view = await remote.view(batch)
            if feature is None:
                return await history.course(remote.bus, batch)
            return await history.story(remote.bus, batch, find_feature(view, feature).id)

        return self._call(read)

    def retry(self, batch: str, *features: str, comment: str = "") -> str:
        """All that are blocked, if none is named. With a comment or an answer, the kept work goes on.

        Like every order that starts work, it returns the batch to follow: a new one if this one had ended.
        """
        return self._order(batch, Order(action="retry", features=features, comment=comment))

    def revise(self, batch: str, feature: str, comment: str) -> str:
        return self._order(batch, Order(action="revise", features=(feature,), comment=comment))

    def drop(self, batch: str, *features: str, reason: str = "") -> str:
        return self._order(batch, Order(action="drop", features=features, comment=reason))

    def resume(self, batch: str, budget: float | None = None, max_tokens: int | None = None) -> None:
        """Lets a paused batch continue, with a new cap if one is given."""
        self._order(batch, Order(action="continue", budget=budget, max_tokens=max_tokens))

    def cancel(self, batch: str, *features: str) -> None:
        """The whole batch, if no feature is named."""
        self._order(batch, Order(action="cancel", features=features))

    def approve(self, batch: str, feature: str, edit: str | None = None, comment: str = "") -> str:
        return self._order(batch, Order(action="approve", features=(feature,), edit=edit, comment=comment))

    def reject(self, batch: str, feature: str, comment: str) -> str:
        return self._order(batch, Order(action="reject", features=(feature,), comment=comment))

    def scale(self, batch: str, workers: int) -> None:
        self._order(batch, Order(action="scale", workers=workers))

    def _order(self, batch: str, order: Order) -> str:
        return self._call(lambda remote: remote.steer(batch, order)).batch

    def _call(self, act: Callable[[Remote], Awaitable[T]]) -> T:
        """On a thread of its own, so that it also works where a loop is running, as in a notebook."""
        result: Future[T] = Future()

        async def connected() -> None:
            try:
                async with Remote(self._url, self._token) as remote:
                    value = await act(remote)
                result.set_result(value)
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=asyncio.run, args=(connected(),), daemon=True).start()
        return result.result()
