"""Holds a model to an output schema: by the provider where it can, and else in the prompt."""

import functools
import json
import re
from typing import Any, NamedTuple

from senate.models.call import Prompt
from senate.models.seam import Json, Request
from senate.models.text import to_json

_STRUCTURE = {"type", "enum", "required", "description", "title"}
# They say nothing about a value, so the model need not see them.
_METADATA = {"$schema", "$id", "$comment", "id", "additionalProperties"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
# Lookarounds, back-references, word boundaries and Unicode classes are beyond their grammars.
_HARD_PATTERN = re.compile(r"\(\?[^:]|\\[1-9bBkpP]")
# These can ask for properties that an object does not list.
_ASK_FOR_MORE = {
    *("patternProperties", "propertyNames", "minProperties", "allOf", "anyOf", "oneOf", "not"),
    *("if", "dependentSchemas", "dependentRequired", "dependencies"),
}
_BOUNDS = {"minimum", "maximum", "minItems", "maxItems", "format"}
# The keywords that each provider's constrained decoding takes.
_KEYWORDS = {
    "openai": _STRUCTURE
    | _BOUNDS
    | {"const", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "pattern"},
    "anthropic": _STRUCTURE | {"const", "format"},
    "gemini": _STRUCTURE | _BOUNDS,
}


class Enforced(NamedTuple):
    """A schema for the wire. It is shared between calls, so nobody may change it."""

    schema: Json
    # Whether OpenAI's strict mode takes it.
    is_strict: bool


def system_and_schema(request: Request) -> tuple[str, Enforced | None]:
    """The system prompt to send, and the schema for the provider to enforce, if any."""
    prompt, profile = request.prompt, request.profile
    if not prompt.output_schema:
        return prompt.system, None
    enforced = None
    if (
        profile.schema_dialect
        and (profile.takes_schema_with_tools or not prompt.tools)
        and hash(prompt.output_schema) not in profile.refused_schemas
    ):
        enforced = _for_wire(prompt.output_schema, profile.schema_dialect)
    if enforced and profile.takes_only_object_schemas and enforced.schema.get("type") != "object":
        enforced = None
    is_shown = enforced and profile.shows_schema
    return prompt.system if is_shown else system_with_schema(prompt), enforced


def system_with_schema(prompt: Prompt) -> str:
    """The system prompt, for a model that would not otherwise read the schema."""
    when = "When you have finished with tools, answer" if prompt.tools else "Answer"
    ask = f"{when} with only JSON that matches this JSON Schema:\n{prompt.output_schema}"
    return f"{prompt.system}\n\n{ask}" if prompt.system else ask


@functools.lru_cache(maxsize=128)
def _for_wire(text: str, dialect: str) -> Enforced | None:
    schema = json.loads(text)
    if not isinstance(schema, dict):
        return None
    try:
        narrow = _narrow(_with_plain_root(schema), dialect)
        if dialect != "openai" or _requires_all(narrow):
            return Enforced(narrow, is_strict=True)
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        pass
    # Outside strict mode, OpenAI and its imitators take any schema.
    return Enforced(schema, is_strict=False) if dialect == "openai" else None


def _with_plain_root(schema: Json) -> Json:
    """Generators often make the root a reference to a definition, and OpenAI wants its type."""
    if found := re.fullmatch(r"#/(\$defs|definitions)/([^/~%]+)", schema.get("$ref", "")):
        root: Json = schema[found[1]][found[2]]
        beside = {k: v for k, v in schema.items() if k != "$ref"}
        _check_adds_no_shape(beside)
        return root | beside
    return schema


def _narrow(schema: Json, dialect: str) -> Json:
    """The schema in the provider's keywords. Raises `ValueError` if it has no such form.

    The answer is checked against the original anyway. So a constraint that the provider cannot
    enforce moves into the description, where the model reads it.
    """
    schema = _simplified(schema, dialect)
    narrow: Json = {}
    for keyword in ("$defs", "definitions"):
        if keyword in schema:
            narrow[keyword] = _narrow_each(schema.pop(keyword), dialect)
    if "$ref" in schema:
        if not re.fullmatch(r"#(/(\$defs|definitions)/[^/]+)?", schema["$ref"]):
            raise ValueError("only a reference to a definition, or to the root, is understood")
        # Providers take nothing beside a reference, so what is said of it needs a wrapper.
        reference = {"$ref": schema.pop("$ref")}
        _check_adds_no_shape(schema)
        schema.pop("type", None)
        if not schema:
            return narrow | reference
        narrow["anyOf"] = [reference]
    elif "anyOf" in schema and "type" not in schema:
        narrow["anyOf"] = [_narrow(option, dialect) for option in schema.pop("anyOf")]
        _check_adds_no_shape(schema)
    else:
        narrow |= _narrow_contents(schema, dialect)
    kept = {k: v for k, v in schema.items() if _is_enforced(k, v, dialect)}
    if told := {k: v for k, v in schema.items() if k not in kept and k not in _METADATA}:
        kept["description"] = f"{kept.get('description', '')} {to_json(told)}".lstrip()
    return kept | narrow


def _check_adds_no_shape(beside: Json) -> None:
    """The object that a reference or a union names is closed, so nothing can add to it."""
    if beside.keys() & {"properties", "required", *_ASK_FOR_MORE}:
        raise ValueError("closing one of its parts would forbid what another asks for")


def _simplified(schema: Json, dialect: str) -> Json:
    """A copy that says the same in the spellings that providers know."""
    if not isinstance(schema, dict):
        raise ValueError("it allows any value, or none")
    schema = {k: v for k, v in schema.items() if k not in _METADATA or k == "additionalProperties"}
    if len(schema.get("allOf", ())) == 1 and schema.keys().isdisjoint(schema["allOf"][0]):
        schema |= schema.pop("allOf")[0]
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "const" in schema and dialect == "gemini":
        schema["enum"] = [schema.pop("const")]
    values = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    if "type" not in schema and values and all(isinstance(value, str) for value in values):
        schema["type"] = "string"
    if not schema.keys() & {"type", "enum", "const", "$ref", "anyOf"}:
        raise ValueError("it allows any value")
    return schema


def _narrow_contents(schema: Json, dialect: str) -> Json:
    """Takes an array's items and an object's properties out of the schema."""
    narrow: Json = {}
    if "array" in schema.get("type", ()):
        if "prefixItems" in schema:
            raise ValueError("a tuple's items differ")
        narrow["items"] = _narrow(schema.pop("items", {}), dialect)
    if "object" in schema.get("type", ()):
        named = narrow["properties"] = _narrow_each(schema.pop("properties", {}), dialect)
        # An empty schema allows any value, as true does.
        others = schema.get("additionalProperties", schema.get("unevaluatedProperties", False))
        adds_more = others is not False or schema.keys() & _ASK_FOR_MORE
        if adds_more or not named or not named.keys() >= set(schema.get("required", ())):
            raise ValueError("closing it would forbid what it asks for")
        narrow["additionalProperties"] = False
    return narrow


def _narrow_each(schemas: Json, dialect: str) -> Json:
    return {name: _narrow(inner, dialect) for name, inner in schemas.items()}


def _is_enforced(keyword: str, value: Any, dialect: str) -> bool:
    if keyword not in _KEYWORDS[dialect]:
        return False
    if keyword == "format":
        return value in _FORMATS
    if keyword == "pattern":
        # A pattern may match any part of a string, but vLLM's grammars hold all of it to one.
        return bool(re.fullmatch(r"\^.*\$", value)) and not _HARD_PATTERN.search(value)
    return True


def _requires_all(schema: Json) -> bool:
    """OpenAI's strict mode has no optional properties."""
    inner = [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]
    for keyword in ("properties", "$defs", "definitions"):
        inner += schema.get(keyword, {}).values()
    is_whole = set(schema.get("required", ())) == set(schema.get("properties", ()))
    return is_whole and all(map(_requires_all, inner))
