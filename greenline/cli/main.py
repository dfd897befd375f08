"""The entry point. It loads only the command that is asked for, and turns refusals into exit codes."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated

import typer

from greenline.cli.text import error
from greenline.errors import Refusal

COMMANDS = {
    "Start": {
        "demo": "Run a small example project, with a scripted model.",
        "init": "Write a config, a first list and working rules for this project.",
        "doctor": "Check git, the sandbox, keys, models, the check and the cluster.",
    },
    "Build": {
        "run": "Build a list of features onto a verified branch. Run it again to go on.",
        "plan": "Read a list and show its graph. Runs nothing.",
        "new": "Make a tested project from one sentence.",
        "add": "Plan and build features for this project from free text.",
    },
    "See what happened": {
        "status": "Show the latest batch.",
        "log": "Show the batch's history, or one feature's conversation and verdicts.",
        "preview": "Run the app on the result branch, or on a feature's waiting work.",
        "report": "Write a report as Markdown, JUnit XML or JSON.",
    },
    "Steer": {
        "retry": "Let blocked features start again, or go on with a hint or an answer.",
        "revise": "Ask for a change to a feature that has landed.",
        "drop": "Take features off the branch, or out of the batch.",
        "cancel": "Stop features, or the whole batch.",
        "approve": "Allow work that waits for you.",
        "reject": "Send work that waits for you back, with a comment.",
        "scale": "Change the number of workers in mid-batch.",
    },
    "Use the gate by hand": {
        "verify": "Put your own work through the gate.",
        "audit": "Check each `passing` against the history.",
    },
    "Run as a service": {
        "serve": "Run the long-lived service, with its web page.",
        "submit": "Send a batch to a service, and bring the branch back.",
    },
}

_EXAMPLES = """Examples:

\b
  greenline demo
  greenline run --workers 8 --check "make test" --budget 20
  greenline run tasks.md --agent claude
  greenline log F03"""


def _version(asked: bool) -> None:
    if asked:
        from greenline.build import build_id

        print(f"greenline {build_id()}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A batch of features goes in. A branch of verified commits comes out."""


def _load(name: str) -> Callable[..., None]:
    module, function = ("steer", name) if name in COMMANDS["Steer"] else (name, "command")
    loaded: Callable[..., None] = getattr(import_module(f"greenline.cli.commands.{module}"), function)
    return loaded


def _listed_only() -> None:
    """Stands for a command in the help, so that its module need not be loaded."""


def application(loaded: str | None) -> typer.Typer:
    """With the command named `loaded` ready to run, or all of them for None."""
    app = typer.Typer(
        name="greenline",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback(epilog=_EXAMPLES)(_root)
    for group in COMMANDS.values():
        for name, summary in group.items():
            wanted = loaded in (None, name)
            function = _load(name) if wanted else _listed_only
            app.command(name, short_help=summary)(function)
    return app


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # a last sweep would only delay the exit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a character of the user's text
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    named = next((word for word in sys.argv[1:] if not word.startswith("-")), "")
    try:
        try:
            application(None if "_GREENLINE_COMPLETE" in os.environ else named)(prog_name="greenline")
        except BaseExceptionGroup as group:
            cause: BaseException = group
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            raise cause from None
    except KeyboardInterrupt:
        sys.exit(130)
    except Refusal as refusal:
        for fault in refusal.faults:
            error(fault)
        sys.exit(2)
    except OSError as fault:
        error(f"{fault.filename}: {fault.strerror}" if fault.filename else str(fault))
        sys.exit(2)
