"""Rewrites a JSON Schema of any draft, or a sloppy one, as draft 2020-12."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

DEFINITIONS = "#/$defs/"

_TYPES = {name: name for name in ("null", "boolean", "object", "array", "number", "string")} | {
    "integer": "integer",
    # Schemas that were written by hand often have a programming language's names.
    "bool": "boolean",
    "dict": "object",
    "float": "number",
    "int": "integer",
    "list": "array",
    "str": "string",
}
_ONE_SCHEMA = {
    *("items", "contains", "unevaluatedItems", "not", "if", "then", "else"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties", "contentSchema"),
}
_LISTS_OF_SCHEMAS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_MAPS_OF_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
# These say where a schema is, which no longer matters once its references are resolved.
_ADDRESSES = {"id", "definitions"}


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value == int(value)


def _is_a(kind: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, kind)


_IS_WELL_FORMED: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("minLength", "minItems", "minContains", "minProperties"), _is_count),
    **dict.fromkeys(("maxLength", "maxItems", "maxContains", "maxProperties"), _is_count),
    **dict.fromkeys(("title", "description", "pattern", "format"), _is_a(str)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), _is_a(bool)),
    **dict.fromkeys(("enum", "examples", *_LISTS_OF_SCHEMAS), lambda v: v and isinstance(v, list)),
    **dict.fromkeys(("dependentRequired", *_MAPS_OF_SCHEMAS), _is_a(dict)),
    "multipleOf": lambda value: _is_number(value) and value > 0,
}


def upgraded(schema: Schema) -> Schema:
    """The schema in draft 2020-12, with every reference pointing into the root's `$defs`.

    A keyword whose value means nothing is left out, and so is a reference that leads nowhere.
    Raises `RecursionError` for a schema that is nested hundreds deep.
    """
    return _Upgrade(schema).run()


class _Upgrade:
    def __init__(self, root: Schema) -> None:
        self._root = root
        declared = re.search(r"draft-0(\d)|draft/(2019)", str(root.get("$schema")))
        self._draft = int(declared[1] or declared[2]) if declared else 2020
        # The next two are keyed by the identity of a part of the original.
        self._done: dict[int, Schema] = {}
        self._names: dict[int, str] = {}
        self._definitions: dict[str, Schema | bool] = {}
        self._pending: list[tuple[str, object, Schema]] = []

    def run(self) -> Schema:
        root = self._object(self._root, self._root)
        while self._pending:
            name, target, resource = self._pending.pop()
            self._definitions[name] = self._schema(target, resource)
        return root | {"$defs": self._definitions} if self._definitions else root

    def _schema(self, old: object, resource: Schema) -> Schema | bool:
        if isinstance(old, bool):
            return old
        if not isinstance(old, dict):
            return _type_of({"type": old})
        if id(old) not in self._done:
            self._done[id(old)] = self._object(old, self._resource_at(old, resource))
        return self._done[id(old)]

    def _object(self, old: Schema, resource: Schema) -> Schema:
        reference = self._reference(old.get("$ref"), resource)
        if "$ref" in old and self._draft <= 7:
            # Those drafts ignore whatever stands beside a reference.
            old = {key: old[key] for key in ("title", "description", "default") if key in old}
        new = _type_of(old)
        for key, value in self._respelt(old).items():
            if key.startswith("$") or key in _ADDRESSES:
                continue
            if key in _IS_WELL_FORMED and not _IS_WELL_FORMED[key](value):
                continue
            if key in _ONE_SCHEMA:
                new[key] = self._schema(value, resource)
            elif key in _LISTS_OF_SCHEMAS:
                new[key] = [self._schema(inner, resource) for inner in value]
            elif key in _MAPS_OF_SCHEMAS:
                new[key] = {name: self._schema(inner, resource) for name, inner in value.items()}
            else:
                new[key] = value
        return new | reference

    def _respelt(self, old: Schema) -> Schema:
        """The schema's own keywords, but for its type, as draft 2020-12 spells them."""
        new = {key: old[key] for key in old if key not in ("type", "nullable", "required")}
        if self._draft < 2020:
            new.pop("prefixItems", None)
        if self._draft <= 4:
            new.pop("const", None)
        if required := _required_by(old):
            new["required"] = required
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if new.get(flag) is True:
                new[flag] = new.pop(bound, None)
        rest = new.pop("additionalItems", True)
        if isinstance(new.get("items"), list):
            new["prefixItems"], new["items"] = new["items"], rest
        if "divisibleBy" in new:
            new["multipleOf"] = new.pop("divisibleBy")
        if "extends" in new:
            new.setdefault("allOf", _as_list(new.pop("extends")))
        if isinstance(dependencies := new.pop("dependencies", None), dict):
            new["dependentSchemas"] = {
                name: {"required": _as_list(needs)} if isinstance(needs, list | str) else needs
                for name, needs in dependencies.items()
            }
        return new

    def _reference(self, address: object, resource: Schema) -> Schema:
        if not isinstance(address, str):
            return {}
        document, _, pointer = address.partition("#")
        first, *steps = unquote(pointer).split("/")
        if first or document not in ("", resource.get("$id")):
            return {}
        target: Any = resource
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            try:
                target = target[int(key) if isinstance(target, list) else key]
            except (LookupError, TypeError, ValueError):
                return {}
            resource = self._resource_at(target, resource)
        if id(target) not in self._names:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", steps[-1] if steps else "")[:64] or "root"
            while name in self._definitions:
                name += f"_{len(self._definitions)}"
            self._names[id(target)] = name
            self._definitions[name] = True
            self._pending.append((name, target, resource))
        return {"$ref": DEFINITIONS + self._names[id(target)]}

    def _resource_at(self, schema: object, outer: Schema) -> Schema:
        """What `#` means inside a schema: itself if it has an address of its own."""
        if not isinstance(schema, dict):
            return outer
        address = schema.get("id" if self._draft <= 4 else "$id")
        return schema if isinstance(address, str) and address.partition("#")[0] else outer


def _type_of(schema: Schema) -> Schema:
    declared = _as_list(schema.get("type"))
    names = [_TYPES.get(name.lower()) if isinstance(name, str) else None for name in declared]
    if not names or None in names:
        return {}  # Draft 3's "any" ends here too.
    if schema.get("nullable") is True:  # This is OpenAPI's way to allow null.
        names.append("null")
    names = list(dict.fromkeys(names))
    return {"type": names if len(names) > 1 else names[0]}


def _required_by(schema: Schema) -> list[str]:
    names = [name for name in _as_list(schema.get("required")) if isinstance(name, str)]
    if isinstance(properties := schema.get("properties"), dict):
        # Draft 3 marks each property instead of listing them.
        marked = {name: inner for name, inner in properties.items() if isinstance(inner, dict)}
        names += [name for name, inner in marked.items() if inner.get("required") is True]
    return list(dict.fromkeys(names))


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
