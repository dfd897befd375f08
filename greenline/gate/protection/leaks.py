"""What must never be committed: secrets, and files that are too large. No message holds a secret's value."""

import os
import re
from collections.abc import AsyncIterator, Iterator, Sequence

from greenline.errors import named
from greenline.gate.judge.verdicts import Refuse
from greenline.git.store import Change, Store
from greenline.git.tree import Tree
from greenline.secrets import finding
from greenline.secrets.mask import mask
from greenline.settings import Settings
from greenline.workspace.hidden import copied_texts

_SHORTEST_COPY = 16  # anything shorter may stand in a file by chance
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*-----|\Z)", re.S)
_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)+[\w+/=]{40}|\b(?:sk-(?:ant|proj)-[\w-]{40}|gh[pousr]_\w{36}\b"
    r"|github_pat_\w{60}|AKIA(?!\w*EXAMPLE)[A-Z0-9]{16}\b|AIza[\w-]{35}\b|xox[bp]-\d+-[\w-]{20}|[sr]k_live_\w{20})"
)


async def require_small(store: Store, changes: Sequence[Change], settings: Settings) -> None:
    """A file that was too large already may change."""
    ids = [blob.id for change in changes if change.new for blob in (change.old, change.new) if blob]
    rows = await store.git("cat-file", "--batch-check", stdin="\n".join([*ids, ""]).encode()) if ids else ""
    sizes = {name: int(size) / 1e6 for name, size in re.findall(r"^(\w+) blob (\d+)$", rows, re.M)}
    large = {name for name, size in sizes.items() if size > settings.max_file_mb}
    added = [(path, new) for path, old, new in changes if new and new.id in large and not (old and old.id in large)]
    if added:
        files = named([f"{path} ({sizes[blob.id]:,.0f} MB)" for path, blob in added])
        limit = f"the limit `max_file_mb` is {settings.max_file_mb:g}"
        raise Refuse("size", f"too large to commit: {files}; {limit}. Remove it, or have git ignore it")


async def require_no_secret(store: Store, base: str, changes: Sequence[Change], new: Tree, settings: Settings) -> None:
    async for path, _, what in _added_secrets(store, base, changes, new, settings):
        cure = "Take it out, and read it from the environment or an ignored file when the code runs"
        raise Refuse("secret", f"{path} holds {what}. {cure}")


async def without_secrets(store: Store, base: str, work: str, settings: Settings) -> str:
    """Return the work's commit, or one like it with a mark in the place of each secret that the work added."""
    cleaned: dict[str, bytes] = {}
    changes, new = await store.changes(base, work), await Tree.at(store, work)
    async for path, value, what in _added_secrets(store, base, changes, new, settings):
        data = cleaned.get(path) or await store.git.read(work, path) or b""
        cleaned[path] = data.replace(value.encode(errors="surrogateescape"), f"[hidden: {what}]".encode())
    if not cleaned:
        return work
    tree = await store.edit(await store.tree(work), cleaned)
    return await store.commit(tree, [base], "Work in progress, without its secrets\n", dated=False)


async def _added_secrets(
    store: Store, base: str, changes: Sequence[Change], new: Tree, settings: Settings
) -> AsyncIterator[tuple[str, str, str]]:
    """Yield the path, the value and words for it. A value that the repository holds already is no secret."""
    secrets = dict(_secrets(store, settings))
    for path in (change.path for change in changes if change.new):
        text = await new.text(path)
        for value in (value for value in secrets if value in text):
            line = max(value.splitlines(), key=len).encode(errors="surrogateescape")
            if (await store.git.run("grep", "-qF", "-f", "-", base, stdin=line, ok=(0, 1))).returncode:
                yield path, value, secrets[value]


def keys_in(text: str) -> set[str]:
    """What looks like a private key or a provider's token."""
    return set(_KEY.findall(text))


def without_keys(text: str) -> str:
    return _KEY.sub("[a key]", _PRIVATE_KEY.sub("[a private key]", mask(text)))


def _secrets(store: Store, settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each value that no file would hold by chance, with words for it."""
    for secret in finding.in_variables(os.environ):
        if secret.stands_alone:
            yield secret.value, f"the value of the variable {secret.name}"
    for name, text in copied_texts(store, settings):
        if len(text.strip()) >= _SHORTEST_COPY:
            yield text.strip(), f"a copy of {name}, which `copy_files` keeps out of git"
        for secret in finding.in_file(text):
            if secret.stands_alone:
                yield secret.value, f"the value of {secret.name} in {name}"
