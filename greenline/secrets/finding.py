"""Finds the secret values among variables, and in files of settings such as `.env` or `.npmrc`."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"(^|[\W_])(KEYS?|PAT|PASS|AUTH|CREDENTIALS?|DSN|COOKIE|SALT|JWT|BEARER)([\W_]|$)"
    r"|(APIKEY|ACCESSKEY|PRIVATEKEY|TOKENS?|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|PASSFILE|ASKPASS|WEBHOOKS?)([\W_]|\d*$)"
    r"|[\W_]PWD?$|^KUBECONFIG$|_HEADERS$|extraheader$|^GREENLINE_NOTIFY$",
    re.IGNORECASE,
)
_PASSWORD_NAME = re.compile(r"PASS|PWD?$|SECRET", re.IGNORECASE)
_ADDRESS_IS_THE_SECRET = re.compile(r"HOOK|DSN|NOTIFY|SECRET", re.IGNORECASE)
_ADDRESS = re.compile(r"[\w+.-]+://\S*")
_LOGIN_IN_ADDRESS = re.compile(r"(?<=://)(?:(?P<user>[^/\s:@]*):(?P<password>[^/\s]+)|(?P<token>[\w%.~-]{16,}))@")
_PARAMETER = re.compile(r"""(\b\w*(?:password|pwd|token|secret|api_?key|accountkey)=)([^;&\s"']+)""", re.IGNORECASE)

# A name and its value, as dotenv, INI, TOML, YAML, JSON and Groovy write them. The last group is the value.
_SETTING = re.compile(
    r"""
    (?:^|(?<=[\s{,])) (?<!<add[ ]) ["']? (?P<name>[\w./:@-]{1,200}?) (?P<quoted>["'])?
    (?: [ \t]* (?: = | :(?(quoted)|(?=[\s"'])) ) [ \t]* | [ ](?=["']) )
    (?: "(?P<double>[^"\n]*)" | '(?P<single>[^'\n]*)'
      | (?(quoted)(?!)) (?P<bare>[^\s"'{\[].*?) (?=[ \t]+\# | [ \t\r]*$) )
    """,
    re.MULTILINE | re.VERBOSE,
)
_XML_ELEMENT = re.compile(r"<(?P<name>password|passphrase|privateKey|master|value|\w*[tT]oken)>(?P<bare>[^<]*)</\w+>")
_XML_ATTRIBUTE = re.compile(r'key="(?P<name>[^"]*)"\s+value="(?P<double>[^"]*)"')
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z\d]{16})[\w+/=.-]{20,}")

_SHORTEST = 8  # anything shorter may stand in any text by chance
_ONE_WORD = re.compile(r"[A-Z]?[a-z]{,11}|[A-Z]{,11}|\d{,11}")
_STOCK_WORDS = (
    "postgres(?:ql)?|mysql|mariadb|mongo|redis|minio|guest|root|admin|user|app|db|my|not|so|super|top|a|change|me|this"
    "|pass(?:word|wd)?|secret|key|token|api|test(?:ing)?|dev(?:elopment)?|local|example|insecure|true|false|none"
)
_STOCK_VALUE = re.compile(rf"(?:(?:{_STOCK_WORDS})[-_]?){{,5}}(?:1|123|1234)?|\$\{{?\w+\}}?", re.IGNORECASE)


class Secret(NamedTuple):
    """A value that could also be an ordinary word is recognised only between `before` and `after`."""

    name: str
    value: str
    before: str = ""
    after: str = ""

    @property
    def text(self) -> str:
        return self.before + self.value + self.after

    @property
    def stands_alone(self) -> bool:
        return self.text == self.value


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def in_variables(variables: Mapping[str, str]) -> Iterator[Secret]:
    for name, value in variables.items():
        yield from _in_value(name, value)


