"""The variables that a command sees, and the secrets that it must not: variables, and where users keep them."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from greenline.git.command import REPOSITORY_VARIABLES
from greenline.sandbox import bubblewrap
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.folders import real
from greenline.sandbox.paths import WorkspacePaths
from greenline.settings import Settings

_SECRET = re.compile(
    r"(^|_)(KEYS?|PAT|PASS|AUTH|CREDENTIALS?)(_|$)|(APIKEY|TOKENS?|SECRETS?|PASSWORD|PASSWD|PASSPHRASE)(_|\d*$)"
    r"|^KUBECONFIG$|_CUSTOM_HEADERS$",
    re.IGNORECASE,
)
_SHORTEST_KEY = 16  # anything shorter may stand in another variable by chance

_FOLDERS = """
    .ssh .gnupg .aws .azure .kube .oci .ray .password-store .pki .terraform.d/credentials.tfrc.json .vault-token
    .docker/config.json .docker/run .docker/desktop
    .netrc .git-credentials .pgpass .my.cnf .pypirc .gem/credentials .s3cfg .boto .env
    .cargo/credentials .cargo/credentials.toml .cache/huggingface/token .cache/huggingface/stored_tokens
    .huggingface .config/gcloud .config/gh .config/hub .config/glab-cli .config/git/credentials .config/op
    .config/rclone .config/sops .config/doctl .config/anthropic .config/openai .config/greenline .anthropic
    .local/share/keyrings .mozilla .thunderbird .config/google-chrome .config/chromium
    .bash_history .zsh_history .python_history .psql_history .local/share/fish
"""
# Many users export their keys here. A coding program starts login shells, and has the keys anyway.
_SHELL_FILES = ".bashrc .bash_profile .profile .zshrc .zshenv .zprofile .config/fish"
_REGISTRY_LOGINS = ".npmrc .yarnrc.yml"
_PROGRAM_LOGINS = {
    "claude": ".claude .claude.json",
    "codex": ".codex",
    "gemini": ".gemini",
    "aider": ".aider .aider.conf.yml",
    "opencode": ".local/share/opencode",
    "copilot": ".copilot .config/github-copilot",
}
_SOCKETS = re.compile(r"gl-ray-.*|ray|ssh-.*|tmux-.*|\.X11-unix")  # in /tmp; each can start a program outside


def without_secrets(environment: Mapping[str, str], allowed: Sequence[str]) -> dict[str, str]:
    """`allowed` holds globs of names. Ray's and Greenline's own variables go whatever it says."""
    gone = {
        name
        for name in environment
        if _is_ours(name) or (_SECRET.search(name) and not any(fnmatchcase(name, glob) for glob in allowed))
    }
    keys = {environment[name] for name in gone if name.endswith(("_API_KEY", "_TOKEN"))}
    keys = {key for key in keys if len(key) >= _SHORTEST_KEY and not key.startswith("/")}
    return {
        name: value
        for name, value in environment.items()
        if name not in gone and (name in allowed or not any(key in value for key in keys))
    }


def _is_ours(name: str) -> bool:
    prefix, _, rest = name.partition("_")
    setting = rest.lower() in Settings.model_fields
    return prefix == "RAY" or (prefix == "GREENLINE" and (setting or bool(_SECRET.search(rest))))


def secret_places(visible: Mapping[str, str], setup: bool, program: bool) -> Iterator[Path]:
    """They need not exist. `visible` is the command's environment; a file that a withheld variable names is secret."""
    names = [_FOLDERS, *_PROGRAM_LOGINS.values()]
    names += [] if program else [_SHELL_FILES]
    names += [] if setup else [_REGISTRY_LOGINS]
    home, config = Path.home(), os.environ.get("XDG_CONFIG_HOME")
    for name in " ".join(names).split():
        if os.path.exists(f"{home}/{name}"):
            yield home / name
        if config and name.startswith(".config/"):
            yield Path(config, name.removeprefix(".config/"))
    for name, value in os.environ.items():
        if value.startswith("/") and name not in visible and _SECRET.search(name) and not os.path.isdir(value):
            yield Path(value)
    yield from (Path("/tmp", name) for name in os.listdir("/tmp") if _SOCKETS.fullmatch(name))


