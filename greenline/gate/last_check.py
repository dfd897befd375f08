"""Keeps the run of a slow check from one batch to the next, so that an opening need not repeat it on the same tree.

On another tree, its durations let the opening split the check. It lies in the node's cache, which does not
outlast a restart of the machine.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from greenline.gate.results import RunResult
from greenline.gate.runs import cache_key
from greenline.git.command import GitError
from greenline.git.store import Store
from greenline.record import Record
from greenline.settings import Settings


class Kept(Record):
    tree: str
    run: RunResult


async def keep_check(store: Store, settings: Settings, commit: str, run: RunResult) -> None:
    draft = _file(store, settings).with_suffix(f".{os.getpid()}")
    draft.write_text(Kept(tree=await store.tree(commit), run=run).model_dump_json())
    draft.replace(_file(store, settings))


async def last_kept(store: Store, settings: Settings) -> Kept | None:
    """Return the last run that was kept under these settings, if the store still has its tree."""
    with contextlib.suppress(FileNotFoundError, GitError):
        kept = Kept.model_validate_json(_file(store, settings).read_text())
        await store.git("cat-file", "-e", kept.tree)
        return kept
    return None


async def check_seen_on(store: Store, settings: Settings, commit: str) -> RunResult | None:
    """Return the check's run on this very tree, if it was the last to be kept."""
    kept = await last_kept(store, settings)
    return kept.run if kept and kept.tree == await store.tree(commit) else None


def forget_check(store: Store, settings: Settings) -> None:
    """The machine has changed, so the next opening must look for itself."""
    _file(store, settings).unlink(missing_ok=True)


def _file(store: Store, settings: Settings) -> Path:
    digest = hashlib.sha256(ascii((settings.check, settings.branch, cache_key(settings))).encode()).hexdigest()
    return store.root / f"check-{digest[:16]}.json"
