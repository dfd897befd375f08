"""Checks an architect's spec and skeleton, and lands them so that features can stand on them."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace

from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Dossier, Outcome
from greenline.bus.log import Lease
from greenline.features.feature import Feature
from greenline.gate.bench import Bench, together
from greenline.gate.landing import Landing
from greenline.gate.proof import Refused, named
from greenline.gate.protection import require_allowed
from greenline.gate.report import Result
from greenline.settings import Settings

ADOPTS = "adopts"  # in the dossier's data: the set-up and the check that the architect chose

_CONFIG = "greenline.toml"
_BOILERPLATE = re.compile(r"\.git\w+|\.editorconfig|(README|LICEN[CS]E|BACKLOG|AGENTS|CLAUDE)(\.\w+)?", re.I)


def is_reserved(path: str) -> bool:
    return path.lower().partition("/")[0] in (".agent", _CONFIG)


def is_empty(paths: Iterable[str]) -> bool:
    """Whether a repository with these files has no project in it yet."""
    return all(is_reserved(path) or _BOILERPLATE.fullmatch(path) for path in paths)


def may_adopt_setup(settings: Settings) -> bool:
    """A set-up has the network, so a model's runs only where agents have it too, or once a person has read it."""
    return settings.network or "spec" in settings.approve


async def skeleton(bench: Bench, feature: Feature, dossier: Dossier) -> Outcome:
    """The check passes on the skeleton. One whose set-up awaits a person's approval is run when it lands."""
    adopts = await _require_allowed(bench, feature, dossier)
    assert dossier.base and dossier.work
    if adopts and ("setup" not in adopts or bench.settings.network):
        await _require_check(bench, adopts, dossier.base.commit, dossier.work.commit)
    return Outcome("pass", dossier, "the skeleton stands")


async def found(bench: Bench, landing: Landing, feature: Feature, dossier: Dossier, lease: Lease) -> Outcome:
    """Lands what others must build on. Otherwise the spec and the assets go on in the feature's own work."""
    adopts, store = await _require_allowed(bench, feature, dossier), bench.store
    assert dossier.base and dossier.work
    if not (dossier.parts or is_empty(await store.files(dossier.base.commit))):
        return Outcome("pass", dossier, "the spec goes with the feature")
    async with landing.branch:
        head = bench.head
        await store.fetch(head)
        tree, conflicts = await store.merge(head.commit, dossier.work.commit)
        if conflicts:
            why = f"other work has landed at {named(conflicts)}, so start again from the project as it is now"
            return Outcome("fail", dossier.but(base=head, work=head, feedback=why), why, "conflict")
        if adopts:
            tree = await store.edit(tree, {_CONFIG: _config(adopts, await store.git.read(head.commit, _CONFIG))})
        if tree != await store.tree(head.commit):
            name = " ".join(feature.id.split())
            message = f"{name}: Add the spec and the groundwork\n\nGreenline-Skeleton: {name}\n"
            commit = await store.commit(tree, [head.commit], message)
            check = await _require_check(bench, adopts, head.commit, commit)
            await together(_adopting(bench, adopts).require_holds(commit, each, "earlier") for each in bench.passing)
            landed = Landed(
                batch=bench.view.id,
                turn=bench.view.landings,
                head=await store.ship(commit, head),
                check=bench.bus.put(check.model_dump_json().encode()) if check else None,
                adopts=adopts,
            )
            await landing.announce(landed, lease)
        return Outcome("pass", dossier.but(base=bench.head, work=bench.head), "the groundwork has landed")


async def _require_allowed(bench: Bench, feature: Feature, dossier: Dossier) -> dict[str, str]:
    """Returns the commands to adopt. Only a new project may bring them, and the files that will judge it."""
    if not (dossier.base and dossier.work):
        raise Refused("empty", "no architect has been before this step")
    await bench.store.fetch(dossier.base, dossier.work)
    changes = await bench.store.changes(dossier.base.commit, dossier.work.commit)
    if not is_empty(await bench.store.files(dossier.base.commit)):
        await require_allowed(bench.store, dossier.base.commit, changes, feature, bench.settings)
        return {}
    if reserved := [change.path for change in changes if is_reserved(change.path)]:
        raise Refused("protected", f"these files are not the architect's to write: {named(reserved)}")
    open_to = ("setup", "check") if may_adopt_setup(bench.settings) else ("check",)
    chosen = dossier.data.get(ADOPTS, {})
    return {name: chosen[name] for name in open_to if name in chosen and getattr(bench.settings, name) is None}


def _config(adopts: dict[str, str], earlier: bytes | None) -> bytes:
    """The project's config with the commands that it lacks, so that later batches use them too."""
    text = (earlier or b"").decode("utf-8-sig", errors="replace")
    new = {name: command for name, command in adopts.items() if not re.search(rf"^\s*{name}\s*=", text, re.M)}
    return "".join([*(f"{name} = {json.dumps(new[name], ensure_ascii=False)}\n" for name in new), text]).encode()


def _adopting(bench: Bench, adopts: dict[str, str]) -> Bench:
    return replace(bench, override=bench.settings.but(**adopts))


async def _require_check(bench: Bench, adopts: dict[str, str], before: str, commit: str) -> Result | None:
    if "check" not in adopts:
        return await _adopting(bench, adopts).require_check(commit, lambda: bench.check_at(before))
    result = await _adopting(bench, adopts).run(commit, adopts["check"], "check")
    if not result.green:
        raise Refused("check", f"the check `{result.command}` must pass on the skeleton, with a smoke test", result)
    return result
