"""`go test`. Its hook is `go.sh`. A test's id is its package's import path, and its name."""

import posixpath
import re

from greenline.gate.known_runners.runner import Hook, Runner, Start, Wanted, inside, nearest
from greenline.gate.results import Report
from greenline.git.tree import Tree

_TEST = re.compile(r"^func (?!TestMain\b)((?:Test|Example|Fuzz)\w*)\(", re.M)
_MODULE = re.compile(r'^module\s+"?([^\s"]+)', re.M)
_NOT_BUILT = re.compile(r"^FAIL\s+(\S+) \[(?:build|setup) failed\]", re.M)
_NO_PACKAGE = re.compile(r"directory not found|no Go files in|matched no packages|^pattern \S+ .*no such file", re.M)


class Go(Runner):
    name = "go"
    verbs = ("test",)
    mention = r"go\W{1,4}test"

    hook = Hook("go", stand_ins=("go",))
    summary = r"(?P<said>ok\s+\S+\s+[\d.]+s)$"

    filters = ("-run",)
    valued = ("-tags", "-count", "-timeout", "-coverprofile", "-coverpkg")
    switches = r"-race|-short|-cover"
    harmless = r"-count=1|-failfast"
    coverage = ("-coverprofile",)
    loading = ()
    stop_early = ("-failfast",)

    manifest = "go.mod"
    default_operand = "."
    by_file = False

    def place(self, tree: Tree, folder: str, word: str) -> str | None:
        """A package alone stands for its folder's own files, written `folder/_`, and `...` for all below."""
        path = inside(folder, word.removesuffix("..."))
        if not word.startswith(".") or path not in tree.folders:
            return None
        return path if word.endswith("...") else posixpath.join(path, "_")

    def claims(self, path: str, text: str) -> bool:
        return path.endswith("_test.go") and bool(_TEST.search(text))

    async def default(self, tree: Tree, path: str) -> tuple[str, str] | None:
        return "", "go test"

    async def files_of(self, tree: Tree, scope: str, name: str) -> list[str]:
        found = []
        for path in (path for path in tree.files if path.endswith("_test.go")):
            if await self._import_path(tree, path) == scope:
                declared = _TEST.findall(await tree.text(path))
                found += [path] if declared and (not name or name.partition("/")[0] in declared) else []
        return found

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        names, packages = list[str](), list[str]()
        for path, some in wanted.items():
            names += [name.partition("/")[0] for name in some] or _TEST.findall(await tree.text(path))
            package = start.relative(posixpath.dirname(path) or ".")
            packages.append("." if package == "." else f"./{package}")
        return [[*start.flags(), "-run", f"^({'|'.join(dict.fromkeys(names))})$", *dict.fromkeys(packages)]]

    def read_output(self, output: str) -> Report:
        if _NO_PACKAGE.search(output):
            return Report(missing=True)
        return Report(broken=tuple("" if name.startswith(".") else f"{name}::" for name in _NOT_BUILT.findall(output)))

    async def _import_path(self, tree: Tree, path: str) -> str:
        root = nearest(tree, path, self.manifest)
        module = _MODULE.search(await tree.text(posixpath.join(root, self.manifest)))
        return inside(module[1] if module else "", posixpath.relpath(posixpath.dirname(path) or ".", root or "."))
