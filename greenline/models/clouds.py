"""Models on Amazon Bedrock, Google's Vertex AI and Azure, through the SDKs' own clients.

With no token, a client uses its cloud's usual login. An address that may not have this machine's keys gets neither.
"""

import os
from dataclasses import replace

from greenline.errors import Refusal
from greenline.models.adapter import Json
from greenline.models.model import Model
from greenline.models.providers import Choice, cloud_setting


def _token(choice: Choice, key: str | None) -> str | None:
    return "none" if choice.keyless else key


def bedrock(choice: Choice, key: str | None, timeout: float) -> Model:
    """Mantle serves the names `anthropic.NAME`, in some regions. Inference profiles are served by bedrock-runtime."""
    from anthropic import AsyncAnthropicBedrock, AsyncAnthropicBedrockMantle

    from greenline.models.claude import Claude

    token, region = _token(choice, key), cloud_setting(choice)
    own: Json = {"api_key": token, "aws_region": region}
    if not choice.name.startswith("anthropic."):
        if not token:  # only this client signs a request for bedrock-runtime
            return Claude(choice, key, timeout, lambda **usual: AsyncAnthropicBedrock(**usual | own))
        if not (choice.base_url or os.environ.get("ANTHROPIC_BEDROCK_MANTLE_BASE_URL")):
            own["base_url"] = f"https://bedrock-runtime.{region}.amazonaws.com/anthropic"
    return Claude(choice, key, timeout, lambda **usual: AsyncAnthropicBedrockMantle(**usual | own))


def vertex(choice: Choice, key: str | None, timeout: float) -> Model:
    project, token = cloud_setting(choice), _token(choice, key)
    region = os.environ.get("CLOUD_ML_REGION") or os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
    if choice.maker == "anthropic":
        from anthropic import AsyncAnthropicVertex

        from greenline.models.claude import Claude

        address = choice.base_url and f"{choice.base_url.removesuffix('/v1')}/v1"
        own: Json = {"access_token": token, "project_id": project, "region": region, "base_url": address}
        return Claude(choice, key, timeout, lambda **usual: AsyncAnthropicVertex(**usual | own))

    from google.oauth2.credentials import Credentials

    from greenline.models.gemini import Gemini

    credentials = Credentials(token) if token else None  # type: ignore[no-untyped-call]
    return Gemini(choice, key, timeout, {"project": project, "location": region, "credentials": credentials})


def foundry(choice: Choice, key: str | None, timeout: float) -> Model:
    from anthropic import AsyncAnthropicFoundry

    from greenline.models.claude import Claude

    address = choice.base_url or os.environ.get("ANTHROPIC_FOUNDRY_BASE_URL")
    address = address or f"https://{cloud_setting(choice)}.services.ai.azure.com/anthropic"
    own: Json = {"api_key": key or "none", "base_url": address.removesuffix("/v1")}
    return Claude(choice, key, timeout, lambda **usual: AsyncAnthropicFoundry(**usual | own))


def azure(choice: Choice, key: str | None, timeout: float) -> Model:
    """Azure's `/openai/v1` address takes OpenAI's plain client, and needs no API version."""
    from greenline.models.openai_responses import openai_model

    if not (address := choice.base_url or cloud_setting(choice).rstrip("/")).startswith("http"):
        raise Refusal(f"AZURE_OPENAI_ENDPOINT is {address!r}. Write it as https://NAME.openai.azure.com.")
    address = address if address.endswith("/v1") else f"{address}/openai/v1"
    return openai_model(replace(choice, base_url=address, api=choice.api or "responses"), key, timeout)
