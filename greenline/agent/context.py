"""What an agent is told of the project and of its feature."""

from collections import Counter
from collections.abc import Collection

from greenline.agent.job import Job
from greenline.features.mapping import further_text
from greenline.sandbox.process import clip

RULES_FILES = ("AGENTS.md", "CLAUDE.md")
_RULES_CHARACTERS = 64_000
_MAP_LINES = 300

_projects: dict[str, str] = {}


async def project(job: Job) -> str:
    """The rules and the map, from the batch's first commit: the same bytes everywhere, for the cache."""
    commit = (job.view.first_base or job.base).commit
    if commit not in _projects:
        files = await job.store.files(commit)
        parts = []
        # One of the two is often a link to the other.
        if name := next((name for name in RULES_FILES if name in files and files[name].mode != "120000"), None):
            rules = (await job.store.git.read(commit, name) or b"").decode("utf-8-sig", errors="replace")
            parts.append(f"# The project's rules ({name})\n{clip(rules.strip(), _RULES_CHARACTERS)}")
        parts.append(f"# The repository when this batch began\n{repository_map(files) or '(empty)'}")
        _projects[commit] = "\n\n".join(parts).encode(errors="replace").decode()
    return _projects[commit]


def repository_map(paths: Collection[str]) -> str:
    """Every file if they fit, and otherwise folders with their counts, as deep as fits."""
    pieces = [path.split("/") for path in paths if not path.startswith(".agent/")]
    lines: list[str] = []
    for depth in range(max(map(len, pieces), default=0), 0, -1):
        counts = Counter("/".join(parts[:depth]) + "/" * (len(parts) > depth) for parts in pieces)
        lines = [f"{name} ({count} files)" if name.endswith("/") else name for name, count in sorted(counts.items())]
        if len(lines) <= _MAP_LINES:
            break
    return "\n".join(lines[:_MAP_LINES])


def brief(job: Job) -> str:
    """The feature, its proof, its limits, and what earlier roles said of it."""
    feature, dossier = job.feature, job.dossier
    parts = [f"# Feature {feature.id}\n{feature.behavior.strip()}", *filter(None, [further_text(feature)])]
    if command := dossier.verification or feature.verification:
        parts.append(f"This command must pass:\n    {command}")
    if dossier.needs_test:
        parts.append("No test proves this feature yet. It needs a new test that fails without the change.")
    if feature.kind == "refactor":
        parts.append("This is a refactoring: behaviour and tests stay as they are.")
    if check := job.view.settings.check:
        parts.append(f"Nothing that passes in the project's check may break:\n    {check}")
    if feature.scope:
        parts.append(f"Change only: {', '.join(feature.scope)}")
    if feature.may_edit:
        parts.append(f"You may also change these protected files: {', '.join(feature.may_edit)}")
    parts += [f"## From the {role}\n{note}" for role, note in dossier.notes.items()]
    return "\n\n".join(parts)


def repair(job: Job) -> str:
    """The message that begins a fix round."""
    return (
        f"Your work came back: {job.dossier.feedback}\n\n"
        "Find the cause and repair it. Keep what works; do not start again."
    )
