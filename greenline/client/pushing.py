"""Pushes the result branch with the user's own git: its credentials, its configuration and its hooks."""

import os
import subprocess
from pathlib import Path
from shlex import quote

from greenline.errors import Refusal, suggestion
from greenline.git.command import clean_environment

_FOR_CREDENTIALS = ("GIT_ASKPASS", "GIT_TERMINAL_PROMPT", "GIT_CONFIG", "GIT_PROXY", "GIT_HTTP")


def push(root: Path, remote: str, branch: str) -> str:
    """Returns the commit that the remote's branch is now at. It never forces, and pushes nothing else."""
    ref = f"refs/heads/{branch}"
    tip = _git(root, "rev-parse", "--verify", "--quiet", ref).stdout.strip()
    if not tip:
        raise Refusal(f"there is no branch {branch} here, so there is nothing to push.")
    alone = ("--no-force", "--no-follow-tags", "--recurse-submodules=no")
    done = _git(root, "push", "--porcelain", *alone, "--", remote, f"{tip}:{ref}")
    if "\t[rejected]" in done.stdout:
        raise Refusal(
            f"{branch} on {remote} has commits that yours lacks, and Greenline never forces. Merge them into your "
            f"own branch and run again, or push under another name: git push {quote(remote)} {quote(branch)}:NAME"
        )
    if done.returncode:
        remotes = _git(root, "remote").stdout.split()
        said = [line for line in done.stdout.splitlines() if line.startswith("!")] + done.stderr.strip().splitlines()
        near = "" if remote in remotes else suggestion(remote, remotes)
        raise Refusal(f"git could not push {branch} to {remote}{near}:\n" + "\n".join(filter(None, said[-12:])))
    return tip


def _git(root: Path, *args: str) -> subprocess.CompletedProcess[str]:
    env = clean_environment() | {name: v for name, v in os.environ.items() if name.startswith(_FOR_CREDENTIALS)}
    return subprocess.run(["git", *args], cwd=root, env=env, capture_output=True, text=True, errors="replace")
