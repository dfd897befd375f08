"""Replays a project's own commits through the real gate, each as one feature on its parent, with the project's tests.

    python -m benchmarks.replay ~/src/click main~30..main --check "python -m pytest -q" --results click.json

Each commit is judged twice: with the kind that its paths suggest, and as a plain `feature`.
The clone is only read. Its ignored folders of dependencies, such as node_modules, serve every commit.
"""

import argparse
import asyncio
import contextlib
import json
import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple

from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, FeatureMoved
from greenline.bus.events.task import Outcome, Task
from greenline.bus.log import Lease
from greenline.bus.sqlite import SqliteLog
from greenline.bus.view import BatchView
from greenline.client.submission import prepare, submit
from greenline.errors import Refusal
from greenline.features.reading import read_list
from greenline.flows.flow import VERIFIER
from greenline.gate.jobs import Gate
from greenline.gate.judge.trials import Trial
from greenline.gate.protection.prose import is_prose
from greenline.gate.runs import CommandRunner
from greenline.git.code import Blobs, Code, Source
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.project_files import is_source, is_test_file
from greenline.settings import Settings

Fate = Literal["landed alone", "landed after approval", "refused", "left out"]


class Replayed(NamedTuple):
    fate: Fate
    kind: str
    subject: str
    why: str = ""
    review: tuple[str, ...] = ()


Results = dict[str, tuple[Replayed, Replayed]]
"""For each commit, its fate with the kind from its paths, and as a plain feature."""


def kind_of_paths(paths: list[str]) -> str:
    rest = [path for path in paths if not is_prose(path)]
    tests = [path for path in rest if is_test_file(path)]
    if any(is_source(path) and path not in tests for path in rest):
        return "feature" if tests else "refactor"
    return "docs" if not rest else "tests" if tests == rest else "chore"


class _AtCommit(Repository):
    """The clone, as if this commit were checked out."""

    commit = "HEAD"

    async def source(self, branch: str | None, blobs: Blobs | None = None) -> Source:
        return (await super().source(None)).but(head=Code(commit=self.commit))

    async def uncommitted(self) -> list[str]:
        return []


