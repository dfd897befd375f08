"""The writer writes the project's README. The verifier runs its commands."""

from pydantic import Field

from greenline.actors.roles.material import documents, listed, noted, put, shown
from greenline.actors.roles.typed import Invalid, Result, consult
from greenline.agent.brief import persons_words
from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.project_files import README, command_blocks, is_test_file

_SHOWN_FILES = 100


class Readme(Result):
    readme: str = Field(description="The whole file, in Markdown.")


async def writer(job: Job) -> Outcome:
    feature, settings, known = job.feature, job.view.settings, await job.store.files(job.work.commit)
    built = [job.view.features[part].behavior for part in feature.parts if part in job.view.features]
    commands = {"set-up (already run)": settings.setup, "tests": settings.check or job.dossier.verification}
    code = [path for path in known if not (path.startswith((".", "assets/")) or is_test_file(path))]
    first = [README, documents(feature, new_project=False)[0], *documents(feature, new_project=True)]
    task = paragraphs(
        await shown(job, dict.fromkeys([*first, *code[:_SHOWN_FILES]])),
        listed("What has been built", built).strip(),
        listed("Commands", (f"{name}: {command}" for name, command in commands.items() if command)).strip(),
        f"# Feature {feature.id}\n{feature.behavior.strip()}",
        persons_words(job),
    )
    written, dossier = await consult(job, Readme, task, check=lambda result: _check(result.readme))
    return Outcome("pass", await _write(job, dossier, written.readme), "the README is written")


def _check(text: str) -> None:
    if not command_blocks(text):
        raise Invalid("the README has no command in a ```sh block")


async def _write(job: Job, dossier: Dossier, text: str) -> Dossier:
    await put(job, {README: f"{text.strip()}\n".encode(errors="replace")})
    return noted(job, dossier.but(work=job.work), text)


async def amend(job: Job, text: str) -> Dossier:
    _check(text)
    return await _write(job, job.dossier, text)
