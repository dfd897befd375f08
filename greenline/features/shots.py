"""What the verifier keeps of a run in a browser."""

from typing import Literal

from greenline.record import Record


class Shot(Record):
    """A screenshot of a page as a test left it, or Playwright's trace of that test."""

    name: str  # the test, as far as its runner tells
    media_type: Literal["image/png", "image/jpeg", "application/zip"]
    blob: str

    @property
    def is_trace(self) -> bool:
        return self.media_type == "application/zip"


# A failed run's shots travel to the developer under this key of a dossier's data, and its feedback says so.
IN_DOSSIER = "shots"
IN_FEEDBACK = "The verifier took screenshots of the pages as these tests left them: "
