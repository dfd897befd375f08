"""Checks that commands can be confined as the settings ask."""

from greenline.client.preflight.draft import Draft
from greenline.errors import Refusal
from greenline.workspace import sandbox


async def prepare(draft: Draft) -> None:
    if not draft.travels and (why := sandbox.why_unavailable()):
        if draft.spec.settings.sandbox == "require":
            raise Refusal(f"the setting sandbox is `require`, and {why}.")
        draft.notices.append(f"{why}, so commands run without a sandbox")
