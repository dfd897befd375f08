"""A conversation. Its history only grows, until it goes on from a summary or a new opening."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from greenline.agent.brief import changed_judging, unseen_notes, why_back
from greenline.agent.context import mock_ups
from greenline.agent.job import Asked, Job, Stopped
from greenline.agent.text import paragraphs
from greenline.bus.dossier import Dossier
from greenline.models.model import Message, ModelError, Request, ToolSpec
from greenline.record import Record
from greenline.sandbox.process import clip
from greenline.settings import Settings

_SUMMARISE = (
    "The context is nearly full. Call no tool. Write a summary from which you can go on: what you changed "
    "and where, what you learned, what fails now, and what remains."
)
_DOUBLINGS = 2
_SO_FAR = "# Work so far\nYour changes are in the files.\n"


class _Saved(Record):
    system: tuple[str, ...]
    brief: str
    messages: tuple[Message, ...]
    size: int
    cuts: int = 0


@dataclass
class Conversation:
    system: tuple[str, ...]
    brief: str  # the end of the first message, which outlives every summary
    messages: list[Message]
    size: int = 0  # tokens in the last call
    cuts: int = 0  # replies that were cut off at the limit on output

    @classmethod
    async def begin(cls, job: Job, system: tuple[str, ...], brief: str, material: str = "") -> "Conversation":
        """`material` stands before the brief, and does not outlive a summary. The feature's mock-ups do."""
        pictures = await mock_ups(job)
        brief = paragraphs(bool(pictures) and f"The pictures above are: {', '.join(pictures)}", brief)
        first = Message(role="user", text=paragraphs(material, brief), pictures=tuple(pictures.values()))
        return cls(system, brief, [first])

    @classmethod
    async def resume(cls, job: Job) -> "Conversation | None":
        """The conversation of this node's last visit, or of the node that its option `thread` names."""
        if digest := job.dossier.threads.get(thread_name(job)):
            with contextlib.suppress(KeyError):  # an earlier batch's may have been cleaned up
                saved = _Saved.model_validate_json(await job.bus.get(digest))
                return cls(saved.system, saved.brief, list(saved.messages), saved.size, saved.cuts)
        return None

    def saved(self, job: Job) -> Dossier:
        """The job's dossier, from which a later visit resumes this conversation."""
        body = _Saved(
            system=self.system, brief=self.brief, messages=tuple(self.messages), size=self.size, cuts=self.cuts
        )
        digest = job.bus.put(body.model_dump_json().encode())
        return job.dossier.but(threads=job.dossier.threads | {thread_name(job): digest})

    @contextlib.contextmanager
    def kept_if_cut_short(self, job: Job) -> Iterator[None]:
        """An answer or a `retry` goes on with this conversation."""
        try:
            yield
        except (Asked, Stopped):
            job.keep(threads=self.saved(job).threads)
            raise

    def give_way_to(self, other: "Conversation", nudge: str) -> None:
        """Drops the history, and goes on from another opening with the nudge after it."""
        first = other.messages[0].but(text=paragraphs(other.messages[0].text, nudge))
        self.system, self.brief, self.messages, self.size = other.system, other.brief, [first], 0

    def say(self, text: str) -> None:
        self.messages.append(Message(role="user", text=text))

    def catch_up(self, job: Job, *then: str | Literal[False]) -> None:
        """Begins a later visit with the rules and notes that it has not seen, and then the given words."""
        told = [message.text for message in self.messages if message.role == "user"]
        words = paragraphs(*then)
        self.say(paragraphs(changed_judging(job, told), unseen_notes(job, [*told, words]), words))

    async def ask(self, job: Job, tools: tuple[ToolSpec, ...] = (), schema: dict[str, Any] | None = None) -> Message:
        """Adds the model's next reply, and returns it."""
        try:
            if self.size > job.view.settings.context_tokens and len(self.messages) > 1:
                asked = [*self.messages, Message(role="user", text=_SUMMARISE)]
                self._restart(job, (await self._call(job, asked, tools, None)).text)
            reply = await self._call(job, self.messages, tools, schema)
        except ModelError:  # too long even to summarise
            reply = await self._ask_from_digest(job, tools, schema)
        if reply.text or reply.calls:
            self.messages.append(reply)
        return reply

    async def _ask_from_digest(self, job: Job, tools: tuple[ToolSpec, ...], schema: dict[str, Any] | None) -> Message:
        if len(self.messages) > 1 or self.messages[0].text != self.brief:
            self._restart(job, "")
            with contextlib.suppress(ModelError):
                return await self._call(job, self.messages, tools, schema)
        raise Stopped("the task does not fit in the model's context")

    async def _call(
        self, job: Job, messages: list[Message], tools: tuple[ToolSpec, ...], schema: dict[str, Any] | None
    ) -> Message:
        settings = job.view.settings
        ours = settings.max_output == Settings.model_fields["max_output"].default  # the user's own figure is kept
        completion = await job.ask(
            Request(
                tools=tools,
                system=self.system,
                messages=tuple(messages),
                result_schema=schema,
                max_output=settings.max_output * 2 ** min(self.cuts, _DOUBLINGS) if ours else settings.max_output,
                fit_output=ours,
                temperature=settings.temperature,
                after_summary=len(messages) == 1 and messages[0].text.startswith(_SO_FAR),
            )
        )
        if completion.reply.stop == "refused":
            raise Stopped(f"the model refused: {completion.reply.text or 'no reason was given'}")
        self.size = completion.usage.tokens or 0
        self.cuts += completion.reply.stop == "length"
        return completion.reply

    def _restart(self, job: Job, summary: str) -> None:
        """Replaces the history by one message. All that was said since the brief was written follows it there."""
        back = why_back(job)
        since = unseen_notes(job, [self.brief]), back not in self.brief and f"The work came back: {back}"
        so_far = len(self.messages) > 1 and self._so_far(summary)
        text = paragraphs(so_far, self.brief, changed_judging(job, [self.brief]), *since)
        self.messages, self.size = [self.messages[0].but(text=text)], 0

    def _so_far(self, summary: str) -> str:
        *earlier, last = self.messages
        steps = [f"{call.name} {clip(str(call.arguments), 120)}" for message in earlier for call in message.calls]
        summary = summary.strip() or "Your steps so far:\n" + clip("\n".join(steps), 1500)
        latest = clip(last.text or "\n".join(result.text for result in last.results), 1500)
        return f"{_SO_FAR}{summary}\n\n## Latest\n{latest}"


def thread_name(job: Job) -> str:
    return str(job.task.options.get("thread", job.task.node))
