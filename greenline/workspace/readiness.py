"""Checks, before any work begins, that a node can set the project up and run its commands."""

from greenline.errors import Refusal
from greenline.git.store import Store
from greenline.sandbox import bubblewrap
from greenline.sandbox.process import clip
from greenline.settings import Settings
from greenline.workspace.hidden import hidden_causes
from greenline.workspace.services import ServiceFailed
from greenline.workspace.workspace import SetupFailure, borrow


async def require_ready(store: Store, settings: Settings, commit: str) -> None:
    """Raises Refusal unless commands can run on `commit` on this node, and would test the workspace's code."""
    unconfined = bubblewrap.why_unconfined(settings)
    async with borrow(store, settings, "gate") as workspace:
        if failure := await workspace.checkout(commit):
            raise Refusal(_setup_fails(settings, failure, await hidden_causes(store, settings, failure.output)))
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
        try:
            if settings.services:
                await workspace.run("true", beside="services")
        except ServiceFailed as why:
            causes = await hidden_causes(store, settings, why.log)
            log = why.log and f" Its log:\n{why.log}"
            raise Refusal(f"in a clean checkout, {why}. Mend that and run again.{causes}{log}") from None


def _setup_fails(settings: Settings, failure: SetupFailure, causes: str) -> str:
    cure = "Mend it and run again."
    if failure.unapproved:
        cure = (
            f"{settings.branch} holds changes to its inputs, so it had none of your logins. "
            f"If it needs them, read those changes, run `git merge {settings.branch}`, and run again."
        )
    elif "read-only file system" in failure.output.lower():
        cure = "Install inside the repository, or name the folder that it writes to in the setting caches."
    return (
        f"the set-up `{settings.setup}` fails in a clean checkout (exit {failure.code}). "
        f"{cure}{causes} Its output:\n{clip(failure.output.strip(), 2000)}"
    )
