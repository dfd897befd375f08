"""Asks a model for a typed result. One that is malformed is asked for again, and then the step stops."""

import contextlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from greenline.actors.roles import prompt
from greenline.actors.roles.toolbox import tools_for
from greenline.agent import context
from greenline.agent.brief import why_back
from greenline.agent.conversation import Conversation
from greenline.agent.job import Job, Stopped
from greenline.agent.loop import Opening, take_turn
from greenline.agent.project import project
from greenline.agent.text import paragraphs
from greenline.agent.tool import PlainSchema, Tool, describe
from greenline.agent.tools import ask_user
from greenline.bus.dossier import Dossier
from greenline.models.history import schema_text
from greenline.sandbox.process import clip

TRIES = 3

_OPENING = re.compile(r'\{\s*["}]')
_OPENINGS = 50  # places at which a reply is searched for an object


class Result(BaseModel):
    """The base of a role's result. The model sees its fields and their descriptions."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, defer_build=True, json_schema_extra={"additionalProperties": False}
    )


class Invalid(Exception):
    """A result cannot be used. The model is told the message, and tries again."""


R = TypeVar("R", bound=Result)


async def consult(
    job: Job,
    kind: type[R],
    task: str,
    *,
    material: str | None = None,
    instructions: str | None = None,
    tools: Sequence[str] = (),
    check: Callable[[R], object] = lambda result: None,
    default: R | None = None,
    resumes: bool = True,
    steps: int | None = None,
) -> tuple[R, Dossier]:
    """The result, and the job's dossier with the conversation saved and the feedback dealt with.

    `material` is given for a role that changes files, even if it is empty. It stands before the task.
    `check` may raise Invalid. A `default` stands for a reply that does not even try to be JSON.
    If the role `resumes`, feedback goes into the conversation of its last visit.
    """
    schema = schema_of(kind)
    back = f"The work came back: {why_back(job)}" if job.dossier.feedback else ""

    async def opening() -> Conversation:
        form = _fields_text(kind) if default else schema_text(schema)
        system = (paragraphs(instructions or prompt(job.task.role), form), await project(job))
        lasting = paragraphs(await context.surroundings(job), task, back)
        return await Conversation.begin(job, system, lasting, material or "")

    if conversation := await Conversation.resume(job) if back and resumes else None:
        conversation.catch_up(job, back, "Do your part of what that calls for, and give your whole answer again.")
    else:
        conversation = await opening()
    offered = await tools_for(job, tools)
    with conversation.kept_if_cut_short(job) if resumes else contextlib.nullcontext():
        for tried in range(TRIES):
            try:
                may_begin_again = material is not None and not tried
                text = await _reply(job, conversation, offered, schema, opening if may_begin_again else None, steps)
                result = default if default and not _OPENING.search(text) else parse(kind, text)
                check(result)
            except Invalid as invalid:
                why = clip(str(invalid), 1000)
                conversation.say(f"That answer cannot be used: {why}\nGive the whole JSON object again.")
                if offered == [ask_user] and not any(message.calls for message in conversation.messages):
                    offered = []  # most servers enforce a schema only where there is no tool
            else:
                return result, conversation.saved(job).but(feedback="")
        raise Stopped(f"the {job.task.role} gave no usable result in {TRIES} tries: {why}")


def schema_of(kind: type[Result]) -> dict[str, Any]:
    return kind.model_json_schema(schema_generator=_Bare)


def _fields_text(kind: type[Result]) -> str:
    """For a role whose work is in the files. Shown a schema, a small model recites it, and calls no tool."""
    fields = [f"- {name}: {field.description}" for name, field in kind.model_fields.items()]
    return "\n".join(["When your work is done, end with one JSON object. Its fields are optional:", *fields])


def parse(kind: type[R], text: str) -> R:
    """The last object in the text that has a field of `kind`, so that prose and fences around it do no harm."""
    objects = _objects(text)
    if not objects:
        raise Invalid("it holds no valid JSON object")
    fitting = [found for found in objects if found.keys() & kind.model_fields.keys()] or objects
    try:
        return kind.model_validate(json.loads(json.dumps(fitting[-1], ensure_ascii=False).encode(errors="replace")))
    except ValidationError as error:
        raise Invalid(describe(error)) from None


def _objects(text: str) -> list[dict[str, Any]]:
    decoder, found, end = json.JSONDecoder(strict=False), [], 0
    for opening in list(_OPENING.finditer(text))[:_OPENINGS]:
        if opening.start() >= end:
            try:
                value, end = decoder.raw_decode(text, opening.start())
                found.append(value)
            except (ValueError, RecursionError):
                continue
    return found


async def _reply(
    job: Job,
    conversation: Conversation,
    tools: Sequence[Tool],
    schema: dict[str, Any],
    opening: Opening | None,
    steps: int | None,
) -> str:
    if tools:
        ending = await take_turn(
            job, conversation, tools, schema if list(tools) == [ask_user] else None, opening, steps
        )
        if ending.gave_up:
            raise Stopped(f"the {job.task.role} gave up: {ending.text}")
        return ending.text
    reply = await conversation.ask(job, schema=schema)
    if reply.calls:  # no provider accepts a history with a call that has no result
        conversation.messages.pop()
        raise Invalid("it calls a tool, and there is none")
    if reply.stop == "length":
        raise Invalid("it was cut off at the length limit, so make it shorter")
    return reply.text


class _Bare(PlainSchema):
    def model_schema(self, schema: Any) -> dict[str, Any]:
        return {key: value for key, value in super().model_schema(schema).items() if key != "title"}
