"""Asks the person at the terminal about steps that wait for approval."""

import asyncio
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from greenline.bus.bus import Bus
from greenline.bus.events.batch import Steered
from greenline.bus.view import BatchView
from greenline.cli.text import error, note, one_line, plain
from greenline.client.session import Session
from greenline.client.steering import Order, Subject, describe, steered
from greenline.errors import Refusal


async def ask_for_approvals(session: Session) -> bool:
    """Gives the first answer as an order, so that work goes on at once. Returns whether there was one.

    An answer from elsewhere, such as `greenline approve` in another terminal, ends the question too.
    """
    view, bus = session.view, session.bus
    asking, elsewhere = asyncio.create_task(_first_answer(view, bus)), asyncio.create_task(_steered(view, bus))
    try:
        await asyncio.wait([asking, elsewhere], return_when=asyncio.FIRST_COMPLETED)
        if elsewhere.done():
            elsewhere.result()
            print("\nanswered elsewhere", file=sys.stderr)
            return True
        if answer := asking.result():
            await session.steer(answer)
        return answer is not None
    finally:
        asking.cancel()
        elsewhere.cancel()


async def _steered(view: BatchView, bus: Bus) -> None:
    async for _ in bus.follow([Steered], view.id, after=view.seq):
        return


async def _first_answer(view: BatchView, bus: Bus) -> Order | None:
    for task in view.approvals:
        assert task.feature
        subject = await describe(view, bus, task)
        print(
            f"\n── {one_line(task.feature.id)}: {one_line(subject.step)} ──\n{plain(subject.text)}\n", file=sys.stderr
        )
        try:
            while answer := await _decide(subject):
                order = Order(features=(task.feature.id,), task=task.id, **answer)
                try:
                    await steered(bus, view, order)
                    return order
                except Refusal as refusal:
                    error(str(refusal))
                    subject = subject._replace(draft=order.edit)
        except EOFError:
            break
    return None


async def _decide(subject: Subject) -> dict[str, Any] | None:
    choices = ["approve", *(["edit"] if subject.editable is not None else []), "reject", "later"]
    while True:
        word = (await _line(", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices) + "? ")).lower()
        match next((choice for choice in choices if word and choice.startswith(word)), None):
            case "approve":
                return {"action": "approve"}
            case "edit" if (edit := _edited(subject)) is not None:
                return {"action": "approve", "edit": edit}
            case "reject" if comment := await _line("What should change? "):
                return {"action": "reject", "comment": comment}
            case "later":
                return None


async def _line(question: str) -> str:
    """Reads without a thread, which Ctrl-C could not end."""
    print(question, end="", file=sys.stderr, flush=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if not (line := os.read(sys.stdin.fileno(), 65536)):
        raise EOFError
    return line.decode(errors="replace").strip()


def _edited(subject: Subject) -> str | None:
    """Nothing else in the batch can move while this asks, so the editor may hold the loop."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "edit" + subject.suffix.replace("/", ""))
        file.write_text(subject.draft or subject.editable or "", "utf-8")
        if code := subprocess.run(f"{editor} {shlex.quote(str(file))}", shell=True).returncode:
            note(f"`{editor}` ended with exit {code}, so nothing is approved. EDITOR names the editor.")
            return None
        return file.read_text("utf-8-sig", errors="replace")
