"""Whether the models that the settings name can be called."""

import asyncio
from collections.abc import AsyncIterator
from urllib.parse import urlsplit
from urllib.request import getproxies

from greenline.cli.starting.diagnosis import Diagnosis
from greenline.cli.text import count, dollars
from greenline.errors import Refusal
from greenline.models.live import try_form, try_live
from greenline.models.model import ModelError
from greenline.models.prices import worst_cost
from greenline.models.providers import PROVIDERS, Choice, choose, key_variable, require_key
from greenline.models.usage import Usage
from greenline.settings import RoleSettings, Settings

_CONNECT_SECONDS = 5


async def check_models(settings: Settings, live: bool) -> AsyncIterator[Diagnosis]:
    """Only `live` calls a model. Without it, no hosted provider is contacted."""
    named: list[tuple[str, str | None]] = [("", None)] if settings.model or not settings.outside_agent else []
    for role, own in settings.roles.items():
        named += [(role, model) for model in (own.model, own.fallback, own.stronger) if model]
    tried: set[Choice] = set()
    for role, model in named:
        try:
            if (choice := choose(settings, role, model)) not in tried:
                tried.add(choice)
                async for finding in _check(choice, settings, live):
                    yield finding
        except Refusal as refusal:
            # The program has a login of its own, and a cluster's nodes may have keys of their own.
            yield Diagnosis("warn" if settings.outside_agent or settings.address else "fail", str(refusal))


async def _check(choice: Choice, settings: Settings, live: bool) -> AsyncIterator[Diagnosis]:
    require_key(choice)
    known, variable = PROVIDERS[choice.provider], key_variable(choice.provider)
    own_server = choice.base_url and (known.local or choice.base_url != known.base_url)
    if own_server and not live and not getproxies():
        await _require_listening(choice)
    yield Diagnosis("ok", f"{choice}, with {f'the key in {variable}' if variable else 'no key'}")
    if not known.local and worst_cost(choice, 1, 1, settings.prices) is None:
        yield Diagnosis(
            "warn",
            f"{choice} has no known price, so its cost is unknown and --budget is refused. "
            f'Check its name, or set input and output under [prices."{choice}"].',
        )
    if live:
        yield (finding := await _try(choice, settings))
        if finding.verdict != "fail":
            yield await _try_roles(choice, settings)


async def _require_listening(choice: Choice) -> None:
    url = urlsplit(choice.base_url or "")
    port = url.port or (443 if url.scheme == "https" else 80)
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(url.hostname, port), _CONNECT_SECONDS)
    except (OSError, UnicodeError):
        raise Refusal(
            f"{choice}: nothing answers at {url.hostname}:{port}. Start the server, or mend base_url."
        ) from None
    writer.close()


async def _try(choice: Choice, settings: Settings) -> Diagnosis:
    try:
        trial = await try_live(choice, settings.prices)
    except ModelError as error:
        cures = {
            "setup": "",
            "quota": " Add credit, or wait for the quota to renew.",
            "unreachable": " Check the network, the proxy variables and base_url.",
            "context": " Serve the model with a larger context.",
            "rejected": " Try another model.",
        }
        return Diagnosis("fail", f"{choice}: {str(error).rstrip('.')}.{cures.get(error.fault, ' Try again later.')}")
    spent = f"{count(trial.usage.tokens)} tokens, cost {dollars(trial.usage.cost_usd)}"
    if not trial.used_result:
        fault = "did not use the tool's result" if trial.called_tool else "did not call the tool"
        return Diagnosis(
            "fail", f"{choice} {fault} ({spent}). Use a stronger model, or --flow fast, which needs no tools."
        )
    worked = f"{choice} called a tool and used its result"
    if trial.cached_tokens:
        return Diagnosis("ok", f"{worked}, and read {count(trial.cached_tokens)} tokens from its cache ({spent})")
    if trial.cached_tokens is None:
        cure = "Its server does not report its cache; vLLM needs --enable-prompt-tokens-details for that."
    else:
        cure = "It read nothing from its cache, which can happen by chance. Try again before a long batch."
    return Diagnosis("warn", f"{worked} ({spent}). {cure}")


async def _try_roles(choice: Choice, settings: Settings) -> Diagnosis:
    """A server may take a plain tool, and refuse a role's real tools, schema or effort."""
    from greenline.actors.roles.forms import forms

    usage, taken = Usage(), []
    for role, form in forms(settings):
        own = settings.roles.get(role, RoleSettings())
        if not (own.model or settings.model) and settings.outside_agent:
            continue
        if choice in [choose(settings, role, model) for model in (None, own.fallback, own.stronger)]:
            try:
                usage += await try_form(choice, settings.prices, form.but(effort=own.effort or settings.effort))
            except ModelError as error:
                text = f"{choice} did not take the {role}'s request: {error}"
                return Diagnosis("fail" if error.fault in ("rejected", "setup") else "warn", text)
            taken.append(role)
    spent = f"{count(usage.tokens)} tokens, cost {dollars(usage.cost_usd)}"
    return Diagnosis("ok", f"{choice} takes the tools and schemas of {len(set(taken))} roles ({spent})")
