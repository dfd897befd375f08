"""A batch in plain lines: its table, and what the user should do next."""

import shlex
from collections import Counter
from typing import NamedTuple

from greenline.bus.view import BatchView
from greenline.cli.text import count, dollars, duration, one_line, percent, plain
from greenline.client.branch import blocked_ref
from greenline.features.feature import LIST_PATH, Feature
from greenline.models.usage import Usage

COLUMNS = ("feature", "state", "role", "attempt", "time", "tokens", "cache", "cost")


def state_of(feature: Feature) -> str:
    return "unverified" if feature.unverified else feature.state


def phase_of(view: BatchView, attended: bool) -> str:
    return "interrupted" if view.phase == "running" and not attended else view.phase


def row(view: BatchView, feature: Feature, now: float) -> tuple[str, ...]:
    progress = view.progress[feature.id]
    if progress.started is None:
        return (one_line(feature.id, 30), state_of(feature), *[""] * 6)
    tasks, usage = progress.tasks.values() if feature.state == "active" else (), progress.usage
    roles = {task.options.get("do", task.role) for task in tasks}
    writing = bool(roles & {"developer", "solver"})
    return (
        one_line(feature.id, 30),
        state_of(feature),
        one_line(", ".join(sorted(roles)), 30),
        str(progress.attempt + writing or ""),
        duration((progress.ended or now) - progress.started),
        "-" if usage.tokens is None else count(usage.tokens),
        percent(usage.cache_share),
        "-" if usage.cost_usd is None else dollars(usage.cost_usd),
    )


def table(view: BatchView, now: float) -> list[str]:
    rows = [COLUMNS, *(row(view, feature, now) for feature in view.features.values())]
    widths = [max(len(cells[at]) for cells in rows) for at in range(len(COLUMNS))]
    shown = [at for at in range(len(COLUMNS)) if any(cells[at] for cells in rows[1:])]
    return ["  ".join(cells[at].ljust(widths[at]) for at in shown).rstrip() for cells in rows] if shown else []


def spending(usage: Usage) -> str:
    if usage.tokens is None:
        return "tokens unknown"
    cached = "" if usage.cache_share is None else f" ({percent(usage.cache_share)} from cache)"
    cost = "cost unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    return f"{count(usage.input_tokens)} tokens in{cached}, {count(usage.output_tokens)} out, {cost}"


def tally(view: BatchView) -> str:
    states = Counter(state_of(feature) for feature in view.features.values())
    parts = [f"{states.pop('passing', 0)} of {len(view.features)} passing"]
    return ", ".join(parts + [f"{number} {state.replace('_', ' ')}" for state, number in sorted(states.items())])


class Context(NamedTuple):
    """What the advice on the next step depends on, beside the batch."""

    repo: str = ""  # the repository, if it is not here
    server: str | None = None
    taken: bool = False  # the branch is checked out already
    loose_list: bool = False  # the checkout's list is not committed, and git would refuse to merge over it


def closing(view: BatchView, context: Context) -> list[str]:
    """What landed, why the rest did not, and what to type next."""
    features, branch = list(view.features.values()), view.settings.branch
    lines = [f"{plain(branch)}: {tally(view)}; {spending(view.usage)}"]
    width = max((len(one_line(feature.id, 30)) for feature in features), default=0)
    for feature in features:
        lines.append(f"  {state_of(feature):11} {one_line(feature.id, 30):{width}}  {_why(view, feature)}".rstrip())
    lines += [f"flaky: `{one_line(flaky.command)}` both passed and failed on the same code" for flaky in view.flaky]
    if view.backlog:
        lines.append(
            f"Agents left {len(view.backlog)} note{'s' * (len(view.backlog) > 1)} in BACKLOG.md on the branch."
        )
    if view.paused:
        lines += ["", f"Paused: {plain(view.paused.reason)}"]
    if steps := _next_steps(view, context):
        width = max(len(command) for command, _ in steps)
        lines += ["", "Next:", *(f"  {plain(command):{width}}  # {why}" for command, why in steps)]
    return lines


def _why(view: BatchView, feature: Feature) -> str:
    if feature.state == "passing" and feature.proof:
        marks: list[str] = [feature.proof.origin] * (feature.proof.origin not in ("given", "tester"))
        marks += ["exit code only"] * (feature.proof.kind == "exit-code")
        return one_line(feature.evidence or "", 80) + (f"  ({', '.join(marks)})" if marks else "")
    return one_line(view.why_not(feature), 300)


def _next_steps(view: BatchView, context: Context) -> list[tuple[str, str]]:
    branch, (repo, server, taken, loose_list) = shlex.quote(view.settings.branch), context
    git = f"git -C {shlex.quote(repo)}" if repo else "git"
    where = f" --repo {shlex.quote(repo)}" * bool(repo) + (f" --server {shlex.quote(server)}" if server else "")
    if view.settings.branch != type(view.settings).model_fields["branch"].default:
        where += f" --branch {branch}"
    steps = []
    for task in view.approvals[:1]:
        assert task.feature
        steps.append((f"greenline approve {shlex.quote(task.feature.id)}{where}", "or `reject`, with a comment"))
    for feature in [feature for feature in view.features.values() if feature.state == "blocked"][:1]:
        progress, name = view.progress[feature.id], shlex.quote(feature.id)
        steps.append((f"greenline log {name}{where}", "see why it is blocked"))
        if progress.work != progress.base:
            steps.append((f"{git} show {blocked_ref(feature.id)}", "see its work"))
        steps.append((f"greenline retry {name}{where}", "let it start again"))
    if view.paused or (view.ended and view.exit_code):
        steps.append((f"greenline {'submit' if server else 'run'}{where}", "go on, with the same list and flags"))
    if not taken and any(progress.commit for progress in view.progress.values()):
        steps.append((f"{git} log --stat ..{branch}", "review what landed"))
        if loose_list:
            steps.append((f"{git} stash -u -- :/{LIST_PATH}", "make way for the branch's list, with its results"))
        steps.append((f"{git} merge {branch}", "take it"))
    return steps
