"""The table of providers, and the choice of a model for a role."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name
from urllib.parse import urlsplit

from greenline.errors import Refusal, suggestion
from greenline.models.model import Model
from greenline.settings import RoleSettings, Settings


@dataclass(frozen=True)
class Choice:
    provider: str
    name: str
    base_url: str | None = None
    keyless: bool = False  # the address came from someone who may not use this machine's keys
    api: str | None = None  # the setting openai_api

    @property
    def maker(self) -> str:
        """The provider whose rules and quirks apply. It differs for a model that a cloud sells."""
        if self.provider == "vertex":
            return "anthropic" if "claude" in self.name else "gemini"
        return {"bedrock": "anthropic", "foundry": "anthropic", "azure": "openai"}.get(self.provider, self.provider)

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"


Connect = Callable[[Choice, str | None, float], Model]
"""Makes a model from a choice, the API key and the seconds that a call may take."""


@dataclass(frozen=True)
class Provider:
    adapter: Connect | str = "greenline.models.openai_chat:OpenAIChat"  # a name is imported on first use
    keys: tuple[str, ...] = ()  # variables that hold the API key; the first that is set is used
    default_model: str | None = None
    base_url: str | None = None  # None leaves it to the SDK
    priced_as: str | None = None  # its id in genai-prices
    local: bool = False  # a server of one's own, whose key is optional
    cloud_login: str = ""  # the login that its SDK uses when there is no key
    naming: str = ""  # advice that follows "Check the model's name."
    variables: tuple[str, ...] = ()  # the others that its SDK reads, which must go wherever the key goes


def _hosted(key: str, default_model: str | None, base_url: str, priced_as: str) -> Provider:
    return Provider(keys=(key,), default_model=default_model, base_url=base_url, priced_as=priced_as)


def _local(key: str, port: int, default_model: str | None = None) -> Provider:
    return Provider(keys=(key,), default_model=default_model, base_url=f"http://127.0.0.1:{port}/v1", local=True)


# With no model named, the first hosted provider whose key is set is taken.
PROVIDERS = {
    "gemini": Provider(
        "greenline.models.gemini:Gemini",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "gemini-3.8-flash",
        priced_as="google",
        variables=("GOOGLE_GEMINI_BASE_URL",),
    ),
    "anthropic": Provider(
        "greenline.models.claude:Claude",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "claude-sonnet-5-5",
        priced_as="anthropic",
        variables=("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_WORKSPACE_ID"),
    ),
    "openai": Provider(
        "greenline.models.openai_responses:openai_model",
        ("OPENAI_API_KEY",),
        "gpt-6.2-sol",
        priced_as="openai",
        variables=("OPENAI_BASE_URL", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
    ),
    "mistral": _hosted("MISTRAL_API_KEY", "mistral-medium-latest", "https://api.mistral.ai/v1", "mistral"),
    "deepseek": _hosted("DEEPSEEK_API_KEY", "deepseek-v4-pro", "https://api.deepseek.com/v1", "deepseek"),
    "groq": _hosted("GROQ_API_KEY", None, "https://api.groq.com/openai/v1", "groq"),
    "openrouter": _hosted("OPENROUTER_API_KEY", None, "https://openrouter.ai/api/v1", "openrouter"),
    "ollama": _local("OLLAMA_API_KEY", 11434),
    "vllm": _local("VLLM_API_KEY", 8000),
    "llama.cpp": _local("LLAMA_API_KEY", 8080, "default"),  # it serves one model, under any name
    "bedrock": Provider(
        "greenline.models.clouds:bedrock",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        priced_as="aws",
        cloud_login="your AWS login",
        naming=" Most regions need an inference profile, such as global.anthropic.claude-sonnet-5-5.",
        variables=("AWS_REGION", "AWS_DEFAULT_REGION", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
    ),
    "vertex": Provider(
        "greenline.models.clouds:vertex",
        ("CLOUDSDK_AUTH_ACCESS_TOKEN",),
        priced_as="google",
        cloud_login="Google's default login (gcloud auth application-default login)",
        variables=(
            *("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
            *("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"),
        ),
    ),
    "azure": Provider(
        "greenline.models.clouds:azure",
        ("AZURE_OPENAI_API_KEY",),
        priced_as="azure",
        variables=("AZURE_OPENAI_ENDPOINT",),
    ),
    "foundry": Provider(
        "greenline.models.clouds:foundry",
        ("ANTHROPIC_FOUNDRY_API_KEY",),
        priced_as="anthropic",
        variables=("ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL"),
    ),
}

# What each cloud must be told, and the variables that can say it.
_CLOUD_SETTINGS = {
    "bedrock": ("region", "AWS_REGION", "AWS_DEFAULT_REGION"),
    "vertex": ("project", "GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
    "azure": ("endpoint", "AZURE_OPENAI_ENDPOINT"),
    "foundry": ("resource", "ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL"),
}

_OPENAI_CHAT_DEFAULT = "gpt-5.6-sol"  # GPT-6 takes tools only through the Responses API
_SHARED_KEY = "GOOGLE_API_KEY"  # Maps and Google's other services use this name too

_MAKERS = {"claude": "anthropic", "gemini": "gemini", "google": "gemini", "gpt": "openai"}


def register_provider(name: str, provider: Provider) -> None:
    """Makes `--model NAME:...` work. For plugins."""
    if not re.fullmatch(r"[a-z][a-z0-9._-]*", name):
        raise Refusal(f"the provider name {name!r} must be in lower case, with no colon or space.")
    PROVIDERS[name] = provider


def key_variable(provider: str) -> str | None:
    """The variable from which the provider's key comes."""
    return next((name for name in PROVIDERS[provider].keys if os.environ.get(name, "").strip()), None)


