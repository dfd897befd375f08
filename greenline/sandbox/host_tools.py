"""Finds the files outside a repository on which commands depend."""

import contextlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from greenline.sandbox.folders import real

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH", "CLASSPATH", "PERL5LIB", "GEM_PATH")
_INCIDENTAL = ("PWD", "OLDPWD", "_", "HOME", "TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR")
_SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".jar", ".mk")
_PATH_IN_TEXT = re.compile(r"(?<![\w./})-])(?:~|\.\.)?/[\w.@+/-]+")
_STARTS = re.compile(r"[;&|(]+|(.*/)?(env|exec|run|source|\.|(ba|da|z)?sh|python[\d.]*|node|ruby|perl)")
_DISTRIBUTIONS = tuple(map(Path, ("/bin", "/sbin", "/usr/bin", "/usr/sbin")))  # many links, and none that leaves /usr
_READ_CHARACTERS = 100_000


def toolchains(environment: Mapping[str, str], virtualenvs: Iterable[Path]) -> set[Path]:
    """The folders on the search paths, with the installations to which they belong or link."""
    entries = [Path(entry) for name in _SEARCH_PATHS for entry in environment.get(name, "").split(":")]
    found = {Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parent.parent}
    for entry in {*entries, *(virtualenv / "bin" for virtualenv in virtualenvs)}:
        with contextlib.suppress(OSError):
            if entry.is_absolute():
                found |= _reached_from(entry)
    return found


def _reached_from(folder: Path) -> set[Path]:
    found = {folder, installation(folder)}
    if folder.is_dir() and real(folder) not in _DISTRIBUTIONS:
        for link in filter(Path.is_symlink, folder.iterdir()):
            for target in (Path(os.path.normpath(folder / link.readlink())), real(link)):
                prefix = installation(target.parent)
                found.add(target if prefix == target.parent else prefix)
    for listing in installation(folder).glob("lib/python*/site-packages/*.pth"):  # editable installs
        found.update(Path(line) for line in _text(listing).splitlines() if line.startswith("/"))
    return found


def installation(folder: Path) -> Path:
    """The prefix, if `folder` is the `bin` of one. Otherwise `folder` itself."""
    if "node_modules" in folder.parts:
        return Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    marks = ("lib", "libexec", "pyvenv.cfg", "registry", "versions")
    inside = folder.name in ("bin", "sbin", "shims") and any(os.path.exists(folder.parent / mark) for mark in marks)
    return folder.parent if inside else folder


def named_by_variables(environment: Mapping[str, str]) -> set[Path]:
    values = (value for name, value in environment.items() if name not in (*_INCIDENTAL, *_SEARCH_PATHS))
    return {Path(os.path.normpath(value)) for value in values if value.startswith("/") and os.path.exists(value)}


def named_in(text: str, root: Path) -> set[Path]:
    """The paths that a command or script mentions, whether or not they exist."""
    return {resolve(word, root) for word in (*_PATH_IN_TEXT.findall(text), *_words(text))}


def resolve(word: str, root: Path) -> Path:
    """A path from a command or a setting, which may start with `~` or a variable, or be relative to `root`."""
    return Path(os.path.normpath(root / os.path.expanduser(os.path.expandvars(word))))


def _words(text: str) -> list[str]:
    """As a shell would split them, up to the first thing that is not shell."""
    lexer = shlex.shlex(text[:10_000].replace("\0", ""), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    with contextlib.suppress(ValueError):
        words.extend(word for word in lexer if len(word) < 1000 and "\n" not in word)
    return words


def started_by(command: str, root: Path) -> dict[str, Path]:
    """The scripts that a command runs, and not merely mentions, each under its word in the command."""
    words = [word for word in _words(command) if not word.startswith("-") and "=" not in word]
    started = (word for before, word in zip([";", *words], words, strict=False) if _STARTS.fullmatch(before))
    return {word: resolve(word, root) for word in started if os.path.isfile(resolve(word, root))}


def scripts_in(command: str, root: Path) -> set[Path]:
    """The programs and scripts that a command mentions by their path."""
    files = filter(os.path.isfile, named_in(command, root))
    return {file for file in files if file.suffix in _SCRIPTS or os.access(file, os.X_OK)}


def with_scripts(command: str, root: Path) -> str:
    """A command, the path of the program that it starts with, and the text of the scripts that it runs."""
    program = shutil.which(next(iter(command.split()), "")) or ""
    command = f"{command}\n{program}"
    return "\n".join([command, *map(_text, sorted(scripts_in(command, root)))])


def _text(file: Path) -> str:
    with contextlib.suppress(OSError), file.open(errors="replace") as opened:
        text = opened.read(_READ_CHARACTERS)
        return "" if "\0" in text else text
    return ""