def in_file(text: str) -> Iterator[Secret]:
    """Yield the secrets among a file's settings, and then the passwords in any other place."""
    named = set()
    for pattern in (_SETTING, _XML_ELEMENT, _XML_ATTRIBUTE):
        for found in pattern.finditer(text):
            name = "password" if pattern is _XML_ELEMENT else found["name"].rpartition(":")[2]
            start, end = found.span(found.lastgroup or 0)
            for secret in _in_value(name, text[start:end], before=text[found.start() : start]):
                named.add(secret.value)
                yield secret
    yield from (secret for secret in _inside("a password", text) if secret.value not in named)


def random_words(name: str, text: str) -> Iterator[Secret]:
    """Yield the lines and settings of a private file that look like keys, whatever they are called."""
    settings = ((found["name"], found[found.lastgroup or 0]) for found in _SETTING.finditer(text))
    named = {secret.text for secret in in_file(text) if secret.stands_alone}  # their lines keep the setting's name
    lines = (line.strip() for line in text.splitlines() if line.partition("=")[2].strip() not in named)
    for label, value in (*settings, *((name, line) for line in lines)):
        if len(value) < 4096 and _RANDOM.fullmatch(value) and not _is_path(value):
            yield Secret(label, value)


def without_logins(text: str) -> str:
    """Return a file of settings with its logins taken out, so that a tool still finds its registry there."""

    def emptied(found: re.Match[str]) -> str:
        if not is_secret_name(found["name"]) or found[found.lastgroup or 0] in ("true", "false"):
            return found[0]
        if found.lastgroup == "bare":
            return ""
        return found.string[found.start() : found.start(found.lastgroup or 0)] + found[0][-1]

    text = _XML_ELEMENT.sub("", _XML_ATTRIBUTE.sub(emptied, text))
    return without_passwords(_SETTING.sub(emptied, text))


def without_passwords(value: str) -> str:
    """Return a value without the logins in its addresses and parameters."""
    return _PARAMETER.sub(r"\1", _LOGIN_IN_ADDRESS.sub("", value))


def _in_value(name: str, value: str, before: str | None = None) -> Iterator[Secret]:
    value = value.strip()
    yield from _inside(name, value)
    if not is_secret_name(name) or _is_path(value):
        return
    if _ADDRESS.fullmatch(value):
        if _ADDRESS_IS_THE_SECRET.search(name) and not re.search(r"//(localhost|127\.0\.0\.1)\b", value):
            yield Secret(name, value)
            yield from (Secret(name, part) for part in re.split("[/?=&]", value)[3:] if _is_key(part))
    elif _is_distinct(value):
        yield Secret(name, value)
        yield from (Secret(name, word) for word in value.split() if _is_key(word))  # "Bearer KEY", or a key's lines
    elif _PASSWORD_NAME.search(name) and not _STOCK_VALUE.fullmatch(value):
        yield Secret(name, value, before=f"{name}=" if before is None else before)


def _inside(name: str, text: str) -> Iterator[Secret]:
    """Yield the passwords that stand inside addresses and connection strings."""
    for login in _LOGIN_IN_ADDRESS.finditer(text):
        if login["token"]:
            yield from _password(name, login["token"], "//", "@")
        elif login["password"] != login["user"]:
            yield from _password(name, login["password"], f"{login['user']}:", "@")
    for parameter in _PARAMETER.finditer(text):
        yield from _password(name, parameter[2], parameter[1], "")


def _password(name: str, value: str, before: str, after: str) -> Iterator[Secret]:
    if _is_distinct(value):
        yield Secret(name, value)
        if _is_distinct(decoded := unquote(value)):
            yield Secret(name, decoded)
    elif not _STOCK_VALUE.fullmatch(value):
        yield Secret(name, value, before, after)


def _is_distinct(value: str) -> bool:
    """True for a value that ordinary text would not hold by chance."""
    return len(value) >= _SHORTEST and not _ONE_WORD.fullmatch(value) and not _STOCK_VALUE.fullmatch(value)


def _is_key(word: str) -> bool:
    return len(word) >= 12 and any(character.isdigit() for character in word)


def _is_path(value: str) -> bool:
    """A key in base64 may begin with a slash too."""
    return value.startswith(("/", "~/", "./")) and (value.islower() or "." in value or os.path.lexists(value))
