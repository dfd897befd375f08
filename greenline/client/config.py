"""Settings come from flags, then GREENLINE_* variables, then greenline.toml."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError

from greenline.errors import Refusal, suggestion
from greenline.features.source import Findings, named, read_text, shown
from greenline.settings import Settings

if TYPE_CHECKING:
    from greenline.features.reading import FeatureList

CONFIG = "greenline.toml"

Keys = tuple[str, ...]
Fault = tuple[Keys, str]  # the setting, and what is wrong with it

_PREFIX = "GREENLINE_"
_MAX_BYTES = 1 << 20
_MULTIPLES = {"": 1, "k": 1_000, "m": 1_000_000}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_RIVALS = {"agent": "agent_cmd", "agent_cmd": "agent"}  # setting one sets aside the other from a weaker source
_SYNTAX_CURES = {
    "Invalid value": 'Put text in straight quotes, and write true and false in lower case: check = "make test"',
    "Cannot overwrite": "This setting is given twice. Remove one",
    "Cannot declare": "This table is given twice. Join the two",
    "Unescaped": "Double the backslash, or put the text in single quotes",
    "Expected '='": 'Write each setting as name = value: check = "make test"',
    "Invalid statement": "A comment starts with #",
}


def load_settings(root: Path, flags: dict[str, Any]) -> Settings:
    """Raises Refusal with every fault, each at the place where the user set it."""
    values: dict[str, Any] = {}
    faults: list[str] = []
    for source in (partial(_file, root / CONFIG), _variables, partial(_flags, flags)):
        try:
            given = source()
        except Refusal as refusal:
            faults += refusal.faults
        else:
            values |= {_RIVALS[name]: None for name in given if name in _RIVALS and given[name]} | given
    if faults:
        raise Refusal(*faults)
    return Settings.model_validate(values) if values else Settings.model_construct()


def load_inputs(root: Path, flags: dict[str, Any], list_file: Path | None) -> tuple[Settings, "FeatureList"]:
    """The settings and the list, or a Refusal with the faults of both."""
    from greenline.client.listing import the_list
    from greenline.features.reading import read_list

    try:
        settings = load_settings(root, flags)
    except Refusal as first:
        try:
            read_list(list_file, root)
        except Refusal as second:
            raise Refusal(*first.faults, *second.faults) from None
        raise
    return settings, the_list(list_file, root, settings.branch)


def result_branch(root: Path, flag: str | None) -> str:
    return flag or load_settings(root, {}).branch


def _flags(flags: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in flags.items() if value is not None}
    return _checked(given, lambda name: f"--{name.replace('_', '-')}")


def _variables() -> dict[str, Any]:
    """Greenline has variables that are no settings, so only a name that is very near to one is a fault."""
    ours = {name.removeprefix(_PREFIX).lower(): text for name, text in os.environ.items() if name.startswith(_PREFIX)}
    given = {
        name: text
        for name, text in ours.items()
        if text and name != "slot" and (name in Settings.model_fields or _is_near_a_setting(name))
    }
    return _checked(given, lambda name: _PREFIX + name.upper())


def _is_near_a_setting(name: str) -> bool:
    alike = [known for known in Settings.model_fields if known[:2] == name[:2] and abs(len(known) - len(name)) <= 2]
    if not alike:
        return False
    from difflib import get_close_matches

    return bool(get_close_matches(name, alike, cutoff=0.8))


def _checked(given: dict[str, Any], spelt: Callable[[str], str]) -> dict[str, Any]:
    values, faults = _read(given, spelt)
    if faults:
        raise Refusal(*(f"{spelt(keys[0])} {text}" for keys, text in faults))
    return values


def _file(path: Path) -> dict[str, Any]:
    if not os.path.lexists(path):
        return {}
    import tomllib

    findings = Findings(named(path))
    text = re.sub(r"\r\n?", "\n", read_text(path, findings, _MAX_BYTES))
    try:
        table = tomllib.loads(text)
    except RecursionError:
        findings.refuse(None, "nests hundreds deep. No setting needs more than three levels.")
    except ValueError as error:
        line = re.search(r"line (\d+)", str(error))
        cure = next((cure for start, cure in _SYNTAX_CURES.items() if str(error).startswith(start)), None)
        findings.refuse(
            int(line[1]) if line else text.rstrip().count("\n") + 1,
            f"broken TOML: {error}. {cure or 'Check the quotes and brackets there'}.",
        )
    if isinstance(table.get("greenline"), dict):
        table |= table.pop("greenline")
    values, faults = _read(table, str)
    for keys, fault in faults:
        findings.fault(_line_of(keys, text), f"`{'.'.join(keys)}` {fault}")
    findings.settle()
    return values


def _line_of(keys: Keys, text: str) -> int | None:
    """The TOML parser keeps no places, so this follows the keys through the text."""
    text, at = re.sub(r"(?m)^[ \t]*#.*", "", text), None
    for key in keys:
        spelt = "[-_ ]?".join(map(re.escape, _folded(key)))
        place = re.compile(rf"""(?:^|[\[.{{,])[ \t]*["']?({spelt})["']?[ \t]*(?=[=.\]])""", re.I | re.M)
        if found := place.search(text, at or 0):
            at = found.start(1) + 1
    return None if at is None else text.count("\n", 0, at) + 1


def _read(given: dict[str, Any], spelt: Callable[[str], str]) -> tuple[dict[str, Any], list[Fault]]:
    faults: list[Fault] = []
    values = _table(given, Settings, (), faults, spelt)
    try:
        if values:
            Settings.model_validate(values)
    except ValidationError as error:
        faults += _explained(error)
    return values, faults


def _table(given: Any, model: type[BaseModel], path: Keys, faults: list[Fault], spelt: Callable[[str], str]) -> Any:
    """With each key as the model spells it, so that `Max-Fixes` is `max_fixes`."""
    if not (isinstance(given, dict) and issubclass(model, BaseModel)):
        return given
    names = {_folded(name): name for name in model.model_fields}
    values: dict[str, Any] = {}
    for key, value in given.items():
        name, here = names.get(_folded(key)), (*path, key)
        if name is None:
            faults.append((here, _unknown(key, value, model, spelt)))
        elif name in values:
            faults.append((here, f"is given twice, in two spellings. Keep `{name}`."))
        elif get_origin(kind := model.model_fields[name].annotation) is dict and isinstance(value, dict):
            inner = get_args(kind)[1]
            values[name] = {each: _table(row, inner, (*here, each), faults, spelt) for each, row in value.items()}
        elif name == "wait" or name.endswith("_timeout"):
            values[name] = _seconds(value, here, faults)
        else:
            values[name] = _value(value, kind)
    return values


def _unknown(key: str, value: Any, model: type[BaseModel], spelt: Callable[[str], str]) -> str:
    settings = set(map(_folded, Settings.model_fields))
    if model is not Settings and _folded(key) in settings:
        return "belongs to no table. Move it above the first [table]."
    if re.search("api_?key|secret|password", key, re.IGNORECASE):
        return "is no setting. Keys come from the providers' own variables, such as ANTHROPIC_API_KEY."
    if near := suggestion(spelt(key.replace("-", "_")), map(spelt, model.model_fields)):
        return f"is no setting{near}"
    if isinstance(value, dict) and settings.intersection(map(_folded, value)):
        return "is no table. Its settings belong at the top of the file."
    return "is no setting. Remove it; `greenline run --help` names the usual ones."


def _value(value: Any, kind: Any) -> Any:
    """A value as people type it. What makes no sense is left for the model to refuse."""
    kinds = set(_kinds(kind))
    if get_origin(kind) is Literal:
        return "off" if value is False else value.strip().lower() if isinstance(value, str) else value
    if isinstance(value, bool) and bool not in kinds and str not in kinds:
        return str(value).lower()  # or it would count as 1
    if get_origin(kind) is tuple and not isinstance(value, list | tuple | dict):
        return [item.strip() for item in re.split(r",(?![^{]*\})", str(value)) if item.strip()]
    if not isinstance(value, str):
        return value
    if "\xa0" in value:
        from greenline.features.commands import plain_spaces

        value = plain_spaces(value)
    if not value.strip():
        return None  # `--check ""` sets aside the file's check
    amount = re.fullmatch(r"\$?(\d{1,3}(?:,\d{3}){1,4}|\d{1,15}(?:\.\d+)?) ?([km]?)", value.strip().lower())
    if amount and kinds & {int, float}:
        number = round(float(amount[1].replace(",", "")) * _MULTIPLES[amount[2]], 9)
        return int(number) if number.is_integer() else number
    return value if str in kinds else value.strip()


def _seconds(value: Any, keys: Keys, faults: list[Fault]) -> Any:
    """A length of time, such as 8h, 1h30m or a number of seconds."""
    part = r"(\d{1,9}(?:\.\d+)?) ?(d|h|m|s)(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)? ?"
    if isinstance(value, str) and re.fullmatch(f"(?:{part})+", text := value.strip().lower()):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
    if isinstance(seconds := _value(value, float), str) and not re.fullmatch(r"-?[\d.]+", seconds):
        faults.append((keys, f"must be a time such as 8h, 90m or 30s, not {shown(value)}."))
        return 1
    return seconds


def _kinds(kind: Any) -> Iterator[Any]:
    yield from [kind] if isinstance(kind, type) else (each for part in get_args(kind) for each in _kinds(part))


def _explained(error: ValidationError) -> Iterator[Fault]:
    for each in error.errors():
        keys = tuple(key for key in each["loc"] if isinstance(key, str))
        wanted = {
            "tuple_type": "must be a list",
            "dict_type": "must be a table",
            "model_type": "must be a table",
            "string_type": "must be text in quotes",
            "bool_parsing": "must be true or false",
        }.get(each["type"]) or each["msg"].replace("Input should", "must").partition(", unable")[0]
        if each["type"] == "missing":
            yield keys, "is missing."
        elif each["type"] == "value_error":
            yield keys, f"{each['ctx']['error']}."
        elif each["input"] is None:
            yield keys, "must not be empty."
        else:
            choices = re.findall(r"'(\w+)'", each["msg"]) if each["type"] == "literal_error" else ()
            wanted = wanted.replace("valid integer, got a number with a fractional part", "valid integer")
            wanted = wanted.replace("valid integer", "whole number").replace("valid ", "")
            yield keys, f"{wanted}, not {shown(each['input'])}{suggestion(str(each['input']), choices) or '.'}"


def _folded(key: str) -> str:
    return re.sub(r"[-_ ]", "", key).lower()
