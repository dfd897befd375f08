"""Greenline's own cost for a feature: an instant agent, a trivial command and a repository of 2,000 files."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.compare.ratio import Ratio, in_turn, timed
from benchmarks.scratch import TOUCH, Scratch, makes, scratch
from greenline.bus.events.gate import Landed, Ran

_FEATURES = 20
_FILES = {f"src/part{at // 50}/file{at}.py": f"VALUE = {at}\n" * 40 for at in range(2000)}

# What a careful person would write: two worktrees, kept and cleaned between uses.
_PREPARE = "git branch verified; git worktree add -q --detach ../agent; git worktree add -q --detach ../gate"
_STEPS = f"""
set -e
clean() {{ git -C ../$1 checkout -qf --detach $2; git -C ../$1 clean -ffdxq; }}
try() {{ clean gate $1; (cd ../gate; bash -c "test -f $2.txt"); }}
for GREENLINE_FEATURE in "$@"; do
  ! try verified $GREENLINE_FEATURE
  clean agent verified
  (cd ../agent; {TOUCH}; git add -A; git commit -qm $GREENLINE_FEATURE)
  commit=$(git -C ../agent rev-parse HEAD)
  for feature in $landed $GREENLINE_FEATURE; do try $commit $feature; done
  git branch -f verified $commit
  landed=${{earlier:+$landed $GREENLINE_FEATURE}}
done
"""


def _project(project: Scratch, count: int) -> list[str]:
    names = [f"F{at}" for at in range(count)]
    project.commit(_FILES, [makes(name) for name in names])
    return names


def bare(earlier: bool) -> float:
    """With `earlier`, it runs the commands of all earlier features before each landing, as the gate does."""
    with scratch() as project:
        names = _project(project, _FEATURES + 1)
        project.git("config", "user.name", "Benchmark")
        project.git("config", "user.email", "benchmark@example.com")
        run = partial(subprocess.run, cwd=project.root, check=True)
        run(["bash", "-c", _PREPARE + _STEPS, "bash", names[0]])
        script = f"earlier=yes landed={names[0]}{_STEPS}" if earlier else _STEPS
        return timed(partial(run, ["bash", "-c", script, "bash", *names[1:]])) / _FEATURES


def ours(release: Path | None = None) -> float:
    """From the first landing to the last, one feature at a time. As for the script, the first pays for set-up."""
    with scratch(release) as project:
        _project(project, _FEATURES + 1)
        project.land_all("--agent-cmd", TOUCH, "--workers", 1)
        times = [entry.time for entry in project.entries() if isinstance(entry.event, Landed) and entry.event.commits]
    return (times[-1] - times[0]) / _FEATURES


def runs_for_a_feature(count: int, workers: int) -> float:
    with scratch() as project:
        project.commit({}, [makes(f"F{at}") for at in range(count)])
        project.land_all("--agent-cmd", TOUCH, "--workers", workers)
        return sum(isinstance(entry.event, Ran) for entry in project.entries()) / count


def compare(repeats: int) -> Iterator[Ratio]:
    own, same, fewer = in_turn(repeats, ours, partial(bare, True), partial(bare, False))
    yield Ratio("Our cost for a feature ÷ a bare script of the same steps", own, same, at_most=2)
    yield Ratio("The same ÷ a script that never runs earlier features' commands", own, fewer)
    for workers, rounds in ((1, 1), (8, repeats)):  # with one worker, the count never varies
        sides = (partial(runs_for_a_feature, count, workers) for count in (48, 12))
        what = f"Verification runs for a feature with `--workers {workers}`, 48 features ÷ 12"
        yield Ratio(what, *in_turn(rounds, *sides), "runs")
