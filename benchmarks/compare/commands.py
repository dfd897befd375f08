"""How long the short commands take, beside importing pydantic."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.compare.ratio import Ratio, in_turn, timed
from benchmarks.scratch import TOUCH, makes, scratch

_RUNS = 10


def compare(repeats: int) -> Iterator[Ratio]:
    with scratch() as project:
        project.commit({}, [makes(f"F{at}") for at in range(12)])
        project.run("--agent-cmd", TOUCH, quiet=True)

        def seconds(*words: str) -> float:
            run = partial(subprocess.run, [sys.executable, *words], env=project.env, capture_output=True, check=True)
            return statistics.median(timed(run) for _ in range(_RUNS))

        commands = (["--help"], ["plan", "--repo", str(project.root)], ["status", "--repo", str(project.root)])
        bare, usable, *ours = in_turn(
            repeats,
            partial(seconds, "-c", "import pydantic"),
            partial(seconds, "-c", "import pydantic\nclass One(pydantic.BaseModel): field: int"),
            *(partial(seconds, "-m", "greenline", *words) for words in commands),
        )
    for words, samples in zip(commands, ours, strict=True):
        yield Ratio(f"`{words[0]}` ÷ `import pydantic`", samples, bare, at_most=3)
    yield Ratio("Importing pydantic and defining one model ÷ `import pydantic`", usable, bare)
