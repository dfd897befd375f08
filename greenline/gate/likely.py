"""Guesses which files of tests a change is most likely to break, so that a slow check need not be waited for."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Mapping

from greenline.gate.proof.candidate import Candidate
from greenline.gate.results import RunResult

SHARE_OF_THE_CHECK = 0.12
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]{2,}(?:_[A-Za-z0-9]+)*")
_MOST_WORDS, _MOST_FILES = 60, 400
_NAMESAKE = 50.0  # the weight of a file of tests that is named after a changed file
_SHORTEST = 0.05  # seconds that a file is taken to cost at least


async def likely_tests(candidate: Candidate, check: RunResult) -> list[str]:
    """Return files of tests, the likeliest to fail first, that together take a small share of the check's time."""
    # A file in which nothing passed cannot break, and its time says nothing of what it would take.
    guarding = set(map(check.report.file_of, check.passed)) & candidate.new.files.keys() if check.report else set()
    seconds = {path: spent for path, spent in check.seconds_by_file.items() if path in guarding}
    scores = await _scores(candidate, seconds) if seconds else {}
    # Dividing by the root of its time lets a long file go first only if it is much likelier than a short one.
    ranked = sorted(scores, key=lambda path: (-scores[path] / math.sqrt(max(seconds[path], _SHORTEST)), path))
    chosen, left = [], check.seconds * SHARE_OF_THE_CHECK
    for path in ranked:
        if seconds[path] <= left:
            chosen.append(path)
            left -= seconds[path]
    return chosen


async def _scores(candidate: Candidate, files: Mapping[str, float]) -> dict[str, float]:
    """Score each file by the words that it shares with the change. A word that few files hold counts for more."""
    code = [path for path in candidate.paths if path not in candidate.tests.files]
    if not code:
        return {}
    stems = {posixpath.basename(path).partition(".")[0] for path in code} - {"__init__", "index", "mod", "lib"}
    words = set([*stems, *await _changed_words(candidate, code)][:_MOST_WORDS])
    holders = {
        path: words & set(_WORD.findall(await candidate.new.text(path)))
        for path in await _naming(candidate, words, files)
    }
    spread = Counter(word for found in holders.values() for word in found)
    scores = {path: sum(math.log(1 + len(files) / spread[word]) for word in found) for path, found in holders.items()}
    for path in files:
        if stems & set(re.split(r"[._-]", posixpath.basename(path))) or any(f"_{stem}." in path for stem in stems):
            scores[path] = scores.get(path, 0) + _NAMESAKE
    return scores


async def _naming(candidate: Candidate, words: set[str], files: Mapping[str, float]) -> list[str]:
    found = (
        await candidate.store.files_holding(candidate.work.commit, "-wF", *(f"-e{word}" for word in words))
        if words
        else []
    )
    return [path for path in found if path in files][:_MOST_FILES]


async def _changed_words(candidate: Candidate, paths: list[str]) -> list[str]:
    """Return the words of the changed lines, after those of the definitions that hold them."""
    asked = ("diff-tree", "-p", "-U0", candidate.base.commit, candidate.work.commit, "--", *paths[:200])
    lines = (await candidate.store.git(*asked)).splitlines()
    around = [line.rpartition("@@")[2] for line in lines if line.startswith("@@")]
    changed = [line for line in lines if line.startswith(("+", "-")) and not line.startswith(("+++", "---"))]
    return list(dict.fromkeys(_WORD.findall("\n".join([*around, *changed]))))
