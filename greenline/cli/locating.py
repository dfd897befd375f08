"""Finds the batch that a command is about: in the repository, or on a service."""

import contextlib
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from greenline.cli.text import note, one_line, plain
from greenline.errors import Refusal

if TYPE_CHECKING:
    from greenline.client.session import Session

Batch = Annotated[str | None, typer.Option("--batch", metavar="ID", help="A batch other than the latest.")]

_DONE = {
    "retry": "will start again",
    "cancel": "cancelled",
    "approve": "approved",
    "reject": "sent back",
    "revise": "will be revised",
    "drop": "will be dropped",
}


@dataclass(frozen=True)
class Target:
    repo: Path
    branch: str | None
    server: str | None
    batch: str | None

    @contextlib.asynccontextmanager
    async def session(self, steering: bool = False) -> AsyncIterator["Session"]:
        from greenline.client.config import result_branch
        from greenline.client.session import local_session
        from greenline.git.repository import Repository

        if self.server is None:
            repository = Repository(self.repo)
            async with local_session(repository, result_branch(repository.root, self.branch), self.batch) as session:
                yield session
            return
        from greenline.client.remote import Remote

        async with Remote(self.server) as remote:
            try:
                repository = Repository(self.repo)
            except Refusal:
                batch = self.batch or await remote.only_batch(self.branch, steering)
            else:
                branch = result_branch(repository.root, self.branch)
                batch = self.batch or await remote.latest(repository, branch) or ""
                if not batch and steering:
                    raise Refusal(f"{self.server} has no batch for {branch} of {repository.root}. Pass --batch.")
                if not batch:
                    batch = await remote.only_batch(self.branch, steering)
                    note(f"the service has no batch for {branch} of this repository, so this is its latest")
            yield await remote.session(batch)

    def command(self, name: str) -> str:
        """Another command for the same batch, as the user would type it."""
        flags = {"--repo": None if self.repo == Path() else self.repo, "--branch": self.branch, "--server": self.server}
        return plain(" ".join([f"greenline {name}", *(f"{k} {shlex.quote(str(v))}" for k, v in flags.items() if v)]))

    def steer(self, **fields: Any) -> None:
        """Gives the order, and says what follows from it."""
        import asyncio

        from greenline.client.steering import Order

        try:
            order = Order(**fields)
        except ValueError:
            raise Refusal(
                "the comment is too long, or is not text. Put long material in a file of the project."
            ) from None

        async def give() -> None:
            async with self.session(steering=True) as session:
                receipt = await session.steer(order)
            for text in receipt.notes:
                print(plain(text))
            for name in receipt.features:
                goes_on = order.action == "retry" and order.comment
                print(f"{one_line(name)}: {'will go on with your comment' if goes_on else _DONE[order.action]}")
            if order.action == "scale":
                print(f"Workers: {session.view.settings.workers} -> {order.workers}. Work in progress will finish.")
            if order.action == "cancel" and not receipt.features:
                print(f"The batch {receipt.batch} is cancelled. What has landed stays on the branch.")
            elif self.server and receipt.batch != session.view.id:
                print(f"A new batch has started. Follow it with `{self.command(f'submit --batch {receipt.batch}')}`.")
            elif session.served:
                print("The service takes it up" + ("." if session.attended else " when it is started again."))
            elif not session.attended or session.view.ended:
                print(f"Nothing is running. Go on with `{self.command('run')}`, and any flags that you gave it.")

        asyncio.run(give())
