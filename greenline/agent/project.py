"""What every agent of a batch is told of the project: its rules, its lessons and its map.

It comes from the batch's first commit, so it is the same bytes everywhere, for the cache.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.features.feature import LESSONS_PATH
from greenline.git.store import Blob
from greenline.sandbox.process import clip

RULES_FILES = ("AGENTS.md", "CLAUDE.md")
LINK = "120000"  # git's mode

_NESTED = tuple(f"/{name}" for name in RULES_FILES)
_RULES_CHARACTERS = 64_000
_RULES_FILES_AT_MOST = 50
_LESSONS_CHARACTERS = 6000
_MAP_LINES = 300
_FEW_FILES = 8
_CODE_IN_MARKDOWN = re.compile(r"^(`{3,}|~{3,}).*?^\1|`[^`\n]*`", re.M | re.S)
_IMPORT = re.compile(r"(?<![^\s(])@([^\s)]*[^\s).,;:])")
_NOT_CODE = re.compile(
    r"\.(pot?|mo|xliff?|arb|properties|resx|strings|png|jpe?g|gif|svg|ico|webp|woff2?|[ot]tf|mp[34]|wav|pdf|zip|gz"
    r"|csv|tsv|jsonl?|xml|txt|snap|golden|out|dat|bin|pem|map)$"
    r"|(^|/)(locales?|i18n|l10n|translations|vendor|third_party|fixtures|testdata|__snapshots__)/",
    re.I,
)

_projects: dict[str, str] = {}


async def project(job: Job) -> str:
    commit = (job.view.first_base or job.base).commit
    if commit not in _projects:
        files = await job.store.files(commit)
        nested = [rules_file(files, folder) or "" for folder in folders_with_rules(files)][:_RULES_FILES_AT_MOST]
        listing = repository_map(files)
        text = paragraphs(
            await rules(job, commit, ""),
            bool(nested) and f"Before you change a file beside or below one of these, read it: {', '.join(nested)}",
            await lessons(job),
            listing and f"# The repository when this batch began\n{listing}",
        )
        _projects[commit] = text.encode(errors="replace").decode()
    return _projects[commit]


def rules_file(files: Mapping[str, Blob], folder: str) -> str | None:
    return next((path for name in RULES_FILES if (path := posixpath.join(folder, name)) in files), None)


def folders_with_rules(files: Iterable[str]) -> list[str]:
    """Those below the root."""
    return sorted({posixpath.dirname(path) for path in files if path.endswith(_NESTED)})


async def rules(job: Job, commit: str, folder: str) -> str:
    """The folder's rules, followed by the files of the repository that they import with `@path` or link to."""
    files = await job.store.files(commit)
    paths, parts = list(filter(None, [rules_file(files, folder)])), []
    for path in paths:
        text = (await job.store.git.read(commit, path) or b"").decode("utf-8-sig", errors="replace").strip()
        if files[path].mode == LINK:
            named = [text]
        else:
            named = _IMPORT.findall(_CODE_IN_MARKDOWN.sub("", text))
            parts.append(f"# The project's rules ({path})\n{text}")
        for name in named:
            other = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            if other in files and other not in paths and len(paths) < _RULES_FILES_AT_MOST:
                paths.append(other)
    return clip(paragraphs(*parts), _RULES_CHARACTERS)


async def lessons(job: Job) -> str:
    """The newest are at the file's end."""
    data = await job.store.git.read((job.view.first_base or job.base).commit, LESSONS_PATH) or b""
    text = data.decode("utf-8-sig", errors="replace").strip()
    if len(text) > _LESSONS_CHARACTERS:
        text = text[-_LESSONS_CHARACTERS:].partition("\n")[2]
    return text and f"# What earlier agents learned here ({LESSONS_PATH})\n{text}"


def repository_map(paths: Collection[str], most_lines: int = _MAP_LINES) -> str:
    """Every file if they fit, and otherwise folders with their counts, as deep as fits."""
    pieces = _bulk_folded([path for path in paths if not path.startswith(".agent/")])
    lines: list[str] = []
    for depth in range(max(map(len, pieces), default=0), 0, -1):
        counts = Counter("".join(parts[:depth]) for parts in pieces)
        lines = [
            f"{name} ({count} files)" if name.endswith("/") or count > 1 else name
            for name, count in sorted(counts.items())
        ]
        if len(lines) <= most_lines:
            break
    return "\n".join(lines[:most_lines])


def _bulk_folded(paths: list[str]) -> list[list[str]]:
    """Each path's pieces. Many translations, pictures or data files are named only by their folder or their suffix."""
    pieces = {path: re.findall(r"[^/]+/?", path) for path in paths}
    bulk = {path for path in paths if _NOT_CODE.search(path)}
    inside = Counter("".join(pieces[path][:depth]) for path in bulk for depth in range(1, len(pieces[path])))
    with_code = {"".join(pieces[path][:depth]) for path in set(paths) - bulk for depth in range(1, len(pieces[path]))}
    alike = Counter((posixpath.dirname(path), posixpath.splitext(path)[1]) for path in bulk)
    for path in bulk:
        parts, suffix = pieces[path], posixpath.splitext(path)[1]
        folders = ("".join(parts[:depth]) for depth in range(1, len(parts)))
        if top := next((name for name in folders if name not in with_code and inside[name] > _FEW_FILES), None):
            pieces[path] = parts[: top.count("/")]
        elif alike[posixpath.dirname(path), suffix] > _FEW_FILES:
            pieces[path] = [*parts[:-1], f"*{suffix}"]
    return list(pieces.values())
