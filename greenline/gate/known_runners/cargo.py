"""`cargo test`. Its hooks are `cargo.sh` and `rust.sh`. A test's id is its target's name, and its path in there."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from greenline.gate.known_runners.runner import Argument, Hook, Runner, Start, Wanted, nearest
from greenline.gate.results import Report, Status
from greenline.git.tree import Tree

_NOT_COMPILED = re.compile(r'^error: could not compile `([^`]+)`(?: \((\w+)(?: "([^"]+)")?( test)?\))?', re.M)
_NO_TARGET = re.compile(r"^error: (no test target (named|matches)|package ID specification .* did not match)", re.M)
_DOC_TEST = re.compile(r"^test (\S+) - (.*?) ?\(line \d+\)[\w -]* \.\.\. (ok|FAILED|ignored)", re.M)
_DOC_STATUS: dict[str, Status] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_TEST_TARGET = re.compile(r"tests/([^/]+?)(\.rs|/main\.rs)")
_EXAMPLE = re.compile(r"//[/!] *```")
_TARGETS = ("--bin", "-p", "--package", "--lib", "--tests", "--doc", "--bins", "--all-targets", "--workspace", "--all")


class Cargo(Runner):
    name = "cargo"
    verbs: tuple[str, ...] = ("test",)
    mention = r"cargo\W{1,4}test"

    hook = Hook("cargo", stand_ins=("cargo",))
    summary = r"(?P<said>test result: (?:FAILED|ok\. [1-9]\d* passed)[^;\n]*;[^;\n]*)"

    filters: tuple[str, ...] = ("--test",)
    valued = (
        *("--bin", "--example", "--bench", "-p", "--package", "--exclude", "-F", "--features", "--target", "-j"),
        *("--jobs", "--target-dir", "--manifest-path", "--profile", "-P", "--config", "-Z", "--color", "--skip"),
        *("--message-format", "--test-threads"),
    )
    switches = r".*"  # every other flag
    harmless = r"--no-fail-fast"
    loading = ()

    manifest = "Cargo.toml"
    by_file = False
    splits = False  # a library's tests are one program, wherever they lie
    runs_examples = True

    def arguments(self, words: Sequence[str], names_tests: Callable[[str], bool]) -> tuple[Argument, ...]:
        """Every operand picks tests by name."""
        found = super().arguments(words, names_tests)
        return tuple(each._replace(kind="filter") if each.kind == "operand" else each for each in found)

    def claims(self, path: str, text: str) -> bool:
        is_target = re.search(rf"(^|/){_TEST_TARGET.pattern}$", path)
        return path.endswith(".rs") and bool(is_target or "test]" in text or _EXAMPLE.search(text))

    def is_root(self, path: str) -> bool:
        return path.endswith(("src/lib.rs", "src/main.rs"))

    async def default(self, tree: Tree, path: str) -> tuple[str, str] | None:
        return "", "cargo test"

    async def files_of(self, tree: Tree, scope: str, name: str) -> list[str]:
        """The root of the target stands for all its files."""
        found = []
        for manifest in (path for path in tree.files if posixpath.basename(path) == self.manifest):
            folder, either = posixpath.dirname(manifest), scope.replace("_", "[-_]")
            roots = [f"tests/{each}{end}" for each in {scope, scope.replace("_", "-")} for end in (".rs", "/main.rs")]
            if scope.isidentifier() and re.search(rf'^name *= *"{either}"', await tree.text(manifest), re.M):
                roots += ["src/lib.rs", "src/main.rs"]
            found += [path for root in roots if (path := posixpath.join(folder, root)) in tree.files]
        return found

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        flags = start.flags(but=(*_TARGETS, "--exclude"))
        end = flags.index("--") if "--" in flags else len(flags)
        own, for_harness = flags[:end], flags[end:]
        targets: dict[str, list[str]] = defaultdict(list)
        for path, names in wanted.items():
            for target in self._targets(tree, start.relative(path), path, await tree.text(path), names):
                targets[target] += names
        commands = [[*own, "--doc"]] if targets.pop("--doc", None) is not None else []
        names = [name for each in targets.values() for name in each] if all(targets.values()) else []
        picking = ["--", *for_harness[1:], *names] if names else for_harness
        return [[*own, *targets, *picking], *commands] if targets else commands

    def read_output(self, output: str) -> Report:
        broken = []
        for package, kind, name, as_test in _NOT_COMPILED.findall(output):
            # Where a library itself does not compile, no test can.
            broken.append(f"{(name or package).replace('-', '_')}::" if as_test or kind == "test" else "")
        # An example's id leaves out its line, which moves with every edit above it.
        examples = [Report(tests={f"{f}::doc {item}": _DOC_STATUS[s]}) for f, item, s in _DOC_TEST.findall(output)]
        return Report.joined([*examples, Report(broken=tuple(broken), missing=bool(_NO_TARGET.search(output)))])

    def _targets(self, tree: Tree, relative: str, path: str, text: str, names: Sequence[str]) -> list[str]:
        if target := _TEST_TARGET.fullmatch(relative):
            return [f"--test={target[1]}"]
        has_library = posixpath.join(nearest(tree, path, self.manifest), "src/lib.rs") in tree.files
        in_library = has_library and not re.search(r"(^|/)(tests|bin|main)\b", path)
        has_tests = any(not name.startswith("doc ") for name in names) if names else "test]" in text
        has_examples = any(name.startswith("doc ") for name in names) if names else bool(_EXAMPLE.search(text))
        found = ["--lib" if in_library else "--tests"] if has_tests else []
        return [*found, "--doc"] if in_library and has_examples and self.runs_examples else found
