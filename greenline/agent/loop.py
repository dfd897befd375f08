"""The agent loop: ask the model, run its tools, and repeat until it ends its turn."""

import errno
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from greenline.agent.conversation import Conversation
from greenline.agent.job import Asked, Job, Stopped
from greenline.agent.text import uncoloured
from greenline.agent.tool import Tool, ToolFailed
from greenline.agent.tools import ask_user, give_up
from greenline.errors import suggestion
from greenline.models.model import Message, ToolCall, ToolResult

_REPEATS = 4
_BAD_REPLIES = 3
_NUDGES = {
    "length": "Your reply was cut off at the length limit. Go on in smaller steps, or end in a few words.",
    "malformed": "Your last reply could not be read. Try again.",
    "end": "Your reply was empty. Go on, or say that you are done.",
    "as-text": "You wrote a tool call as text, so it was not run. Call the tool itself.",
}
_CALL_AS_TEXT = re.compile(r'"name"\s*:\s*"(\w+)"\s*,\s*"(?:arguments|parameters)"')


class Ending(NamedTuple):
    text: str
    gave_up: bool = False


async def take_turn(
    job: Job, conversation: Conversation, tools: Sequence[Tool], schema: dict[str, Any] | None = None
) -> Ending:
    """Raises Asked for a question, and Stopped for a loop that repeats itself, runs too long or gets no reply."""
    by_name = {tool.spec.name: tool for tool in tools}
    seen: Counter[str] = Counter()
    bad, limit = 0, job.view.settings.max_steps
    for _ in range(limit):
        reply = await conversation.ask(job, tuple(tool.spec for tool in tools), schema)
        if reply.stop == "refused":
            raise Stopped(f"the model refused: {reply.text or 'no reason was given'}")
        if not reply.calls:
            after_tools = any(message.role == "tool" for message in conversation.messages[-2:])
            stop = "as-text" if by_name.keys() & set(_CALL_AS_TEXT.findall(reply.text)) else reply.stop
            if stop == "end" and (reply.text.strip() or after_tools):
                return Ending(reply.text)
            if (bad := bad + 1) >= _BAD_REPLIES:
                raise Stopped(f"the model gave {bad} empty, cut-off or unreadable replies in a row")
            conversation.say(_NUDGES[stop])
            continue
        bad = 0
        results = await job.step("tools", Message, partial(_run_calls, job, by_name, reply.calls))
        conversation.messages.append(results)
        for call, result in zip(reply.calls, results.results, strict=True):
            if call.name == give_up.spec.name and not result.failed:
                return Ending(call.arguments["reason"], gave_up=True)
        if questions := [
            str(call.arguments["question"]).strip()
            for call, result in zip(reply.calls, results.results, strict=True)
            if by_name.get(call.name) is ask_user and not result.failed
        ]:
            raise Asked("\n".join(questions))
        signature = repr((job.work.commit, [(call.name, call.arguments) for call in reply.calls]))
        seen[signature] += 1
        if seen[signature] >= _REPEATS:
            raise Stopped(f"the agent repeated the same {reply.calls[0].name} call {_REPEATS} times")
    raise Stopped(f"the agent did not finish in {limit} steps (the setting max_steps)")


async def _run_calls(job: Job, tools: dict[str, Tool], calls: Sequence[ToolCall]) -> Message:
    """One after another, since later calls may depend on the files that earlier ones wrote."""
    results = []
    for call in calls:
        try:
            if call.fault:
                raise ToolFailed(f"the arguments could not be read: {call.fault}")
            if call.name not in tools:
                raise ToolFailed(f"there is no tool {call.name}{suggestion(call.name, tools)}")
            # Models ask whether an edit was right before they have seen its result, which would stop work for hours.
            if tools[call.name] is ask_user and any(other.name != call.name for other in calls):
                raise ToolFailed("not asked. If your work is done, end your turn. If you are stuck, ask again, alone")
            text, failed = await tools[call.name](job, call.arguments), False
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                raise
            text, failed = f"error: {error.strerror}", True
        except (ToolFailed, ValueError) as error:
            text, failed = f"error: {error}", True
        text = text.encode(errors="replace").decode() or "(empty)"
        results.append(ToolResult(call_id=call.id, name=call.name, text=text, failed=failed))
    if complaint := uncoloured(await job.install()):
        results[-1] = results[-1].but(text=f"{results[-1].text}\n\n{complaint}")
    return Message(role="tool", results=tuple(results))
