"""The price list that is bundled with genai-prices. Nothing here fetches a newer one."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from senate.models.prices.tariff import FREE, Listing, Rates, Tariff

# Where its name for a provider is not litellm's.
_IDS = {
    "bedrock": "aws",
    "cohere_chat": "cohere",
    "fireworks_ai": "fireworks",
    "gemini": "google",
    "together_ai": "together",
    "vertex_ai": "google",
    "xai": "x-ai",
}
_PROVIDERS = {provider.id: provider for provider in providers}


def look_up(family: str, model: str) -> Listing | None:
    provider = _PROVIDERS.get(_IDS.get(family, family))
    if provider is None:
        return None
    # The list would give a free variant the price of the model that it is a variant of.
    if family == "openrouter" and model.endswith(":free"):
        return FREE
    entry = provider.find_model(model, all_providers=providers)
    if entry is None or _tariff(entry, "default", datetime.now(UTC)) is None:
        return None
    context = entry.context_window
    # The list rounds 2**20 down to a million, and a reservation must not fall short.
    return Listing(partial(_tariff, entry), 1 << 20 if context == 1_000_000 else context)


def _tariff(entry: ModelInfo, tier: str, when: datetime) -> Tariff | None:
    prices = entry.get_prices(when)
    if tier != "default":
        standard, prices = prices, entry.get_prices(when, {"service_tier": tier})
        if prices == standard:
            return None
    if prices.input_mtok is None or prices.output_mtok is None:
        return None
    listed = _in_order_of_rates(prices)
    starts = {0, *(t.start for p in listed if isinstance(p, TieredPrices) for t in p.tiers)}
    steps = [(start, Rates(*(_per_token(p, start) for p in listed))) for start in sorted(starts)]
    fee = prices.requests_kcount
    return Tariff(steps, float(fee) / 1000 if isinstance(fee, Decimal) else 0)


def _in_order_of_rates(prices: ModelPrice) -> list[Decimal | TieredPrices | None]:
    input_, output = prices.input_mtok, prices.output_mtok
    read, write = prices.cache_read_mtok, prices.cache_write_mtok
    reasoning = prices.output_reasoning_mtok
    return [
        input_,
        output,
        input_ if read is None else read,
        input_ if write is None else write,
        output if reasoning is None else reasoning,
    ]


def _per_token(price: Decimal | TieredPrices | None, above: int) -> float:
    if isinstance(price, TieredPrices):
        price = [price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1]
    return float(price or 0) / 1e6
