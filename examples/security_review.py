"""A role that reads each verified change for security faults, and a flow that has it."""

from pathlib import Path

from greenline.extend import Job, Outcome, Result, brief, change, consult, flow, role


class Findings(Result):
    faults: list[str]


@role
async def auditor(job: Job) -> Outcome:
    told = "You are the auditor. List the security faults in this change. Usually there are none."
    found, dossier = await consult(job, Findings, f"{brief(job)}\n\n{await change(job)}", instructions=told)
    why = "; ".join(found.faults)
    return Outcome("fail" if why else "pass", dossier.but(feedback=why), why)


audited = flow("audited", Path(__file__).with_name("audited.toml"))
