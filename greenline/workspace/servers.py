"""The servers that a service can `use`: where they are installed, and how each starts on fresh data."""

import fcntl
import functools
import hashlib
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable
from glob import glob
from pathlib import Path
from typing import NamedTuple

from greenline.sandbox.folders import real, remove, renew
from greenline.sandbox.paths import prepared_data

_POSTGRES_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
# The data is thrown away, so nothing needs to reach the disk.
_POSTGRES_SETTINGS = {
    "listen_addresses": "localhost",
    "unix_socket_directories": "",
    "fsync": "off",
    "full_page_writes": "off",
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",
    "timezone": "UTC",
}
_NOBODY = 65534
_AS_NOBODY = (
    "setpriv",
    *(f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),  # its folder lies in root's home
)


class Unavailable(Exception):
    """The message completes a sentence that begins with the service's name."""


class Server(NamedTuple):
    command: str
    ready: str  # a command that succeeds once it answers
    password: str
    stop_signal: int = signal.SIGTERM


class Kind(NamedTuple):
    usual_port: int
    variables: Callable[[int, str], dict[str, str]]  # for a port and a password; the first holds the whole address
    # For a port and a folder for its data. It asks for a password if told that others share the loopback.
    server: Callable[[int, Path, bool], Server]


def _postgres_variables(port: int, password: str) -> dict[str, str]:
    password = password or "postgres"  # any is accepted then, and many applications insist on having one
    return {
        "DATABASE_URL": f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres",
        "PGHOST": "127.0.0.1",
        "PGPORT": str(port),
        "PGUSER": "postgres",
        "PGPASSWORD": password,
        "PGDATABASE": "postgres",
    }


def _postgres(port: int, data: Path, is_shared: bool) -> Server:
    programs = _postgres_programs()
    prepared, folder = _prepared_cluster(programs), shlex.quote(str(data))
    options = [word for name, value in _POSTGRES_SETTINGS.items() for word in ("-c", f"{name}={value}")]
    start = [*_not_as_root(), str(programs / "postgres"), "-D", str(data), "-p", str(port), *options]
    steps = [
        f"rm -rf {folder}",
        f"cp -R {shlex.quote(str(prepared / 'data'))} {folder}",
        f"echo host all all all {'md5' if is_shared else 'trust'} > {folder}/pg_hba.conf",
        *([f"chown -R {_NOBODY} {folder}"] if _not_as_root() == _AS_NOBODY else []),
        f"LC_ALL=C exec {shlex.join(start)}",
    ]
    ready = shlex.join([str(programs / "pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "postgres"])
    password = (prepared / "password").read_text() if is_shared else ""
    return Server(" && ".join(steps), ready, password, signal.SIGQUIT)


def _postgres_programs() -> Path:
    """Return the folder of the server on the PATH, or else that of the newest one in a usual place."""
    if on_path := shutil.which("initdb"):
        return real(Path(on_path)).parent
    found = [file for pattern in _POSTGRES_FOLDERS for file in glob(f"{pattern}/initdb")]
    if not found:
        raise Unavailable("needs PostgreSQL's server, which is not installed (apt or brew install postgresql)")
    return Path(max(found, key=lambda file: [int(number) for number in re.findall(r"\d+", file)])).parent


@functools.cache
def _not_as_root() -> tuple[str, ...]:
    """Return the words that start PostgreSQL, which refuses to run as root.

    In a user namespace of its own it is nobody and needs no privilege for that, so this works in the sandbox too.
    """
    if os.geteuid():
        return ()
    apart = ("unshare", "--user")
    works = shutil.which("unshare") and not subprocess.run([*apart, "true"], capture_output=True).returncode
    return apart if works else _AS_NOBODY


def _prepared_cluster(programs: Path) -> Path:
    """Run `initdb` once for each installed server, since a copy of its result is ready several times sooner."""
    installed = f"{programs} {(programs / 'postgres').stat().st_mtime_ns}"
    prepared = prepared_data() / f"postgres-{hashlib.sha256(os.fsencode(installed)).hexdigest()[:12]}"
    prepared.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with open(prepared.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prepared.exists():
            renew(draft := prepared.with_suffix(".draft"))
            (draft / "password").write_text(secrets.token_hex(12))
            options = ["--username=postgres", "--auth=md5", f"--pwfile={draft / 'password'}", "--encoding=UTF8"]
            options += ["--locale=C", f"--lc-ctype={_unicode_locale()}", "--no-sync", "--wal-segsize=1"]
            initdb = [*_not_as_root(), str(programs / "initdb"), *options, str(draft / "data")]
            done = subprocess.run(initdb, capture_output=True, text=True, errors="replace", cwd="/")
            if done.returncode:
                remove(draft)
                raise Unavailable(f"has no data, since initdb fails: {' '.join(done.stderr.split())[:500]}")
            draft.rename(prepared)
    return prepared


def _unicode_locale() -> str:
    """Without one, `lower` and `ILIKE` would know only ASCII."""
    return "en_US.UTF-8" if os.uname().sysname == "Darwin" else "C.UTF-8"


def _redis_variables(port: int, password: str) -> dict[str, str]:
    return {"REDIS_URL": f"redis://{password and f':{password}@'}127.0.0.1:{port}/0", "REDIS_PORT": str(port)}


def _redis(port: int, data: Path, is_shared: bool) -> Server:
    if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
        raise Unavailable("needs redis-server or valkey-server, and neither is installed")
    password, folder = secrets.token_hex(12) if is_shared else "", shlex.quote(str(data))
    config = f'port {port}\nbind 127.0.0.1\nsave ""\nrequirepass "{password}"'
    command = f"mkdir -p {folder} && cd {folder} && exec {shlex.quote(program)} - <<< {shlex.quote(config)}"
    return Server(command, f": < /dev/tcp/127.0.0.1/{port}", password)


KINDS = {"postgres": Kind(5432, _postgres_variables, _postgres), "redis": Kind(6379, _redis_variables, _redis)}
