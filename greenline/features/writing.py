"""Writes states and evidence into the native list."""

import json
from collections.abc import Sequence

from greenline.features.feature import Feature


def render_list(features: Sequence[Feature], earlier: str | None) -> str:
    """The list's text, in the formatting of the `earlier` text."""
    entries = [f.model_dump(mode="json", exclude_defaults=True) | {"state": f.state} for f in features]
    return json.dumps(entries, indent=2, ensure_ascii=False) + "\n"
