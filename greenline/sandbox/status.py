"""Chooses what confines commands on this machine, and says so in words for the user."""

import sys
from pathlib import Path
from typing import Literal

from greenline.errors import Refusal
from greenline.sandbox import bubblewrap, seatbelt
from greenline.settings import Settings

_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_INSTALL = "Install it: `sudo apt install bubblewrap`, or the same with dnf, pacman or zypper."
_APPARMOR = """AppArmor keeps it from user namespaces. On Ubuntu 24.04, allow them for bubblewrap alone:
  sudo apt install apparmor-profiles
  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"""
_NAMESPACES = """Allow user namespaces:
  on a machine:   sudo sysctl -w user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1
  for a container: --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined"""
_ELSEWHERE = "Run Greenline in a Linux container or virtual machine."
_UNCONFINED = "can reach the network and all of your files"


def any_works() -> bool:
    return not (bubblewrap.why_unavailable() and seatbelt.why_unavailable())


def require_sandbox(settings: Settings) -> Literal["bubblewrap", "seatbelt"] | None:
    """Return None only if the user has switched the sandbox off. Raise Refusal, with the cure, if none works."""
    if settings.sandbox == "off":
        return None
    if not (why := bubblewrap.why_unavailable()):
        return "bubblewrap"
    if seatbelt.why_unavailable():
        raise Refusal(
            f"there is no sandbox for a model's commands: {_fault_and_cure(why)}\n"
            f"Or pass `--sandbox off`, with which they {_UNCONFINED}."
        )
    if settings.sandbox == "require":
        raise Refusal(
            "the setting sandbox is `require`, which asks for bubblewrap, and macOS has only Seatbelt. "
            f"{_ELSEWHERE} Or set sandbox to `auto`."
        )
    return "seatbelt"


def _fault_and_cure(why: str) -> str:
    if sys.platform != "linux":
        return f"{seatbelt.why_unavailable()}. {_ELSEWHERE}"
    if not bubblewrap.executable():
        return f"{why}. {_INSTALL}"
    restricted = _RESTRICTION.exists() and _RESTRICTION.read_text().strip() == "1"
    return f"{why}. {_APPARMOR if restricted else _NAMESPACES}"


def warning(settings: Settings) -> str | None:
    """Return what the user should know unless bubblewrap is at work. Raise Refusal if no sandbox works."""
    match require_sandbox(settings):
        case "seatbelt":
            return (
                "Seatbelt confines commands, and has passed its self-test. "
                "Unlike bubblewrap, it lets them reach local ports, and write to tool caches"
            )
        case None:
            return f"the setting sandbox is `off`, so commands run without a sandbox: they {_UNCONFINED}"
    return None
