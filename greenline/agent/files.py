"""Reads and writes text inside a workspace, keeping each file's line endings, BOM, mode and encoding."""

import difflib
import os
import re
from pathlib import Path

from greenline.agent.tool import ToolFailed
from greenline.models.pictures import Picture, scaled
from greenline.secrets.mask import mask, unmask
from greenline.workspace.workspace import Workspace

LARGEST = 8_000_000
_LARGEST_PICTURE = 50_000_000
_SHOWN_CHARACTERS = 40_000
_BOM = "\ufeff"
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_OTHER_ENCODING = (
    "{} is not UTF-8, and keeps its encoding: edit_file can change its ASCII text. "
    "For anything else use execute_code, with iconv or a script that names the encoding."
)


def locate(workspace: Workspace, path: str) -> Path:
    """The real file for a path as the agent sees it. Links are followed, and must end inside too."""
    root = workspace.path.resolve()
    given = Path(path)
    if given.is_relative_to(workspace.seen_at):
        given = given.relative_to(workspace.seen_at)
    if "\0" in path or not (file := Path(os.path.realpath(root / given))).is_relative_to(root):
        raise ToolFailed(f"{path!r} is outside the workspace")
    if ".git" in (part.lower() for part in file.relative_to(root).parts):
        raise ToolFailed(f"{path} belongs to git")
    return file


def _bytes_of(file: Path, largest: int) -> bytes:
    if not file.is_file():
        raise ToolFailed(f"there is no file {file.name}")
    if file.stat().st_size > largest:
        raise ToolFailed(f"{file.name} is too large to read; use execute_code")
    return file.read_bytes()


def picture(file: Path) -> Picture:
    try:
        return scaled(_bytes_of(file, _LARGEST_PICTURE))
    except ValueError as why:
        raise ToolFailed(f"{file.name} cannot be shown: {why}") from None


def read(file: Path) -> str:
    """The text without its BOM. Bytes that are not UTF-8 survive a later `write`."""
    data = _bytes_of(file, LARGEST)
    if b"\0" in data:
        raise ToolFailed(f"{file.name} is not text")
    return data.decode(errors="surrogateescape").removeprefix(_BOM)


def show(file: Path) -> tuple[str, str]:
    """The text for a model, and a note if it has bytes that are not UTF-8, which appear as escapes."""
    text = mask(read(file).replace("\r\n", "\n"))
    note = f"[{_OTHER_ENCODING.format(file.name)}]\n" if _RAW_BYTE.search(text) else ""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace"), note


def lines_of(text: str, first: int, last: int) -> str:
    """The lines from `first` to `last`, as far as they fit in one result. A `last` below 1 means the file's end."""
    lines, first = text.split("\n"), max(first, 1)
    count = len(lines) - text.endswith("\n")
    if first > count:
        raise ToolFailed(f"the file ends at line {count}")
    if 0 < last < first:
        raise ToolFailed("last_line is before first_line")
    wanted = "\n".join(lines[first - 1 : last if 0 < last < count else None])
    if len(wanted) > _SHOWN_CHARACTERS:
        wanted = wanted[:_SHOWN_CHARACTERS].rpartition("\n")[0] or wanted[:_SHOWN_CHARACTERS]
    elif not 0 < last < count:
        return wanted
    following = first + wanted.count("\n") + 1
    return f"{wanted}\n[the file goes on to line {count}; read it with first_line={following}]"


def edit(file: Path, old: str, new: str) -> None:
    if not file.exists():
        raise ToolFailed(f"there is no file {file.name}; write_file makes one")
    if _RAW_BYTE.search(text := read(file)) and not (old + new).isascii():
        raise ToolFailed(_OTHER_ENCODING.format(file.name))
    write(file, replace(text, unmask(old, text), unmask(new, text)), exact=True)


def write(file: Path, text: str, exact: bool = False) -> None:
    """Unless `exact`, the text takes the line endings of the file that it replaces."""
    if file.exists() and not file.is_file():
        raise ToolFailed(f"{file.name} is not a regular file")
    start = b""
    if file.exists():
        with file.open("rb") as old:
            start = old.read(LARGEST)
    if not exact and len(start) < LARGEST and _RAW_BYTE.search(start.decode(errors="surrogateescape")):
        raise ToolFailed(_OTHER_ENCODING.format(file.name))
    text = unmask(text, start.decode(errors="surrogateescape"))
    if not exact and start.count(b"\r\n") * 2 > start.count(b"\n"):
        text = _crlf(text)
    if start.startswith(_BOM.encode()):
        text = _BOM + text.removeprefix(_BOM)
    data = text.encode(errors="surrogateescape")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)


def replace(text: str, old: str, new: str) -> str:
    """Replaces the one match of `old`. With none or several, says what would help."""
    if not old:
        raise ToolFailed("`old` is empty; write_file makes a whole file")
    if old == new:
        raise ToolFailed("`old` and `new` are the same, so nothing would change")
    if "\r\n" in text and (old not in text or "\n" not in old) and _crlf(old) in text:
        old, new = _crlf(old), _crlf(new)
    if (count := text.count(old)) == 1:
        return text.replace(old, new)
    if count:
        raise ToolFailed(f"`old` matches {count} places; include more of the lines around it")
    if new and (new in text or _crlf(new) in text):
        raise ToolFailed("`old` is not in the file, and `new` already is")
    lines, wanted = text.splitlines(), old.strip().splitlines() or [""]
    near = difflib.get_close_matches(wanted[0][:200], [line[:200] for line in lines[:5000]], n=1, cutoff=0.5)
    at = next((at for at, line in enumerate(lines) if near and line.startswith(near[0])), None)
    what, shown = ("It begins", lines[:10]) if at is None else ("The nearest lines are", lines[at:][: len(wanted) + 2])
    raise ToolFailed("\n".join([f"`old` is not in the file. {what}:", *(line[:200] for line in shown)]))


def _crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")
