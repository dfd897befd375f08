"""The variables that a command sees."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from greenline.git.command import REPOSITORY_VARIABLES
from greenline.settings import Settings
from greenline.workspace import sandbox
from greenline.workspace.credentials import without_secrets
from greenline.workspace.folders import real
from greenline.workspace.place import Place
from greenline.workspace.sandbox import Access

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
    return variables


def confined(variables: Mapping[str, str], place: Place, settings: Settings, access: Access) -> dict[str, str]:
    """Sends temporary files and caches to where the sandbox lets them be written."""
    tmp = str(PROGRAM_TMP) if access.program else "/tmp"
    changed = {name: tmp for name in ("TMPDIR", "TMP", "TEMP") if name in variables or name == "TMPDIR"}
    home, named = Path.home(), list(place.caches(settings, inside=False))
    for name, usual in (_BUILD_CACHES | _DOWNLOAD_CACHES | (_SETUP_CACHES if settings.setup else {})).items():
        folder = Path(variables.get(name) or home / usual)
        layered = name not in _BUILD_CACHES and folder.is_relative_to(home) and _home_is_writable(place, settings)
        if not layered and not any(map(folder.is_relative_to, named)):
            changed[name] = str(place.build_cache / name.lower())
    return {**variables, **changed}


def _home_is_writable(place: Place, settings: Settings) -> bool:
    home = real(Path.home())
    return sandbox.can_keep_layer(home, place.folder.parent) if settings.setup else sandbox.can_layer(home)


def unconfined(variables: Mapping[str, str], place: Place, tmp: Path) -> dict[str, str]:
    """Turns paths into the checkout towards the workspace, and adds its own temporary folder and git settings."""
    moved = {name: value if name == "HOME" else place.relocate(value) for name, value in variables.items()}
    config = place.scratch / "gitconfig"
    if not os.path.lexists(config):
        xdg = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        own = variables.get("GIT_CONFIG_GLOBAL")
        files = [own] if own else [xdg / "git/config", Path.home() / ".gitconfig"]
        includes = "".join(f"[include]\npath = {json.dumps(str(file), ensure_ascii=False)}\n" for file in files)
        config.write_text(includes + GIT_OVERRIDES)
    return moved | {"TMPDIR": str(tmp), "GIT_CONFIG_GLOBAL": str(config), "PWD": str(place.tree)}
