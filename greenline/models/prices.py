"""What calls cost, in dollars. Prices are the user's own, or those bundled with genai-prices; none is fetched."""

from collections.abc import Mapping
from decimal import Decimal

from greenline.models.providers import PROVIDERS, Choice
from greenline.models.usage import Usage
from greenline.settings import Price

_LONG_WRITE_FACTOR = 2  # only Claude has a longer cache lifetime, and it bills twice the input price for it


def cost(choice: Choice, usage: Usage, prices: Mapping[str, Price], long_write_tokens: int = 0) -> Decimal | None:
    """None if the price or the counts are unknown. Input of which the server reports no cached part is fresh."""
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    read = min(usage.cached_tokens or 0, usage.input_tokens)
    written = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
    long = min(long_write_tokens, written)
    if price := prices.get(str(choice)):
        charges = (
            (usage.input_tokens - read - written, price.input),
            (read, price.input if price.cache_read is None else price.cache_read),
            (written - long, price.input if price.cache_write is None else price.cache_write),
            (long, price.input * _LONG_WRITE_FACTOR),
            (usage.output_tokens, price.output),
        )
        return sum((tokens * Decimal(str(rate)) for tokens, rate in charges), Decimal()) / 1_000_000
    seller = PROVIDERS[choice.provider].priced_as if choice.provider in PROVIDERS else None
    if seller is None:
        return None
    import genai_prices  # half a second

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=long,
    )
    try:
        return genai_prices.calc_price(counts, choice.name, provider_id=seller).total_price
    except LookupError:
        return None


def saving(choice: Choice, usage: Usage, prices: Mapping[str, Price], long_write_tokens: int = 0) -> Decimal | None:
    """What the call would have cost with no cache, less what it did. Negative for a call that mostly writes."""
    paid = cost(choice, usage, prices, long_write_tokens)
    plain = cost(choice, usage.but(cached_tokens=0, cache_write_tokens=0), prices)
    return None if paid is None or plain is None or usage.cached_tokens is None else plain - paid


def worst_cost(
    choice: Choice, input_tokens: int, output_tokens: int, prices: Mapping[str, Price], long_cache: bool = False
) -> Decimal | None:
    """The most that a call of this size can cost, however the cache treats it. None if the price is unknown."""
    fresh = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    cases = (fresh, fresh.but(cached_tokens=input_tokens), fresh.but(cache_write_tokens=input_tokens))
    costs = [cost(choice, usage, prices, input_tokens if long_cache else 0) for usage in cases]
    return max((dollars for dollars in costs if dollars is not None), default=None)
