"""The branch's record: one commit of states and evidence for a batch, and until then the features' trailers."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence

from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.features.feature import BACKLOG_PATH, LESSONS_PATH, LIST_PATH, Feature
from greenline.features.proof import Proof
from greenline.features.reading import parse_native
from greenline.features.writing import render_list
from greenline.gate.landing.message import one_line_trailer, request_of, trailer_name
from greenline.git.command import Git
from greenline.git.store import Store

RECORD = "Record"  # the trailer that marks a commit of states and evidence
RECORD_PATHS = frozenset({LIST_PATH, BACKLOG_PATH, LESSONS_PATH})
NAMED_TESTS = 20
_NEW_LESSONS, _ALL_LESSONS, _LESSON_CHARACTERS = 5, 30, 240
_LESSONS_HEAD = b"# Lessons\n\nAgents read this file, and add to it when their work lands. Edit it as you like.\n\n"


def shortened(proof: Proof) -> Proof:
    """It names a few of its tests, and counts the rest."""
    more = len(proof.tests) - NAMED_TESTS
    return proof.but(tests=proof.tests[:NAMED_TESTS], unnamed=proof.unnamed + more) if more > 0 else proof


def _small(feature: Feature) -> Feature:
    if (order := feature.follow_up) and len(order.proof.tests) > NAMED_TESTS:
        feature = feature.but(follow_up=order.but(proof=shortened(order.proof)))
    large = feature.proof and len(feature.proof.tests) > NAMED_TESTS
    return feature.but(proof=shortened(feature.proof)) if feature.proof and large else feature


async def recorded_tree(store: Store, view: BatchView, commit: str, lessons: Sequence[str]) -> str:
    """The commit's tree, with the record's files up to date."""
    features = (view.carried | view.features).values()
    entries = [_small(f.moved("not_started") if f.state == "active" else f) for f in features]
    files = {LIST_PATH: render_list(entries, view.spec.list_text).encode(errors="replace")}
    if view.backlog:
        notes = (f"{one_line_trailer(note.text)} ({note.feature})" for note in view.backlog)
        files[BACKLOG_PATH] = _with_items(await store.git.read(commit, BACKLOG_PATH) or b"# Backlog\n\n", notes)
    if lessons:
        text = await store.git.read(commit, LESSONS_PATH) or _LESSONS_HEAD
        files[LESSONS_PATH] = _with_items(text, _new_lessons(text.decode(errors="replace"), lessons))
    return await store.edit(await store.tree(commit), files)


def _with_items(text: bytes, items: Iterable[str]) -> bytes:
    end = b"\r\n" if b"\r\n" in text else b"\n"
    for line in (f"- {item}".encode(errors="replace") for item in items):
        if line not in text.splitlines():
            text += (b"" if text.endswith(b"\n") else end) + line + end
    return text


def _new_lessons(text: str, lessons: Sequence[str]) -> list[str]:
    """A full file takes no more, since any line in it may be the user's."""

    def gist(line: str) -> str:
        return "".join(filter(str.isalnum, line.casefold()))

    lines = text.splitlines()
    known, new = {"", *map(gist, lines)}, dict[str, str]()
    for lesson in (one_line_trailer(each).removeprefix("- ") for each in lessons):
        if gist(lesson) not in known and len(lesson) <= _LESSON_CHARACTERS:
            new.setdefault(gist(lesson), lesson)
    room = _ALL_LESSONS - sum(line.lstrip().startswith(("- ", "* ")) for line in lines)
    return list(new.values())[: max(0, min(room, _NEW_LESSONS))]


async def read_record(git: Git, commit: str) -> tuple[Feature, ...]:
    """The native list in a commit. A list in another dialect holds no record."""
    text = await git.read(commit, LIST_PATH)
    try:
        return tuple(map(_small, parse_native(text.decode("utf-8-sig")))) if text else ()
    except (Refusal, UnicodeDecodeError):
        return ()


async def read_states(git: Git, commit: str, listed: Iterable[Feature] = ()) -> tuple[Feature, ...]:
    """The record in a commit, brought up to date by the trailers of the feature commits since it was written.

    A commit holds no feature's words, so it is matched with an entry of `listed` or of the record. One that matches
    neither has its subject for its words.
    """
    features = {feature.id: feature for feature in await read_record(git, commit)}
    wanted = {feature.id: feature for feature in listed}
    last = await newest_commit(git, commit, RECORD)
    shape = "--format=%H%x00%s%x00%(trailers:only,unfold)%x00"
    chosen = (f"--grep=^{trailer_name('Request')}: ", commit, *([f"^{last}"] if last else []))
    fields = (await git("rev-list", "--no-commit-header", "--topo-order", "--reverse", shape, *chosen)).split("\0")
    for name, subject, text in zip(*[iter(fields)] * 3, strict=False):
        trailers: dict[str, list[str]] = defaultdict(list)
        for key, _, value in (line.partition(": ") for line in text.splitlines()):
            trailers[key.removeprefix(trailer_name(""))].append(value)
        with contextlib.suppress(ValueError, LookupError):  # trailers that Greenline did not write
            (own,) = trailers["Feature"] or trailers["Dropped"]
            known = [each for each in (wanted.get(own), features.get(own)) if each]
            entry = next((each for each in known if [request_of(each)] == trailers["Request"]), None)
            features[own] = _as_landed(entry or Feature(id=own, behavior=subject), name.strip(), trailers)
    return tuple(features.values())


def _as_landed(entry: Feature, commit: str, trailers: dict[str, list[str]]) -> Feature:
    if trailers["Dropped"]:
        return entry.moved("not_started", dropped=True, follow_up=None)
    if (entry.evidence or "").startswith(commit[:10]):  # a person has merged or rewritten the record since
        return entry
    kind, origin = trailers["Proof"][0].split(", ")
    fields = {
        "kind": kind,
        "origin": origin,
        "command": json.loads(trailers["Script"][0]) if trailers["Script"] else trailers["Command"][0],
        "tests": json.loads(trailers["Shared"][0]) if trailers["Shared"] else (),
        "shared": bool(trailers["Shared"]),
        "work": next(iter(trailers["Work"]), None),
        "approved": bool(trailers["Approved"]),
    }
    replayed = entry.moved("not_started").moved("active").but(review=tuple(trailers["Review"]))
    return passed(replayed, Proof.model_validate(fields), f"{commit[:10]}: from its commit's trailers")


def passed(feature: Feature, proof: Proof, evidence: str) -> Feature:
    """An active feature, once its work is on the branch."""
    verification = feature.verification or proof.command
    results = {"proof": proof, "evidence": evidence, "review": feature.review, "verification": verification}
    return feature.moved("passing", **results, follow_up=None, dropped=False)


async def newest_commit(git: Git, commit: str, *trailers: str) -> str | None:
    """The newest in a commit's history that has one of these trailers."""
    patterns = [f"--grep=^{trailer_name(name)}: " for name in trailers]
    shape = "--format=%H " + "".join(f"%(trailers:key={trailer_name(name)},separator=%x20)" for name in trailers)
    text = await git("rev-list", "--no-commit-header", "--topo-order", "--max-count=20", shape, *patterns, commit)
    return next((words[0] for line in text.splitlines() if len(words := line.split()) > 1), None)
