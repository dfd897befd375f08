"""Hands the hooks on to the commands that tox runs, whatever its settings pass or set."""

from __future__ import annotations

import os
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def install(request_module: Any) -> None:
    make = request_module.ExecuteRequest.__init__

    def make_with_hooks(request: Any, *arguments: Any, **options: Any) -> None:
        make(request, *arguments, **options)
        ours = {name: value for name, value in os.environ.items() if name.startswith("GREENLINE_")}
        ours["PYTHONPATH"] = os.pathsep.join(filter(None, [_HERE, request.env.get("PYTHONPATH")]))
        request.env = {**request.env, **ours}

    request_module.ExecuteRequest.__init__ = make_with_hooks
