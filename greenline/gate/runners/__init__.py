"""Runs a command so that every known test runner under it reports, however it is reached.

The files in `hooks/` are copied next to the workspace. They run in the project's own interpreters, which know
nothing of Greenline, and get there through variables and PATH, so the checkout stays exactly the commit.
"""

from greenline.gate.commands.manner import manner_of
from greenline.gate.results import RunResult
from greenline.gate.runners import printed
from greenline.gate.runners.listening import listen
from greenline.gate.runners.trust import trust_in
from greenline.git.tree import Tree
from greenline.workspace.workspace import Workspace

UNHEARD = "[Greenline cannot hear this test runner, so its exit code decides, and no single test is guarded]"


async def run_reporting(workspace: Workspace, tree: Tree, command: str) -> tuple[RunResult, float]:
    """Runs the command in a checkout of `tree`. Returns its result, and the seconds that it took.

    A runner is judged by its exit code if its hook is deaf or does harm, but only if that shows on the user's own
    commit. So a release that the hooks do not know blames no work, and no work gains by silencing them.
    """
    trust = trust_in(workspace.store)
    manner, plain = manner_of(command)
    run = await listen(workspace, tree, plain, manner, trust.harmful)
    if run.left_out_too_much:
        run = await listen(workspace, tree, plain, manner._replace(without=()), trust.harmful)
    if await trust.finds_harm(workspace, tree, run):
        run = await listen(workspace, tree, plain, manner, trust.harmful)

    result = run.result.but(command=command)
    is_deaf = run.unheard and await trust.is_deaf(workspace, run)
    if is_deaf or run.hooked != run.hooks:
        code = result.exit_code or int(printed.tells_of_failure(run.output))
        report = None if is_deaf else result.report
        result = result.but(report=report, output=f"{UNHEARD}\n{run.output}", exit_code=code)
    return result, run.seconds
