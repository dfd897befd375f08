"""Reads the names of the packages that a manifest asks for."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

_HOLDS_PACKAGES = re.compile(r"dependenc|^require(s|-dev)?$|^(dev-)?packages$", re.I)
_BY_PATTERN = {
    "go.mod": r"^(?:require)?\s+([\w.-]+\.\w+/\S+) v\S+\s*$",  # without those marked as indirect
    "Gemfile": r"""^\s*gem\s+["']([^"']+)""",
    "pom.xml": r"<dependency>.*?<artifactId>([^<]+)",
    "build.gradle": r"""(?:[iI]mplementation|api|runtimeOnly|compileOnly)\W+([\w.-]+:[\w.-]+)""",
}


def dependencies_in(path: str, text: str) -> set[str]:
    """Return nothing for a file that is no manifest, or that cannot be read."""
    name = posixpath.basename(path).removesuffix(".kts")
    try:
        if name in ("pyproject.toml", "Cargo.toml", "Pipfile"):
            return set(_in_tables(tomllib.loads(text))) - {"python"}
        if name in ("package.json", "composer.json"):
            return set(_in_tables(json.loads(text)))
        if name == "setup.cfg":
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(text)
            return set(_python_names(parser.get("options", "install_requires", fallback="").splitlines()))
    except (ValueError, RecursionError, configparser.Error):
        return set()
    if name == "setup.py":
        lists = re.findall(r"install_requires\s*=\s*\[(.*?)\]\s*[,)\n]", text, re.S)
        return set(_python_names(re.findall(r"""["']([^"']+)["']""", " ".join(lists))))
    if re.search(r"(^|[/-])requirements[^/]*(/[^/]*)?\.(txt|in)$", path):
        return set(_python_names(text.splitlines()))
    return set(re.findall(_BY_PATTERN[name], text, re.M | re.S)) if name in _BY_PATTERN else set()


def _in_tables(value: Any, heading: str = "") -> Iterator[str]:
    """A table of packages has them as its keys. Python's manifests hold lists instead, sometimes in groups."""
    if isinstance(value, list) and heading:
        yield from _python_names(item for item in value if isinstance(item, str))
    for key, inner in value.items() if isinstance(value, dict) else ():
        if heading and not isinstance(inner, list):
            yield key
        else:
            yield from _in_tables(inner, heading or (key if _HOLDS_PACKAGES.search(key) else ""))


def _python_names(requirements: Iterable[str]) -> Iterator[str]:
    for requirement in requirements:
        if found := re.match(r"\s*(\w[\w.-]*)", requirement):
            yield re.sub(r"[-_.]+", "-", found[1]).lower()
