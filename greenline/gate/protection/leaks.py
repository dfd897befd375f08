"""What must never be committed: secrets, and files that are too large. No message holds a secret's value."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from greenline.errors import named
from greenline.gate.proof.rules import Rejected
from greenline.git.store import Change, Store
from greenline.git.tree import Tree
from greenline.sandbox.environment import without_secrets
from greenline.settings import Settings
from greenline.workspace.dependencies import copied_files

_SHORTEST = 8  # anything shorter may stand in a file by chance
_LARGEST_COPY = 1_000_000
_SETTING = re.compile(r"""^[\s{,]*(?:export\s+)?["']?([\w./:@-]+?)["']?\s*[=:]\s*["']?([^\s"']+)""", re.M)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_PLAIN = re.compile(r"[a-z]+|[A-Z]+|\d+|[/~].*|\w+://[^@?]*")  # a word, a number, a path or a bare address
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
        raise Rejected("size", f"too large to commit: {files}; {limit}. Remove it, or have git ignore it")


async def require_no_secret(store: Store, base: str, changes: Sequence[Change], new: Tree, settings: Settings) -> None:
    """A value that the repository holds already is no secret."""
    secrets = dict(_secrets(store, settings))
    for path in (change.path for change in changes if change.new):
        text = await new.text(path)
        for value in (value for value in secrets if value in text):
            line = max(value.splitlines(), key=len).encode(errors="surrogateescape")
            if (await store.git.run("grep", "-qF", "-f", "-", base, stdin=line, ok=(0, 1))).returncode:
                cure = "Take it out, and read it from the environment or an ignored file when the code runs"
                raise Rejected("secret", f"{path} holds {secrets[value]}. {cure}")


def keys_in(text: str) -> set[str]:
    """What looks like a private key or a provider's token."""
    return set(_KEY.findall(text))


def without_keys(text: str) -> str:
    return _KEY.sub("[a key]", _PRIVATE_KEY.sub("[a private key]", text))


def _secrets(store: Store, settings: Settings) -> Iterator[tuple[str, str]]:
    """Each value, with words for it."""
    for name, value in _secret_values(dict(os.environ)):
        yield value, f"the value of the variable {name}"
    root = Path(store.source.path)
    for name in [] if store.source.travelled else copied_files(root, settings.copy_files):
        for file in (root / name).rglob("*") if (root / name).is_dir() else [root / name]:
            if not file.is_file() or file.stat().st_size > _LARGEST_COPY:
                continue
            text, shown = file.read_text("utf-8-sig", "surrogateescape"), file.relative_to(root)
            if len(text.strip()) >= 2 * _SHORTEST:
                yield text.strip(), f"a copy of {shown}, which `copy_files` keeps out of git"
            for key, value in _secret_values(dict(_SETTING.findall(text))):
                yield value, f"the value of {key} in {shown}"


def _secret_values(variables: dict[str, str]) -> Iterator[tuple[str, str]]:
    harmless = without_secrets(variables, ())
    for name, value in variables.items():
        withheld = name not in harmless and (not name.startswith(("RAY_", "GREENLINE_")) or name.endswith("TOKEN"))
        for each in [*([value] if withheld else []), *_PASSWORD_IN_URL.findall(value)]:
            if len(each) >= _SHORTEST and not (_PLAIN.fullmatch(each) and (len(each) < 20 or "/" in each)):
                yield name, each
