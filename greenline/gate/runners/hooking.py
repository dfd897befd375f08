"""Copies the hooks next to a workspace, and writes the variables that load them."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Collection
from functools import cache
from pathlib import Path

from greenline.gate.commands.manner import Manner
from greenline.gate.commands.trace import Trace
from greenline.gate.known_runners import RUNNERS, pytest, python
from greenline.gate.known_runners.runner import Hook
from greenline.gate.runners import steps

FOLDER = Path(__file__).with_name("hooks")
HOOKS = tuple(dict.fromkeys(runner.hook for runner in RUNNERS.values()))


def install(scratch: Path, hooks: Collection[Hook], traced: Trace) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for name, content in _files_in(FOLDER).items():
        with open(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o755), "wb") as file:
            file.write(content)
    (folder / "bin").mkdir()
    for hook in hooks:
        is_replaced = not traced.variables.isdisjoint(dict(hook.variables))
        for name in filter(shutil.which, (*hook.stand_ins, *(hook.restorers if is_replaced else ()))):
            (folder / "bin" / name).symlink_to("../stand_in.sh")
    return folder


def hooked(command: str, folder: Path, hooks: Collection[Hook], traced: Trace, manner: Manner) -> str:
    """The command, after the variables that load the hooks. It stays on its own line numbers."""
    variables = {"GREENLINE_ROOT": '"$(pwd -P)"', "GREENLINE_REPORT": "yes", "PATH": '"$GREENLINE_HOOKS/bin:$PATH"'}
    variables |= {name: value for hook in hooks for name, value in hook.variables}
    if python.HOOK in hooks:
        command = python.keeping_hook(command)
        variables |= dict([pytest.FALLBACK] if "pytest" in traced.runners else [])
    exports = " ".join(f"{name}={value}" for name, value in variables.items())
    loading = f"export GREENLINE_HOOKS={shlex.quote(str(folder))}; export {exports}; "
    return manner.before(loading + steps.FUNCTIONS + command)


@cache
def _files_in(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