class Replay:
    """One runner serves all commits, so that the check runs once on a tree that is one's work and the next's base."""

    def __init__(self, clone: Path, settings: Settings, bus: Bus, folder: Path) -> None:
        self._repository, self._settings, self._bus, self._list = _AtCommit(clone), settings, bus, folder / "list.json"
        self._runner: CommandRunner | None = None

    async def replay(self, commit: str, kind: str | None) -> Replayed:
        """With no `kind`, the commit's paths decide it."""
        git, bus = self._repository.git, self._bus
        self._repository.commit = await git("rev-parse", f"{commit}^")
        paths = (await git("diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit)).split("\0")[:-1]
        message, kind = (await git("log", "-1", "--format=%B", commit)).strip(), kind or kind_of_paths(paths)
        left_out = Replayed("left out", kind, message.partition("\n")[0])
        if not paths:
            return left_out._replace(why="it changes no file")
        self._list.write_text(json.dumps([{"id": "F", "behavior": message[:4000], "kind": kind}]))
        listed = read_list(self._list, self._repository.root)
        await submit(bus, await prepare(self._repository, listed, self._settings, None, bus), None)
        view = await BatchView.load(bus)
        assert view

        async def publish(event: Event, lease: Lease | None = None) -> None:
            await bus.publish(event)
            async for entry in bus.replay(batch=view.id, after=view.seq):
                view.apply(entry)

        gate = Gate(bus, view, Store(view.spec.source, bus), publish)
        gate.gate.runner = self._runner = self._runner or gate.gate.runner

        async def ask(job: str, dossier: Dossier) -> Outcome:
            feature = None if job == "open" else view.features["F"]
            task = Task(id=job, role=VERIFIER, node=job, options={"do": job}, feature=feature, dossier=dossier)
            return await gate.do(task, Lease(job, 1))

        try:
            if (opened := await ask("open", Dossier())).name != "pass":
                return left_out._replace(why=opened.summary)
            if failing := await self._failing_here(gate, commit):
                return left_out._replace(why=f"its own tests fail here: {failing}")
            await publish(FeatureMoved(batch=view.id, feature=view.features["F"].moved("active")))
            work = await gate.gate.store.work(await gate.gate.store.tree(commit), gate.gate.head)
            outcome = await ask("verify", (await ask("probe", Dossier())).dossier.but(work=work, attempt=1))
            fate: Fate = "landed alone"
            why = ""
            if outcome.dossier.needs:
                fate, why = "landed after approval", outcome.summary
                outcome = await ask("verify", outcome.dossier.but(needs=None, approved=outcome.dossier.doubt))
            if outcome.name == "pass":
                outcome = await ask("land", outcome.dossier)
            if view.features["F"].state != "passing":
                fate, why = "refused", outcome.dossier.feedback[:3000] or outcome.summary
            return left_out._replace(fate=fate, why=why, review=view.features["F"].review)
        finally:
            gate.landing.stop()
            await publish(BatchEnded(batch=view.id, outcome="finished"))

    async def _failing_here(self, gate: Gate, commit: str) -> list[str]:
        """What fails in the check on the commit itself, and did not on its parent."""
        context, check = gate.gate, self._settings.check
        assert check
        await context.store.fetch(Code(commit=commit))
        before, after = [await context.run(Trial(each, check, "check")) for each in (context.head.commit, commit)]
        return sorted(after.failures - before.failures if after.passed else after.failures)[:3]


async def replay_all(clone: Path, commits: list[str], settings: Settings, results: Results, file: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(SqliteLog(Path(folder, "log.db"))) as log:
        replay = Replay(clone, settings, Bus(log), Path(folder))
        for commit in commits:
            try:
                by_paths = await replay.replay(commit, None)
                is_settled = by_paths.kind == "feature" or by_paths.fate == "left out"
                plain = by_paths if is_settled else await replay.replay(commit, "feature")
            except Refusal as refusal:
                raise SystemExit(f"{commit[:10]}: {refusal}") from None
            results[commit] = (by_paths, plain)
            file.write_text(json.dumps(results, indent=1))
            print(
                f"{commit[:10]} {by_paths.kind:8} {by_paths.fate:21} {plain.fate:21} {plain.subject[:50]}", flush=True
            )


def summarise(heading: str, replayed: dict[str, Replayed]) -> None:
    counts = Counter(each.fate for each in replayed.values())
    judged = len(replayed) - counts["left out"]
    print(f"\n{heading}: {len(replayed)} commits, of which {counts['left out']} are left out")
    for fate in ("landed alone", "landed after approval", "refused") if judged else ():
        print(f"{fate:21} {counts[fate]:4} {counts[fate] / judged:6.1%}")
    for commit, each in replayed.items():
        if each.why:
            print(f"{commit[:10]} {each.fate}: {each.why.splitlines()[0][:300]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("range", help="such as main~30..main; a merge counts as one commit")
    parser.add_argument("--check", required=True, help="the command that runs the project's tests")
    parser.add_argument("--setup")
    parser.add_argument("--cache", action="append", default=[], help="a folder that the tests may write to")
    parser.add_argument("--results", type=Path, default=Path(os.devnull), help="keeps them; only refusals run again")
    given = parser.parse_args()

    listing = [
        "git",
        "-C",
        given.clone,
        "rev-list",
        "--first-parent",
        "--min-parents=1",
        "--reverse",
        given.range,
        "--",
    ]
    if (found := subprocess.run(listing, stdout=subprocess.PIPE, text=True)).returncode:
        raise SystemExit(f"{given.range} is no range of commits in {given.clone}")
    kept = json.loads(given.results.read_text()) if given.results.is_file() else {}
    results = {commit: (Replayed(*by_paths), Replayed(*plain)) for commit, (by_paths, plain) in kept.items()}
    commits = found.stdout.split()
    due = [commit for commit in commits if commit not in results or results[commit][0].fate == "refused"]
    settings = Settings(
        check=given.check, setup=given.setup, caches=given.cache, agent_cmd=":", flow="direct", verify_slots=1
    )
    asyncio.run(replay_all(given.clone.resolve(), due, settings, results, given.results))

    summarise("With kinds from paths", {commit: results[commit][0] for commit in commits})
    summarise("As plain features", {commit: results[commit][1] for commit in commits})


if __name__ == "__main__":
    main()
