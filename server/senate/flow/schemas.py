"""JSON and JSON Schemas, as they come from callers and models."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jsonschema_rs
import msgspec

from senate.errors import shorten

MAX_SCHEMA_CHARS = 64 << 10


def parse_json(text: str) -> Any:
    """Keeps integers of any size. Raises `ValueError`."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from None


def parse_json_or_none(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return None


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def schema_fault(schema: str) -> str | None:
    if len(schema) > MAX_SCHEMA_CHARS:
        return f"a schema may have {MAX_SCHEMA_CHARS:,} characters, and this has {len(schema):,}"
    try:
        _validator(schema)
    except jsonschema_rs.ValidationError as error:
        return f"not a usable JSON Schema: {shorten(error.message, 300)}"
    except ValueError as error:
        return str(error)
    return None


def violation(schema: str, text: str) -> str | None:
    """How a JSON text breaks a schema, in words for the model that wrote it."""
    try:
        errors = list(itertools.islice(errors_in(schema, parse_json(text)), 5))
    except ValueError as error:
        return str(error)
    problems = [
        f"at /{'/'.join(map(str, error.instance_path))}: {shorten(error.message, 300)}"
        for error in errors
    ]
    return "; ".join(problems) or None


def errors_in(schema: str, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
    return _validator(schema).iter_errors(value)


def is_cheap(schema: str, text: str) -> bool:
    """References and regular expressions can make a small check take any time."""
    costly = ("$ref", "Ref", "pattern", "uniqueItems", "unevaluated", "\\u00")
    return len(schema) * len(text) < 1 << 26 and not any(word in schema for word in costly)


@functools.lru_cache(maxsize=256)
def _validator(schema: str) -> jsonschema_rs.Validator:
    parsed = parse_json(schema)
    if not isinstance(parsed, dict):
        raise ValueError('a schema is a JSON object, such as {"type": "object"}')
    return jsonschema_rs.validator_for(parsed, offline=True)
