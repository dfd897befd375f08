"""Shows a developer the pages of the failed run that sent its work back."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from greenline.agent.conversation import Conversation
from greenline.agent.job import Job
from greenline.features.shots import IN_DOSSIER, IN_FEEDBACK, Shot
from greenline.models.pictures import scaled

_MOST = 3


async def _of_failure(job: Job) -> list[tuple[Shot, bytes]]:
    """A dossier keeps them after the work has come back for another reason, so the feedback decides."""
    found = []
    for shot in map(Shot.model_validate, job.dossier.data.get(IN_DOSSIER, ())):
        with contextlib.suppress(KeyError):  # an earlier batch's may have been cleaned up
            if IN_FEEDBACK in job.dossier.feedback:
                found.append((shot, await job.bus.get(shot.blob)))
    return found


async def show_failure(job: Job, conversation: Conversation) -> None:
    """Add the screenshots to the message that tells why the work came back."""
    files = [file for shot, file in await _of_failure(job) if not shot.is_trace][:_MOST]
    if files:
        last = conversation.messages[-1]
        pictures = [await asyncio.to_thread(scaled, file) for file in files]
        conversation.messages[-1] = last.but(pictures=(*last.pictures, *pictures))


async def save_failure(job: Job, scratch: Path) -> str:
    """Write the screenshots and traces where an outside program can read them, and return a sentence on that."""
    if not (shots := await _of_failure(job)):
        return ""
    folder = Path(tempfile.mkdtemp(prefix="screenshots-", dir=scratch))
    for number, (shot, file) in enumerate(shots, 1):
        (folder / f"{number}.{shot.media_type.partition('/')[2]}").write_bytes(file)
    return f"The verifier's screenshots and Playwright traces are in {folder}.\n"
