"""The script of `greenline demo --new`: what each role answers, on the way from one sentence to a project."""

import json
import shutil
from typing import NamedTuple

from greenline.testing import Reply, Seen, call, say

REQUEST = "A command that turns a plain-text weather forecast into a web page, with an icon for each day."

_PYTHON = "python" if shutil.which("python") else "python3"

_SPEC = """\
# Forecast

A command that turns a plain-text weather forecast into a web page.

## Stack
Python with its standard library. Tests use pytest.

## Behaviour
- `forecast.days.parse(text)` reads lines such as `Mon sun 21` as `Day(name, sky, degrees)`. The sky is `sun`,
  `cloud` or `rain`. Blank lines are skipped, and any other line is a `ValueError` that gives its number.
- `forecast.icons.icon(sky)` returns that sky's SVG from `assets/`.
- `forecast.page.render(days)` returns an HTML page with one item for each day: its icon, name and degrees.
- `python -m forecast` reads a forecast from standard input and prints the page. Bad input exits with 2.

## Left out
Fetching a forecast, and units other than Celsius.
"""

_SKELETON = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n*.html\n",
    "pyproject.toml": '[project]\nname = "forecast"\nversion = "0.1.0"\n\n'
    '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "forecast/__init__.py": '"""Turns a weather forecast into a web page."""\n',
    "tests/test_smoke.py": "import forecast\n\n\ndef test_the_package_imports():\n    assert forecast.__doc__\n",
}

_CLOUD = '<path d="M14 30a8 8 0 0 1 1-16 11 11 0 0 1 21 3 6.5 6.5 0 0 1-1 13z" fill="#9aa8b8"/>'
_ICONS = {
    "sun": '<circle cx="24" cy="24" r="10" fill="#f5b82e"/><circle cx="24" cy="24" r="17" fill="none" '
    'stroke="#f5b82e" stroke-width="6" stroke-dasharray="2 11.35"/>',
    "cloud": _CLOUD,
    "rain": f'{_CLOUD}<path d="m17 34-2 7m10-7-2 7m10-7-2 7" stroke="#3b82c4" stroke-width="2.5"/>',
}


class _Part(NamedTuple):
    behavior: str
    needs: tuple[str, ...]
    path: str
    code: str
    test: str


