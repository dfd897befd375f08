"""The variables that lead commands to a workspace's own servers, and never to those of the user."""

import re
from collections.abc import Mapping
from pathlib import Path

from greenline.sandbox.environment import filled
from greenline.settings import Settings
from greenline.workspace.servers import KINDS

Login = tuple[int, str]  # the port and the password of a server that runs

_NOWHERE = (1, "")  # nothing listens there


def variables(settings: Settings, logins: Mapping[str, Login] = {}) -> dict[str, str]:
    """Return `[env]` with the servers' variables. A server that does not run has an address that leads nowhere.

    An entry of `[env]` may be built from a server's variables. Only such an entry can take the place of one.
    """
    of_servers: dict[str, str] = {}
    for name, service in reversed(settings.services.items()):  # the first of a kind has the usual names
        if service.use:
            own = KINDS[service.use].variables(*logins.get(name, _NOWHERE))
            of_servers |= own | {f"{name.upper().replace('-', '_')}_URL": next(iter(own.values()))}

    built = {name: made for name, text in settings.env.items() if (made := filled(text, of_servers)) != text}
    return settings.env | of_servers | built


def strike_from(file: Path, settings: Settings) -> None:
    """Take these variables out of a workspace's copy of a file such as `.env`, which some loaders let win."""
    names = variables(settings)
    if names and "env" in file.name and file.is_file() and not file.is_symlink():
        sets_one = rf"(?m)^(?:\xef\xbb\xbf)?[ \t]*(?:export[ \t]+)?(?:{'|'.join(names)})[ \t]*=.*\n?".encode()
        rest, count = re.subn(sets_one, b"", file.read_bytes())
        if count:
            file.unlink()  # it may be read-only
            file.write_bytes(rest)
