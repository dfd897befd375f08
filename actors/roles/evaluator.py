"""The evaluator scores verified work. A score can hold work back, and never lets it past the gate."""

import json
from typing import Any

from pydantic import Field

from greenline.actors.roles.material import change, noted
from greenline.actors.roles.typed import Result, consult
from greenline.agent.brief import brief
from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.bus.events.task import Outcome
from greenline.git.code import Code

_DIMENSIONS = ("reasonableness", "executability", "satisfaction")


class Verdict(Result):
    reasonableness: float = Field(ge=0, le=1, strict=True)
    satisfaction: float = Field(ge=0, le=1, strict=True)
    to_be_more_reasonable: str
    to_satisfy_more: str


async def evaluator(job: Job) -> Outcome:
    """Outcomes: pass; again, while a low score still rises; held, with the best attempt as the work."""
    quality, best = job.dossier.data.get("quality", {}), job.dossier.data.get("best")
    if quality.get("commit") != job.work.commit:
        return _held(job, best, job.dossier.feedback.partition("\n")[0] or "the work has not been verified")
    task = paragraphs(await change(job), f"## Measured by the verifier\n{json.dumps(quality)}", brief(job))
    verdict, dossier = await consult(job, Verdict, task, resumes=False)
    values = (verdict.reasonableness, _executability(job, quality), verdict.satisfaction)
    total = round(sum(weight * value for weight, value in zip(job.route.weights, values, strict=True)), 4)
    scores = dict(zip(_DIMENSIONS, values, strict=True))
    scores |= {"total": total, "threshold": job.route.threshold, "round": best["scores"]["round"] + 1 if best else 1}
    if total >= job.route.threshold:
        return Outcome("pass", dossier.but(data=dossier.data | {"scores": scores, "best": None}), f"scored {total:.2f}")
    if best and total <= best["scores"]["total"]:
        return _held(job, best, f"the score stopped rising, at {total:.2f}")

    linting = f"Mend what `{(quality.get('lint') or {}).get('command')}` finds in your lines."
    advice = (verdict.to_be_more_reasonable, linting, verdict.to_satisfy_more)
    weak = max(range(3), key=lambda at: job.route.weights[at] * (1 - values[at]))
    why = f"it scored {total:.2f}, under {job.route.threshold:g}, and is weakest in {_DIMENSIONS[weak]}. {advice[weak]}"
    best = {"scores": scores, "quality": quality, "base": job.base.model_dump(), "work": job.work.model_dump()}
    dossier = noted(job, dossier, why).but(feedback=why, data=dossier.data | {"scores": scores, "best": best})
    return Outcome("again", dossier, why, "score")


def _executability(job: Job, quality: dict[str, Any]) -> float:
    """The share of the verifier's runs that were clean. The proof and the check were, or it would not be here."""
    runs = [True] * (2 if job.view.settings.check else 1)
    if quality.get("lint"):
        runs.append(quality["lint"]["findings"] == 0)
    return round(sum(runs) / len(runs), 4)


def _held(job: Job, best: dict[str, Any] | None, why: str) -> Outcome:
    if best is None:
        return Outcome("held", job.dossier, why)
    scores = best["scores"]
    data = job.dossier.data | {"scores": scores, "quality": best["quality"]}
    kept = f"the best attempt is kept, which scored {scores['total']:.2f}, under {scores['threshold']:g}"
    dossier = job.dossier.but(base=Code(**best["base"]), work=Code(**best["work"]), data=data)
    return Outcome("held", dossier, f"{why}; {kept}", "score")
