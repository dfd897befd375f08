"""The table of providers, and the choice of a model for a role."""

import os
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import cast

from greenline.errors import Refusal, suggestion
from greenline.models.model import Model
from greenline.settings import RoleSettings, Settings


@dataclass(frozen=True)
class Provider:
    adapter: str  # MODULE:CALLABLE, called with a Choice, the API key and a time limit
    keys: tuple[str, ...] = ()
    default_model: str | None = None
    base_url: str | None = None
    priced_as: str | None = None  # its id in genai-prices


_OPENAI = "greenline.models.openai_chat:OpenAIChat"

# With no model named, the first provider whose key is set is taken.
PROVIDERS = {
    "gemini": Provider(
        "greenline.models.gemini:Gemini", ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "gemini-3.8-flash", priced_as="google"
    ),
    "anthropic": Provider(
        "greenline.models.claude:Claude", ("ANTHROPIC_API_KEY",), "claude-sonnet-5-5", priced_as="anthropic"
    ),
    "openai": Provider(_OPENAI, ("OPENAI_API_KEY",), "gpt-5.6-sol", priced_as="openai"),
    "mistral": Provider(_OPENAI, ("MISTRAL_API_KEY",), "mistral-medium-latest", "https://api.mistral.ai/v1", "mistral"),
    "deepseek": Provider(_OPENAI, ("DEEPSEEK_API_KEY",), "deepseek-v4-pro", "https://api.deepseek.com/v1", "deepseek"),
    "ollama": Provider(_OPENAI, base_url="http://127.0.0.1:11434/v1"),
    "vllm": Provider(_OPENAI, base_url="http://127.0.0.1:8000/v1"),
    "llama.cpp": Provider(_OPENAI, default_model="default", base_url="http://127.0.0.1:8080/v1"),
}


@dataclass(frozen=True)
class Choice:
    provider: str
    name: str
    base_url: str | None = None

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"


def api_key(provider: str) -> str | None:
    return next((os.environ[key] for key in PROVIDERS[provider].keys if os.environ.get(key)), None)


def default_model() -> str | None:
    """The model of the first provider whose key is set."""
    return next((f"{name}:{p.default_model}" for name, p in PROVIDERS.items() if api_key(name)), None)


def choose(settings: Settings, role: str, override: str | None = None) -> Choice:
    """The model for `role`: the override, then the role's own, then the batch's."""
    own = settings.roles.get(role, RoleSettings())
    named = override or own.model or settings.model or default_model()
    if named is None:
        keys = ", ".join(provider.keys[0] for provider in PROVIDERS.values() if provider.keys)
        raise Refusal(f"no model is set. Export one of {keys}, or pass --model or --agent-cmd.")
    provider, _, name = named.partition(":")
    if provider not in PROVIDERS:
        raise Refusal(f"the model {named} has no known provider{suggestion(provider, PROVIDERS)}.")
    known = PROVIDERS[provider]
    return Choice(provider, name or known.default_model or "", own.base_url or settings.base_url or known.base_url)


def require_key(choice: Choice) -> None:
    """Refuses a hosted model whose key is not set."""
    known = PROVIDERS[choice.provider]
    if known.keys and choice.base_url == known.base_url and not api_key(choice.provider):
        raise Refusal(f"{choice} needs an API key. Export {known.keys[0]}.")


@cache
def connect(choice: Choice, timeout: float) -> Model:
    """Imports the provider's SDK, which takes a second or more."""
    module, _, name = PROVIDERS[choice.provider].adapter.partition(":")
    return cast(Model, getattr(import_module(module), name)(choice, api_key(choice.provider), timeout))