def logins_of(text: str) -> list[Path]:
    """The folders of the known coding programs that a command or script mentions."""
    words = set(re.findall(r"[a-z]+", text))
    return [Path.home() / name for word in words & _PROGRAM_LOGINS.keys() for name in _PROGRAM_LOGINS[word].split()]


PROGRAM_TMP = Path("/run/tmp")  # an outside program's own temporary folder, as it shares /tmp with the host

# Caches without which a tool fails, each with its usual place in the home folder.
_BUILD_CACHES = {"GOCACHE": ".cache/go-build"}
_DOWNLOAD_CACHES = {
    "UV_CACHE_DIR": ".cache/uv",
    "PIP_CACHE_DIR": ".cache/pip",
    "npm_config_cache": ".npm",
    "YARN_CACHE_FOLDER": ".cache/yarn",
}
_SETUP_CACHES = {
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": ".gradle",
    "POETRY_CACHE_DIR": ".cache/pypoetry",
    "PNPM_HOME": ".local/share/pnpm",
}

# The user's git settings hold, but for those that need a key or would run their own hooks.
GIT_OVERRIDES = """\
[commit]
gpgsign = false
[tag]
gpgsign = false
[core]
autocrlf = false
safecrlf = false
fsmonitor = false
hooksPath = .git/hooks
"""


def inherited(settings: Settings, access: Access) -> dict[str, str]:
    """The user's environment, without its secrets and without what would send work to a shared place."""
    allowed = (*settings.pass_env, *((access.env or ("*",)) if access.program else ()))
    variables = without_secrets(os.environ, allowed)
    for name in (*REPOSITORY_VARIABLES, "CARGO_TARGET_DIR", "OLDPWD", "GREENLINE_CACHE_DIR", "GREENLINE_STATE_DIR"):
        variables.pop(name, None)
    return {"CI": "true"} | variables  # or many test scripts would watch for changes, and never end


def confined(variables: Mapping[str, str], paths: WorkspacePaths, settings: Settings, access: Access) -> dict[str, str]:
    """Sends temporary files and caches to where the sandbox lets them be written."""
    tmp = str(PROGRAM_TMP) if access.program else "/tmp"
    changed = {name: tmp for name in ("TMPDIR", "TMP", "TEMP") if name in variables or name == "TMPDIR"}
    home, named = Path.home(), list(paths.caches(settings, inside=False))
    for name, usual in (_BUILD_CACHES | _DOWNLOAD_CACHES | (_SETUP_CACHES if settings.setup else {})).items():
        folder = Path(variables.get(name) or home / usual)
        layered = name not in _BUILD_CACHES and folder.is_relative_to(home) and _home_is_writable(paths, settings)
        if not layered and not any(map(folder.is_relative_to, named)):
            changed[name] = str(paths.build_cache / name.lower())
    return {**variables, **changed}


def _home_is_writable(paths: WorkspacePaths, settings: Settings) -> bool:
    home = real(Path.home())
    return bubblewrap.can_keep_layer(home, paths.folder.parent) if settings.setup else bubblewrap.can_layer(home)


def unconfined(variables: Mapping[str, str], paths: WorkspacePaths, tmp: Path) -> dict[str, str]:
    """Turns paths into the checkout towards the workspace, and adds its own temporary folder and git settings."""
    moved = {name: value if name == "HOME" else paths.relocate(value) for name, value in variables.items()}
    config = paths.scratch / "gitconfig"
    if not os.path.lexists(config):
        xdg = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        own = variables.get("GIT_CONFIG_GLOBAL")
        files = [own] if own else [xdg / "git/config", Path.home() / ".gitconfig"]
        includes = "".join(f"[include]\npath = {json.dumps(str(file), ensure_ascii=False)}\n" for file in files)
        config.write_text(includes + GIT_OVERRIDES)
    return moved | {"TMPDIR": str(tmp), "GIT_CONFIG_GLOBAL": str(config), "PWD": str(paths.cwd)}