def api_key(provider: str) -> str | None:
    name = key_variable(provider)
    return os.environ[name].strip() if name else None


def provider_variables() -> set[str]:
    """Every provider's keys, and the variables that say where and how they are used."""
    return {name for known in PROVIDERS.values() for name in (*known.keys, *known.variables)}


def cloud_setting(choice: Choice) -> str:
    what, *names = _CLOUD_SETTINGS[choice.provider]
    if not (value := next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")):
        raise Refusal(f"{choice} needs its {what}. Export {names[0]}.")
    return value


def default_model(settings: Settings) -> str | None:
    """The model that is used when the user names none. None if no provider's key is set."""
    provider = _default_provider()
    return provider and str(choose(settings.but(model=provider), role=""))


def _default_provider() -> str | None:
    """The first hosted provider whose key is set. A key that may be meant for another service counts last."""
    hosted = {name: known.keys for name, known in PROVIDERS.items() if known.default_model and not known.local}
    found = [(name, key) for name, keys in hosted.items() for key in keys if os.environ.get(key, "").strip()]
    return min(found, key=lambda pair: pair[1] == _SHARED_KEY)[0] if found else None


def speaks_responses(choice: Choice) -> bool:
    """True at OpenAI's own address. Any other gets chat completions, unless the user has said which API to use."""
    if choice.api:
        return choice.api == "responses"
    address = choice.base_url or os.environ.get("OPENAI_BASE_URL")
    return not address or (urlsplit(address).hostname or "").endswith("api.openai.com")


def choose(settings: Settings, role: str, override: str | None = None) -> Choice:
    """The model for `role`: the override, then the role's own, then the batch's."""
    own = settings.roles.get(role, RoleSettings())
    usual = own.model or settings.model or _default_provider()
    if not (named := override or usual):
        raise Refusal(
            "no model is set. Export GEMINI_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY, "
            "or pass --model PROVIDER:NAME, --agent or --agent-cmd."
        )
    provider, name = _split(named)
    # An address belongs to the provider that it was set for: another's requests and key must not go there.
    addresses = ((own.base_url, usual), (settings.base_url, settings.model or usual))
    given = next((url for url, owner in addresses if url and _split(owner or named)[0] == provider), None)
    api = settings.openai_api if provider in ("openai", "azure") else None
    if given:
        choice = Choice(provider, name, _address(given, provider), not settings.share_keys, api)
    else:
        choice = Choice(provider, name, PROVIDERS[provider].base_url, api=api)
    return choice if name else replace(choice, name=_default_name(choice))


def _default_name(choice: Choice) -> str:
    if choice.provider == "openai" and not speaks_responses(choice):
        return _OPENAI_CHAT_DEFAULT
    if name := PROVIDERS[choice.provider].default_model:
        return name
    raise Refusal(f"{choice.provider} has no default model. Write {choice.provider}:NAME.")


def _split(named: str) -> tuple[str, str]:
    """The provider, and the model's name, which may be empty."""
    written, _, name = (part.strip() for part in named.partition(":"))
    if (provider := written.lower()) not in PROVIDERS:
        word = re.split("[-/]", provider)[0]
        maker = word if word in PROVIDERS else _MAKERS.get(word)
        meant = name or written.partition("/")[2] or (written if word != provider else "")
        hint = f" (did you mean {f'{maker}:{meant}'.rstrip(':')}?)" if maker else suggestion(provider, PROVIDERS)
        raise Refusal(
            f"the model {named} has no known provider{hint}. Write PROVIDER:NAME, with one of {', '.join(PROVIDERS)}."
        )
    return provider, name


def _address(url: str, provider: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        usable = False
    if not usable:
        raise Refusal(f"the base URL {url!r} is not an address. Write it as http://HOST:PORT/PATH, or with https.")
    return f"{url}/v1" if PROVIDERS[provider].local and not parts.path else url


def require_key(choice: Choice) -> None:
    """Refuses a hosted model whose key is not set, and a key that no header can carry."""
    known, key = PROVIDERS[choice.provider], api_key(choice.provider)
    if key and not (key.isascii() and key.isprintable()):
        raise Refusal(f"{key_variable(choice.provider)} holds a character that no API key has. Copy the key again.")
    if choice.provider in _CLOUD_SETTINGS and (known.cloud_login or not choice.base_url):
        cloud_setting(choice)
    if not key and choice.provider == "bedrock" and not find_spec("botocore"):
        raise Refusal(f"{choice} needs {known.keys[0]}, or boto3 in Greenline's environment for an AWS login.")
    if not key and known.keys and not (known.local or known.cloud_login) and choice.base_url == known.base_url:
        raise Refusal(f"{choice} needs an API key. Export {' or '.join(known.keys)}.")


def connect(choice: Choice, timeout: float) -> Model:
    """Imports the provider's SDK, which takes a second or more."""
    key = None if choice.keyless else api_key(choice.provider)
    return _connect(PROVIDERS[choice.provider].adapter, choice, key, timeout)


@cache
def _connect(adapter: Connect | str, choice: Choice, key: str | None, timeout: float) -> Model:
    make: Connect = resolve_name(adapter) if isinstance(adapter, str) else adapter
    return make(choice, key, timeout)
