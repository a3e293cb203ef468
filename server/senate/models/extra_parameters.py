"""Checks `Agent.extra_json`, so that a caller can add sampling parameters and nothing else."""

from collections.abc import Set
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from senate.errors import quote, suggest

MAX_CHARS = 4096

_Share = Annotated[float, Meta(ge=0, le=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Stop = Annotated[str, Meta(min_length=1)]

# The operator's own parameters are not here, and may have any value.
TYPES: dict[str, Any] = {
    "top_p": _Share,
    "min_p": _Share,
    "top_k": Annotated[int, Meta(ge=0, lt=1 << 31)],
    "seed": Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)],
    "stop": _Stop | Annotated[list[_Stop], Meta(min_length=1)],
    "frequency_penalty": _Penalty,
    "presence_penalty": _Penalty,
    "repetition_penalty": Annotated[float, Meta(gt=0)],
}

# Senate sets these itself, or they would let a call pass what was reserved for it.
RESERVED = frozenset(
    {"model", "messages", "input", "instructions", "system", "tools", "response_format"}
    | {"stream", "stream_options", "store", "temperature", "service_tier", "reasoning_effort"}
    | {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"}
    | {"n", "best_of", "candidateCount", "candidate_count"}
)


def extra_json_fault(text: str, allowed: Set[str], model: str) -> str | None:
    if len(text) > MAX_CHARS:
        return f"may have {MAX_CHARS:,} characters, and has {len(text):,}"
    try:
        parameters = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        return f'must be a JSON object, such as {{"top_p": 0.9}}: {error}'
    for name, value in parameters.items():
        if name in RESERVED:
            return f"Senate decides {quote(name)}; use the agent's own fields"
        if name not in allowed:
            return (
                f"{quote(model)} does not take {quote(name)}; add it to its provider's "
                f"extra_parameters in the server's config, or {suggest(name, allowed)}"
            )
        try:
            msgspec.convert(value, TYPES.get(name, Any))
        except msgspec.ValidationError as error:
            return f"{name}: {error}"
    return None
