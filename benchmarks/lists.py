"""How fast long lists are read, planned and written: python -m benchmarks.lists --features 50000"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from greenline.cli.planning import Plan
from greenline.features.feature import Feature
from greenline.features.reading import read_list
from greenline.features.writing import render_list
from greenline.settings import Settings

T = TypeVar("T")


def timed(what: str, work: Callable[[], T]) -> T:
    start = time.process_time()
    result = work()
    print(f"{what:44} {time.process_time() - start:7.2f} s")
    return result


def lists(size: int) -> dict[str, str]:
    """The same tree of features in each syntax."""
    rows = [
        (f"F{n}", f"Part {n} of the shop works", f"pytest tests/test_{n}.py -q", f"F{n // 2}" if n else "")
        for n in range(size)
    ]
    entries = [{"id": i, "behavior": b, "verification": v, "depends_on": [d] if d else []} for i, b, v, d in rows]
    return {
        "list.json": json.dumps(entries, indent=2),
        "list.yaml": "".join(f"- id: {i}\n  title: {b}\n  verify: {v}\n  depends_on: [{d}]\n" for i, b, v, d in rows),
        "list.csv": "id,title,verify,depends_on\n" + "".join(",".join(row) + "\n" for row in rows),
        "list.md": "".join(f"- [ ] {i}: {b}\n  - Verify: `{v}`\n  - Depends on: {d or '-'}\n" for i, b, v, d in rows),
    }


def land_one_by_one(features: list[Feature], text: str) -> None:
    for at, feature in enumerate(features):
        features[at] = feature.but(state="passing", evidence="abc1234: 1 passed")
        render_list(features, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=50_000)
    parser.add_argument("--landings", type=int, default=1000, help="the size of the list that is written")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name, text in lists(args.features).items():
            (root / name).write_text(text)
            listed = timed(f"read {args.features:,} features from {name}", partial(read_list, root / name, root))
            assert sum(len(feature.depends_on) for feature in listed.features) == args.features - 1
        timed("plan them", lambda: list(Plan(listed, Settings(), root).text()))
        (root / "list.json").write_text(text := lists(args.landings)["list.json"])
        features = list(read_list(root / "list.json", root).features)
        timed(f"write a list of {args.landings:,} after each landing", lambda: land_one_by_one(features, text))


if __name__ == "__main__":
    main()
