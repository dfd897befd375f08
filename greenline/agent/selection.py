"""Chooses the files, and the parts of files, that an agent is shown in its first message."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from greenline.agent.context import files_named
from greenline.agent.excerpts import Span, defines, definition_of, shown, span_around
from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.project_files import is_page, is_source

MOST_FILES = 8
WORD = re.compile(r"[A-Za-z_]\w{2,}", re.A)

_SMALL_FILE = 3000  # characters; such a file is always shown whole
_MOST_TERMS = 60
_MOST_PLACES = 3  # a name that is defined in more places says nothing about the feature
_LONGEST_LINE = 300  # a longer one is generated


def is_code(path: str) -> bool:
    return is_source(path) or is_page(path)


class Selection:
    """The files and the parts of files that an agent will be shown, in the order of their weight."""

    def __init__(self, job: Job, known: Collection[str]) -> None:
        self._job, self.known = job, known
        self.paths: dict[str, None] = {}
        self.names: list[str] = []  # those whose definitions are shown
        self._lines: defaultdict[str, list[int]] = defaultdict(list)  # each stands for the definition around it
        self._spans: defaultdict[str, list[Span]] = defaultdict(list)
        self._wanted_whole: set[str] = set()

    def add_file(self, path: str) -> None:
        """A file that is shown whole even if it is large, unless parts of it are chosen."""
        self._wanted_whole.add(path)
        self.add_read(path, None)

    def add_read(self, path: str, span: Span | None) -> None:
        """A part of a file. With no span, the file is shown only if it is small."""
        if path in self.known:
            self.paths[path] = None
            self._spans[path] += [span] if span else []

    async def add_definitions(self, names: Iterable[str]) -> None:
        chosen = list(dict.fromkeys(filter(WORD.fullmatch, names)))[:_MOST_TERMS]
        found = await self._search("-E", "-e", definition_of(chosen)) if chosen else []
        for name in chosen:
            if self._add_if_rare([(path, at) for path, at, line in found if is_source(path) and defines(line, name)]):
                self.names.append(name)

    async def add_strings(self, texts: Iterable[str]) -> None:
        """Routes and labels, where they stand in code or in a template."""
        chosen = list(dict.fromkeys(texts))[:_MOST_TERMS]
        found = await self._search("-F", "-w", *(f"-e{text}" for text in chosen)) if chosen else []
        found = [(path, at, line) for path, at, line in found if is_code(path)]
        for text in chosen:
            pattern = re.compile(rf"""["'`>]\s*{re.escape(text)}(?![\w-])""")
            self._add_if_rare([(path, at) for path, at, line in found if pattern.search(line)])

    def _add_if_rare(self, places: Sequence[tuple[str, int]]) -> bool:
        if not 0 < len(places) <= _MOST_PLACES:
            return False
        for path, number in places:
            self.paths[path] = None
            self._lines[path].append(number)
        return True

    async def _search(self, *pattern: str) -> list[tuple[str, int, str]]:
        """The path, number and text of each line that matches."""
        store, commit = self._job.store, self._job.work.commit
        done = await store.git.run("grep", "-nIz", *pattern, commit, "--", store.source.folder or ".", ok=None)
        rows = re.findall(rf"^{commit}:([^\0]+)\0(\d+)\0(.*?)\r?$", done.stdout.decode(errors="replace"), re.M)
        found = ((store.git.from_project(path), int(at), line) for path, at, line in rows)
        return [(path, at, line) for path, at, line in found if path in self.known and len(line) < _LONGEST_LINE]

    async def text(self, room: int) -> str:
        """As much as fits in `room` characters. A template that the shown code names is shown too."""
        parts, waiting = [], list(self.paths)[:MOST_FILES]
        for path in waiting:
            part = await self._part(path)
            if len(part) <= room:
                room -= len(part)
                parts.append(part)
                templates = filter(is_page, files_named(part, self.known))
                waiting += [each for each in templates if each not in waiting][: MOST_FILES - len(waiting)]
        return paragraphs(*parts).encode(errors="replace").decode()

    async def _part(self, path: str) -> str:
        data = await self._job.store.git.read(self._job.work.commit, path)
        if not data or b"\0" in data:
            return ""
        lines = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
        spans = [span_around(lines, number) for number in self._lines[path]]
        spans += [(first, min(last, len(lines))) for first, last in self._spans[path] if first <= len(lines)]
        whole = len(data) <= _SMALL_FILE or (path in self._wanted_whole and not spans)
        return shown(path, lines, [(1, len(lines))] if whole else spans)
