"""Finds the words in a text that may put one feature after another, such as "once F1 is done"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PLAIN = r"depends[ -](?:up)?on|blocked[ -]by"
_LOOSE = (
    r"depend(?:ing|ent)? on|dependenc(?:y|ies)|requires?|needs?|after|once|before|blocks|builds on|follows"
    r"|prerequisites?|wait(?:s|ing)? (?:for|on|until)"
)
_PHRASE = re.compile(rf"\b(?:(?P<plain>{_PLAIN})|{_LOOSE})\b(?=[*_: ]+(?P<rest>[^\n]{{1,120}}))", re.IGNORECASE)
_SENTENCE_START = re.compile(r"(?:\A|[\n.;(\[]| [-–—])[ *_-]*\Z")
_NAME = re.compile(
    r"[`*\[ ]*(?P<name>(?:(?:task|issue|story|feature) )?#?\w+(?:[.-]\w+)*)[`*\]]*(?P<more>,? and |, ?| & )?",
    re.IGNORECASE,
)


class Phrase(NamedTuple):
    text: str
    names: list[str]  # the words behind it that may be ids
    is_plain: bool  # it begins a sentence with "depends on" or "blocked by", so it can mean nothing else


def phrases(text: str) -> Iterator[Phrase]:
    for found in _PHRASE.finditer(text):
        before, rest = text[max(0, found.start() - 20) : found.start()], found["rest"]
        names, end = [], 0
        while name := _NAME.match(rest, end):
            end = name.end()
            is_amount = name["name"].isdigit() and re.match(r" (?!and |is |has )\w", rest[name.end("name") :])
            if re.search(r"[\d-]", name["name"]) and not is_amount:  # "after 3 tries" names no feature
                names.append(name["name"])
            if not name["more"]:
                break
        is_plain = bool(found["plain"] and _SENTENCE_START.search(before))
        words = re.split(r"[.;)](?: |$)", rest)[0][:60]
        yield Phrase(f"{found[0]} {words}", names, is_plain)
