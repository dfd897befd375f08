"""What a service and its clients say to each other."""

import contextlib
import os
from typing import Any

from pydantic import Field, model_validator

from greenline.bus.events.batch import BatchSpec
from greenline.bus.log import FORMAT
from greenline.bus.view import Phase
from greenline.client.steering import Asked
from greenline.errors import Refusal, named
from greenline.features.feature import Feature
from greenline.models.usage import Usage
from greenline.record import Record
from greenline.settings import Settings

TOKEN_VARIABLE = "GREENLINE_TOKEN"
MAX_JSON_BYTES = 16 * 2**20
MAX_BLOB_BYTES = 512 * 2**20


def usable_token(given: str | None = None) -> str | None:
    """The given token, or else the environment's."""
    token = (given or os.environ.get(TOKEN_VARIABLE, "")).strip()
    if not (token.isascii() and token.isprintable()):
        raise Refusal(f"{TOKEN_VARIABLE} must be one line of ASCII, since it travels in a header.")
    return token or None


def require_same_format(client: int) -> None:
    if client != FORMAT:
        older = "your Greenline" if client < FORMAT else "the service"
        raise Refusal(f"this service has log format {FORMAT}, and your Greenline has {client}. Upgrade {older}.")


class BatchInfo(Record):
    """A batch in one line."""

    id: str
    repository: str = Field(description="Its path on the machine that submitted it.")
    repository_key: str
    branch: str
    phase: Phase
    started: float = Field(description="Seconds since 1970.")
    passing: int
    total: int


class BatchStatus(BatchInfo):
    """A batch as it stands. `branch`, `head`, `features` and `usage` are those of `run --json`."""

    head: str | None
    features: tuple[Feature, ...]
    usage: Usage
    exit_code: int | None = Field(description="That of `greenline run`; null while the batch runs.")
    reason: str = Field(description="Why it is paused or was refused.")
    waiting: tuple[str, ...] = Field(description="The features that wait for approval at a step.")


class Handover(Asked):
    """A prepared batch. The blobs that it names are uploaded first."""

    version: str = Field(description="The client's version of Greenline.")
    format: int = Field(1, description="The log format of the client, which must be the service's own.")
    spec: BatchSpec
    notices: tuple[str, ...] = ()
    after: str | None = Field(None, description="The latest batch of this branch when the spec was made.")
    after_ended: bool = Field(False, description="Whether that batch had ended.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_releases(cls, given: Any) -> Any:
        """A client of another release is told so, and not what is wrong with its spec."""
        if isinstance(given, dict) and "spec" in given and isinstance(theirs := given.get("format", 1), int):
            require_same_format(theirs)
        with contextlib.suppress(KeyError, TypeError, AttributeError):
            if unknown := [
                name for name, value in given["spec"]["settings"].items() if value and name not in Settings.model_fields
            ]:
                raise ValueError(f"this service is older than the setting {named(unknown)}. Upgrade it")
        return given


class Pool(Asked):
    workers: int | None = Field(ge=1, le=65536, description="Agents at work over all batches; null for no limit.")


class Accepted(Record):
    batch: str
    repeated: bool = Field(False, description="The service already had this submission, and started nothing.")
