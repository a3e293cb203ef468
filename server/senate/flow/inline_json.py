"""Turns a schema, or other JSON, that a file has written inline into JSON text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from senate.errors import shorten
from senate.flow.enums import subschemas

_LEADING_ZERO = re.compile(r"[+-]?0\d")


@dataclass(frozen=True, slots=True)
class Unquoted:
    """A number, bool, date or null from YAML, whose author may have meant it as text."""

    value: Any
    spelling: str

    def __str__(self) -> str:
        return self.spelling


def value_of(value: Any) -> Any:
    return value.value if isinstance(value, Unquoted) else value


def inline_json(document: Any) -> str:
    """Raises `ValueError` where the JSON would not say what the author wrote."""
    try:
        text = json.dumps(document, ensure_ascii=False, allow_nan=False, default=_json_value)
    except TypeError:
        raise ValueError("holds a value that JSON lacks; put it in quotes") from None
    for path, schema in subschemas(document):
        if "\b" in str(schema.get("pattern")):
            raise ValueError(f"{path}pattern: in double quotes \\b is a backspace; write \\\\b")
        for keyword, value in _listed_values(schema):
            if _was_meant_as_text(value, schema.get("type"), keyword):
                raise ValueError(
                    f"{path}{keyword}: {shorten(str(value), 40)} is read as "
                    f"{inline_json(value_of(value))}, which is not text; put it in quotes, or "
                    "set `type` to what it is"
                )
    return text


def _json_value(value: Any) -> Any:
    if not isinstance(value, Unquoted):
        raise ValueError(f"JSON has nothing like {shorten(str(value), 40)}; put it in quotes")
    if not value.spelling:
        raise ValueError(
            "a key or an item has no value; put text that holds `,` or `#` in quotes, or write null"
        )
    if isinstance(value.value, int | float) and _LEADING_ZERO.match(value.spelling):
        raise ValueError(
            f"{shorten(value.spelling, 40)} is read as {value.value}; put it in quotes, or drop "
            "the zeros in front"
        )
    return value.value


def _listed_values(schema: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for keyword in ("const", "default"):
        if keyword in schema:
            yield keyword, schema[keyword]
    for keyword in ("enum", "examples"):
        if isinstance(values := schema.get(keyword), list):
            yield from ((keyword, value) for value in values)


def _was_meant_as_text(written: Any, type: Any, keyword: str) -> bool:
    value = value_of(written)
    if isinstance(value, str | list | dict):
        return False
    is_respelled = isinstance(written, Unquoted) and json.dumps(value) != written.spelling
    if type is None:
        return is_respelled
    types = type if isinstance(type, list) else [type]
    if value is None:
        # Many schemas list null beside a type that rules it out, and work all the same.
        return str(written) in ("Null", "NULL") and "null" not in types
    own_types = ["boolean"] if isinstance(value, bool) else ["number", "integer"]
    wants_text = "string" in types and not any(each in types for each in own_types)
    return wants_text and (is_respelled or keyword in ("enum", "const"))
