"""greenline log"""

import json
import sys
import textwrap
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from greenline.cli.locating import Batch, Target
from greenline.cli.options import AsJson, Branch, Repo, Server
from greenline.cli.text import abridged, note, one_line, plain
from greenline.errors import Refusal

if TYPE_CHECKING:
    from greenline.client.history import Item
    from greenline.client.session import Session


def command(
    feature: Annotated[str | None, typer.Argument(metavar="ID", help="A feature.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Show the output of the check's latest run.")] = False,
    waiting: Annotated[bool, typer.Option("--waiting", help="Show what waits for your approval.")] = False,
    draft: Annotated[bool, typer.Option("--draft", help="Print only the part of it that you may edit.")] = False,
    repo: Repo = Path(),
    branch: Branch = None,
    server: Server = None,
    batch: Batch = None,
    as_json: AsJson = False,
) -> None:
    """Show the batch's history, or one feature's conversation, tool output and verdicts.

    \b
    Examples:
      greenline log
      greenline log F03 | less
      greenline log --check
      greenline log F03 --waiting
    """
    import asyncio

    if check and (feature or waiting or draft):
        raise Refusal("the check belongs to the whole project, so --check goes alone.")

    async def read() -> list["Item"]:
        async with Target(repo, branch, server, batch).session() as session:
            return await (_waiting(session, feature, draft) if waiting or draft else _items(session, feature, check))

    items = asyncio.run(read())
    if as_json:
        print(json.dumps({"items": [item.model_dump() for item in items]}, indent=2))
    elif draft:
        print(plain(items[0].text) if sys.stdout.isatty() else items[0].text, end="")
    elif feature or check or waiting:
        _print_in_full(items)
    else:
        _print_in_brief(items)


async def _waiting(session: "Session", feature: str | None, draft: bool) -> list["Item"]:
    from greenline.client.history import Item
    from greenline.client.steering import describe, find_feature, waiting_tasks

    ((name, task),) = waiting_tasks(session.view, [find_feature(session.view, feature).id] if feature else []).items()
    subject = await describe(session.view, session.bus, task)
    if (text := (subject.draft or subject.editable) if draft else subject.text) is None:
        raise Refusal(f"the step `{subject.step}` has no text to edit. See it with --waiting.")
    title = f"{name} waits for your approval: {subject.step}"
    return [Item(time=session.view.time, feature=name, kind="step", title=title, text=text)]


async def _items(session: "Session", feature: str | None, check: bool) -> list["Item"]:
    from greenline.client import history
    from greenline.client.steering import find_feature

    if check:
        return [await history.last_check(session.bus, session.view)]
    if feature is None:
        return await history.course(session.bus, session.view.id)
    found = find_feature(session.view, feature)
    feature = found.id
    view = await history.batch_that_worked_on(session.bus, session.view, feature)
    if view is not session.view:
        note(f"the last work on {feature} was in the batch {view.id}")
    items = history.with_orders(await history.story(session.bus, view.id, feature), session.view, feature)
    if not items:
        note(f"{feature} is {found.state}, and no work has been done on it. {found.blocker or ''}".strip())
    return items


def _clock(item: "Item") -> str:
    return time.strftime("%H:%M:%S", time.localtime(item.time))


def _print_in_brief(items: list["Item"]) -> None:
    width = max((len(one_line(item.feature or "", 30)) for item in items), default=0)
    for item in items:
        indent = "  " * (item.kind == "verdict")
        said = abridged(f"{item.title}: {item.text}" if item.text else item.title, 200)
        print(f"{_clock(item)}  {one_line(item.feature or '', 30):{width}}  {indent}{said}")


def _print_in_full(items: list["Item"]) -> None:
    marks = {"step": "==", "verdict": "=>", "landed": "=>", "call": "->", "output": "<-"}
    for at, item in enumerate(items):
        gap = "\n" * (item.kind == "step" and at > 0)
        print(f"{gap}{_clock(item)} {marks.get(item.kind, '--')} {one_line(item.title, 400)}")
        if item.text.strip():  # indented, so that no text can pass for an entry
            print(textwrap.indent(plain(item.text).rstrip(), "    "))
