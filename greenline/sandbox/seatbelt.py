"""macOS's sandbox, which stands in for bubblewrap there: whether it holds, and what one command may do under it.

It has no mounts, so commands see the workspace at its own path, and share /tmp and loopback with the machine.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from greenline.git.store import Store, cache_root
from greenline.sandbox import home, seatbelt_trial
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.host_folders import HostFolders
from greenline.sandbox.paths import WorkspacePaths, prepared_data
from greenline.sandbox.seatbelt_profile import Profile
from greenline.settings import Settings

_TEMPORARY = (Path("/private/tmp"), Path("/private/var/folders"))
_KEYCHAINS = "Library/Keychains"
# With no layer to take a tool's writes, its caches are really written. No folder on the PATH is among them.
_TOOL_CACHES = """
    .npm .cache/uv .cache/pip .cache/node .cache/pre-commit .bun/install/cache .yarn/berry .m2/repository
    .gradle/caches .gradle/.tmp .gradle/native .gradle/workers .gradle/notifications go/pkg
    .cargo/registry .cargo/git .cargo/.package-cache .cargo/.package-cache-mutate .cargo/.global-cache
    .cargo/.global-cache-journal Library/pnpm/store Library/Caches/pip Library/Caches/pypoetry Library/Caches/go-build
    Library/Caches/Yarn Library/Caches/pnpm Library/Caches/node Library/Caches/node-gyp Library/Caches/org.swift.swiftpm
"""
_SETUP_INSTALLS = """
    .rustup/toolchains .rustup/downloads .rustup/tmp .rustup/update-hashes .local/share/uv/python .nuget/packages
    .gradle/wrapper .m2/wrapper Library/Caches/ms-playwright
"""
# The variables that lead a tool to a copy of its settings, where the user's own file holds a login.
_SETTINGS_AT = {
    ".npmrc": ("NPM_CONFIG_USERCONFIG", "{}"),
    "pip.conf": ("PIP_CONFIG_FILE", "{}"),
    "uv.toml": ("UV_CONFIG_FILE", "{}"),
    "settings.xml": ("MAVEN_ARGS", "--settings {}"),
    "env": ("GOENV", "{}"),
}
_JAVA_LOOPBACK = "-Djava.net.preferIPv4Stack=true"  # a rule for localhost does not match Java's ::ffff:127.0.0.1


def why_unavailable() -> str | None:
    """None if Seatbelt is here, and has shown that it holds."""
    program = shutil.which("sandbox-exec")
    return seatbelt_trial.failure(program) if program else "there is no Seatbelt"


def confined(
    paths: WorkspacePaths,
    store: Store,
    settings: Settings,
    access: Access,
    host: HostFolders,
    variables: Mapping[str, str],
) -> tuple[list[str], dict[str, str]]:
    """Return the words that start one command under Seatbelt, and the command's variables."""
    tmp = Path(variables["TMPDIR"])
    profile = Profile()
    profile.allow_writing(_TEMPORARY)
    profile.allow_writing(host.areas if access.program else ())
    profile.forbid_writing(host.siblings)

    profile.hide([*host.closed, cache_root()])
    profile.allow_reading([*host.shown, *home.settings_files(), store.git.git_dir / "objects", prepared_data()])
    caches = _TOOL_CACHES + (_SETUP_INSTALLS if access.setup else "")
    profile.allow_writing(Path.home() / name for name in caches.split())
    if access.program:
        _allow_program(profile, paths, access, host)
    profile.hide([paths.checkout, Path(store.source.git_dir)])
    profile.allow_reading(paths.checkout / name for name in store.source.lent)

    with_logins = [] if access.logins else [file for file in home.settings_files() if home.holds_login(file)]
    secrets = [*home.private_files(variables), *with_logins]
    if access.logins:
        profile.allow_reading(home.registry_logins())
    else:
        secrets += home.registry_logins()
    profile.hide(path for path in secrets if not host.is_asked_for(path) and not paths.tree.is_relative_to(path))

    own = [paths.tree, paths.scratch, paths.build_cache, tmp]
    profile.allow_writing([*own, *paths.caches(settings, inside=False)])
    profile.allow_sockets(own)
    profile.allow_sockets(Path(f"/private/tmp/.s.PGSQL.{port}") for port in settings.forward_ports)
    profile.allow_loopback()
    if access.network or settings.network:
        profile.allow_network()
    if access.program or access.logins:
        profile.allow_keychain(Path.home() / _KEYCHAINS, renewing=access.program)

    # The logs of the user's Gradle daemons are hidden, so the command's daemons keep theirs elsewhere.
    options = {"JAVA_TOOL_OPTIONS": _JAVA_LOOPBACK, "GRADLE_OPTS": f"-Dorg.gradle.daemon.registry.base={tmp}/gradle"}
    changed = {name: f"{variables.get(name, '')} {option}".strip() for name, option in options.items()}
    changed |= _anonymous_copies(with_logins, tmp)
    return profile.words("sandbox-exec"), {**variables, **changed}


def _allow_program(profile: Profile, paths: WorkspacePaths, access: Access, host: HostFolders) -> None:
    profile.allow_reading(host.programs_own)
    profile.allow_writing([*filter(host.is_closed, host.areas), *host.logs])
    profile.forbid_writing(host.siblings)
    for login in (*map(paths.locate, access.folders), *home.program_logins(host.program)):
        profile.allow_writing([login])
        if login.suffix and not os.path.isdir(login):  # it is replaced by way of a lock and a draft beside it
            profile.allow_writing_by_prefix(login)


def _anonymous_copies(files: list[Path], folder: Path) -> dict[str, str]:
    """Copy files of settings without their logins, and return the variables that lead tools to the copies."""
    variables = {}
    for file in files:
        if file.name in _SETTINGS_AT:
            name, form = _SETTINGS_AT[file.name]
            (copy := folder / file.name).write_bytes(home.anonymous(file.read_bytes()))
            variables[name] = form.format(copy)
    return variables
