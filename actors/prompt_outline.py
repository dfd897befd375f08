"""Sums up a prompt for the pacer, and explains a call that missed the cache."""

import hashlib
import json

from greenline.bus.events.calls import CallGranted, Miss, Outline, Terms
from greenline.models.model import Request
from greenline.models.usage import Usage


def outline(request: Request) -> Outline:
    tools = json.dumps([tool.model_dump() for tool in request.tools])
    # A reply's native form repeats its text, and its thinking is bounded by the output that was reported.
    messages = (json.dumps(message.model_dump(exclude={"native"}), ensure_ascii=False) for message in request.messages)
    running, hashes, sizes = hashlib.sha256(), [], [0]
    for text in (tools, *request.system, *messages):
        data = text.encode(errors="replace")
        running.update(b"%d:%b" % (len(data), data))
        hashes.append(running.hexdigest()[:16])
        sizes.append(sizes[-1] + len(data))
    shared = 1 + len(request.system)
    replies = [at for at, message in enumerate(request.messages, shared) if message.role == "assistant"]
    size = sizes[-1] + (len(json.dumps(request.result_schema)) if request.result_schema else 0)
    return Outline(
        parts=tuple(hashes[: shared + 1]),
        whole=hashes[-1],
        earlier=hashes[replies[-1] - 1] if replies else None,
        size=size,
        shared_size=sizes[shared],
        added_size=size - sizes[replies[-1] if replies else 0],
        after_summary=request.after_summary,
    )


def explain(usage: Usage, grant: CallGranted, terms: Terms) -> Miss | None:
    """Why the call missed, if it did: the provider's count says whether, and the pacer's forecast says why."""
    read, sent, foreseen = usage.cached_tokens, usage.input_tokens, grant.miss
    if read is None or sent is None:
        return None
    if foreseen and foreseen.cause == "summary":
        return foreseen
    # Caches hold whole blocks, so a hit falls a little short of the earlier prompt.
    if read and read >= grant.cached * (0.9 if foreseen else 0.5):
        return None
    if sent < terms.cache_minimum or (not foreseen and grant.cached and 0 <= sent - grant.cached < terms.cache_step):
        return Miss(cause="under_minimum")
    return foreseen or Miss(cause="unknown")
