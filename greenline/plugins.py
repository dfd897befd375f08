"""Finds plugins, and carries them to other nodes. Their authors use `greenline.extend`."""

import hashlib
import io
import sys
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

GROUP = "greenline.plugins"
ATTACHED = "plugin:"  # begins the name of each attachment that holds one

Kind = Literal["role", "tool", "provider", "flow"]


@dataclass(frozen=True)
class Addition:
    """One thing that a plugin offers, as a name at the top of its module."""

    kind: Kind
    name: str
    value: Any


@dataclass
class Plugins:
    additions: dict[tuple[Kind, str], Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # sources, by the name in the config
    modules: list[str] = field(default_factory=list)  # from entry points
    faults: list[str] = field(default_factory=list)

    def of(self, kind: Kind) -> dict[str, Any]:
        return {name: value for (each, name), value in self.additions.items() if each == kind}

    def attachments(self, travels: bool) -> dict[str, bytes]:
        """What `restore` needs. Installed packages are packed only for nodes that may lack them."""
        files = {f"{ATTACHED}file:{name}": source for name, source in self.files.items()}
        return files | {f"{ATTACHED}module:{name}": _pack(name) if travels else b"" for name in self.modules}

    def take(self, name: str, load: Callable[[], ModuleType]) -> bool:
        """Takes all of a plugin, or nothing but its fault."""
        try:
            offered = {(a.kind, a.name): a.value for a in vars(load()).values() if isinstance(a, Addition)}
        except (Exception, SystemExit) as error:
            why = f"{type(error).__name__}: {error}"
        else:
            twice = [key for key, value in offered.items() if self.additions.get(key, value) is not value]
            if offered and not twice:
                self.additions |= offered
                return True
            why = f"another plugin has the {' '.join(twice[0])}" if twice else "it adds no role, tool, provider or flow"
        self.faults.append(f"the plugin {name} is left out: {why}")
        return False


def discover(files: Sequence[str], root: Path) -> Plugins:
    """Runs the files that the config names, and the modules that entry points name."""
    from importlib.metadata import entry_points

    found = Plugins()

    def read(name: str) -> ModuleType:
        path = root / Path(name).expanduser()
        return _run(str(path), path.read_bytes())

    for name in dict.fromkeys(files):
        if found.take(name, partial(read, name)):
            found.files[name] = (root / Path(name).expanduser()).read_bytes()
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        if found.take(point.name, partial(import_module, point.module)):
            found.modules.append(point.module)
    return found


def restore(attachments: Mapping[str, bytes], folder: Path) -> Plugins:
    """The plugins of a batch, on any node. Packages are unpacked under `folder`."""
    found = Plugins()
    for key, body in attachments.items():
        _, form, name = key.split(":", 2)
        found.take(name, partial(_run, name, body) if form == "file" else partial(_import, name, body, folder))
    return found


@cache
def _run(path: str, source: bytes) -> ModuleType:
    module = ModuleType(f"greenline_plugin_{hashlib.sha256(path.encode() + source).hexdigest()[:12]}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    return module


def _pack(module: str) -> bytes:
    top = sys.modules[module.partition(".")[0]]
    roots = [Path(folder) for folder in getattr(top, "__path__", ())] or [Path(str(top.__file__))]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for root in roots:
            for file in sorted(root.rglob("*")) if root.is_dir() else [root]:
                if file.is_file() and "__pycache__" not in file.parts:
                    archive.writestr(zipfile.ZipInfo(str(file.relative_to(root.parent))), file.read_bytes())
    return packed.getvalue()


def _import(module: str, packed: bytes, folder: Path) -> ModuleType:
    if packed:
        folder.mkdir(parents=True, exist_ok=True)
        home = folder / hashlib.sha256(packed).hexdigest()[:16]
        if not home.exists():
            with tempfile.TemporaryDirectory(dir=folder) as draft:
                zipfile.ZipFile(io.BytesIO(packed)).extractall(f"{draft}/files")
                try:
                    Path(draft, "files").rename(home)
                except OSError:
                    if not home.exists():  # otherwise another process was first
                        raise
        sys.path.append(str(home))  # last, so that a copy that the node has installed comes first
    return import_module(module)
