"""What a command sees of the home folder: toolchains, their caches and their settings, less their logins."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from greenline.sandbox.folders import real
from greenline.secrets.finding import is_secret_name, without_logins

_TOOLCHAINS = """
    .local/bin .local/lib .local/libexec .local/include .local/pipx .local/share/pipx .local/share/uv .cache/uv
    .pyenv .virtualenvs .local/share/virtualenvs .cache/pip .cache/pypoetry .local/share/pypoetry .cache/pdm
    .local/share/pdm .local/share/hatch .conda/envs .conda/pkgs .local/share/mamba .pixi .cache/rattler
    miniconda3 anaconda3 miniforge3 mambaforge micromamba
    .cache/pre-commit .cache/huggingface/hub .cache/torch nltk_data
    .nvm .volta .fnm .local/share/fnm .nodenv .npm .cache/node .cache/node-gyp .cache/pnpm .local/share/pnpm
    .pnpm-store .yarn .cache/yarn .bun .deno .cache/deno .cache/ms-playwright .cache/puppeteer .cache/Cypress
    .cargo .rustup go/bin go/pkg sdk .goenv .gvm .m2 .gradle .sdkman .jdks .jenv .konan .ivy2/cache .cache/coursier
    Android/Sdk .dotnet .nuget/packages .rbenv .rvm .gem .local/share/gem .cache/composer .mix .hex/packages
    .ghcup .cabal/packages .cabal/store .stack .opam .julia .pub-cache/hosted .conan2/p perl5 .cache/bazelisk
    .asdf .local/share/mise .local/state/mise .nix-profile .local/state/nix .linuxbrew .fonts .local/share/fonts
    Library/Python Library/pnpm Library/Java Library/Android/sdk Library/Developer/Toolchains Library/Caches/pip
    Library/Caches/pypoetry Library/Caches/go-build Library/Caches/Yarn Library/Caches/ms-playwright
    Library/Caches/pnpm Library/Caches/node Library/Caches/node-gyp Library/Caches/org.swift.swiftpm
"""
# Tools' settings, which may name a registry together with its login.
_SETTINGS = """
    .gitconfig .config/git/config .tool-versions .python-version .nvmrc .asdfrc .config/mise/config.toml
    .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml .config/pypoetry/config.toml .config/pdm/config.toml .condarc
    .npmrc .yarnrc .yarnrc.yml .config/pnpm/rc .bunfig.toml .cargo/config .cargo/config.toml .config/go/env
    .m2/settings.xml .mavenrc .gradle/gradle.properties .gradle/init.gradle .gemrc .nuget/NuGet/NuGet.Config
"""
_MAC_SETTINGS = ("pip/pip.conf", "pypoetry/config.toml", "go/env")  # in ~/Library/Application Support
_SETTINGS_VARIABLES = ("GIT_CONFIG_GLOBAL", "PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "CONDARC")
_MACHINES_SETTINGS = ("/etc/pip.conf", "/etc/npmrc", "/etc/gitconfig", "/etc/uv/uv.toml", "/etc/maven/settings.xml")
# Logins to registries, which only a set-up of the user's own sees.
_LOGINS = """
    .cargo/credentials .cargo/credentials.toml .m2/settings-security.xml .config/pypoetry/auth.toml .gem/credentials
    .local/share/gem/credentials .local/share/uv/credentials .bundle/config .config/composer/auth.json
    .composer/auth.json
