"""A command for tests that came without one."""

import posixpath
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence

from greenline.git.tree import Tree

_PYTHON = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")


def joined(commands: Iterable[str | None]) -> str:
    """One command that passes if all do."""
    distinct = list(dict.fromkeys(filter(None, commands)))
    if len(distinct) == 1:
        return distinct[0]
    return " && ".join(f"( {each}\n)" if re.search(r"[#\n]", each) else f"( {each} )" for each in distinct)


async def command_for(tree: Tree, test_files: Sequence[str]) -> str:
    """Runs just these tests, with the runner that each is written for. Empty if none is known."""
    groups: dict[str, list[str]] = {}
    for path in sorted(test_files):
        start, operand = await _way(tree, path)
        if start:
            groups.setdefault(start, []).append(operand)
    return joined(f"{start} {shlex.join(dict.fromkeys(filter(None, rest)))}".strip() for start, rest in groups.items())


async def _way(tree: Tree, path: str) -> tuple[str, str]:
    text = await tree.text(path)
    if _PYTHON.search(path) and "def test" in text:
        if "django" in text and "pytest" not in text and "manage.py" in tree.files:
            return "python manage.py test", path.removesuffix(".py").replace("/", ".")
        python = "uv run python" if "uv.lock" in tree.files else "python" if shutil.which("python") else "python3"
        only_cases = "TestCase" in text and not re.search(r"pytest|^(async )?def test", text, re.M)
        return f"{python} -m {'unittest' if only_cases else 'pytest -q'}", path
    if path.endswith("_test.go") and (names := re.findall(r"^func ((?:Test|Example)\w*)\(", text, re.M)):
        root = _nearest(tree, path, "go.mod")
        package = posixpath.relpath(posixpath.dirname(path) or ".", root or ".")
        return _inside(root, f"go test -run '^({'|'.join(names)})$'"), "." if package == "." else f"./{package}"
    if path.endswith(".rs") and "test]" in text:
        root = _nearest(tree, path, "Cargo.toml")
        target = re.fullmatch(r"tests/([^/]+?)(\.rs|/main\.rs)", posixpath.relpath(path, root or "."))
        return (
            (_inside(root, "cargo test"), f"--test={target[1]}")
            if target
            else (_inside(root, "cargo test --tests"), "")
        )
    if _JAVASCRIPT.search(path) and re.search(r"\b(test|it)(\.\w+)? ?\(", text):
        if "node:test" in text:
            return "node --test", path
        for root in _folders(path):
            manifest = await tree.text(posixpath.join(root, "package.json"))
            for runner, start in (("vitest", "vitest run"), ("jest", "jest"), ("mocha", "mocha")):
                if f'"{runner}"' in manifest:
                    # The project's own script carries the flags that its tests need, if it names no tests itself.
                    scripted = re.search(rf'"test":\s*"(\S+=\S+ )*{runner}( run)?( --[\w=.-]+)*"', manifest)
                    return _inside(root, "npm test --" if scripted else f"npx {start}"), posixpath.relpath(
                        path, root or "."
                    )
    return "", ""


def _folders(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


def _nearest(tree: Tree, path: str, manifest: str) -> str:
    return next((folder for folder in _folders(path) if posixpath.join(folder, manifest) in tree.files), "")


def _inside(folder: str, command: str) -> str:
    return f"cd {shlex.quote(folder)} && {command}" if folder else command
