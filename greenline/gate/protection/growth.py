"""Tells a test file that only gained tests from one whose old tests now mean something else.

Every old statement must still be there, in order. A new one may only declare something under a name that
the old ones never used.
"""

import ast
import re
from collections.abc import Iterator, Sequence

from greenline.gate.protection import statements
from greenline.gate.protection.statements import Statement

_BRACED = re.compile(r"\.([cm]?[jt]sx?(\.snap)?|rs|go|java|kt|cs|swift)$")
_PYTHON_SPECIAL = re.compile(
    r"__\w+__|_call\w+|pytest\w+|load_tests|(async)?(set_?up|tear_?down)\w*|run|debug|id|skipTest|subTest|fail\w*"
    r"|assert[A-Z]\w*|collect_ignore\w*",
    re.I,
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

_IMPORT = re.compile(r"(pub )?(import|use|using)\b|(const|let|var) [^=]+= ?require ?\(")
_GROUP = re.compile(r"(describe|suite|context)\b|(#\[[^\]]*\] ?|@\w+ ?|\w+ )*(mod|class) ")
_TEST = re.compile(r"(test|it|describe|suite|context)(\.(each|for|concurrent|serial|skip|todo))* ?[(`]|exports\[")
_TITLE = re.compile(r"""['"`][^'"`]*['"`]""")
_DECLARED = re.compile(
    r"(?:#\[[^\]]*\] ?|@\w+(?:\([^)]*\))? ?|\w+(?:\(\w+\))? )*?"
    r"(?:const|let|var|function\*?|class|fn|func(?: ?\([^)]*\))?|struct|enum|mod|type|interface|static|void|fun|impl)"
    r" ?(?!void|fn|mut)(\w+|[{\[][^=]*[}\]])"
)
_HOOK = re.compile(r"TestMain|init|@(Before|After)\w*")
_WORD = re.compile(r"[A-Za-z_]\w*")
_IMPORT_WORDS = {"import", "use", "using", "pub", "from", "as", "type", "const", "let", "var", "require", "static"}
_EXAMPLE = re.compile(r"^\s*//[/!]\s*```.*?^\s*//[/!]\s*```", re.S | re.M)


def can_grow(path: str) -> bool:
    """Tests in other languages, and all data, must stay exactly as they are."""
    data = re.search(r"(^|/)(fixtures?|__fixtures__|test_?data|data|golden)/", path)
    return not data and (path.endswith(".py") or bool(_BRACED.search(path)))


def fault(path: str, before: str, after: str) -> str | None:
    if not path.endswith(".py"):
        rust = path.endswith(".rs")
        return _braced(statements.split(before, rust), statements.split(after, rust))
    try:
        old, new = ast.parse(before), ast.parse(after)
    except (SyntaxError, ValueError, RecursionError):
        return "it cannot be read as Python"
    return _python(old.body, new.body, set(_names(old)))


def inline_fault(before: str, after: str) -> str | None:
    """For Rust, whose tests and examples live in the file that they test."""
    old, new = statements.inline_tests(before), statements.inline_tests(after)
    for example in _EXAMPLE.findall(before):
        if " ".join(example.split()) not in " ".join(after.split()):
            return "an example in its documentation changed"
    return _braced(old, new) if old else None


def _python(old: Sequence[ast.stmt], new: Sequence[ast.stmt], taken: set[str]) -> str | None:
    ahead = [each for each in old if not _is_remark(each) and not _is_import(each)]
    imported, still = _imports(old), _imports(new)
    if lost := imported - still:
        return f"the import of {min(lost)[0]} changed"
    for name, source in still - imported:
        if name == "*" or _PYTHON_SPECIAL.fullmatch(name) or (name in taken and not _is_submodule(name, source)):
            return f"`{name}` would change the old tests"
    for statement in (each for each in new if not _is_remark(each) and not _is_import(each)):
        if ahead and ast.dump(ahead[0]) == ast.dump(statement):
            del ahead[0]
        elif ahead and isinstance(statement, ast.ClassDef) and _is_same_class(ahead[0], statement):
            former = ahead.pop(0)
            assert isinstance(former, ast.ClassDef)
            members = {node.attr for node in ast.walk(former) if isinstance(node, ast.Attribute)}
            if found := _python(former.body, statement.body, members | {n for s in former.body for n in _bound(s)}):
                return found
        elif not (names := _bound(statement)) or "autouse" in ast.unparse(statement):
            return f"line {statement.lineno} is not a new test"
        elif clash := [name for name in names if name in taken or _PYTHON_SPECIAL.fullmatch(name)]:
            return f"line {statement.lineno} changes `{clash[0]}`"
        else:
            taken = taken | set(names)
    return f"what was on line {ahead[0].lineno} is gone" if ahead else None


def _is_remark(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _is_submodule(name: str, source: str) -> bool:
    """`import a.b` binds `a` to what it already was."""
    return source.startswith(f"import {name}.")


def _imports(body: Sequence[ast.stmt]) -> set[tuple[str, str]]:
    """Each imported name, with where it comes from."""
    found = set()
    for statement in body:
        if isinstance(statement, ast.Import):
            found |= {(a.asname or a.name.partition(".")[0], f"import {a.name}") for a in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            found |= {(a.asname or a.name, f"{statement.level} {statement.module} {a.name}") for a in statement.names}
    return found


def _is_same_class(old: ast.stmt, new: ast.ClassDef) -> bool:
    def head(node: ast.ClassDef) -> list[str]:
        return [node.name, *map(ast.dump, (*node.bases, *node.keywords, *node.decorator_list))]

    return isinstance(old, ast.ClassDef) and head(old) == head(new)


def _bound(statement: ast.stmt) -> list[str]:
    """The names that a statement declares. None if it does anything else."""
    if isinstance(statement, _DEFINITIONS):
        return [statement.name]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        return names if len(names) == len(targets) else []
    return []


def _names(module: ast.Module) -> Iterator[str]:
    """Every name that a new declaration at the top of the file could take over, fixtures included."""
    yield from (name for name, _ in _imports(module.body))
    yield from (name for statement in module.body for name in _bound(statement))
    for node in ast.walk(module):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg


def _braced(old: Sequence[Statement], new: Sequence[Statement]) -> str | None:
    taken = set(_WORD.findall(" ".join(each.bare for each in old)))
    titles = {_title(each) for each in old if _TEST.match(each.code)}
    imports = [each for each in new if _IMPORT.match(each.code)]
    for each in (each for each in old if _IMPORT.match(each.code)):
        if not any(_import_words(each) <= _import_words(other) for other in imports):
            return f"`{each.brief}` changed"
    known = {word for each in old if _IMPORT.match(each.code) for word in _import_words(each)}
    kept = {each.code for each in old}
    for each in (each for each in imports if each.code not in kept):
        widens = any(_import_words(other) <= _import_words(each) for other in old if _IMPORT.match(other.code))
        names = set(re.findall(r"(\w+)\b(?! ?(?:::|\.|as\b))", each.bare)) - _IMPORT_WORDS
        if clash := (names - known if widens else names) & taken:
            return f"`{each.brief}` changes `{min(clash)}`"

    ahead = [each for each in old if not _IMPORT.match(each.code)]
    for each in (each for each in new if not _IMPORT.match(each.code)):
        if ahead and ahead[0].dense == each.dense:
            del ahead[0]
        elif ahead and _GROUP.match(each.code) and ahead[0].shell == each.shell:
            if found := _braced(ahead.pop(0).members(), each.members()):
                return found
        elif _TEST.match(each.code):
            if _title(each) in titles or re.search(r"\.only\b|\bonly ?:", each.bare):
                return f"`{each.brief}` changes or displaces an old test"
        elif not (declared := _DECLARED.match(each.bare)):
            return f"`{each.brief}` is not a new test"
        elif _HOOK.fullmatch(declared[1]) or _HOOK.match(each.bare) or taken.intersection(_WORD.findall(declared[1])):
            return f"`{each.brief}` changes `{declared[1]}`"
    return f"`{ahead[0].brief}` is gone" if ahead else None


def _title(test: Statement) -> str:
    title = _TITLE.search(test.code)
    return title[0][1:-1] if title else test.code


def _import_words(statement: Statement) -> set[str]:
    return set(re.findall(r"[\w./@-]+|\*", statement.code))