"""
# Other secrets inside toolchains' folders. A tool's log may hold a whole environment.
_NEVER_SHOWN = ".gradle/daemon .npm/_logs .julia/logs .cache/huggingface/token .cache/huggingface/stored_tokens"
# Coding programs, each by the pattern that finds it in a command or a script.
_PROGRAM_LOGINS = {
    "claude": ".claude .claude.json",
    "codex": ".codex",
    r"gemini|\bagy\b": ".gemini",
    "aider": ".aider .aider.conf.yml",
    "opencode": ".local/share/opencode .config/opencode",
    "copilot": ".copilot .config/github-copilot",
    "qwen": ".qwen",
    "cursor-agent": ".cursor .config/cursor",
    "goose": ".config/goose .local/share/goose .local/state/goose",
    "cline": ".cline",
    r"amp(?= +-)": ".config/amp .local/share/amp",
    r"pi(?= +-)": ".pi",
}
# Folders that all programs share, each with the variable that moves it.
_GENERAL = {
    ".config": "XDG_CONFIG_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
}
_MOVED = _GENERAL | {
    ".cargo": "CARGO_HOME",
    ".rustup": "RUSTUP_HOME",
    ".gradle": "GRADLE_USER_HOME",
    ".cache/huggingface": "HF_HOME",
    "go": "GOPATH",
}
_NOT_A_HOME = tuple(map(Path, ("/", "/tmp", "/usr", "/var", "/etc", "/opt", "/bin", "/usr/sbin", "/dev")))


def closed_folders() -> list[Path]:
    """Return the home folder, and those of its hidden folders that a variable or a link has moved elsewhere."""
    moved = [Path(os.environ[name]) for name in _GENERAL.values() if os.path.isabs(os.environ.get(name, ""))]
    linked = filter(os.path.islink, Path.home().glob(".*"))
    folders = {real(folder) for folder in (Path.home(), *moved, *linked) if os.path.isdir(folder)}
    folders.difference_update(_NOT_A_HOME)
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def is_closed(path: Path) -> bool:
    return any(map(real(path).is_relative_to, closed_folders()))


def general_folders() -> set[Path]:
    """Return the folders that are never shown whole for the sake of one tool or script in them."""
    names = ["", *_GENERAL, ".local", "Library", "Library/Application Support", "Documents", "Desktop", "Downloads"]
    return {real(Path(place)) for place in _places(names)}


def toolchain_folders() -> list[Path]:
    return _existing(_TOOLCHAINS.split())


def settings_files() -> list[Path]:
    names = [*_SETTINGS.split(), *(f"Library/Application Support/{name}" for name in _MAC_SETTINGS)]
    named = (value for name, value in os.environ.items() if name.upper() in _SETTINGS_VARIABLES)
    scripts = (script for folder in _existing([".gradle/init.d"]) for script in folder.glob("*"))
    files = (*_existing(names), *scripts, *map(Path, (*named, *_MACHINES_SETTINGS)))
    return [file for file in files if os.path.isfile(file) and os.access(file, os.R_OK)]


@lru_cache(maxsize=64)  # every command asks it of the same files
def anonymous(settings: bytes) -> bytes:
    """Return the content of a file of settings without its logins."""
    return os.fsencode(without_logins(os.fsdecode(settings)))


def holds_login(file: Path) -> bool:
    return anonymous(content := file.read_bytes()) != content


def registry_logins() -> list[Path]:
    return _existing(_LOGINS.split())


def program_logins(text: str) -> list[Path]:
    """Return the folders of the known coding programs that a command or script mentions."""
    found = (names for word, names in _PROGRAM_LOGINS.items() if re.search(rf"(?<![a-z])({word})(?![a-z])", text))
    return [Path(place) for names in found for place in _places(names.split())]


def program_login_files() -> list[Path]:
    return _existing([".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".aider.conf.yml"])


def files_of_secrets(variables: Mapping[str, str]) -> list[Path]:
    """Return the paths that variables with secret names point to."""
    return [Path(value) for name, value in variables.items() if value.startswith("/") and is_secret_name(name)]


def private_files(visible: Mapping[str, str]) -> list[Path]:
    """Return tools' logs and tokens, and the files that withheld variables with secret names point to."""
    withheld = {name: value for name, value in os.environ.items() if name not in visible}
    files = [path for path in files_of_secrets(withheld) if not os.path.isdir(path)]
    return [*_existing(_NEVER_SHOWN.split()), *files]


def _existing(names: Iterable[str]) -> list[Path]:
    return [Path(place) for place in _places(names) if os.path.exists(place)]


def _places(names: Iterable[str]) -> Iterator[str]:
    """Yield each name's usual place in the home folder, and the one to which a variable has moved it."""
    top = os.path.realpath(Path.home())
    moves = {usual: moved for usual, name in _MOVED.items() if os.path.isabs(moved := os.environ.get(name, ""))}
    for name in names:
        yield f"{top}/{name}"
        for usual, moved in moves.items():
            if f"{name}/".startswith(f"{usual}/"):
                yield moved + name.removeprefix(usual)
