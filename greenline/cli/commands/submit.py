"""greenline submit"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from greenline.cli.locating import Target
from greenline.cli.options import FLAGS, AsJson, Flags, Label, ListFile, Pr, Repo, Server, Watch, with_flags
from greenline.cli.text import note
from greenline.errors import Refusal

if TYPE_CHECKING:
    from greenline.bus.view import BatchView
    from greenline.cli.running import Drive
    from greenline.client.host import Host, Watcher
    from greenline.features.reading import FeatureList


@with_flags(*(name for name in FLAGS if name not in ("address", "bus", "metrics_port")))
def command(
    flags: Flags,
    list_file: ListFile = None,
    server: Server = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return as soon as the service has the batch.")] = False,
    batch: Annotated[
        str | None, typer.Option("--batch", metavar="ID", help="Send nothing: follow this batch and bring it back.")
    ] = None,
    repo: Repo = Path(),
    as_json: AsJson = False,
    pr: Pr = False,
    watch: Watch = False,
    label: Label = None,
) -> None:
    """Send a batch to a service, follow it, and bring the branch back. It needs GREENLINE_TOKEN.

    Ctrl-C leaves the batch running. The same command finds it again, and starts nothing twice.
    Exit codes are those of `run`; with --detach, 0 means that the service has the batch.

    \b
    Examples:
      greenline submit --server http://build:8765 --workers 16 --check "make test"
      greenline submit tasks.md --server http://build:8765 --detach
    """
    from greenline.cli.running import conclude, interruptible
    from greenline.cli.watching import Terminal
    from greenline.client.config import load_settings
    from greenline.client.listing import the_list
    from greenline.client.remote import Remote, RemoteHost
    from greenline.git.repository import Repository

    if server is None:
        raise Refusal("no service is named. Pass --server URL, or set GREENLINE_SERVER.")
    if batch and (list_file or flags.keys() - {"notify"} or detach or pr or watch or label):
        raise Refusal("--batch only follows a batch, so it takes no list, no settings and no --detach.")
    if detach and (pr or watch):
        raise Refusal("a pull request needs the finished branch, so --pr and --watch cannot go with --detach.")
    if detach and "notify" in flags:
        raise Refusal("--notify needs a command that follows the batch. Leave out --detach, or give it to `serve`.")
    repository, stream = Repository(repo), sys.stderr if as_json else sys.stdout

    settings = load_settings(repository.root, flags)

    def on_service(drive: "Drive") -> "BatchView":
        async def connected() -> "BatchView":
            async with Remote(server) as remote:
                with Terminal(stream) as terminal:
                    return await drive(RemoteHost(remote, repository, settings, batch), terminal)

        return interruptible(connected())

    def sending(listed: "FeatureList | None") -> "Drive":
        async def drive(host: "Host", watcher: "Watcher") -> "BatchView":
            if listed:
                accepted = await host.submit(listed)
                when = "already" if accepted.repeated else "now"
                note(f"{listed.origin}: {when} the batch {accepted.batch} at {server}")
            if not (detach and (view := await host.latest())):
                return await host.follow(watcher)
            for text in view.notices:
                note(text)
            return view

        return drive

    request = ""
    if pr or watch or label:
        from greenline.cli.pull_request import forge_loop

        work = forge_loop(repository, settings, list_file, label, server)
        view = work.run(on_service, pr, watch)
        request = work.url
    else:
        view = on_service(sending(None if batch else the_list(list_file, repository.root, settings.branch)))
    if not detach:
        conclude(view, repository, as_json, server=server, request=request)
    again = Target(repo, None, server, None).command(f"submit --batch {view.id}")
    print(f"Follow it and bring the branch back with `{again}`.", file=stream)
    if as_json:
        print(json.dumps(view.summary() | {"batch": view.id}, indent=2))
