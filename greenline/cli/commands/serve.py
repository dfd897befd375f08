"""greenline serve"""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.options import Flags, with_flags
from greenline.cli.text import note, plain
from greenline.errors import Refusal

_STATE_VARIABLE = "GREENLINE_STATE_DIR"


@with_flags(
    *("workers", "model", "base_url", "agent", "agent_cmd", "budget", "max_tokens", "sandbox", "address", "bus"),
    *("flow", "check", "setup", "max_fixes", "approve", "branch", "effort", "wait", "notify"),
)
def command(
    flags: Flags,
    port: Annotated[int, typer.Option("--port", metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8765,
    host: Annotated[str, typer.Option("--host", metavar="ADDRESS", help="Where it listens.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option("--allow-host", metavar="NAME", help="A DNS name by which it is reached.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option("--allow", metavar="SETTINGS", help="Guarded settings that submissions may use, such as network."),
    ] = None,
    repo: Annotated[
        Path | None, typer.Option("--repo", metavar="DIR", help="The repository for work from the page.")
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option("--state", metavar="DIR", envvar=_STATE_VARIABLE, help="Where it keeps its log."),
    ] = None,
) -> None:
    """Run the long-lived service, with its web page, its API and /metrics.

    Clients need its token: GREENLINE_TOKEN, or one that is made and shown. --workers is the limit over all
    batches. The model, agent, caps and sandbox are defaults for submissions. The flow, check, set-up, approvals and
    branch apply to work that is entered on the page. It waits out a limit for 24 hours, unless --wait says otherwise.

    \b
    Examples:
      greenline serve
      greenline serve --port 9000 --workers 16 --model anthropic:claude-sonnet-5-5
      greenline serve --host 0.0.0.0 --allow-host build --address auto --bus redis://redis:6379
    """
    from greenline.actors.runtime.fleet import ray_fleet
    from greenline.client.config import load_settings
    from greenline.git.repository import Repository
    from greenline.sandbox.status import require_sandbox
    from greenline.web.admission import Policy
    from greenline.web.server import Listener
    from greenline.web.service import serve

    try:
        home = Repository(repo or Path())
    except Refusal:
        if repo and not repo.is_dir():
            raise
        home = None
    root = home.root if home else repo or Path()
    policy = Policy.of(load_settings(root, flags), allow or ())
    if not policy.own.address and not require_sandbox(policy.own):
        note("the setting sandbox is `off`, so whoever has the token can do all that this user can")
    # No branch's name starts with a dot, so this folder is no branch's.
    state = (state or (home.state_dir(".service") if home else root / ".greenline")).resolve()
    os.environ[_STATE_VARIABLE] = str(state)
    listener = Listener(host, port, allow_host or ())
    lines = [f"page:   {listener.page_url}", f"state:  {state}"]
    lines += [f"token:  export GREENLINE_TOKEN={listener.door.token}"] * listener.made_token
    print(*map(plain, lines), f"submit: greenline submit --server {listener.url}", sep="\n", flush=True)
    asyncio.run(_until_signalled(serve(listener, state, policy, home, ray_fleet, _tell)))
    _tell("stopped. Open batches go on when it starts again.")


async def _until_signalled(work: Coroutine[None, None, None]) -> None:
    """A signal is how a service is meant to end, so it is no failure."""
    task = asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # nohup stays nohup
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with contextlib.suppress(asyncio.CancelledError):
        await task


def _tell(text: str) -> None:
    with contextlib.suppress(OSError):  # the service outlives whoever read its output
        print(time.strftime("%H:%M:%S"), plain(text).replace("\n", " "), flush=True)
