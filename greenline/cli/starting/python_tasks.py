"""Replaces a call of tox, nox or pre-commit with the commands that it would run, and notes what they need installed.

These tools build environments of their own from the network, which a check does not have.
"""

import ast
import configparser
import contextlib
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from greenline.cli.starting.ci_files import Line, lines_of
from greenline.cli.starting.working_files import WorkingFiles, list_of, table_in
from greenline.gate.commands import programs

_ORCHESTRATES = re.compile(r"(tox|nox|pre[-_]commit|prek|pip|uv|poetry|pdm|hatch|wheel|setuptools|coveralls|codecov)\b")
_ANY_PYTHON = re.compile(r"py(py|thon)?[\d.{]|py$|\d|\$")
_HOOKS = {
    "ruff": "ruff check .",
    "ruff-check": "ruff check .",
    "ruff-format": "ruff format --check .",
    "black": "black --check .",
    "isort": "isort --check .",
    "flake8": "flake8 --extend-exclude .venv",
    "mypy": "mypy",
}
_MYPY_FLAGS = ["--ignore-missing-imports", "--scripts-are-modules"]  # those of its hook, unless `args` gives others


def expanded(job: Sequence[Line], files: WorkingFiles) -> Iterator[Line]:
    """The job's lines without its installs, each with the Python packages that were installed ahead of it."""
    installed: list[str] = []
    for line in job:
        words = _program_words(line.words)
        packages = (*line.packages, *installed, *_launcher_packages(line.words))
        here = files.within(line.folder)
        if "install" in words[:3] and {"pip", "pip3", "pipx"} & set(words[:2]):
            installed += pip_packages(words[words.index("install") + 1 :])
        elif words[:2] == ["uv", "sync"]:
            installed += _launcher_packages(words)
        elif words[0] in _TOOLS:
            inner = list(_TOOLS[words[0]](words, here))
            nested = expanded(inner, here) if words[0] in ("tox", "nox") else inner
            yield from (each._replace(folder=line.folder) for each in nested)
        else:
            yield line._replace(packages=packages)


def pip_packages(arguments: Sequence[str]) -> Iterator[str]:
    """What `pip install` is asked for, less the project itself and the tools that only start other commands."""
    for before, word in pairwise(["", *arguments]):
        if "$" in word or "{" in word:
            continue
        if before in ("-r", "--requirement", "--group"):
            yield f"{'--group' if before == '--group' else '-r'} {shlex.quote(word)}"
        elif word.startswith("-r") and word != "-r":
            yield f"-r {shlex.quote(word[2:].strip())}"
        elif extras := re.fullmatch(r"(?:-e ?)?\.\[([\w, -]+)\]", word):
            yield from (f"--extra {name.strip()}" for name in extras[1].split(","))
        elif re.fullmatch(r"\w[\w.-]*(\[[\w,]+\])?( *[<>=!~].*)?", word) and not _ORCHESTRATES.match(word):
            yield from [shlex.quote(word)] if before not in ("-c", "--constraint", "--python", "-p") else ()


def _program_words(words: Sequence[str]) -> list[str]:
    """The command without its launchers and without `python -m`."""
    launched = programs.launched(words)
    how, subject = programs.interpreted(launched)
    return subject if how == "module" and subject else launched


def _launcher_packages(words: Sequence[str]) -> Iterator[str]:
    """What `uv run`, `uv sync` and `uvx` are told to add."""
    if "uvx" in words:
        yield from pip_packages([programs.launched(words)[0].replace("@latest", "").replace("@", "==")])
    for flag, value in pairwise(re.split(r"=(?<=[a-z]=)(?![=\d])|\0", "\0".join(words))) if "uv" in words else ():
        if flag in ("--group", "--extra") and re.fullmatch(r"[\w-]+", value) and not _ORCHESTRATES.match(value):
            yield f"{flag} {value}"
        elif flag == "--with":
            yield from pip_packages([value])


def _chosen(words: Sequence[str], *flags: str) -> list[str]:
    """The names behind a flag such as `-e`. It is empty if there are none, or if only CI knows them."""
    names = [name for flag, value in pairwise(words) if flag in flags for name in value.split(",")]
    return [] if any("$" in name for name in names) else names


def _tox(words: Sequence[str], files: WorkingFiles) -> Iterator[Line]:
    listed, environments = _tox_toml(files) or _tox_ini(files)
    names = _chosen(words, "-e") or listed or ["py"]
    for name in dict.fromkeys("py" if _ANY_PYTHON.match(name) or name not in environments else name for name in names):
        settings = environments.get("py", {}) | environments.get(name, {})
        packages = [each for dep in settings.get("deps", ()) for each in pip_packages([str(dep)])]
        packages += [f"--extra {shlex.quote(str(extra))}" for extra in settings.get("extras", ())]
        groups = (str(group) for group in settings.get("dependency_groups", ()))
        packages += [f"--group {shlex.quote(group)}" for group in groups if not _ORCHESTRATES.match(group)]
        variables = [
            each.replace(" = ", "=") for each in settings.get("set_env", ()) if re.fullmatch(r"\w+ ?=[^{]*", each)
        ]
        for command in settings.get("commands", ()):
            for line in lines_of(_substituted(command), f"tox -e {name}"):
                yield line._replace(words=[*variables, *line.words], packages=tuple(packages))


