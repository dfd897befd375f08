"""Writes a profile for Seatbelt. It starts by denying everything, and of two rules the later holds."""

from collections.abc import Iterable
from pathlib import Path

from greenline.sandbox.folders import real

# What any program needs in order to start. It opens no socket, no other process and no service that starts programs.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork)
(allow process-exec (literal "/bin/ps") (with no-sandbox))
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow user-preference-read (preference-domain "kCFPreferencesAnyApplication"))
(allow iokit-get-properties)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow system-socket (socket-domain AF_UNIX) (socket-domain AF_ROUTE) (socket-domain AF_SYSTEM))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.logd")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.fonts")
  (global-name "com.apple.PowerManagement.control"))
(allow file-read* file-map-executable)
(deny file-read-data (regex #"^/dev/tty"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper")
  (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read-data file-write-data file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"""
_LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_NETWORK = """(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*"))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(allow mach-lookup
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.networkd")
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
_KEYCHAIN = '(allow mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))\n'

# Seatbelt prefers a rule that names an operation to one with a wildcard, so all rules for a path name the same ones.
_READ = "file-read-data file-read-xattr"
_WRITE = "file-write*"


class Profile:
    def __init__(self) -> None:
        self._text = _BASE
        self._parameters: dict[Path, str] = {}  # paths go in as parameters, so that none needs quoting
        self._hidden: list[Path] = []

    def allow_reading(self, paths: Iterable[Path]) -> None:
        self._add(f"(allow {_READ} (subpath {{}}))", paths)

    def allow_writing(self, paths: Iterable[Path]) -> None:
        self._add(f"(allow {_READ} {_WRITE} (subpath {{}}))", paths)

    def allow_writing_by_prefix(self, path: Path) -> None:
        self._add(f"(allow {_READ} {_WRITE} (prefix {{}}))", [path])

    def forbid_writing(self, paths: Iterable[Path]) -> None:
        self._add(f"(deny {_WRITE} (subpath {{}}))", paths)

    def hide(self, paths: Iterable[Path]) -> None:
        """A command can still learn that such a path exists, which it must in order to reach what is shown below."""
        hidden = list(paths)
        self._hidden += hidden
        self._add(f"(deny {_READ} {_WRITE} (subpath {{}}))", hidden)

    def allow_sockets(self, paths: Iterable[Path]) -> None:
        paths = list(paths)
        self._add("(allow network-bind network-inbound (local unix-socket (subpath {})))", paths)
        self._add("(allow network-outbound (remote unix-socket (subpath {})))", paths)

    def allow_loopback(self) -> None:
        self._text += _LOOPBACK

    def allow_network(self) -> None:
        self._text += _NETWORK

    def allow_keychain(self, folder: Path, renewing: bool) -> None:
        """A program that renews its login rewrites the keychain's own files."""
        self._text += _KEYCHAIN
        self.allow_reading([folder])
        self.allow_writing([folder] if renewing else [])

    def words(self, program: str) -> list[str]:
        """Return the words that start a command under the profile."""
        # Rules go by path, so a folder that was renamed would carry what is hidden in it out of their reach.
        parents = dict.fromkeys(parent for path in self._hidden for parent in real(path).parents)
        self._add("(deny file-write-unlink (literal {}))", parents)
        return [program, *(f"-D{name}={path}" for path, name in self._parameters.items()), "-p", self._text]

    def _add(self, rule: str, paths: Iterable[Path]) -> None:
        for path in paths:
            name = self._parameters.setdefault(real(path), f"P{len(self._parameters)}")
            self._text += rule.format(f'(param "{name}")') + "\n"
