"""Usage on OpenAI's wires, in the dialects of all the servers that speak them."""

from typing import Any

import msgspec

from senate.models.seam import Tokens

_DOLLARS_PER_TICK = 1e-10


class _Details(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_tokens: int | None = None
    reasoning_tokens: int | None = None


_NO_DETAILS = _Details()


class Usage(msgspec.Struct, gc=False):
    # Chat completions.
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    # Responses.
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    total_tokens: int | None = None
    # Together, Mistral and DeepSeek each have a name of their own for cached tokens.
    cached_tokens: int | None = None
    num_cached_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    # Gateways in front of Claude pass its names on.
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    # OpenRouter, Perplexity and xAI say what the call cost.
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None
    cost_in_usd_ticks: Any = None

    def tokens(self) -> Tokens | None:
        input_ = self.prompt_tokens or self.input_tokens or 0
        output = self.completion_tokens or self.output_tokens or 0
        if not (input_ or output):
            return None
        cache = self.prompt_tokens_details or self.input_tokens_details or _NO_DETAILS
        read = (
            cache.cached_tokens
            or self.cached_tokens
            or self.num_cached_tokens
            or self.prompt_cache_hit_tokens
            or self.cache_read_input_tokens
            or 0
        )
        written = (
            cache.cache_write_tokens
            or cache.cache_creation_tokens
            or self.cache_creation_input_tokens
            or 0
        )
        details = self.completion_tokens_details or self.output_tokens_details or _NO_DETAILS
        reasoning = details.reasoning_tokens or self.reasoning_tokens or 0
        # Tokens that only the total shows are billed all the same. Some gateways leave the cache
        # out of the input, and xAI and Gemini leave reasoning out of the output.
        unlisted = max((self.total_tokens or 0) - input_ - output, 0)
        if unlisted != reasoning and unlisted in (read + written, written):
            input_ += unlisted
        else:
            output += unlisted
        return Tokens(input_, output, read, written, reasoning)

    def dollars(self) -> float | None:
        if (ticks := _amount(self.cost_in_usd_ticks)) is not None:
            return ticks * _DOLLARS_PER_TICK
        cost = _amount(_field(self.cost, "total_cost") or self.cost)
        if cost is None or self.is_byok is not True:
            return cost
        # With the operator's own key at OpenRouter, its cost is only a fee beside the upstream's.
        upstream = _amount(_field(self.cost_details, "upstream_inference_cost"))
        return None if upstream is None else cost + upstream


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _amount(value: Any) -> float | None:
    is_amount = type(value) in (int, float) and 0 <= value < 1e16
    return float(value) if is_amount else None
