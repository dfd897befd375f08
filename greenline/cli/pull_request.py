"""Connects the pull request's loop to the terminal and to the Markdown report."""

import asyncio
from pathlib import Path

from greenline.cli.locating import Target
from greenline.cli.reports.facts import Report
from greenline.cli.reports.markdown import markdown
from greenline.cli.reports.markup import code, text
from greenline.cli.text import error, note
from greenline.forge.loop import ForgeLoop
from greenline.forge.voice import Voice
from greenline.git.repository import Repository
from greenline.settings import Settings


def forge_loop(
    repository: Repository, settings: Settings, list_file: Path | None, label: str | None, server: str | None = None
) -> ForgeLoop:
    async def load() -> Report:
        async with Target(repository.root, settings.branch, server, None).session() as session:
            return await Report.load(session.bus, session.view, session.attended)

    def report(characters: int) -> str:
        return markdown(asyncio.run(load()), characters)

    return ForgeLoop(repository, settings, list_file, label, Voice(note, error, text, code, report))
