"""What the module of a runner may tell, and how a runner's arguments are read."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element

from greenline.gate.results import Report
from greenline.git.tree import Tree

Wanted = Mapping[str, Sequence[str]]  # for each file, the names of some of its tests, or no name for all of them

_QUIET = r"-[qv]+|--quiet|--verbose|--(no-)?colou?rs?(=\w+)?"
_TAKES_A_PATH = re.compile(
    r"-[cpr]|--(config[\w-]*|require|import|loader|file|root[dD]ir|root|dir|ignore[\w-]*|exclude|deselect|confcutdir"
    r"|setup\w*|env-file|project|directory|manifest-path|settings|reporter|test-reporter)"
)


class Hook(NamedTuple):
    """How files in `runners/hooks/` get into a runner. Runners of one interpreter share theirs."""

    name: str
    variables: tuple[tuple[str, str], ...] = ()  # each value is shell text, and may use $GREENLINE_HOOKS
    stand_ins: tuple[str, ...] = ()  # programs that start through `stand_in.sh`
    restorers: tuple[str, ...] = ()  # the same, but only where the command replaces one of the variables


class Call(NamedTuple):
    """A simple command without its launchers."""

    words: Sequence[str]
    program: str  # what it runs: with an interpreter, the script or the module
    after: int  # where the words behind that program begin
    is_module: bool

    def behind(self, *verbs: str) -> int | None:
        """Where the words behind these subcommands begin. None if the call has other ones."""
        operands = [at for at in range(self.after, len(self.words)) if self.words[at][:1] not in "-+"][: len(verbs)]
        if tuple(self.words[at] for at in operands) != verbs:
            return None
        return operands[-1] + 1 if operands else self.after


class Argument(NamedTuple):
    """An operand, or a flag with its value.

    A `filter` picks tests by name. A `harmless` flag changes only what is printed, or how soon a red run stops.
    """

    kind: Literal["operand", "filter", "harmless", "other"]
    words: tuple[str, ...]

    @property
    def flag(self) -> str:
        return self.words[0].partition("=")[0]

    @property
    def value(self) -> str:
        return self.words[1] if self.words[1:] else self.words[0].partition("=")[2]


class Start(NamedTuple):
    """How a command starts a runner."""

    folder: str
    head: tuple[str, ...]  # the variables, the launchers, the program and its subcommand
    arguments: tuple[Argument, ...]

    def relative(self, path: str) -> str:
        return posixpath.relpath(path, self.folder or ".")

    def flags(self, but: Sequence[str] = ()) -> list[str]:
        """The words of all its arguments but the operands and the flags in `but`."""
        kept = (each for each in self.arguments if each.kind != "operand" and each.flag not in but)
        return [word for argument in kept for word in argument.words]


class Runner:
    # How it is recognised.
    name: str
    verbs: tuple[str, ...] = ()  # the subcommand that runs tests
    mention = ""  # a pattern for its name in a program's text, if that is not just `name`
    from_npm = False  # in a package's script, it is found in node_modules

    # How it is hooked and read.
    hook: Hook
    always_reports = True  # so a run without a report is no pass
    may_write_xml = False  # into the checkout, where the project's own settings say so
    summary = ""  # a pattern for the line that sums up a run with tests, less what precedes its group `said`
    no_tests = ""  # a pattern for the line that says that the tests asked for do not exist

    # Its flags.
    filters: tuple[str, ...] = ()
    valued: tuple[str, ...] = ()  # further flags that take the next word
    switches = ""  # a pattern for flags that never do
    harmless = ""  # a pattern for a flag with its value
    coverage: tuple[str, ...] = ()  # these measure or judge a whole run
    loading: tuple[str, ...] = ("-c", "--config", "--config-file", "-r", "--require", "--import", "--loader")
    needed: tuple[str, ...] = ()  # harmless words that it cannot start without
    stop_early: tuple[str, ...] = ()  # the words that make it stop at the first failure
    share = ""  # the flag with which it runs only one share of the files that it finds, such as `--shard=2/8`
    reports_filtered_as_skipped = False

    # Its files.
    settings = ""  # patterns in the form of `.gitignore`, in lower case
    manifest = ""  # the file in whose folder it must start
    collected = ""  # a pattern for the paths that it runs unasked
    default_operand = ""  # what it runs if it is given none, where that is not all that it finds
    by_file = True  # its tests' ids begin with their file
    splits = True  # runs of separate files add up to a whole run
    times_every_file = False  # its report has seconds even for a file that it loads without running a test

    def arguments_at(self, call: Call) -> int | None:
        """Where this runner's own arguments begin. None if the call does not start it."""
        return call.behind(*self.verbs) if call.program == self.name else None

    def arguments(self, words: Sequence[str], names_tests: Callable[[str], bool]) -> tuple[Argument, ...]:
        """A flag that is not known takes the next word as its value, unless that word names tests."""
        found, rest = [], list(words)
        while rest:
            taken = [rest.pop(0)]
            if rest and self._takes(taken[0], rest[0], names_tests):
                taken.append(rest.pop(0))
            found.append(self.argument(tuple(taken)))
        return tuple(found)

    def argument(self, words: tuple[str, ...]) -> Argument:
        if not words[0].startswith("-"):
            return Argument("operand", words)
        if words[0].partition("=")[0] in self.filters:
            return Argument("filter", words)
        return Argument("harmless" if self._is_harmless("=".join(words)) else "other", words)

    def place(self, tree: Tree, folder: str, word: str) -> str | None:
        """What an operand names, from the repository's root, as the ids of its tests begin."""
        name, mark, test = word.partition("::")
        path = inside(folder, name)
        return path + mark + test if path in tree.files or path in tree.folders else None

    def claims(self, path: str, text: str) -> bool:
        """Whether the file holds tests that this runner can run."""
        return False

    def is_root(self, path: str) -> bool:
        """Whether `files_of` gives this file for tests that lie in other files of its program."""
        return False

    async def default(self, tree: Tree, path: str) -> tuple[str, str] | None:
        """A folder and a command for a file that it claims, where no command of the project shows how to start it."""
        return None

    async def files_of(self, tree: Tree, scope: str, name: str) -> list[str]:
        """The files behind the id `scope::name`, for a runner whose ids name none."""
        return []

    async def select(self, tree: Tree, start: Start, wanted: Wanted) -> list[list[str]]:
        """The arguments that run the wanted tests, for each of as few commands as it takes."""
        return [[*start.flags(), *map(start.relative, wanted)]]

    def read_output(self, output: str) -> Report:
        """What it only prints. This is asked for if its hook sends the event `tool`."""
        return Report()

    def xml_id(self, case: Element, suites: Sequence[Element], folder: str) -> str:
        """The id of a test in the JUnit XML that its hook asked for. One that ends in `::` names a broken file."""
        return f"{case.get('classname', '')}::{case.get('name', '')}"

    def _takes(self, flag: str, word: str, names_tests: Callable[[str], bool]) -> bool:
        if not flag.startswith("-") or "=" in flag or flag == "--":
            return False
        if flag in self.filters:
            return True
        if word.startswith("-"):
            return False
        if flag in self.valued:
            return True
        if re.fullmatch(self.switches, flag) or self._is_harmless(flag):
            return False
        return bool(_TAKES_A_PATH.fullmatch(flag)) or not names_tests(word)

    def _is_harmless(self, flag: str) -> bool:
        return bool(re.fullmatch(_QUIET, flag) or re.fullmatch(self.harmless, flag))


def inside(folder: str, name: str) -> str:
    """The path from the repository's root, which is itself the empty path."""
    path = posixpath.normpath(posixpath.join(folder, name))
    return "" if path == "." else path


def folders_around(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield (path := posixpath.dirname(path))


def nearest(tree: Tree, path: str, manifest: str) -> str:
    """The innermost folder around the path that holds the manifest, or else the root."""
    return next((folder for folder in folders_around(path) if posixpath.join(folder, manifest) in tree.files), "")
