"""Python loads this at its start. It hooks pytest, unittest, tox and Playwright if they are imported.

Like the other hooks, it runs in the project's interpreter, which may be as old as Python 3.8.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(name: str, folders: list[str]) -> Any:
    spec: Any = PathFinder.find_spec(name, folders)
    if spec is None:
        return None
    from importlib.util import module_from_spec

    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _hook(name: str) -> Any:
    """Found by its path, so that no module of the project can stand in for it."""
    if "greenline_run" not in sys.modules:
        _load("greenline_run", [_HERE])
    return sys.modules.get(name) or _load(name, [_HERE])


class _AfterImport:
    hooks = {
        "_pytest.config": "greenline_pytest",
        "unittest": "greenline_unittest",
        "playwright.sync_api": "greenline_camera",
        "tox.execute.request": "greenline_tox",
    }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in self.hooks else None
        if spec is None or not hasattr(spec.loader, "get_code"):
            return None

        def exec_module(module: Any) -> None:
            exec(spec.loader.get_code(name), vars(module))
            _hook(self.hooks[name]).install(module)

        spec.loader.exec_module = exec_module
        return spec


def _will_run_tests() -> bool:
    """Django and test scripts import the project's code before their runner starts."""
    script, *arguments = getattr(sys, "argv", None) or [""]
    name = os.path.basename(script)
    if name in ("manage.py", "django-admin") or "django" in getattr(sys, "orig_argv", ())[:3]:
        return arguments[:1] == ["test"] and "--help" not in arguments
    if "test" not in name.lower() or not name.endswith(".py") or not os.path.isfile(script):
        return False
    with open(script, "rb") as file:
        text = file.read()
    return any(word in text for word in (b"unittest.main(", b"TestCase)", b"TextTestRunner(", b"pytest.main("))


if "GREENLINE_ROOT" in os.environ:
    sys.meta_path.insert(0, _AfterImport())
    if "GREENLINE_REPORT" in os.environ and _will_run_tests():
        _hook("greenline_run").begin_early("unittest")

_load("sitecustomize", [folder for folder in sys.path if os.path.abspath(folder) != _HERE])
