"""The agent loop: ask the model, run its tools, and repeat until it ends its turn."""

import errno
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from greenline.agent.conversation import Conversation
from greenline.agent.job import Asked, Job, Stopped
from greenline.agent.text import paragraphs, shows_code
from greenline.agent.tool import Output, Tool, ToolFailed
from greenline.agent.tools import ask_user, give_up
from greenline.errors import suggestion
from greenline.models.model import Message, ToolCall, ToolResult
from greenline.run_output import uncoloured
from greenline.secrets.mask import mask

Opening = Callable[[], Awaitable[Conversation]]

_REPEATS = 4
_BAD_REPLIES = 3
_NUDGES = {
    "length": "Your reply was cut off at the length limit. Go on in smaller steps, or end in a few words.",
    "malformed": "Your last reply could not be read. Try again.",
    "end": "Your reply was empty. Go on, or say that you are done.",
    "as-text": "You wrote a tool call as text, so it was not run. Call the tool itself.",
}
CALL_A_TOOL = "Now do your part of that, by calling a tool. Code in a reply changes no file."
_AGAIN = "You have made this call before, on the same files. Do something else, or you will be stopped."
_LAST_REPLY = "Your next reply is your last, so call no tool, and give your answer."
_CALL_AS_TEXT = re.compile(r'\b(\w+)(?:"\s*,\s*"(?:arguments|parameters)"|\s*\{\s*")')


class Ending(NamedTuple):
    text: str
    gave_up: bool = False


async def take_turn(
    job: Job,
    conversation: Conversation,
    tools: Sequence[Tool],
    schema: dict[str, Any] | None = None,
    opening: Opening | None = None,
    steps: int | None = None,
) -> Ending:
    """Raises Asked for a question, and Stopped for a loop that repeats itself, runs too long or gets no reply.

    A model that has begun to write its work into its replies copies those, whatever it is told. So once in a turn,
    such a conversation gives way to a new one from `opening`, which shows the work as it stands. Only then is
    the model told to use its tools, since most need no such words. A role with a bound of its own on
    `steps` is told when it has one reply left.
    """
    by_name = {tool.spec.name: tool for tool in tools}
    seen: Counter[str] = Counter()
    bad, limit, begun_with = 0, steps or job.view.settings.max_steps, job.work
    for step in range(1, limit + 1):
        reply = await conversation.ask(job, tuple(tool.spec for tool in tools), schema)
        if not reply.calls:
            after_tools = any(message.role == "tool" for message in conversation.messages[-2:])
            stop = "as-text" if by_name.keys() & set(_CALL_AS_TEXT.findall(reply.text)) else reply.stop
            in_words = stop == "as-text" or (job.work == begun_with and shows_code(reply.text))
            if in_words and opening:
                conversation.give_way_to(await opening(), CALL_A_TOOL)
                opening = None
                continue
            if stop == "end" and (reply.text.strip() or after_tools):
                return Ending(reply.text)
            if (bad := bad + 1) >= _BAD_REPLIES:
                raise Stopped(f"the model gave {bad} empty, cut-off or unreadable replies in a row")
            conversation.say(_NUDGES[stop])
            continue
        cut_off = reply.calls[-1] if reply.stop == "length" else None
        bad = bad + 1 if cut_off is reply.calls[0] else 0
        if bad >= _BAD_REPLIES:
            raise Stopped(f"the model gave {bad} empty, cut-off or unreadable replies in a row")
        results = await job.step("tools", Message, partial(_run_calls, job, by_name, reply.calls, cut_off))
        signature = repr((job.work.commit, [(call.name, call.arguments) for call in reply.calls]))
        seen[signature] += 1
        note = paragraphs(seen[signature] > 1 and _AGAIN, step + 1 == steps and _LAST_REPLY)
        conversation.messages.append(_with_note(results, note))
        for call, result in zip(reply.calls, results.results, strict=True):
            if call.name == give_up.spec.name and not result.failed:
                return Ending(call.arguments["reason"], gave_up=True)
        if questions := [
            str(call.arguments["question"]).strip()
            for call, result in zip(reply.calls, results.results, strict=True)
            if by_name.get(call.name) is ask_user and not result.failed
        ]:
            raise Asked("\n".join(questions))
        if seen[signature] >= _REPEATS:
            raise Stopped(f"the agent repeated the same {reply.calls[0].name} call {_REPEATS} times")
    raise Stopped(f"the agent did not finish in {limit} steps" + ("" if steps else " (the setting max_steps)"))


async def _run_calls(job: Job, tools: dict[str, Tool], calls: Sequence[ToolCall], cut_off: ToolCall | None) -> Message:
    """One after another, since later calls may depend on the files that earlier ones wrote."""
    results = []
    for call in calls:
        try:
            if call is cut_off:  # a server may close its JSON, so it can look whole
                raise ToolFailed("not run: your reply was cut off at the length limit. Go on in smaller steps")
            if call.fault:
                raise ToolFailed(f"the arguments could not be read: {call.fault}")
            if call.name not in tools:
                raise ToolFailed(f"there is no tool {call.name}{suggestion(call.name, tools)}")
            # Models ask whether an edit was right before they have seen its result, which would stop work for hours.
            if tools[call.name] is ask_user and any(other.name != call.name for other in calls):
                raise ToolFailed("not asked. If your work is done, end your turn. If you are stuck, ask again, alone")
            output, failed = await tools[call.name](job, call.arguments), False
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                raise
            output, failed = Output(f"error: {error.strerror}"), True
        except (ToolFailed, ValueError) as error:
            output, failed = Output(f"error: {error}"), True
        text = mask(output.text).encode(errors="replace").decode() or "(empty)"
        results.append(ToolResult(call_id=call.id, name=call.name, text=text, failed=failed, pictures=output.pictures))
    return _with_note(Message(role="tool", results=tuple(results)), uncoloured(await job.install()))


def _with_note(message: Message, note: str) -> Message:
    *earlier, last = message.results
    return message.but(results=(*earlier, last.but(text=paragraphs(last.text, note))))
