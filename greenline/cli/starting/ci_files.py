"""Reads the commands that a project's CI runs on each change: GitHub, Forgejo, Gitea, GitLab, CircleCI and Travis."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from greenline.cli.starting.working_files import WorkingFiles, list_of, table_in
from greenline.gate.commands import programs, shell

UNKNOWN = "$CI_VALUE"  # stands for a value that only CI knows

_WORKFLOWS = (".github/workflows/*.y*ml", ".forgejo/workflows/*.y*ml", ".gitea/workflows/*.y*ml")
_NO_VERDICT = re.compile(r"release|publish|deploy|bench|fuzz|nightly|autofix|codeql", re.IGNORECASE)
_OTHER_SYSTEM = re.compile(
    r"^(windows|macos)|== *'(windows|macos)|startsWith\([\w.]+, *'(windows|macos)", re.IGNORECASE
)
_ACTIONS = {
    "astral-sh/ruff-action": "uvx ruff {args}",
    "chartboost/ruff-action": "uvx ruff {args}",
    "psf/black": "uvx black --check .",
    "golangci/golangci-lint-action": "golangci-lint run",
    "pre-commit/action": "pre-commit run",
    "j178/prek-action": "pre-commit run",
    "tox-dev/action-pre-commit-uv": "pre-commit run",
    "actions-rs/cargo": "cargo {command} {args}",
}


class Line(NamedTuple):
    """One simple command, and where it was found."""

    words: list[str]
    origin: str
    folder: str = ""
    packages: tuple[str, ...] = ()  # what is installed for it, as `toolchains.with_packages` takes it


def ci_jobs(files: WorkingFiles) -> Iterator[list[Line]]:
    """The lines of each job whose failure makes a change red."""
    for name in files.matching(*_WORKFLOWS):
        workflow = files.table(name)
        if _runs_on_changes(workflow.get("on")):
            for job_name, job in table_in(workflow, "jobs").items():
                if _decides(table_in(job)) and not _NO_VERDICT.search(f"{posixpath.basename(name)} {job_name}"):
                    yield list(_workflow_job(table_in(job), workflow, name))
    for job_name, job in files.table(".gitlab-ci.yml").items():
        if _decides(job := table_in(job)) and not _NO_VERDICT.search(f"{job_name} {job.get('stage')}"):
            yield _scripts(".gitlab-ci.yml", job.get("before_script"), job.get("script"))
    for job_name, job in files.table(".circleci/config.yml", "jobs").items():
        runs = [table_in(step).get("run") for step in list_of(table_in(job).get("steps"))]
        if not _NO_VERDICT.search(job_name):
            yield _scripts(".circleci/config.yml", [table_in(run).get("command", run) for run in runs])
    travis = files.table(".travis.yml")
    yield _scripts(".travis.yml", travis.get("install"), travis.get("script"))


def lines_of(script: str, origin: str, folder: str = "") -> Iterator[Line]:
    """The commands whose exit code counts, each with the folder to which the script has changed."""
    folders: dict[shell.Subshells, str] = {(): folder}
    for command in shell.commands(re.sub(r"\$\{\{.*?\}\}", UNKNOWN, script)):
        here = command.enter(folders)
        if command.words[0] == "cd":
            folders[command.subshells] = posixpath.join(here, command.words[-1])
        elif not (command.branches or command.examined) and programs.launched(command.words):
            where = posixpath.normpath(here)
            yield Line(command.words, origin, "" if where == "." else where)


def _scripts(origin: str, *sections: Any) -> list[Line]:
    texts = [text for section in sections for text in list_of(section) if isinstance(text, str)]
    return list(lines_of("\n".join(texts), origin))


def _runs_on_changes(triggers: Any) -> bool:
    names = set(triggers) if isinstance(triggers, dict) else set(map(str, list_of(triggers)))
    only_tags = set(table_in(triggers, "push")) == {"tags"}
    return bool(names & {"pull_request", "merge_group", "workflow_call"}) or ("push" in names and not only_tags)


def _decides(job_or_step: dict[str, Any]) -> bool:
    """False for one that may fail, waits for a person, or runs only on another system."""
    may_fail = "true" in (job_or_step.get("continue-on-error"), job_or_step.get("allow_failure"))
    elsewhere = any(_OTHER_SYSTEM.search(str(job_or_step.get(key))) for key in ("runs-on", "if"))
    return not (may_fail or elsewhere or job_or_step.get("when") == "manual")


def _workflow_job(job: dict[str, Any], workflow: dict[str, Any], origin: str) -> Iterator[Line]:
    defaults = table_in(workflow, "defaults", "run") | table_in(job, "defaults", "run")
    # Flags such as RUSTFLAGS decide what passes. A job's other variables mostly describe CI's own machine and services.
    shared = table_in(workflow, "env") | table_in(job, "env")
    flags = {name: value for name, value in shared.items() if name.endswith("FLAGS")}
    for step in filter(_decides, map(table_in, list_of(job.get("steps")))):
        given = table_in(step, "with")
        action = _ACTIONS.get(str(step.get("uses")).partition("@")[0], "")
        arguments = given.get("args", "check" if "ruff" in action else "")
        script = str(step.get("run") or action.format(command=given.get("command"), args=arguments))
        environment = flags | table_in(step, "env")
        variables = [f"{name}={value}" for name, value in environment.items() if "$" not in str(value)]
        for line in lines_of(script, origin, str((defaults | step).get("working-directory", ""))):
            yield line._replace(words=[*variables, *line.words])
