"""What a submission may ask of a service. The machine, its keys and its sandbox are the operator's."""

import contextlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from greenline.bus.events.batch import BatchSpec
from greenline.client.preflight import models_needed
from greenline.client.submission import Submission
from greenline.errors import Refusal, suggestion
from greenline.features.reading import check_links
from greenline.flows.routing import route
from greenline.git.code import Blobs, Source, parcels
from greenline.models.providers import default_model, require_key
from greenline.plugins import ATTACHED
from greenline.settings import Settings

# A setting that is in none of these groups is guarded, so that a new one is safe until someone decides.
_PROJECT = {
    *("workers", "flow", "branch", "check", "setup", "max_fixes", "max_conflicts", "approve", "rules"),
    *("protect", "unprotect", "holdout_dir", "verify_slots", "flaky_reruns", "lint", "hooks"),
    *("services", "service_timeout", "env", "tests", "split_check", "sequential", "generated", "challenge"),
    *("review_later", "max_file_mb", "check_every_commit", "commit_pattern", "remote", "forge_url", "max_repairs"),
}
_DEFAULTED = {  # the service's value holds where the submission has none
    *("base_url", "agent_timeout", "web_search", "max_steps", "max_output", "context_tokens", "temperature"),
    *("call_timeout", "budget", "max_tokens", "feature_budget", "feature_max_tokens", "prices", "command_timeout"),
    *("outage_timeout", "wait", "effort", "openai_api"),
}
_DEVELOPER = {"model", "roles", "agent", "agent_cmd"}  # the service's hold if the submission has none of them
_SERVICE = {"slots", "address", "bus", "metrics_port", "metrics_host", "share_keys", "notify"}
GUARDED = sorted(set(Settings.model_fields) - _PROJECT - _DEFAULTED - _DEVELOPER - _SERVICE | {"agent"})
_KEYED = ("base_url", "agent_cmd")  # work without the service's keys unless they are allowed

CAPS = ("budget", "max_tokens")
_WAIT_SECONDS = 24 * 3600.0  # nobody sits beside a service to start a batch again
_STRICTNESS = ("off", "auto", "require")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Forbidden(Refusal):
    """The operator has not allowed it."""


