"""The branch's record: one commit of states and evidence for a batch, and until then the features' trailers."""

import contextlib
import json
from collections.abc import Iterable, Sequence

from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.features.feature import BACKLOG_PATH, LESSONS_PATH, LIST_PATH, Feature
from greenline.features.proof import Proof
from greenline.features.reading import parse_native
from greenline.features.review import RISKS
from greenline.features.ticks import ticked
from greenline.features.writing import render_list
from greenline.gate.landing.commits import RECORD, Commit, newest_commit, read_commits
from greenline.gate.landing.message import one_line_trailer, request_of, short_trailer, trailer_name
from greenline.git.command import Git
from greenline.git.store import Store

RECORD_PATHS = frozenset({LIST_PATH, BACKLOG_PATH, LESSONS_PATH})
NAMED_TESTS = 20
_NEW_LESSONS, _ALL_LESSONS, _LESSON_CHARACTERS = 5, 30, 240
_LESSONS_HEAD = b"# Lessons\n\nAgents read this file, and add to it when their work lands. Edit it as you like.\n\n"


def record_paths(list_path: str | None) -> frozenset[str]:
    """All that a record commit may change, which includes the boxes of the user's list."""
    return RECORD_PATHS | {list_path} if list_path else RECORD_PATHS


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
    source = view.project.list_path
    source = None if source is None or source == LIST_PATH or source.startswith("/") else source
    listed = (f if f.requested else f.but(listed_in=source) for f in view.features.values())
    entries = [_small(f.moved("not_started") if f.state == "active" else f) for f in (*view.carried.values(), *listed)]
    files = {LIST_PATH: render_list(entries, view.spec.list_text).encode(errors="replace")}
    if source and view.spec.ticks and (data := await store.git.read(commit, source)):
        boxes = ticked(source, data, view.features.values())
        files |= {source: boxes} if boxes != data else {}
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
    chosen = (f"--grep=^{trailer_name('Request')}: ", commit, *([f"^{last}"] if last else []))
    for landing in reversed(await read_commits(git, *chosen)):
        with contextlib.suppress(ValueError, LookupError):  # trailers that Greenline did not write
            (own,) = landing.trailers.get("Feature") or landing.trailers["Dropped"]
            known = [each for each in (features.get(own), wanted.get(own)) if each]
            known = [each for each in known if request_of(each) == landing.trailer("Request")]
            before = known[0] if known else Feature(id=own, behavior=landing.subject)
            entry = known[-1].but(commits=before.commits, evidence=before.evidence) if known else before
            is_recorded = (before.evidence or "").startswith(landing.id[:10])  # the record was merged or rewritten
            features[own] = before if is_recorded else _as_landed(entry, landing, before.review)
    return tuple(features.values())


def _as_landed(entry: Feature, commit: Commit, review: tuple[str, ...]) -> Feature:
    if commit.trailer("Dropped"):
        return entry.asked().but(dropped=True, commits=entry.commits, evidence=f"{commit.id[:10]}: reverted")
    kind, origin, *flags = commit.trailer("Proof").split(", ")
    fields = {
        "kind": kind,
        "origin": origin,
        "command": _command(entry, commit),
        "tests": json.loads(commit.trailer("Shared") or "[]"),
        "shared": bool(flags or commit.trailer("Shared")),
        "work": commit.trailer("Work") or None,
        "approved": bool(commit.trailer("Approved")),
    }
    commits, review = (entry.commits, review) if commit.trailer("Work") == "revise" else ((), ())
    lines = tuple(dict.fromkeys([*review, *commit.trailers.get("Review", ())]))
    risk = next((risk for risk in RISKS if risk == commit.trailer("Risk")), "normal" if lines else "low")
    replayed = entry.asked().but(state="active", review=lines, risk=risk, commits=(*commits, commit.id))
    return passed(replayed, Proof.model_validate(fields), f"{commit.id[:10]}: from its commit's trailers")


def _command(entry: Feature, commit: Commit) -> str:
    """Raises ValueError for one that was too long for a trailer, and that no list holds."""
    written = commit.trailer("Command")
    if commit.trailer("Script"):
        return str(json.loads(commit.trailer("Script")))
    if entry.verification and short_trailer(entry.verification) == written:
        return entry.verification
    if not written or written.endswith("…"):
        raise ValueError(written)
    return written


def passed(feature: Feature, proof: Proof, evidence: str) -> Feature:
    """An active feature, once its work is on the branch."""
    verification = feature.verification or proof.command
    results: dict[str, object] = {
        "proof": proof,
        "evidence": evidence,
        "review": feature.review,
        "verification": verification,
    }
    results |= {"risk": feature.risk, "criteria": feature.criteria, "relies_on": feature.relies_on}
    return feature.moved("passing", **results, follow_up=None, dropped=False)
