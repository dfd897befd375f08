"""greenline doctor"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.options import Flags, ListFile, Repo, with_flags

Live = Annotated[bool, typer.Option("--live", help="Also call each model twice, for a few cents.")]

_INDENT = " " * 16


@with_flags()
def command(flags: Flags, list_file: ListFile = None, repo: Repo = Path(), live: Live = False) -> None:
    """Check git, the sandbox, keys, models, the check and the cluster, and give the cure for each fault.

    It takes the flags of `run`, and runs the set-up and the check in a clean checkout.
    It exits with 2 if something would stop a run.

    \b
    Examples:
      greenline doctor
      greenline doctor --live --model anthropic
    """
    import asyncio

    try:
        verdicts = asyncio.run(_examine(repo, flags, list_file, live))
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    if failures := verdicts.count("fail"):
        print(f"\n{failures} fault{'s' * (failures != 1)} would stop a run.")
        raise typer.Exit(2)
    if "doubt" in verdicts:
        print("\nA run would start, but some tests do not load. See to that first.")
        return
    print("\nReady for `greenline run`." + ("" if live else " No model was called; --live tries them."))


async def _examine(repo: Path, flags: Flags, list_file: Path | None, live: bool) -> list[str]:
    import tempfile

    from greenline.bus.bus import Bus
    from greenline.bus.log import open_log
    from greenline.cli.starting.checkup import Checkup
    from greenline.cli.text import plain

    verdicts: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        async with open_log(Path(folder, "log.db")) as log:
            async for subject, (verdict, text) in Checkup(repo, flags, list_file, live, Bus(log)).diagnoses():
                verdicts.append(verdict)
                lines = plain(text).replace("\n", f"\n{_INDENT}")
                print(f"{'warn' if verdict == 'doubt' else verdict:6}{subject:10}{lines}", flush=True)
    return verdicts
