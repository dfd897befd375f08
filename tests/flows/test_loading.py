"""Flow files are checked on loading, and rules choose among them."""

import re

import pytest

from docs.draw_flows import PAGE, drawn
from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.flows.checking import check_flow
from greenline.flows.loading import built_in, load_flows
from greenline.flows.routing import load_rules, route, route_request
from greenline.settings import Settings
from tests.project import ROOT

DIRECT = built_in()["direct"].read_text()


def load(folder, text, **settings):
    (folder / "mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_flows([], Settings(flow="mine.toml", **settings), folder)["mine.toml"]


def routed(behavior, command=None, rules="", **settings):
    return route(Feature(id="A", behavior=behavior, verification=command), Settings(**settings), rules)


@pytest.mark.parametrize("approve", [(), ("spec", "plan", "tests", "merge", "developer", "verify", "writer", "found")])
def test_every_built_in_flow_passes_the_checks_with_and_without_approvals(tmp_path, approve):
    for flow in load_flows([], Settings(approve=approve), tmp_path).values():
        check_flow(flow)
        assert any(node.role == "person" for node in flow.nodes.values()) == bool(approve)


def test_a_flow_saved_on_windows_is_the_same_flow(tmp_path):
    assert load(tmp_path, ("\ufeff" + DIRECT).replace("\n", "\r\n")) == load(tmp_path, DIRECT)
    with pytest.raises(Refusal, match="Save it as UTF-8"):
        load(tmp_path, DIRECT.encode("utf-16"))


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('start = "probe"', "start = probe", "not valid TOML"),
        ('start = "probe"', "", "`start` is missing"),
        ('start = "probe"', 'start = "prob"', "did you mean probe?"),
        ("description", "descripton", "did you mean description?"),
        ('role = "developer"', 'role = "develper"', "did you mean developer?"),
        ('role = "developer"', 'role = "developer"\ntools = "read_file"', "must be a list of names"),
        ('role = "developer"', 'role = "developer"\nmodle = "x"', "did you mean model?"),
        ('do = "verify"', 'do = "check"', "`do` must be one of"),
        ('on.pass = "verify"', 'on.pass = "verfy"', "did you mean verify?"),
        ('on.pass = "verify"', 'on.ok = "verify"', "never ends with `ok`"),
        ('on.pass = "verify"', "on.pass = 3", "node developer, on.pass must be"),
        ('on.pass = "verify"', 'on.pass = ["verify", "land"]', "from developer to `land` without"),
        ('on.pass = "verify"', "", "nothing leads from probe to node verify"),
        ('red = "developer"', 'red = "land"', "from probe to `land` without"),
        ('{ back = "developer", limit = "max_fixes" }', '"developer"', "could go round for ever"),
        (', limit = "max_fixes"', "", "`limit` is missing"),
        ('"max_fixes"', "-1", "`limit` must be 0 to 1000, max_fixes or max_conflicts, not -1"),
    ],
)
def test_a_faulty_flow_is_refused_with_its_cause(tmp_path, old, new, fault):
    with pytest.raises(Refusal, match=re.escape(fault)):
        load(tmp_path, DIRECT.replace(old, new, 1))


def test_an_unknown_flow_or_step_is_refused_with_the_nearest_name(tmp_path):
    with pytest.raises(Refusal, match="did you mean reviewed"):
        load_flows([Feature(id="A", behavior="x", flow="reviewd")], Settings(), tmp_path)
    with pytest.raises(Refusal, match="did you mean tests"):
        load_flows([], Settings(approve=("test",)), tmp_path)


@pytest.mark.parametrize(
    ("behavior", "command", "settings", "flow"),
    [
        ("Encrypt the file", "make test", {}, "challenged"),
        ("Add two numbers", None, {}, "challenged"),
        ("Add two numbers", None, {"challenge": False}, "tested"),
        ("docs: add two numbers", None, {}, "tested"),
        ("Encrypt the file", None, {}, "reviewed"),
        ("word " * 200_000, None, {}, "split"),
        ("Encrypt \ud800", "make test", {"agent_cmd": "x"}, "direct"),
        ("Encrypt the file", None, {"agent_cmd": "x"}, "direct"),
        ("Encrypt the file", None, {"agent": "claude"}, "challenged"),
        ("Add two numbers", None, {"agent_cmd": "x", "model": "openai:x"}, "tested"),
        ("Encrypt the file", None, {"flow": "fast"}, "fast"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_auto_takes_the_cheapest_flow_that_fits(behavior, command, settings, flow):
    assert routed(behavior, command, **settings).flow == flow


def test_a_small_request_skips_the_heavy_roles():
    assert route_request("a function that adds two numbers", "").flow == "script"
    assert route_request("a URL shortener", "").flow == "project"


def test_a_users_rules_come_first_and_the_first_to_set_a_thing_decides_it():
    rules = load_rules(Settings(rules="examples/rules.toml"), ROOT)
    money = routed("Send the INVOICES", "make", rules)
    assert (money.flow, money.why) == ("reviewed", 'it touches money (it says "INVOICES")')
    assert (money.weights, money.threshold, money.model) == ((0.3, 0.3, 0.4), 0.85, "ollama:qwen3-coder")
    assert routed("Show prepayments", "make", rules).flow == "challenged"
    assert routed("A refund", None, rules, flow="nested").threshold == 0.85
    assert routed("ÜBERWEISUNG", None, '[[rule]]\nkeywords = ["Überweisung"]\nflow = "race"').flow == "race"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('[[rules]]\nflow = "fast"', "did you mean rule?"),
        ('[[rule]]\nkeyword = ["x"]\nflow = "fast"', "rule 1: there is no key `keyword` (did you mean keywords?)"),
        ('[[rule]]\nkeywords = "x"\nflow = "fast"', "must be a list of words"),
        ('[[rule]]\nkeywords = ["x"]', "sets nothing"),
        ('[[rule]]\npatterns = ["(x"]\nflow = "fast"', "'(x' cannot be matched: missing )"),
        ('[[rule]]\npatterns = ["\\bx"]\nflow = "fast"', "single quotes"),
        ("[[rule]]\nweights = [1, 1, 1]", "must add up to 1, not 3"),
        ("[[rule]]\nthreshold = 70", "`threshold` should be less than or equal to 1, not 70"),
        ('[[rule]]\nflow = "fats"', "did you mean fast?"),
    ],
)
def test_a_faulty_rule_is_refused_with_its_cause(tmp_path, text, fault):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(Refusal, match=re.escape(fault)):
        load_flows([], Settings(rules="rules.toml"), tmp_path)


def test_the_docs_name_every_built_in_flow_and_draw_one_as_its_file_is_now():
    page = PAGE.read_text("utf-8")
    assert drawn(page) == page, "run `python -m docs.draw_flows`"
    assert "```mermaid" in page and [name for name in built_in() if f"`{name}`" not in page] == []
