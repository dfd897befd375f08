"""What `plan` warns of: commands that prove nothing, features that are too wide, and files that may not change."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from greenline.errors import suggestion
from greenline.features.commands import unquoted
from greenline.features.feature import LIST_PATH, Feature
from greenline.features.kinds import KindName, kind_named, needs_red_test
from greenline.features.source import some
from greenline.project_files import is_reserved, is_test_file
from greenline.settings import Settings

_MINUTES = 240
_POINTS = 10
_WORDS = 600
_CLAUSES = 4
_GLOBS = 12

_PATH = re.compile(r"(?<![\w/.:-])(?:\./)?((?:[\w.-]{1,80}/){0,12}(?:[\w.-]{0,80}\.[A-Za-z]\w*|Makefile))(?![\w/(])")
_JUDGING_FILE = re.compile(
    r"(?P<make>Makefile)|\.?pytest\.(ini|toml)|(jest|vitest)\.(config|setup)\.\w+|\.mocharc\.\w+|\.npmrc|build\.rs"
)
_HARMLESS = r"\s*[({]?\s*(?:true|:|exit\s+0|pwd|date|ls(?:\s+-\w+)*|(?:echo|printf|sleep)\b(?:[^|&;<>]|>&\d)*)[\s;)}]*"
_FILTERED = re.compile(r"(?<!\|)\|\s*(tail|head|cat|tee|sort|wc|sed|cut|uniq|less)\b[^|&;]*$")


def advice(features: Sequence[Feature]) -> list[str]:
    """One warning for each thing to say, with the features of which it is true."""
    subjects: dict[str, list[str]] = {}
    commands = Counter(feature.verification for feature in features)
    for feature in features:
        said = list(_of_command(feature.verification, "its command")) if feature.verification else []
        said += _of_command(feature.holdout, "its holdout") if feature.holdout else []
        if feature.state != "passing":
            if feature.verification and commands[feature.verification] > 1:
                said.append("a shared command is nobody's proof, so each must also turn a test of its own green.")
            if why := _too_wide(feature):
                said.append(f"too wide: {why}. Split it, so that each feature is one behaviour.")
        for text in said:
            subjects.setdefault(text, []).append(feature.id)
    return [f"{some(names)}: {text}" for text, names in subjects.items()]


def out_of_reach(features: Sequence[Feature], settings: Settings) -> list[str]:
    """Warns of work that the gate would refuse, or keep for a person, whatever an agent does."""
    subjects: dict[str, list[str]] = {}
    for feature in features:
        said = [
            text
            for path in dict.fromkeys(_PATH.findall(feature.behavior))
            if (text := _of_path(path, feature, settings))
        ]
        if not (needs_red_test(feature) or feature.verification or settings.check):
            said.append(
                "with no check and no command nothing can be shown of it, so it will wait for you. Set `check`."
            )
        if feature.kind and not kind_named(feature.kind):
            said.append(
                f"`{feature.kind}` is no kind{suggestion(feature.kind, get_args(KindName))}, so it counts as `feature`."
            )
        for text in said:
            subjects.setdefault(text, []).append(feature.id)
    return [f"{some(names)}: {text}" for text, names in subjects.items()]


def _of_path(path: str, feature: Feature, settings: Settings) -> str | None:
    if path == LIST_PATH:
        return f"it names {path}, which no feature may change."
    if _matches((*feature.may_edit, *settings.unprotect), path):
        return None
    cure = "If it must change, add it to `may_edit`."
    if is_reserved(path) or _matches(settings.protect, path):
        return f"it names {path}, which is protected. {cure}"
    if feature.scope and "/" in path and not (_matches(feature.scope, path) or is_test_file(path)):
        return f"it names {path}, which is outside its scope. If it must change, add it to `scope`."
    commands = " ".join(filter(None, (settings.check, settings.setup, feature.verification)))
    judges = _JUDGING_FILE.fullmatch(path.rpartition("/")[2])
    runs_it = path.endswith(".sh") and not is_test_file(path) and path in f"{settings.check} {settings.setup}"
    if runs_it or (judges and (not judges["make"] or re.search(r"\bmake\b", commands))):
        return f"it names {path}, which has a say in the tests, so a change to it will wait for your approval. {cure}"
    return None


def _matches(globs: tuple[str, ...], path: str) -> bool:
    if not globs:
        return False
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(globs).match_file(path)


def _of_command(command: str, what: str) -> Iterator[str]:
    bare = unquoted(command).strip().rstrip(";")
    if why := cannot_fail(command):
        yield f"{what} cannot fail, as {why}. Let its exit code tell whether the feature works."
    elif re.search("[“”‘’]", bare):
        yield f"{what} has curly quotes, which a shell takes for letters. Type straight ones."
    elif piped := _FILTERED.search(bare):
        yield (
            f"{what} ends in `| {piped[1]}`, so in a plain shell it cannot fail. Greenline sets pipefail, "
            "but without the pipe it is safe everywhere."
        )
    elif re.search(r"\bgo test\b.{0,300}\s-run\b", bare):
        yield "`go test -run` cannot fail when its pattern matches no test. Such a run counts as no proof."
    elif lenient := re.search(r"--pass-?with-?no-?tests|--if-present|--exit-zero", bare, re.IGNORECASE):
        yield f"with {lenient[0]}, {what} cannot fail where there is nothing to run. Leave that flag out."


def cannot_fail(command: str) -> str | None:
    """The reason why the command always exits with 0, if it does."""
    bare = unquoted(command).strip().rstrip(";")
    if bare.endswith("&") and not bare.endswith("&&"):
        return "it runs in the background"
    *earlier, last = re.split(r"[;\n](?![^({]*[)}])", bare[-2000:])
    if earlier and re.search(r"\bset\s+-\w*e|\berrexit\b|\b(?:exit|exec|return)\b", " ".join(earlier)):
        return None
    *tried, fallback = last.split("||")
    if re.search(r"\bexit\s+[^0\s]", "".join(tried)) or last.count("(") != last.count(")"):
        return None
    # In `(a || true) && b`, the `||` covers only its own group.
    if not all(re.fullmatch(_HARMLESS, step) for step in fallback.split("&&")) or (
        tried and "&&" in re.sub(r"\([^()]*\)|\{[^{}]*\}", "", last) and fallback.rstrip().endswith((")", "}"))
    ):
        return None
    program = fallback.strip(" ({").split()[0].rstrip(";)}")
    if tried:
        return f"`|| {program}` hides a failure"
    return f"only the `{program}` at its end sets the exit code" if earlier else "it checks nothing"


def _too_wide(feature: Feature) -> str | None:
    text = feature.behavior
    if feature.id.lower().startswith("epic-"):
        return "it is an epic"
    if feature.estimate and feature.estimate > _MINUTES:
        return f"its estimate is over {_MINUTES // 60} hours"
    if len(re.findall(r"(?m)^ *(?:[-*]|\d+[.)]) ", text)) > _POINTS:
        return f"it lists more than {_POINTS} points"
    if len(text.split()) > _WORDS:
        return f"it takes more than {_WORDS} words"
    joints = re.findall(r",? (?:and also|and|also|plus|then) |[,;] ", re.sub(r"`[^`]*`|\([^()]*\)", "", feature.title))
    if len(joints) >= _CLAUSES and not all(joint == ", " for joint in joints):
        return "it names many things at once"
    if len(feature.scope) > _GLOBS or {"**", "**/*", "*", "."}.intersection(feature.scope):
        return "its scope covers so much that little can run beside it"
    return None
