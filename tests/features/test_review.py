import json

import pytest

from greenline.features.mapping import further_text
from greenline.features.proof import Proof
from greenline.features.reading import parse_native
from greenline.features.review import Criterion
from greenline.features.writing import render_list

FOUND = {
    "proof": Proof(kind="tests", command="pytest"),
    "risk": "high",
    "criteria": (Criterion(text="it rounds", tests=("test_half",), proved=True),),
    "relies_on": ("F0",),
}


@pytest.mark.parametrize("own", [{}, {"risk": "low", "criteria": ["It rounds down."]}, {"risk": {"owner": "ops"}}])
def test_the_record_holds_risk_and_criteria_beside_a_users_fields_of_the_same_names(own):
    text = json.dumps([{"id": "F1", "behavior": "It rounds.", "verification": "pytest", **own}])
    (listed,) = parse_native(text)
    assert (listed.risk, listed.criteria) == (None, ())
    assert ("It rounds down." in further_text(listed)) == ("criteria" in own)

    landed = listed.but(state="passing", **FOUND)
    record = render_list([landed], text)
    assert own.items() <= json.loads(record)[0].items()
    assert list(parse_native(record)) == [landed]
    assert json.loads(render_list([listed], record))[0].keys() - {"proof"} == {*json.loads(text)[0], "state"}
