"""Finds an `enum` or a `const` that its own schema rules out.

Such a schema is valid, but no reply can fit it, so every call and retry would be paid for in vain.
"""

import functools
import json
from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from senate.errors import shorten

# The keywords that hold a schema or a list of them, and those that hold schemas by name. `not` and
# `if` are left out, because a schema that nothing fits does no harm there.
_NESTED = (
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties"),
    *("propertyNames", "allOf", "anyOf", "oneOf", "then", "else"),
)
_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
# The keywords that are quick to check on any value. A pattern or a reference can take any time.
_BOUNDS = (
    *("type", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum"),
    *("exclusiveMaximum", "multipleOf", "minItems", "maxItems", "required"),
)


def subschemas(schema: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The schema and those within it, each with the start of a path such as `properties.size.`."""
    pending = [("", schema)]
    while pending:
        path, node = pending.pop()
        if not isinstance(node, dict):
            continue
        yield path, node
        for keyword, value in node.items():
            if keyword in _NAMED and isinstance(value, dict):
                pending += ((f"{path}{keyword}.{name}.", each) for name, each in value.items())
            elif keyword in _NESTED and isinstance(value, list):
                pending += ((f"{path}{keyword}[{at}].", each) for at, each in enumerate(value))
            elif keyword in _NESTED:
                pending.append((f"{path}{keyword}.", value))


@functools.lru_cache(maxsize=256)
def enum_fault(schema: str) -> str | None:
    """`schema` is known to be a valid JSON Schema."""
    if '"enum"' not in schema and '"const"' not in schema:
        return None
    try:
        parsed = json.loads(schema)
    except (ValueError, RecursionError):
        return None
    for path, node in subschemas(parsed):
        keyword = "const" if "const" in node else "enum"
        if keyword in node and (reason := _why_none_fits(node)):
            return f"no value can fit {shorten(path, 200)}{keyword}: {shorten(reason, 200)}"
    return None


def _why_none_fits(node: dict[str, Any]) -> str | None:
    rules = {keyword: node[keyword] for keyword in (*_BOUNDS, "enum") if keyword in node}
    values = [node["const"]] if "const" in node else rules.pop("enum")
    if values == []:
        return "it is empty; list the values, or remove it"
    if not rules:
        return None
    try:
        validator = jsonschema_rs.Draft202012Validator(rules)
        if not isinstance(values, list) or any(map(validator.is_valid, values)):
            return None
        return f"{next(validator.iter_errors(values[0])).message}; change the values or that rule"
    except ValueError:
        # An older draft gives some of these keywords another form, so the schema is not judged.
        return None
