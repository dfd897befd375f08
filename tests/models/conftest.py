import asyncio

import pytest

from greenline.models.providers import Choice, connect


@pytest.fixture
def complete():
    """One call through a provider's real SDK. Replies pass through JSON, as they do through the journal."""

    def complete(stand_in, model, request, began=lambda: None, timeout=60):
        async def tell():
            began()

        provider, _, name = model.partition(":")
        name, _, api = name.partition(" ")
        adapter = connect(Choice(provider, name, stand_in.base_url(provider), api=api or None), timeout)
        completion = asyncio.run(adapter.complete(request, tell))
        return type(completion).model_validate_json(completion.model_dump_json())

    return complete
