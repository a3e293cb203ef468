"""litellm's price list, for the providers and models that genai-prices lacks."""

import re
from collections.abc import Mapping
from typing import Any

from senate.models.litellm_setup import litellm
from senate.models.prices.tariff import Listing, Rates, Tariff

_LONG_CONTEXT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


def families() -> set[str]:
    return {entry.get("litellm_provider", "") for entry in litellm.model_cost.values()} - {""}


def has_model(family: str, model: str) -> bool:
    return _entry(family, model) is not None


def look_up(family: str, model: str) -> Listing | None:
    entry = _entry(family, model)
    if entry is None or (tariff := _tariff(entry)) is None:
        return None
    context = entry.get("max_input_tokens")
    return Listing(lambda tier, _: tariff if tier == "default" else None, context)


def _entry(family: str, model: str) -> Mapping[str, Any] | None:
    entries: Mapping[str, Mapping[str, Any]] = litellm.model_cost
    if entry := entries.get(f"{family}/{model}"):
        return entry
    entry = entries.get(model, {})
    # Families have branches, such as bedrock_converse and vertex_ai-language-models.
    branches = rf"{re.escape(family)}(_converse|_chat|-.*)?"
    return entry if re.fullmatch(branches, entry.get("litellm_provider", "")) else None


def _tariff(entry: Mapping[str, Any]) -> Tariff | None:
    if entry.get("tiered_pricing"):
        listed = [(int(step.get("range", [0])[0]), step) for step in entry["tiered_pricing"]]
    else:
        listed = [(0, entry)]
        for found in filter(None, map(_LONG_CONTEXT.fullmatch, entry)):
            dearer = {k.removesuffix(found[1]): v for k, v in entry.items() if k.endswith(found[1])}
            listed.append((int(found[2]) * 1000, {**entry, **dearer}))
    steps = []
    for above, prices in listed:
        input_, output = prices.get("input_cost_per_token"), prices.get("output_cost_per_token")
        # The list has zeros for models that are billed some other way, or not yet priced.
        if input_ is None or output is None or output == 0:
            return None
        rates = Rates(
            input_,
            output,
            cache_read=prices.get("cache_read_input_token_cost") or input_,
            cache_write=prices.get("cache_creation_input_token_cost") or input_,
            reasoning=prices.get("output_cost_per_reasoning_token") or output,
        )
        steps.append((above, rates))
    return Tariff(sorted(steps))
