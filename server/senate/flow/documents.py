"""Reads TOML, YAML and JSON into protobuf messages, through protobuf's JSON mapping."""

import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message

from senate import v1 as pb
from senate.config import read_text
from senate.errors import ConfigError, quote, shorten, suggest
from senate.flow.inline_json import inline_json, value_of

M = TypeVar("M", bound=Message)

# YAML aliases can make a few lines stand for any number of values.
MAX_VALUES = 1_000_000
MAX_NESTING = 200


def _parse_yaml(text: str) -> Any:
    from senate.flow.yaml_text import parse_yaml

    return parse_yaml(text)


def _parse_json(text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for key, value in pairs:
            if key in table:
                raise ValueError(f"the key {quote(key)} stands twice in one object")
            table[key] = value
        return table

    return json.loads(text, object_pairs_hook=unique)


PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": tomllib.loads,
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
    ".json": _parse_json,
}


def read_document(path: Path) -> dict[str, Any]:
    parse = PARSERS.get(path.suffix.lower())
    if parse is None:
        raise ConfigError(f"{path}: the name must end in one of {', '.join(PARSERS)}")
    try:
        document = parse(read_text(path))
        _check_size(document)
    except (ValueError, OverflowError, RecursionError) as error:
        raise ConfigError(f"{path}: {shorten(str(error), 1000)}") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: expected a table of fields, such as `agent` or `voting`")
    return document


def load_flow(path: Path) -> pb.Node:
    return to_message(read_document(path), pb.Node(), f"{path}: ")


def to_message(document: Any, message: M, where: str) -> M:
    """`where` goes before a field's name in an error, as in "flow.yaml: " or "flows.triage."."""
    problems: list[str] = []
    mapped = _message(document, cast(Descriptor, message.DESCRIPTOR), where, problems)
    if problems:
        raise ConfigError("\n".join(problems[:50]))
    try:
        return json_format.ParseDict(mapped, message)
    except (json_format.ParseError, ValueError, OverflowError) as error:
        # Each level of the message adds its own "Failed to parse" in front.
        cause = str(error).rpartition("Failed to parse ")[2].rstrip(".")
        raise ConfigError(f"{where.rstrip('.: ')}: {shorten(cause, 1000)}") from None


def _check_size(document: Any) -> None:
    level, count = [document], 0
    for _ in range(MAX_NESTING):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict | list):
                below += value.values() if isinstance(value, dict) else value
                if count + len(below) > MAX_VALUES:
                    raise ValueError(f"it has over {MAX_VALUES:,} values, with aliases written out")
        if not below:
            return
        level, count = below, count + len(below)
    raise ValueError(f"it nests over {MAX_NESTING} deep, or an alias holds itself")


def _message(document: Any, message: Descriptor, where: str, problems: list[str]) -> Any:
    if value_of(document) is None:
        return {}
    if not isinstance(document, dict):
        problems.append(f"{where.rstrip('.')}: expected a table of {message.name}'s fields")
        return {}
    mapped: dict[str, Any] = {}
    for key, value in document.items():
        at = f"{where}{key}"
        field = message.fields_by_name.get(name := _plain_key(key))
        field = field or message.fields_by_camelcase_name.get(name)
        if field is None:
            problems.append(f"{at}: unknown field; {suggest(name, message.fields_by_name)}")
        elif field.name in mapped:
            problems.append(f"{at}: {field.name} is set twice, in two spellings")
        elif not field.is_repeated:
            mapped[field.name] = _value(value, field, at, problems)
        elif isinstance(value, list):
            items = enumerate(value)
            mapped[field.name] = [_value(v, field, f"{at}[{i}]", problems) for i, v in items]
        elif value_of(value) is not None:
            problems.append(f"{at}: expected a list")
    return mapped


def _plain_key(key: object) -> str:
    """Protobuf's look-ups cut a name at NUL, and fail on a lone surrogate."""
    return ascii(str(key))[1:-1]


def _value(written: Any, field: FieldDescriptor, at: str, problems: list[str]) -> Any:
    value = value_of(written)
    if field.message_type is not None:
        if field.message_type.name == "Duration":
            return f"{value}s" if isinstance(value, int | float) else value
        return _message(value, field.message_type, f"{at}.", problems)
    if field.enum_type is not None and isinstance(value, str):
        return _enum_value(value, field.enum_type, at, problems)
    if field.type == field.TYPE_STRING and not isinstance(value, str | None):
        return _text(written, field, at, problems)
    if isinstance(value, bool) and field.type != field.TYPE_BOOL:
        # Protobuf would take it for the number 1 or 0.
        problems.append(f"{at}: takes {'a name' if field.enum_type else 'a number'}, not a bool")
    return value


def _text(written: Any, field: FieldDescriptor, at: str, problems: list[str]) -> str:
    if field.name.endswith(("_schema", "_json")):
        try:
            return inline_json(written)
        except ValueError as error:
            problems.append(f"{at}: {error}")
    elif isinstance(written, dict | list):
        problems.append(f"{at}: expected text; put text that has brackets or `: ` in quotes")
    else:
        problems.append(f"{at}: expected text; put {shorten(str(written), 40)} in quotes")
    return ""


def _enum_value(value: str, enum: EnumDescriptor, at: str, problems: list[str]) -> str:
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    short = {known.name.removeprefix(prefix).lower(): known.name for known in enum.values}
    name = value.lower().replace("-", "_").removeprefix(prefix.lower())
    if name not in short:
        problems.append(f"{at}: unknown value {quote(value)}; {suggest(name, list(short)[1:])}")
    return short.get(name, "")