def _substituted(command: str) -> str:
    """Fills in what tox would. An argument with a value that only tox knows, such as its own folder, is left out."""
    command = re.sub(r"\{(env_?python|base_?python)\}", "python", command)
    command = re.sub(r"\{(toxinidir|tox_root|env_?bin_?dir)\}(/?)", lambda found: "" if found[2] else ".", command)
    command = re.sub(r"\{posargs(?::([^{}]*))?\}", lambda found: found[1] or "", command)
    return re.sub(r"( -[\w-]+)? \{\S*| \S*\{\S*", "", command)


_Tox = tuple[list[str], dict[str, dict[str, list[Any]]]]  # the default environments, and the settings of each


def _tox_toml(files: WorkingFiles) -> _Tox | None:
    config = files.table("tox.toml") or files.table("pyproject.toml", "tool", "tox")
    if not config or "legacy_tox_ini" in config:
        return None
    environments = {}
    for name, table in {"py": config.get("env_run_base"), **table_in(config, "env")}.items():
        settings = {key: list_of(value) for key, value in table_in(table).items()}
        if "commands" in settings:
            settings["commands"] = [shlex.join(_toml_words(each)).replace("'{", "{") for each in settings["commands"]]
        settings["set_env"] = [f"{key}={value}" for key, value in table_in(table, "set_env").items()]
        environments[name] = settings
    return [name for name in list_of(config.get("env_list")) if isinstance(name, str)], environments


def _toml_words(command: Any) -> Iterator[str]:
    for word in list_of(command):
        yield from [word] if isinstance(word, str) else map(str, list_of(table_in(word).get("default")))


def _tox_ini(files: WorkingFiles) -> _Tox:
    legacy = files.table("pyproject.toml", "tool", "tox").get("legacy_tox_ini")
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=["#"])
    with contextlib.suppress(configparser.Error):
        parser.read_string(files.text("tox.ini") or str(legacy or "") or files.text("setup.cfg"))
    environments = {}
    for section in parser.sections():
        if section.partition(":")[0] == "testenv":
            environments[section.partition(":")[2] or "py"] = {
                key.replace("setenv", "set_env"): _unconditional(value) for key, value in parser[section].items()
            }
    listed = parser.get("tox", "env_list", fallback="") or parser.get("tox", "envlist", fallback="")
    return re.findall(r"(?:\{[^{}]*\}|[^\s,])+", listed), environments


def _unconditional(value: str) -> list[str]:
    """A setting's lines, less those for some environments only, and commands that may fail."""
    lines = map(str.strip, value.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not re.match(r"[\w!{},.-]+: |- ", line)]


def _nox(words: Sequence[str], files: WorkingFiles) -> Iterator[Line]:
    """The noxfile is parsed and never run, so only arguments that are plain strings are seen."""
    try:
        module = ast.parse(files.text("noxfile.py"))
    except (SyntaxError, ValueError):
        return
    chosen = [re.sub(r"-\d.*", "", name) for name in _chosen(words, "-s", "-e", "--session", "--sessions")]
    for session in (node for node in module.body if isinstance(node, ast.FunctionDef) and node.decorator_list):
        if session.name not in chosen and (chosen or not re.search("test|lint|typ|mypy|check", session.name)):
            continue
        for call in ast.walk(session):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                arguments = [str(each.value) for each in call.args if isinstance(each, ast.Constant)]
                start = {"install": ["pip", "install"], "run": []}.get(call.func.attr)
                if start is not None and programs.launched(arguments):
                    yield Line([*start, *arguments], f"nox -s {session.name}")


def _pre_commit(_: Sequence[str], files: WorkingFiles) -> Iterator[Line]:
    """A hook that is not known becomes a line that is named as not tried."""
    name = ".pre-commit-config.yaml"
    frozen = dict(re.findall(r"(\w{40}) +# frozen: (\S+)", files.text(name)))
    for repository in map(table_in, list_of(files.table(name).get("repos"))):
        revision = str(repository.get("rev"))
        version = re.fullmatch(r"v?(\d+(\.\d+)+)", frozen.get(revision, revision))
        for hook in map(table_in, list_of(repository.get("hooks"))):
            if not (command := _HOOKS.get(str(hook.get("id")))):
                yield Line(["pre-commit", str(hook.get("id"))], name)
                continue
            package = command.split()[0] + (f"=={version[1]}" if version else "")
            plugins = pip_packages(list(map(str, list_of(hook.get("additional_dependencies")))))
            arguments = _mypy_arguments(hook, files) if command == "mypy" else []
            yield Line([*command.split(), *arguments], name, packages=(package, *plugins))


def _mypy_arguments(hook: Mapping[str, object], files: WorkingFiles) -> list[str]:
    """pre-commit names every file to mypy. This names their top folders, so that new files are checked too."""
    flags = list(map(str, list_of(hook["args"]))) if "args" in hook else _MYPY_FLAGS
    if hook.get("pass_filenames") == "false":
        return flags
    wanted, excluded = str(hook.get("files", "")), str(hook.get("exclude", "^$"))
    try:
        paths = [path for path in files.matching("*.py") if re.search(wanted, path) and not re.search(excluded, path)]
    except re.error:
        return flags
    exclusion = ["--exclude", excluded.replace("$", r"\Z")] if "exclude" in hook else []  # `$` would be taken for CI's
    return [*flags, *exclusion, *sorted({path.partition("/")[0] for path in paths})]


_TOOLS = {"tox": _tox, "nox": _nox, "pre-commit": _pre_commit, "prek": _pre_commit}
