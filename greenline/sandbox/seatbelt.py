"""macOS's sandbox, which stands in for bubblewrap there. It confines writes and the network, and hides credentials.

It has no mounts, so commands see the workspace at its own path, and share /tmp and loopback with the machine.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from greenline.git.store import cache_root
from greenline.sandbox import environment, host_tools
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.folders import real
from greenline.sandbox.paths import WorkspacePaths
from greenline.settings import Settings

_ALWAYS = """(version 1)
(allow default)
(deny appleevent-send lsopen job-creation)
(deny file-write*)
(allow file-write* (subpath "/dev") (subpath "/private/tmp") (subpath "/private/var/folders"))
"""
_NO_KEYCHAIN = '(deny mach-lookup (global-name "com.apple.SecurityServer"))\n'
_NO_NETWORK = '(deny network-outbound (remote ip "*:*"))\n(allow network-outbound (remote ip "localhost:*"))\n'
_TOOL_CACHES = "Library/Caches Library/pnpm .cache .npm .m2 .gradle .cargo/registry .cargo/git go/pkg"
_TOOL_LOCKS = ".cargo/.package-cache .cargo/.package-cache-mutate .cargo/.global-cache .cargo/.global-cache-journal"

_Rule = tuple[str, Iterable[Path]]


def why_unavailable() -> str | None:
    """None if Seatbelt is here, and has shown that it holds."""
    program = shutil.which("sandbox-exec")
    return _self_test(program) if program else "there is no Seatbelt"


def confines(settings: Settings) -> bool:
    return settings.sandbox != "off" and why_unavailable() is None


def prefix(paths: WorkspacePaths, settings: Settings, access: Access, variables: Mapping[str, str]) -> list[str]:
    """The words that start one command inside it."""
    shared = [Path.home() / name for name in f"{_TOOL_CACHES} {_TOOL_LOCKS}".split()]
    own = [paths.tree, paths.scratch, paths.build_cache, *paths.caches(settings, inside=False)]
    if access.program:
        program = host_tools.with_scripts(settings.agent_cmd or "", paths.project)
        own += [*map(paths.locate, access.folders), *environment.logins_of(program)]
    secrets = environment.secret_places(variables, access.setup, access.program)
    rules: list[_Rule] = [
        ("allow file-write*", shared),
        ("deny file-write*", [cache_root(), paths.checkout]),
        ("deny file-read* file-write*", [path for path in secrets if not paths.tree.is_relative_to(path)]),
        ("allow file-read* file-write*", own),
    ]
    closed = _NO_NETWORK * (not (access.network or settings.network)) + _NO_KEYCHAIN * (not access.network)
    return _words("sandbox-exec", closed, rules)


def _words(program: str, closed: str, rules: Iterable[_Rule]) -> list[str]:
    """Of two rules the later holds. Paths go in as parameters, so none needs quoting."""
    profile, parameters = _ALWAYS + closed, list[str]()
    for action, paths in rules:
        for path in paths:
            profile += f'({action} (subpath (param "P{len(parameters)}")))\n'
            parameters.append(f"-DP{len(parameters)}={real(path)}")
    return [program, *parameters, "-p", profile]


@cache
def _self_test(program: str) -> str | None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "open").mkdir()
        (folder / "secret").write_text("secret")
        rules: list[_Rule] = [
            ("deny file-write*", [folder]),
            ("deny file-read* file-write*", [folder / "secret"]),
            ("allow file-read* file-write*", [folder / "open"]),
        ]
        script = ": > open/made; cat secret > open/read; : > made"
        argv = [*_words(program, _NO_NETWORK + _NO_KEYCHAIN, rules), "/bin/sh", "-c", script]
        done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        if not os.path.exists(folder / "open/read"):
            return f"Seatbelt cannot start ({' '.join(done.stderr.split())[:200] or f'exit {done.returncode}'})"
        if os.path.exists(folder / "made") or (folder / "open/read").read_text():
            return "Seatbelt failed its self-test"
    return None
