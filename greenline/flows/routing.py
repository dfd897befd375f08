"""Chooses a feature's flow by rules, with no model call."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.features.kinds import CHALLENGED_KINDS, given_kind
from greenline.flows.files import BUILT_IN, Table, checked, parse_toml, read_text
from greenline.flows.flow import PARTS, PERSON, VERIFIER, Route
from greenline.flows.patterns import Finder, keyword_finder, pattern_finder
from greenline.settings import Settings

AUTO = "auto"
_CHECKING_ROLES = ("tester", "challenger")

_Share = Annotated[float, Field(ge=0, le=1)]
_Words = Annotated[int, Field(ge=0, le=10**9)]


class _Rule(Table):
    why: str | None = None
    keywords: tuple[str, ...] = Field((), description="a list of words or phrases")
    patterns: tuple[str, ...] = Field((), description="a list of regular expressions")
    min_words: _Words = 0
    max_words: _Words | None = None
    has_command: bool | None = None
    new: bool = False  # it is for the request of `greenline new`, and not for features
    flow: str | None = None
    model: str | None = None
    weights: tuple[_Share, _Share, _Share] | None = Field(None, description="three numbers that add up to 1")
    threshold: _Share | None = None


class _File(Table):
    rule: list[Any] = Field([], description="a list of tables, each under [[rule]]")


_CHOICES = {"flow", "model", "weights", "threshold"}


def load_rules(settings: Settings, root: Path) -> str:
    """The text of the user's rules, which travels with the batch. Raises Refusal."""
    if not settings.rules:
        return ""
    text = read_text(root / Path(settings.rules).expanduser())
    _compile(text, settings.rules)
    return text


def named_flows(rules: str) -> list[str]:
    return [rule.flow for rule, _ in _compile(rules) if rule.flow]


def needs_model(role: str, settings: Settings) -> bool:
    """True if the role calls our model. An outside program also tests and challenges, unless those have one."""
    if role in (VERIFIER, PERSON, PARTS):
        return False
    if not settings.outside_agent or role not in ("developer", "solver", *_CHECKING_ROLES):
        return True
    has_model = settings.model or (role in settings.roles and settings.roles[role].model)
    return role in _CHECKING_ROLES and bool(has_model)


def route(feature: Feature, settings: Settings, rules: str) -> Route:
    """Pure, so that `plan` and a replay of the log make the same choice as the run.

    The first rule to set a thing decides it. The user's rules come before the built-in ones.
    """
    met = list(_met(rules, feature.behavior, bool(feature.verification), new=False))
    if feature.flow and feature.flow != AUTO:
        met.insert(0, {"flow": feature.flow, "why": "the feature names it"})
    elif settings.flow != AUTO and not feature.flow:
        met.insert(0, {"flow": settings.flow, "why": "the setting `flow` names it"})
    if settings.outside_agent and not settings.model:
        usual = [_for_outside_program(feature, settings)]
    else:
        usual = list(_met(_built_in(), feature.behavior, bool(feature.verification), new=False))
    if _gets_second_look(feature, settings):
        usual = [each | {"flow": "challenged"} if each.get("flow") in ("tested", "direct") else each for each in usual]
    return _first([*met, *usual])


def _gets_second_look(feature: Feature, settings: Settings) -> bool:
    """A user's own command may know no role but the developer's, so it challenges only in a flow that says so."""
    given = given_kind(feature)
    return settings.challenge and not settings.agent_cmd and (given is None or given.name in CHALLENGED_KINDS)


def route_request(request: str, rules: str) -> Route:
    """The flow that takes a new project's request."""
    return _first([choice for text in (rules, _built_in()) for choice in _met(text, request, False, new=True)])


def _for_outside_program(feature: Feature, settings: Settings) -> dict[str, Any]:
    if needs_model("tester", settings):
        return {"flow": "tested", "why": "the tester's model writes a test, if one is needed"}
    if feature.verification:
        return {"flow": "direct", "why": "it has a command, and an outside program builds it"}
    if settings.agent:
        return {"flow": "tested", "why": f"it has no command, so {settings.agent} writes a test first"}
    return {"flow": "direct", "why": "it has no command and the tester has no model, so it is self-tested"}


def _first(met: list[dict[str, Any]]) -> Route:
    return Route(**{name: value for choice in reversed(met) for name, value in choice.items()})


def _met(rules: str, text: str, has_command: bool, new: bool) -> Iterator[dict[str, Any]]:
    """What each rule that fits sets, with the reason if it sets the flow."""
    words = len(text.split())
    for at, (rule, finders) in enumerate(_compile(rules)):
        fits_size = rule.min_words <= words and (rule.max_words is None or words <= rule.max_words)
        if not fits_size or rule.new != new or rule.has_command not in (None, has_command):
            continue
        found = next((match for find in finders if (match := find(text)) is not None), None) if finders else ""
        if found is not None:
            said = f' (it says "{" ".join(found.split())[:40]}")' if found.strip() else ""
            why = {"why": (rule.why or f"rule {at + 1} fits") + said} if rule.flow else {}
            yield rule.model_dump(include=_CHOICES, exclude_none=True) | why


@lru_cache(1)
def _built_in() -> str:
    return read_text(BUILT_IN / f"{AUTO}.toml")


@lru_cache(16)
def _compile(text: str, name: str = "the rules") -> list[tuple[_Rule, list[Finder]]]:
    entries = []
    for number, table in enumerate(checked(name, _File, parse_toml(name, text)).rule, 1):
        where = f"{name}, rule {number}"
        rule = checked(where, _Rule, table)
        if not rule.model_fields_set & _CHOICES:
            raise Refusal(f"{where} sets nothing. Give it a flow, a model, weights or a threshold.")
        if rule.flow == AUTO:
            raise Refusal(f"{where}: `auto` is what the rules decide. Name a flow, or leave `flow` out.")
        if rule.weights and abs(sum(rule.weights) - 1) > 0.011:
            raise Refusal(f"{where}: `weights` must add up to 1, not {sum(rule.weights):g}")
        if rule.max_words is not None and rule.max_words < rule.min_words:
            raise Refusal(f"{where}: `max_words` is below `min_words`, so it fits nothing")
        finders = []
        for make, sources in ((keyword_finder, rule.keywords), (pattern_finder, rule.patterns)):
            for source in sources:
                if "\b" in source:  # what TOML makes of \b between double quotes
                    raise Refusal(f"{where}: {source!r} holds a backspace. Write patterns in single quotes.")
                try:
                    finders.append(make(source))
                except ValueError as error:
                    raise Refusal(f"{where}: {source!r} cannot be matched: {error}") from None
        entries.append((rule, finders))
    return entries
