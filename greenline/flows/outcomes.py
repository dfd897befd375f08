"""The built-in roles and the verifier's jobs, each with the outcomes that a flow may give an edge."""

from greenline.flows.flow import PARTS, PERSON, VERIFIER, Node

AGENTS = {
    "architect": ("pass",),
    "challenger": ("pass",),
    "designer": ("pass",),
    "developer": ("pass", "gave_up", "objects", "answered"),
    "evaluator": ("pass", "again", "held"),
    "planner": ("pass",),
    "reasoner": ("pass",),
    "refiner": ("pass",),
    "reviewer": ("pass", "issues"),
    "solver": ("pass",),
    "tester": ("pass",),
    "writer": ("pass",),
}
CONDUCTED = {PERSON: ("pass", "fail"), PARTS: ("pass",)}
JOBS = {
    "probe": ("red", "needs_test", "green"),
    "confirm": ("pass", "fail"),
    "verify": ("pass", "fail", "disputed"),
    "challenge": ("pass", "fail"),
    "verify_tests": ("pass", "fail", "weak"),
    "skeleton": ("pass", "fail"),
    "found": ("pass", "fail"),
    "readme": ("pass", "fail", "red"),
    "revert": ("pass", "conflict"),
    "land": ("pass", "fail", "conflict"),
}
ANY_STEP = ("stopped", "crashed", "flaky", "waits")

WRITING = ("architect", "designer", "developer", "solver", "tester", "writer")  # roles that change files
# The outcomes after which work may land. The evaluator passes only work that has been verified.
PROVEN = {("probe", "green"), *((step, "pass") for step in ("verify", "verify_tests", "readme", "evaluator"))}


def job(node: Node) -> str | None:
    """What the verifier does there."""
    return str(node.options.get("do")) if node.role == VERIFIER else None


def outcomes(node: Node) -> tuple[str, ...] | None:
    """None for a plugin's role, which may end as it likes."""
    if node.options.get("amend"):
        return ("pass", "fail", *ANY_STEP)
    known = JOBS.get(job(node) or "") or (AGENTS | CONDUCTED).get(node.role)
    return known and (*known, *ANY_STEP)
