"""Tries a workspace before a batch spends anything."""

from greenline.errors import Refusal
from greenline.git.store import Store
from greenline.sandbox import bubblewrap
from greenline.sandbox.process import Exit, clip
from greenline.settings import Settings
from greenline.workspace.workspace import borrow


async def require_ready(store: Store, settings: Settings, commit: str) -> None:
    """Raises Refusal unless commands can run on `commit` on this node, and would test the workspace's code."""
    unconfined = bubblewrap.why_unconfined(settings)
    async with borrow(store, settings, "gate") as workspace:
        if failure := await workspace.checkout(commit):
            raise Refusal(_setup_fails(settings, failure))
        if not unconfined:
            if (done := await workspace.run("true")).code:
                raise Refusal(
                    f"no command can start in the sandbox: {clip(done.output.strip(), 500)}\n"
                    'Mend that, or do without it by setting sandbox = "off".'
                )
        elif strays := await workspace.stray_imports():
            name, folder = min(strays.items())
            raise Refusal(
                f"{unconfined}, and in a workspace Python imports {name} from {folder}, so tests would not judge the "
                "agents' work. Use bubblewrap, or a --setup that installs the project in a .venv of the workspace."
            )


def _setup_fails(settings: Settings, failure: Exit) -> str:
    cure = "Mend it and run again."
    if "read-only file system" in failure.output.lower():
        cure = "Install inside the repository, or name the folder that it writes to in the setting caches."
    return (
        f"the set-up `{settings.setup}` fails in a clean checkout (exit {failure.code}). "
        f"{cure} Its output:\n{clip(failure.output.strip(), 2000)}"
    )
