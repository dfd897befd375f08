"""The designer plans the assets, draws each as SVG, and writes a manifest. It has no tools."""

import json
from posixpath import dirname

from pydantic import Field

from greenline.actors.roles.material import documents, in_scope, is_new_project, noted, put, request
from greenline.actors.roles.svg import check_svg
from greenline.actors.roles.typed import Invalid, Result, consult
from greenline.agent.job import Job
from greenline.bus.events.task import Outcome


class Asset(Result):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,59}$", description="The file's name, without .svg.")
    purpose: str
    width: int = Field(gt=0)
    height: int = Field(gt=0)


class Assets(Result):
    style: str = Field(description="The colours and manner that all share.")
    assets: list[Asset] = Field(max_length=12)


class Drawing(Result):
    svg: str


async def designer(job: Job) -> Outcome:
    _, manifest = documents(job.feature, await is_new_project(job))
    if not in_scope(job.feature, manifest):
        return Outcome("pass", job.dossier, "assets are outside the feature's scope")
    plan, dossier = await consult(job, Assets, f"{request(job)}\n\nPlan the assets.", check=_distinct)
    folder = dirname(manifest)
    earlier = await job.store.changes(job.base.commit, job.work.commit)
    files: dict[str, bytes | None] = {}
    if "designer" in dossier.notes:  # a second plan replaces the first
        files = {c.path: None for c in earlier if dirname(c.path) == folder and c.old is None}
    entries = [{"path": f"{folder}/{asset.name}.svg", **asset.model_dump(exclude={"name"})} for asset in plan.assets]
    for entry in entries:
        task = f"# Feature {job.feature.id}\n{job.feature.title}\n\nStyle: {plan.style}\n\nDraw: {json.dumps(entry)}"
        drawing, _ = await consult(job, Drawing, task, check=lambda drawn: check_svg(drawn.svg), resumes=False)
        files[entry["path"]] = f"{drawing.svg.strip()}\n".encode()
    note = "No assets are needed."
    if entries:
        text = json.dumps({"style": plan.style, "assets": entries}, indent=2, ensure_ascii=False)
        files[manifest], note = f"{text}\n".encode(), f"These assets are ready to use, as {manifest} lists:\n{text}"
    await put(job, files)
    return Outcome("pass", noted(job, dossier.but(work=job.work), note), f"{len(entries)} assets")


def _distinct(plan: Assets) -> None:
    if len({asset.name for asset in plan.assets}) < len(plan.assets):
        raise Invalid("two assets have one name")
