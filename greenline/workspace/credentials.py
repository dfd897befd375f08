"""What commands must not see: secrets in the environment, and the places where users keep them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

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
