"""What confines commands on this machine, in words for the user."""

import sys
from pathlib import Path

from greenline.sandbox import bubblewrap, seatbelt
from greenline.settings import Settings

_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR = """AppArmor keeps it from user namespaces. On Ubuntu 24.04, allow them for bubblewrap alone:
  sudo apt install apparmor-profiles
  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"""


def warning(settings: Settings) -> str | None:
    """What the user should know unless bubblewrap is at work, with the cure."""
    if not (why := bubblewrap.why_unconfined(settings)):
        return None
    if seatbelt.confines(settings):
        return "Seatbelt confines commands. Unlike bubblewrap, it lets them reach local ports, and write to tool caches"
    if settings.sandbox == "off":
        cure = "Set it to `auto`."
    elif sys.platform != "linux":
        why, cure = seatbelt.why_unavailable() or why, "Run Greenline in a Linux container or virtual machine."
    elif not bubblewrap.executable():
        cure = "Install the package bubblewrap."
    elif _RESTRICTION.exists() and _RESTRICTION.read_text().strip() == "1":
        cure = _APPARMOR
    else:
        cure = "Allow user namespaces, in the kernel's settings or the container's."
    return f"{why}, so commands run without a sandbox: they can reach the network and all of your files. {cure}"
