"""A batch while it is being put together."""

from dataclasses import dataclass, field

from greenline.bus.events.batch import BatchSpec
from greenline.git.code import Blobs
from greenline.git.repository import Repository


@dataclass
class Draft:
    spec: BatchSpec
    repository: Repository
    blobs: Blobs
    travels: bool  # it runs on other machines, which have their own keys and sandbox
    notices: list[str] = field(default_factory=list)

    def attach(self, name: str, body: bytes) -> None:
        self.spec = self.spec.but(attachments=self.spec.attachments | {name: self.blobs.put(body)})
