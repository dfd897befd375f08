"""The architect writes the spec. For a new project it also picks the set-up and the check, and lays the skeleton."""

from functools import partial

from pydantic import Field

from greenline.actors.roles import prompt
from greenline.actors.roles.material import documents, in_scope, is_new_project, noted, put, request
from greenline.actors.roles.typed import Invalid, Result, consult
from greenline.agent.job import Job
from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.project_files import is_reserved
from greenline.sandbox.process import Exit
from greenline.settings import may_adopt_setup

_SURVEY = """
for name in python python3 uv node npm cargo go java cc make; do command -v $name >/dev/null && echo $name; done
for name in python python3; do $name -c 'import pytest' 2>/dev/null && echo "$name -m pytest"; done; true
"""


class Spec(Result):
    spec: str = Field(min_length=1, description="Markdown.")


class File(Result):
    path: str
    content: str


class Foundation(Spec):
    setup: str | None = Field(description="Installs the dependencies. Null if there are none.")
    check: str = Field(min_length=1, description="Runs all tests.")
    skeleton: list[File]


async def architect(job: Job) -> Outcome:
    if await is_new_project(job):
        dossier = await _found(job)
    else:
        spec, dossier = await consult(job, Spec, request(job), tools=("read_file", "web_search"))
        dossier = await _write_spec(job, dossier, spec.spec)
    return Outcome("pass", dossier, "the spec is written")


async def _found(job: Job) -> Dossier:
    async def survey() -> Exit:
        return await (await job.workspace(changes=False)).run(_SURVEY)

    settings = job.view.settings
    facts = [f"Installed: {', '.join((await job.step('survey', Exit, survey)).output.splitlines())}."]
    facts += [f"The {name} is given: {value}" for name in ("setup", "check") if (value := getattr(settings, name))]
    if not (settings.setup or may_adopt_setup(settings)):
        facts.append("Nothing can be installed, so use only these and their standard libraries, with no set-up.")
    laid, dossier = await consult(
        job,
        Foundation,
        f"{request(job)}\n\n## This machine\n" + "\n".join(facts),
        instructions=f"{prompt('architect')}\n\n{prompt('architect-new')}",
        tools=("web_search",),
        check=partial(_check, job),
    )
    await put(job, {file.path: file.content.encode() for file in laid.skeleton}, onto=job.base.commit)
    adopts = {"check": laid.check} | ({"setup": laid.setup} if laid.setup else {})
    return await _write_spec(job, dossier.but(adopts=adopts), laid.spec)


def _check(job: Job, laid: Foundation) -> None:
    if laid.setup and not (job.view.settings.setup or may_adopt_setup(job.view.settings)):
        raise Invalid("nothing can be installed here, so `setup` must be null")
    for file in laid.skeleton:
        parts = file.path.lower().split("/")
        if {"", ".", "..", ".git"} & set(parts) or "\\" in file.path or not file.path.isprintable():
            raise Invalid(f"{file.path!r} is not a plain path inside the project")
        if is_reserved(file.path):
            raise Invalid(f"{file.path} is not yours to write")


async def _write_spec(job: Job, dossier: Dossier, text: str) -> Dossier:
    path, _ = documents(job.feature, await is_new_project(job))
    if in_scope(job.feature, path):
        await put(job, {path: f"{text.strip()}\n".encode(errors="replace")})
    return noted(job, dossier.but(work=job.work), text)


async def amend(job: Job, text: str) -> Dossier:
    return await _write_spec(job, job.dossier, text)