@dataclass(frozen=True)
class Policy:
    own: Settings
    allowed: frozenset[str]

    @classmethod
    def of(cls, own: Settings, names: Iterable[str]) -> "Policy":
        allowed = {word.strip().replace("-", "_") for name in names for word in name.split(",")} - {""}
        known = sorted({*GUARDED, *_KEYED})
        for name in sorted(allowed - set(known)):
            raise Refusal(f"--allow takes {', '.join(known)}; not {name}{suggestion(name, known)}.")
        return cls(own if own.wait is not None else own.but(wait=_WAIT_SECONDS), frozenset(allowed))

    def admit(self, submission: Submission) -> Submission:
        """The submission as it will run here. Raises Forbidden."""
        spec, notices = submission.spec, submission.notices
        asked, usual = spec.settings, Settings()
        given = {name for name in Settings.model_fields if getattr(asked, name) != getattr(usual, name)}
        beyond = [name for name in GUARDED if name in given and self._exceeds(name, getattr(asked, name))]
        beyond += ["plugins"] * any(name.startswith(ATTACHED) for name in spec.attachments)
        if refused := [name for name in dict.fromkeys(beyond) if name not in self.allowed]:
            raise Forbidden(
                *(
                    f"this service does not let a submission set `{name}`. Leave it out, "
                    f"or have the service started with `--allow {name}`."
                    for name in refused
                )
            )
        inherited = (_DEFAULTED | set(GUARDED) - {"plugins", "agent"}) - given
        inherited |= set() if given & _DEVELOPER else _DEVELOPER
        if asked.model and self.own.model and asked.model.split(":")[0] != self.own.model.split(":")[0]:
            inherited.discard("base_url")  # it is another provider's
        settings = asked.but(**{name: getattr(self.own, name) for name in inherited})
        settings = settings.but(**{name: getattr(usual, name) for name in _SERVICE})
        foreign = self._foreign(asked)
        if foreign:
            notices += (
                f"the service keeps its API keys from this batch's {' and '.join(foreign)}. "
                f"Its operator can change that with `--allow {','.join(foreign)}`",
            )
        settings = settings.but(share_keys=self.own.share_keys and asked.share_keys and not foreign)
        source = spec.source.but(git_dir=os.devnull)  # all code comes in parcels, and none from this disk
        return Submission(
            self.staffed(
                spec.but(settings=settings, source=source, inherited=tuple(name for name in CAPS if name in inherited))
            ),
            notices,
        )

    def staffed(self, spec: BatchSpec) -> BatchSpec:
        """With the model that the service's keys imply. Refuses a model for which it is known to have no key."""
        if not (spec.settings.model or spec.settings.outside_agent):
            spec = spec.but(settings=spec.settings.but(model=default_model(spec.settings)))
        _require_flows(spec)
        if not (self.own.address or any(name.startswith(ATTACHED) for name in spec.attachments)):
            try:
                for choice in models_needed(spec):
                    require_key(choice)
            except Refusal as refusal:
                raise Refusal(*(f"on the service, {fault}" for fault in refusal.faults)) from None
        return spec

    def _exceeds(self, name: str, value: Any) -> bool:
        own = getattr(self.own, name)
        if name == "sandbox":
            return _STRICTNESS.index(value) < _STRICTNESS.index(own)
        if isinstance(value, tuple):
            return not set(value) <= set(own)
        return bool(value > own if name in ("memory_mb", "max_processes") else value != own)

    def _foreign(self, asked: Settings) -> list[str]:
        found = {
            "base_url": bool(_servers(asked) - _servers(self.own)),
            "agent_cmd": asked.agent_cmd not in (None, self.own.agent_cmd),
        }
        return [name for name in _KEYED if found[name] and name not in self.allowed]


def _servers(settings: Settings) -> set[str]:
    return {url for url in (settings.base_url, *(role.base_url for role in settings.roles.values())) if url}


async def require_sound(spec: BatchSpec, blobs: Blobs) -> None:
    """Refuses a spec that no `greenline submit` would make. Its names become paths, and one conductor serves all."""
    source = spec.source
    if not re.fullmatch(r"[0-9a-f]{16}", source.key) or source.object_format not in ("sha1", "sha256"):
        raise Refusal("the source's key or object format is malformed.")
    if not all(map(_COMMIT.fullmatch, source.shallow)):
        raise Refusal("the source's shallow commits are malformed.")
    if not source.path.startswith("/") or os.path.normpath(source.path) != source.path or "\0" in source.path:
        raise Refusal("the source's path must be absolute and normal.")
    await _require_parcels(source, blobs)
    check_links(spec.features, "the batch")


def _require_flows(spec: BatchSpec) -> None:
    for name, flow in spec.flows.items():
        if not {flow.start, *(edge.to for node in flow.nodes.values() for edge in node.edges)} <= flow.nodes.keys():
            raise Refusal(f"the flow {name} leads to a node that it does not have.")
    for feature in spec.features:
        if (name := route(feature, spec.settings, spec.rules).flow) not in spec.flows:
            raise Refusal(f"{feature.id} takes the flow {name}, which did not come with the batch.")


async def _require_parcels(source: Source, blobs: Blobs) -> None:
    """Those of earlier batches too, on which the new ones build."""
    with contextlib.suppress(KeyError, IndexError, TypeError, ValueError):
        if source.tags_parcel:
            await blobs.get(source.tags_parcel)
        found = [(code.commit, bool(body)) async for code, body in parcels(blobs, source.head, source.branch)]
        if all(_COMMIT.fullmatch(commit) and sent for commit, sent in found):
            return
    raise Refusal(f"a parcel of the commit {source.head.commit[:64]} is malformed, or has not been uploaded.")
