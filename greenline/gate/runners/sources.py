"""Finds the repository's file for each reported test."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping

from greenline.gate.results import Report
from greenline.git.tree import Tree


def located(report: Report, tree: Tree) -> Report:
    """Turns what the runners said of scopes into a file for each test, and seconds for each file."""
    sources = _by_class(report, tree) | report.files
    named = {name: _file(name, sources, tree) for name in (*report.tests, *report.broken)}
    seconds: dict[str, float] = defaultdict(float)
    for scope, spent in report.seconds.items():
        if file := _file(scope, sources, tree):
            seconds[file] += spent
    return report.but(files={name: file for name, file in named.items() if file}, seconds=dict(seconds))


def _by_class(report: Report, tree: Tree) -> dict[str, str]:
    """XML names a class or a module. It is taken to lie in the one test file that has its name."""
    scopes = {test.partition("::")[0] for test in report.tests}
    unknown = [scope for scope in scopes if scope not in tree.files and "/" not in scope]
    by_stem = defaultdict(list)
    for path in tree.tests if unknown and not report.files else ():
        by_stem[posixpath.splitext(posixpath.basename(path))[0].replace("-", "_")].append(path)
    matches = {scope: by_stem[scope.rpartition(".")[2]] for scope in unknown}
    return {f"{scope}::": paths[0] for scope, paths in matches.items() if len(paths) == 1}


def _file(test: str, sources: Mapping[str, str], tree: Tree) -> str | None:
    return next((path for path in _candidates(test, sources) if path in tree.files), None)


def _candidates(test: str, sources: Mapping[str, str]) -> Iterator[str]:
    scope, _, name = test.partition("::")
    yield scope
    yield sources.get(test, "")
    yield sources.get(f"{scope}::{name.partition('/')[0]}", "")  # a subtest lies in its test
    if root := sources.get(f"{scope}::"):  # a crate, whose tests lie in the files of its modules
        modules = name.split("::")[:-1]
        for count in range(len(modules), 0, -1):
            module = posixpath.join(posixpath.dirname(root), *modules[:count])
            yield from (f"{module}.rs", f"{module}/mod.rs")
        yield root
