"""Joins the user's list with what earlier batches recorded."""

from collections.abc import Mapping, Sequence

from greenline.features.feature import Feature


def reconcile(listed: Sequence[Feature], recorded: Mapping[str, Feature]) -> list[Feature]:
    """The list says what is wanted, and the record how far it has come. An edited feature starts again."""
    features, ids = [], {feature.id for feature in listed}
    # What `add` asked for is in no list of the user's, and goes on until it passes.
    requested = [f for f in recorded.values() if f.requested and f.state != "passing" and f.id not in ids]
    queue = list(reversed([*listed, *requested]))
    while queue:
        feature = queue.pop()
        feature = _with_record(feature, recorded[feature.id]) if feature.id in recorded else _claimed(feature)
        features.append(feature)
        parts = [recorded[part] for part in feature.parts if part in recorded and part not in ids]
        ids.update(part.id for part in parts)
        queue += reversed(parts)
    return features


def _claimed(feature: Feature) -> Feature:
    """A list's word is never evidence. Done with no command cannot be checked, so it is left out."""
    if feature.state == "passing" and not feature.verification:
        return feature.moved("not_started", unverified=True)
    if feature.state == "blocked":
        return feature.but(blocker=feature.blocker or "the list says that it is blocked", proof=None)
    if feature.state == "passing":
        return feature.but(proof=None)
    return feature.moved("not_started", unverified=feature.unverified and not feature.verification)


def _with_record(feature: Feature, known: Feature) -> Feature:
    # The list may be older than what the gate and the planner have added.
    added: dict[str, object] = {}
    if feature.verification is None and known.proof:
        added["verification"] = known.verification
    if known.parts and not feature.parts:
        added |= {"parts": known.parts, "depends_on": (*feature.depends_on, *known.parts), "flow": known.flow}
    current = feature.but(**added)
    if known.state == "passing" and known.proof:
        proven = ("behavior", "verification", "holdout")
        unedited = all(getattr(current, name) == getattr(known, name) for name in proven)
    else:
        unedited = current.definition() == known.definition()
    if unedited and (known.state in ("passing", "blocked") or feature.state != "passing"):
        return current.but(state=known.state, evidence=known.evidence, blocker=known.blocker, proof=known.proof)
    if feature.evidence and feature.evidence == known.evidence:  # the state is a left-over, not a claim
        return feature.moved("not_started")
    return _claimed(feature.moved("not_started") if feature.state == "blocked" else feature)