_PARTS = {
    "parse": _Part(
        "`forecast.days.parse(text)` reads lines such as `Mon sun 21` as days, and names a bad line's number.",
        (),
        "forecast/days.py",
        '''\
"""Reads a forecast."""

import re
from typing import NamedTuple

_LINE = re.compile(r"(\\S+)\\s+(sun|cloud|rain)\\s+(-?\\d+)")


class Day(NamedTuple):
    name: str
    sky: str
    degrees: int


def parse(text):
    days = []
    for number, line in enumerate(text.splitlines(), 1):
        if found := _LINE.fullmatch(line.strip()):
            days.append(Day(found[1], found[2], int(found[3])))
        elif line.strip():
            raise ValueError(f"line {number} must look like `Mon sun 21`")
    return days
''',
        """\
import pytest

from forecast.days import parse


def test_each_line_is_a_day():
    assert parse("Mon sun 21\\n\\nTue rain -3\\n") == [("Mon", "sun", 21), ("Tue", "rain", -3)]


def test_a_bad_line_is_named():
    with pytest.raises(ValueError, match="line 2"):
        parse("Mon sun 21\\nTue fog 9")
""",
    ),
    "icons": _Part(
        "`forecast.icons.icon(sky)` returns the SVG for `sun`, `cloud` or `rain`.",
        (),
        "forecast/icons.py",
        '''\
"""The picture of each kind of sky."""

from pathlib import Path

_ASSETS = Path(__file__).parent.parent / "assets"


def icon(sky):
    return (_ASSETS / f"{sky}.svg").read_text().strip()
''',
        """\
from forecast.icons import icon


def test_each_sky_has_its_own_picture():
    pictures = {icon(sky) for sky in ("sun", "cloud", "rain")}
    assert len(pictures) == 3
    assert all(picture.startswith("<svg") for picture in pictures)
""",
    ),
    "page": _Part(
        "`forecast.page.render(days)` returns an HTML page with each day's icon, name and degrees.",
        ("parse", "icons"),
        "forecast/page.py",
        '''\
"""Lays a forecast out as HTML."""

from html import escape

from forecast.icons import icon

_HEAD = """<!doctype html>
<meta charset="utf-8">
<title>Forecast</title>
<style>ul { display: flex; gap: 2em; list-style: none; font-family: sans-serif } svg { display: block }</style>
"""


def render(days):
    items = "".join(f"<li>{icon(day.sky)}{escape(day.name)} {day.degrees}&deg;C</li>\\n" for day in days)
    return f"{_HEAD}<ul>\\n{items}</ul>"
''',
        """\
from forecast.days import parse
from forecast.page import render


def test_each_day_has_an_icon_and_its_degrees():
    page = render(parse("Mon sun 21\\nTue rain 9"))
    assert page.count("<svg") == 2
    assert "Tue 9&deg;C" in page


def test_a_name_is_never_markup():
    assert "&lt;b&gt;" in render(parse("<b> sun 21"))
""",
    ),
    "command": _Part(
        "`python -m forecast` prints the page for the forecast on standard input, and exits with 2 on a bad line.",
        ("page",),
        "forecast/__main__.py",
        """\
import sys

from forecast.days import parse
from forecast.page import render

try:
    print(render(parse(sys.stdin.read())))
except ValueError as error:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)
""",
        """\
import subprocess
import sys


def run(text):
    return subprocess.run([sys.executable, "-m", "forecast"], input=text, capture_output=True, text=True)


def test_the_page_is_printed():
    assert "Mon 21&deg;C" in run("Mon sun 21").stdout


def test_a_bad_line_exits_with_2():
    done = run("Monday")
    assert (done.returncode, "line 1" in done.stderr) == (2, True)
""",
    ),
}

_README = f"""\
# Forecast

Turns a plain-text weather forecast into a web page, with an icon for each day.

Each line gives a day, its sky (`sun`, `cloud` or `rain`) and its degrees Celsius:

```sh
printf 'Mon sun 21\\nTue cloud 17\\nWed rain 12\\n' | {_PYTHON} -m forecast > week.html
```

To run the tests:

```sh
{_PYTHON} -m pytest -q
```
"""


def script(seen: Seen) -> Reply:
    """It keeps no state, so a demo that was interrupted goes on."""
    name = (seen.feature or "").rpartition(".")[2]
    match seen.role:
        case "architect":
            skeleton = [{"path": path, "content": content} for path, content in _SKELETON.items()]
            return _json(spec=_SPEC, setup=None, check=f"{_PYTHON} -m pytest -q", skeleton=skeleton)
        case "designer":
            return _design(seen.last)
        case "planner":
            return _json(
                features=[
                    {"id": key, "behavior": part.behavior, "depends_on": part.needs, "scope": [part.path]}
                    for key, part in _PARTS.items()
                ]
            )
        case "tester" if seen.turn == 0:
            return call("write_file", path=f"tests/test_{name}.py", content=_PARTS[name].test)
        case "tester":
            return _json(command=f"{_PYTHON} -m pytest -q tests/test_{name}.py")
        case "developer" if seen.turn == 0:
            return call("write_file", path=_PARTS[name].path, content=_PARTS[name].code)
        case "writer":
            return _json(readme=_README)
    return say("Done.")


def _design(asked: str) -> Reply:
    for name, shapes in _ICONS.items():
        if f'"assets/{name}.svg"' in asked:
            frame = 'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 48 48" width="48" height="48"'
            return _json(svg=f"<svg {frame}>{shapes}</svg>")
    assets = [{"name": name, "purpose": f"A day of {name}.", "width": 48, "height": 48} for name in _ICONS]
    return _json(style="Flat shapes in yellow, grey and blue.", assets=assets)


def _json(**fields: object) -> Reply:
    return say(json.dumps(fields))
