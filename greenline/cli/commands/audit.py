"""greenline audit"""

from pathlib import Path
from typing import Annotated

import typer

from greenline.cli.options import AsJson, Flags, Repo, with_flags


@with_flags("branch", "setup", "sandbox")
def command(
    flags: Flags,
    ref: Annotated[
        str | None, typer.Argument(metavar="REF", help="The commit to audit, if not the result branch and HEAD.")
    ] = None,
    repo: Repo = Path(),
    rerun: Annotated[bool, typer.Option("--rerun", help="Also run each passing feature's command, alone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check each `passing` in the list against the history. It needs only a clone.

    After a squash or a rebase it runs the commands instead. Exit codes: 0 all hold, 1 one is forged or fails.

    \b
    Examples:
      greenline audit
      greenline audit HEAD --rerun --setup "npm ci"
    """
    import json
    import sys

    from greenline.cli.running import interruptible
    from greenline.cli.text import one_line
    from greenline.client.audit import audit
    from greenline.client.config import load_settings
    from greenline.git.repository import Repository

    repository = Repository(repo)
    verdicts = interruptible(audit(repository, load_settings(repository.root, flags), ref, rerun))
    lines, bad = [], sum(verdict.bad for verdict in verdicts)
    width = max((len(one_line(verdict.feature, 30)) for verdict in verdicts), default=0)
    for name in dict.fromkeys(verdict.ref for verdict in verdicts):
        own = [verdict for verdict in verdicts if verdict.ref == name]
        lines.append(one_line(name))
        for each in own:
            notes = [] if each.shows_change else ["it shows only that nothing broke"]
            notes += ["a person allowed it"] if each.approved else []
            why = one_line("; ".join([each.why, *notes]), 300)
            lines.append(f"  {each.verdict:10} {one_line(each.feature, 30):{width}}  {why}")
            lines += [f"  {'':10} {'':{width}}  review: {one_line(line, 400)}" for line in each.review]
    if bad:
        lines.append(f"{bad} of {len(verdicts)} do not hold. Set them to not_started, and run `greenline run`.")
    else:
        lines.append("Nothing is forged." if verdicts else "No feature is marked passing.")
    print(*lines, sep="\n", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps({"ok": not bad, "features": [verdict._asdict() for verdict in verdicts]}, indent=2))
    raise typer.Exit(1 if bad else 0)
