"""What roles accept from a model."""

import pytest

from greenline.actors.roles.planner import Part, folded
from greenline.actors.roles.reviewer import Review
from greenline.actors.roles.svg import check_svg
from greenline.actors.roles.typed import Invalid, parse

ISSUE = '{"severity": "minor", "kind": "bug", "where": "a.py", "what": "a } in\nthe text \\ud800"}'


def svg(inside):
    return f'<svg xmlns="http://www.w3.org/2000/svg" xmlns:x="http://www.w3.org/1999/xlink">{inside}</svg>'


def part(name, *needs, visible=True):
    return Part(id=name, behavior=name, depends_on=list(needs), visible=visible)


def test_a_result_is_found_among_prose_and_fences():
    text = f'In {{"a": 1}} I see:\n```json\n{{"issues": [{ISSUE}]}}\n```\nUse {{}} instead.'
    assert parse(Review, text).issues[0].what == "a } in\nthe text ?"


@pytest.mark.parametrize("text", ["", "Fine.", "[]", "{}", f'{{"issues": [{ISSUE}', '{"a":' * 5000], ids=range(6))
def test_an_unreadable_result_is_never_a_default_one(text):
    with pytest.raises(Invalid):
        parse(Review, text)


@pytest.mark.parametrize(
    "text",
    [
        "<svg",
        "<svg/>",
        '<!DOCTYPE svg [<!ENTITY a "b">]>' + svg(""),
        '<?xml-stylesheet href="a.css"?>' + svg(""),
        svg("<script>1</script>"),
        svg("<foreignObject/>"),
        svg('<img xmlns="http://www.w3.org/1999/xhtml"/>'),
        svg('<g onLoad="1"/>'),
        svg('<image x:href="a.png"/>'),
        svg('<use href="other.svg#a"/>'),
        svg('<a><set attributeName="x:href" to="a.html"/></a>'),
        svg('<g fill="URL( a.svg#b)"/>'),
        svg("<style>@import 'a.css';</style>"),
        svg(r"<style>g { fill: \75rl(a.png) }</style>"),
    ],
)
def test_an_svg_with_a_script_or_an_outside_reference_is_refused(text):
    with pytest.raises(Invalid):
        check_svg(text)


def test_an_svg_may_refer_to_its_own_parts():
    inside = '<style>g { fill: url("#a") }</style><use x:href="#b" fill="url(#a)" opacity="1"/><text>é</text>'
    assert check_svg('<?xml version="1.0"?>\n' + svg(inside)) is None


def test_a_step_that_cannot_be_seen_is_folded_into_its_neighbour():
    plan = folded(
        [part("c", "model", "b"), part("b", "model"), part("model", visible=False), part("z", "c", visible=False)]
    )
    assert [(each.id, each.depends_on) for each in plan] == [("b", []), ("c", ["b"])]
    assert [each.behavior for each in plan] == ["b\n\nThis includes: model", "c\n\nThis includes: z"]


@pytest.mark.parametrize(
    ("parts", "fault"),
    [
        ([part("a"), part("a")], "one id"),
        ([part("parse"), part("b", "pars")], "did you mean parse"),
        ([part("a", "a")], "cycle: a → a"),
        ([part("a", visible=False)], "no feature can be seen"),
    ],
)
def test_an_invalid_plan_says_why(parts, fault):
    with pytest.raises(Invalid, match=fault):
        folded(parts)
