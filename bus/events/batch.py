"""Events of a batch as a whole."""

from typing import Literal

from greenline.bus.entry_forms import as_feature
from greenline.bus.events import Event
from greenline.bus.events.task import Kept
from greenline.bus.snapshot import GitShows, Snapshot
from greenline.features.feature import Feature
from greenline.flows.flow import Flow
from greenline.git.code import Code, Source
from greenline.record import Record
from greenline.settings import Settings


class HandedIn(Record):
    """Work that a person has done on a feature, for the gate to judge."""

    feature: str
    work: Code  # one commit, whose parent is where they began


class BatchSpec(Record):
    """All that a node needs in order to work on a batch. It holds no key."""

    source: Source
    project: Snapshot  # as it stands with the user's list
    shown: GitShows = GitShows()
    list_text: str | None = None  # the native list whose formatting the record keeps
    settings: Settings
    flows: dict[str, Flow]
    rules: str = ""
    attachments: dict[str, str] = {}  # blobs by name, such as holdout files and plugins
    only: tuple[str, ...] | None = None  # if set, no other feature starts until an order names it
    handed: HandedIn | None = None
    ticks: bool = False  # the list is a committed file of the project, whose boxes the record ticks
    inherited: tuple[str, ...] = ()  # caps that are the service's own, and change when that is started with others

    @property
    def features(self) -> tuple[Feature, ...]:
        """The list, as far as it had come when the batch was submitted."""
        return self.project.features

    @property
    def carried(self) -> tuple[Feature, ...]:
        """What had landed and is not in the list. Its proofs still hold."""
        return tuple(as_feature(entry) for entry in self.project.entries if not entry.listed)


class BatchSubmitted(Event):
    spec: BatchSpec

    def key(self) -> str:
        return f"submitted/{self.batch}"


class BatchRevised(Event):
    """The batch goes on, perhaps with another list or other settings. It ends a pause."""

    spec: BatchSpec
    same_list: bool = False  # it only ends the pause, and sets the spec's caps
    sets: tuple[str, ...] = ()  # those of the caps that a person has chosen, which later batches keep


class GitSeen(Event):
    """The user has reverted work since the batch ended. It comes before an order, which may be about that work."""

    shown: GitShows


class FeatureMoved(Event):
    """A feature joined or changed its state. Only the verifier's `Landed` makes one pass."""

    feature: Feature
    kept: Kept | None = None  # when it is blocked


class FeatureRemoved(Event):
    feature: str


class Decided(Event):
    """The conductor has answered every event of the batch up to this position, so a restart decides none again."""

    through: int


Action = Literal["retry", "cancel", "approve", "reject", "scale", "revise", "drop"]


class Steered(Event):
    """A person's request. With no feature, `cancel` is for the whole batch."""

    action: Action
    feature: str | None = None
    comment: str = ""
    edit: str | None = None  # with `approve`: the step's result, as the person changed it
    workers: int | None = None
    task: str | None = None  # with `approve` and `reject`: the step that the person saw, and no other is answered
    causes: tuple[str, ...] = ()  # the comments on a pull request that it carries out
    may_decline: bool = False  # with `revise`: the developer may answer the comment and change nothing


class Paused(Event):
    cause: Literal["cap", "quota", "outage", "approval", "blocked", "disk", "setup", "machine"]
    reason: str
    until: float | None = None  # the time at which a provider or a program says that its limit ends

    @property
    def holds_work(self) -> bool:
        """Only a revision ends it. The others are the conductor's own, and any order ends them."""
        return self.cause not in ("approval", "blocked")


class Notice(Event):
    """Something that the user should know. The same text is told once in a batch."""

    text: str
    on_the_work: bool = False  # the verifier's word on all that lands, which a reviewer should know too

    def key(self) -> str:
        return f"notice/{self.batch}/{self.text}"


class BatchEnded(Event):
    outcome: Literal["finished", "refused", "cancelled"] = "finished"
    reason: str = ""

    def key(self) -> str:
        return f"ended/{self.batch}"
