"""unittest, and Django's runner, which is built on it. Their hook is `greenline_unittest.py`."""

import posixpath

from greenline.gate.known_runners import python
from greenline.gate.known_runners.runner import Argument, Call, Runner, Start, Wanted, folders_around, inside
from greenline.git.tree import Tree

_START, _PATTERN, _TOP = ("-s", "--start-directory"), ("-p", "--pattern"), ("-t", "--top-level-directory")


class Unittest(Runner):
    name = "unittest"

    hook = python.HOOK
    summary = r"(?P<said>Ran [1-9]\d* tests? in [\d.]+s)"

    filters = ("-k", *_PATTERN)
    valued = (*_START, *_TOP, "--tag", "--exclude-tag")
    switches = r"-c|--catch|--locals|--keepdb|--no-?input"
    harmless = r"-[bf]|--buffer|--failfast"
    loading = ("--settings", "--testrunner", "--rcfile")
    needed = ("discover",)
    stop_early = ("--failfast",)

    collected = python.COLLECTED

    def arguments_at(self, call: Call) -> int | None:
        if call.program in ("manage.py", "django", "django-admin"):
            return call.behind("test")
        return call.after if call.is_module and call.program == "unittest" else None

    def argument(self, words: tuple[str, ...]) -> Argument:
        return Argument("harmless", words) if words == ("discover",) else super().argument(words)

    def place(self, tree: Tree, folder: str, word: str) -> str | None:
        if inside(folder, word) in tree.files:
            return inside(folder, word)
        parts = word.split(".")
        for count in range(len(parts), 0, -1):
            if (path := inside(folder, "/".join(parts[:count]) + ".py")) in tree.files:
                return "::".join([path, *parts[count:]])
        return None

    def claims(self, path: str, text: str) -> bool:
        return python.holds_tests(path, text) and python.holds_only_test_cases(text)

    async def default(self, tree: Tree, path: str) -> tuple[str, str] | None:
        if python.is_for_django(tree, await tree.text(path)):
            return "", "python manage.py test"
        return "", f"{python.interpreter(tree)} -m unittest"

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        """Discovery puts its top folder on Python's path, so a file below that folder is run by discovery too."""
        flags = start.flags(but=("discover", *_START, *_PATTERN, *_TOP))
        is_django = start.head[-1] == "test"
        top = start.folder if is_django else _top_folder(start)
        commands, labels = [], []
        for path, names in wanted.items():
            methods = [name.replace("::", ".") for name in names]
            if top != start.folder and top in folders_around(path):
                filters = [word for method in methods for word in ("-k", f"*.{method}")]
                commands.append(["discover", *_discovering(tree, start, top, path), *flags, *filters])
            else:
                module = start.relative(path).removesuffix(".py").replace("/", ".")
                labels += [f"{module}.{method}" for method in methods] or [
                    module if is_django else start.relative(path)
                ]
        return [*commands, [*flags, *labels]] if labels else commands


def _top_folder(start: Start) -> str:
    """The folder from which the command imports the tests."""
    given = {argument.flag: argument.value for argument in start.arguments}
    operands = [argument.flag for argument in start.arguments if argument.kind == "operand" and "discover" in given]
    named = [*(given.get(flag) for flag in _TOP), *operands[2:3], *(given.get(flag) for flag in _START), *operands[:1]]
    return inside(start.folder, next(filter(None, named), "."))


def _discovering(tree: Tree, start: Start, top: str, path: str) -> list[str]:
    """Discovery enters only packages. A file in any other folder is imported from there."""
    between = [folder for folder in folders_around(path) if len(folder) > len(top)]
    reached = all(f"{folder}/__init__.py" in tree.files for folder in between)
    return ["-s", start.relative(top if reached else between[0]), "-p", posixpath.basename(path)]
