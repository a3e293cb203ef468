"""Mends a tool call's arguments where they break the schema but are plainly meant."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import msgspec
from jsonschema_rs import ValidationError, ValidationErrorKind

from senate.flow.schemas import errors_in, parse_json, to_json

# Each round opens one more level of JSON that was written inside a string.
MAX_ROUNDS = 6

# By the path to a value: the JSON text to put in its place.
_Patches: TypeAlias = dict[tuple[str | int, ...], str]

# A number with a fraction or an exponent stays as it is written, so that no digit is lost.
_DECODER = msgspec.json.Decoder(float_hook=msgspec.Raw)
_INTEGER = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0+)?")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+][0-9]{1,2})?")
# Python's spellings are among these.
_CONSTANTS = {
    "boolean": {"true": "true", "True": "true", "false": "false", "False": "false"},
    "null": {"null": "null", "None": "null"},
}
_OPENERS = {"object": "{", "array": "["}
# "a, b" may be one item or two, and "none" may be no item at all.
_ONE_ITEM = re.compile(r"(?!(?i:null|none|all|n/a)$)[\w@./:-]+")
_ENVELOPES = ("arguments", "parameters", "args", "input")
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}


def mended(schema: str, text: str) -> str | None:
    """Arguments that fit the schema and lose nothing of these, or None if there are none."""
    try:
        text = _object_in(schema, text)
        for _ in range(MAX_ROUNDS):
            if not (errors := list(errors_in(schema, parse_json(text)))):
                return text
            arguments = _DECODER.decode(text)
            if (patches := _patches(errors, arguments)) is None:
                return None
            for (*path, last), replacement in sorted(patches.items(), key=lambda p: -len(p[0])):
                _value_at(arguments, path)[last] = msgspec.Raw(replacement)
            text = to_json(arguments)
    except (ValueError, RecursionError):
        pass
    return None


def _object_in(schema: str, text: str) -> str:
    """Takes off what is around the object: quotes, a list, or `{"arguments": ...}`."""
    for _ in range(MAX_ROUNDS):
        match _DECODER.decode(text):
            case None:
                return "{}"
            case str(inner):
                text = inner.strip() or "{}"
            case [dict(inner)]:
                text = to_json(inner)
            case dict(outer) if len(outer) == 1 and (key := next(iter(outer))) in _ENVELOPES:
                if f'"{key}"' in schema:
                    return text
                text = to_json(outer[key])
            case dict():
                return text
            case _:
                break
    raise ValueError("not a JSON object")


def _patches(errors: Iterable[ValidationError], arguments: Any) -> _Patches | None:
    """What would mend all of these errors, if there is exactly one way."""
    patches: _Patches = {}
    for error in errors:
        if (found := _patches_for(error, arguments)) is None:
            return None
        patches |= found
    return patches


def _patches_for(error: ValidationError, arguments: Any) -> _Patches | None:
    match error.kind:
        case ValidationErrorKind.AnyOf(branches) | ValidationErrorKind.OneOfNotValid(branches):
            ways = [way for branch in branches if (way := _patches(branch, arguments))]
            return ways[0] if ways and all(way == ways[0] for way in ways) else None
        case ValidationErrorKind.Type(names):
            types = set(names)
        case ValidationErrorKind.Enum(options):
            types = {_TYPE_NAMES.get(type(option), "") for option in options}
        case ValidationErrorKind.Constant(option):
            types = {_TYPE_NAMES.get(type(option), "")}
        case _:
            return None
    if not (path := tuple(error.instance_path)):
        return None
    value = _value_at(arguments, path)
    readings = (_as_type(value, name) for name in sorted(types))
    replacement = next(filter(None, readings), None)
    if replacement is None and "array" in types and _is_one_item(value):
        replacement = to_json([value])
    return {path: replacement} if replacement else None


def _as_type(value: Any, name: str) -> str | None:
    """The same value as JSON of another type."""
    if not isinstance(value, str):
        is_number = type(value) in (int, msgspec.Raw)
        return to_json(to_json(value)) if name == "string" and is_number else None
    if name == "integer":
        return whole[1] if (whole := _INTEGER.fullmatch(value)) else None
    if name == "number":
        return value if _NUMBER.fullmatch(value) else None
    if name in _OPENERS and value.lstrip().startswith(_OPENERS[name]):
        try:
            parse_json(value)
        except ValueError:
            return None
        return value.strip()
    return _CONSTANTS.get(name, {}).get(value)


def _is_one_item(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_ONE_ITEM.fullmatch(value))
    return isinstance(value, dict) and bool(value)


def _value_at(arguments: Any, path: Sequence[str | int]) -> Any:
    for step in path:
        arguments = arguments[step]
    return arguments
