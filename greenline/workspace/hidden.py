"""What is kept from a project's commands and from their output, and which of it may explain a failure."""

import asyncio
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

from greenline.errors import named
from greenline.git.store import Store, cache_root
from greenline.sandbox import environment, home, host_tools
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.host_folders import host_folders
from greenline.secrets import finding, mask
from greenline.settings import Settings
from greenline.workspace.dependencies import copied_files

_LARGEST_COPY = 1_000_000  # bytes; a larger file is data, and no file of settings
_LARGEST_KEY_FILE = 20_000

_learned: WeakKeyDictionary[Store, set[tuple[str, ...]]] = WeakKeyDictionary()
_named: WeakKeyDictionary[Store, dict[object, set[str]]] = WeakKeyDictionary()


def copied_texts(store: Store, settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each file of `copy_files`."""
    root = Path(store.source.path, store.source.folder)
    for name in [] if store.source.travelled else copied_files(root, settings.copy_files):
        for file in (root / name).rglob("*") if (root / name).is_dir() else [root / name]:
            if file.is_file() and file.stat().st_size <= _LARGEST_COPY:
                yield str(file.relative_to(root)), file.read_text("utf-8-sig", "surrogateescape")


async def learn_secrets(store: Store, settings: Settings) -> None:
    """Teach this process's mask the secrets in the files that commands see, and which values are committed."""
    if settings.copy_files in _learned.setdefault(store, set()):
        return
    await asyncio.to_thread(_learn_files, store, settings)
    mask.excuse(await _committed(store, [text for text in mask.known_texts() if text.isprintable()]))
    _learned[store].add(settings.copy_files)


def _learn_files(store: Store, settings: Settings) -> None:
    for name, text in copied_texts(store, settings):
        if "\0" not in text:
            mask.learn(finding.in_file(text))
            mask.learn(finding.random_words(name, text) if len(text) <= _LARGEST_KEY_FILE else ())
    passed = home.files_of_secrets(environment.inherited(settings, Access(), ()))
    programs = home.program_login_files() if settings.outside_agent else []
    for file in (*home.settings_files(), *home.registry_logins(), *passed, *programs):
        if os.path.isfile(file) and os.access(file, os.R_OK) and file.stat().st_size <= _LARGEST_COPY:
            mask.learn(finding.in_file(file.read_text(errors="replace")))


async def named_variables(store: Store, settings: Settings) -> set[str]:
    """Return the user's variables that the project's files or settings name, in any case, toolchains' aside.

    Only the user's own commit counts, so an agent gets no variable by writing its name into a file.
    """
    names, known = environment.optional_names(), _named.setdefault(store, {})
    key = (*names, settings.check, settings.setup, settings.lint, settings.copy_files)
    if key not in known:
        words = await asyncio.to_thread(_words_outside_commits, store, settings)
        known[key] = words.intersection(names) | await _committed(store, names, as_names=True)
    return known[key]


def _words_outside_commits(store: Store, settings: Settings) -> set[str]:
    project = Path(store.source.path, store.source.folder)
    commands = filter(None, (settings.check, settings.setup, settings.lint))
    texts = [host_tools.with_scripts(command, project) for command in commands]
    texts += [text for _, text in copied_texts(store, settings) if len(text) <= _LARGEST_KEY_FILE]
    return set(re.findall(r"\w+", "\n".join(texts)))


async def _committed(store: Store, texts: Sequence[str], as_names: bool = False) -> set[str]:
    """Return the texts that the user's commit holds. The search takes seconds in a large one, so it is remembered."""
    if not texts:
        return set()
    head, texts = store.source.head, sorted(texts)
    memo = store.root / "searches" / hashlib.sha256(ascii((head.commit, texts, as_names)).encode()).hexdigest()
    if not memo.exists():
        await store.fetch(head)
        options = ("--word-regexp", "--ignore-case") if as_names else ()
        search = ("grep", "-I", "-h", "-o", "--fixed-strings", *options, "-f", "-", head.commit)
        done = await store.git.run(*search, stdin=os.fsencode("\n".join(texts)), ok=(0, 1))
        found = set(os.fsdecode(done.stdout).splitlines())
        if as_names:
            found = {word.upper() for word in found}
            held = [at for at, name in enumerate(texts) if name.upper() in found]
        else:  # git prints only the longer of two texts that overlap
            held = [at for at, text in enumerate(texts) if any(text in match for match in found)]
        memo.parent.mkdir(exist_ok=True)
        draft = memo.with_suffix(f".{os.urandom(4).hex()}")
        draft.write_text(json.dumps(held))
        draft.rename(memo)
    return {texts[at] for at in json.loads(memo.read_text())}


async def hidden_causes(store: Store, settings: Settings, output: str) -> str:
    """Return sentences on the withheld variables and hidden paths that may be why a command failed on the user's code.

    Each begins with a space, and names the setting that opens them.
    """
    in_project = await named_variables(store, settings)
    variables = environment.inherited(settings, Access(), in_project)
    withheld = set(environment.optional_names()) - variables.keys()
    suspects = withheld & set(re.findall(r"\w+", output.upper())) or withheld & in_project
    said = ""
    if suspects:
        said += f" It may need {named(suspects)}, which commands do not see: name that in the setting pass_env."
    if settings.sandbox != "off" and (paths := _hidden_paths(store, settings, variables, output)):
        said += f" It may need {named(paths)}, which the sandbox hides: name that in the setting show_paths."
    return said


def _hidden_paths(store: Store, settings: Settings, variables: dict[str, str], output: str) -> set[str]:
    host, root = host_folders(store, settings, variables, {}), Path(store.source.path)
    project = root / store.source.folder
    visible = [*host.shown, *home.settings_files(), root, cache_root()]
    visible += [host_tools.resolve(name, project) for name in settings.caches]
    mentioned = {Path(str(path).rstrip(".")) for path in host_tools.named_in(output, project)}
    return {
        str(path)
        for path in mentioned
        if os.path.exists(path) and host.is_closed(path) and not host.holds_repository(path)
        if path not in host.closed and not any(map(path.is_relative_to, visible))
    }
