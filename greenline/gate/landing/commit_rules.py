"""What the user's git does to a commit: the hooks that it runs, and whether it signs. The client finds them."""

import os
import shlex
from pathlib import Path

from greenline.gate.proof.holdout import pack
from greenline.git.repository import Repository
from greenline.record import Record

RULES, HOOK_FILES = "commit-rules", "commit-hooks"  # the attachments of a batch
PRE_COMMIT, COMMIT_MSG = "pre-commit", "commit-msg"
_MOST_BYTES = 2**22

# For a clone in which nobody has installed them: the file that a project keeps, and what runs a hook from it.
_KEPT = {
    ".husky/{name}": 'PATH="$PWD/node_modules/.bin:$PATH" sh -e .husky/{name} "$@"',
    ".githooks/{name}": '.githooks/{name} "$@"',
    ".pre-commit-config.yaml": 'pre-commit run --hook-stage {name} ${{1:+--commit-msg-filename "$1"}}',
    "prek.toml": 'prek run --hook-stage {name} ${{1:+--commit-msg-filename "$1"}}',
    **dict.fromkeys(
        ("lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml"),
        'PATH="$PWD/node_modules/.bin:$PATH" lefthook run {name} "$@"',
    ),
}


class CommitRules(Record):
    hooks: dict[str, str] = {}  # by name: shell text that runs it from the repository's top, with its arguments
    folder: str | None = None  # where in the tree the installed hooks lie, if they do
    signs: bool = False


async def find_hooks(repository: Repository, head: str) -> tuple[CommitRules, bytes | None]:
    """The hooks, and a zip of the folder in which they are installed."""
    rules, files = await _hook_files(repository, head)
    hooks = dict(rules.hooks)
    for name in (PRE_COMMIT, COMMIT_MSG):
        if commands := await _configured(repository, name):
            hooks[name] = " && ".join([*commands, *filter(None, [hooks.get(name)])])
    return rules.but(hooks=hooks), files


async def _configured(repository: Repository, event: str) -> list[str]:
    """The hooks that git's configuration sets for the event, as git 2.54 and later run them."""
    git = repository.top_git
    listed = await git.run("hook", "list", "-z", event, ok=None)  # an older git has no such command
    commands = []
    for name in filter(None, os.fsdecode(listed.stdout).split("\0")):
        if command := await git("config", "--default", "", f"hook.{name}.command"):  # a disabled one has a longer name
            script = shlex.quote(f'{command} "$@"')
            commands.append(f'sh -c {script} hook "$@"')
    return commands


async def _hook_files(repository: Repository, head: str) -> tuple[CommitRules, bytes | None]:
    git = repository.top_git
    # The last value is Greenline's own, which keeps hooks from running outside the sandbox.
    *given, _ = (await git("config", "--type=path", "--get-all", "core.hooksPath")).splitlines()
    folder = repository.top / given[-1] if given else repository.git_dir / "hooks"
    names = [name for name in (PRE_COMMIT, COMMIT_MSG) if os.access(folder / name, os.X_OK)]
    if names:
        inside = folder.is_relative_to(repository.top) and not folder.is_relative_to(repository.git_dir)
        place = os.path.relpath(folder, repository.top) if inside else None
        start = shlex.quote(f"./{place}") if place else '"$GREENLINE_GIT_HOOKS"'
        rules = CommitRules(hooks={name: f'{start}/{name} "$@"' for name in names}, folder=place)
        return rules, pack(folder, filter(_is_part, folder.iterdir() if place == "." else folder.rglob("*")))
    hooks: dict[str, str] = {}
    for name in () if given else (PRE_COMMIT, COMMIT_MSG):
        for path, command in _KEPT.items():
            text = await git.read(head, path.format(name=name))
            if text is not None and ("{name}" in path or name == PRE_COMMIT or name.encode() in text):
                hooks.setdefault(name, command.format(name=name))
    return CommitRules(hooks=hooks), None


def _is_part(file: Path) -> bool:
    return (
        file.is_file() and file.suffix != ".sample" and os.access(file, os.R_OK) and file.stat().st_size < _MOST_BYTES
    )
