"""A tool's schema in a form that providers accept.

One refused schema fails every call of the agent, so only keywords that are safe stay keywords. The
rest move into the description, where the model still reads them. The result accepts all that the
original does, and the arguments are checked against the original later. What is refused:

- All: a root that is not plainly an object, such as a `oneOf` or a `$ref`; old drafts' spellings.
- OpenAI: an array without `items`, an object without `properties`, a pattern with `\\p{L}`.
- Servers that speak OpenAI's wire compile the schema to a grammar. llama.cpp fails on many patterns
  and on large bounds for a length; xAI on those bounds, formats, and an enum with a slash.
- Anthropic: a property whose name has unusual characters.
- Gemini: `required` naming no property, a `$ref` with siblings, and recursion that cannot end.
"""

import contextlib
import functools
import graphlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from senate.errors import shorten
from senate.flow.schema_drafts import DEFINITIONS, Schema, upgraded
from senate.flow.schemas import parse_json_or_none, to_json

Dialect = Literal["openai", "anthropic", "gemini"]

_MAX_DEPTH = 32
_MAX_NOTE_CHARS = 2000
_MAX_MERGED_PROPERTIES = 5000

_SAFE_EVERYWHERE = {"type", "title", "description", "default", "minimum", "maximum"}
_SAFE_KEYWORDS = {
    "openai": {*_SAFE_EVERYWHERE, "exclusiveMinimum", "exclusiveMaximum"},
    "gemini": _SAFE_EVERYWHERE,
    "anthropic": {
        *_SAFE_EVERYWHERE,
        *("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern", "format", "examples"),
        *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
    },
}
_ANTHROPIC_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_REFERENCE = re.compile(r'"#/\$defs/([\w-]+)"')


@functools.lru_cache(maxsize=512)
def parameters_for(schema_text: str, dialect: Dialect) -> dict[str, Any]:
    """What to send as a tool's parameters. Callers share the result, and must not change it."""
    schema = parse_json_or_none(schema_text)
    if isinstance(schema, dict):
        with contextlib.suppress(RecursionError):
            return _Adapter(upgraded(schema), dialect, len(schema_text)).run()
    return {"type": "object", "properties": {}}


class _Adapter:
    def __init__(self, schema: Schema, dialect: Dialect, size: int) -> None:
        self._dialect = dialect
        self._root = {key: value for key, value in schema.items() if key != "$defs"}
        self._definitions: dict[str, Schema | bool] = schema.get("$defs", {})
        self._sizes = {name: len(to_json(inner)) for name, inner in self._definitions.items()}
        self._uses = Counter(_REFERENCE.findall(to_json(schema)))
        # References can multiply a schema's size at every level, so copying has a limit.
        self._copy_limit = 2 * size + 4096
        self._copied = 0
        self._merged = 0
        self._inlining: set[str] = set()
        # The definitions that the result still refers to, in the order of their first mention.
        self._mentioned: list[str] = []

    def run(self) -> Schema:
        root = self._adapt(self._root, 0, flat=True)
        root = {"type": "object", "properties": {}} | root | {"type": "object"}
        for keyword in ("enum", "anyOf", "items"):
            root.pop(keyword, None)
        kept: dict[str, Schema] = {}
        for name in self._mentioned:  # The list grows meanwhile.
            if name in self._definitions and name not in kept:
                fits = self._may_copy(name, 2 * self._copy_limit)
                kept[name] = self._value(self._definitions[name], 0) if fits else {}
        if self._dialect == "gemini":
            _cut_endless_recursion(kept)
        return root | {"$defs": kept} if kept else root

    def _value(self, schema: Schema | bool, depth: int) -> Schema:
        """The finished schema of a property, an item or a definition."""
        new = self._adapt(schema, depth + 1, flat=False)
        if "array" in new.get("type", ()):
            new.setdefault("items", {})
        if (
            self._dialect == "openai"
            and "object" in new.get("type", ())
            and "properties" not in new
        ):
            # llama.cpp takes an object with `properties` to be closed, unless it says otherwise.
            new = {"additionalProperties": True, "properties": {}} | new
        return new["anyOf"][0] if list(new) == ["anyOf"] and len(new["anyOf"]) == 1 else new

    def _adapt(self, schema: Schema | bool, depth: int, *, flat: bool) -> Schema:
        """With `flat`, it describes an object by its properties, with no `anyOf` or `$ref`."""
        if schema is False:
            return {"description": "Leave this out."}
        if schema is True or depth > _MAX_DEPTH:
            return {}
        rest = dict(schema)
        new = {key: rest.pop(key) for key in schema if key in _SAFE_KEYWORDS[self._dialect]}
        new |= self._take_enum(rest) | self._take_items(rest, schema, depth)
        new |= self._take_properties(rest, depth)
        parts = rest.pop("allOf", [])
        flat = flat or "properties" in new or len(parts) > 1
        if "$ref" in rest:
            new = _both(new, self._follow(rest.pop("$ref"), depth, flat=flat))
        if parts:
            new = _both(new, _all_of([self._adapt(part, depth + 1, flat=flat) for part in parts]))
        for keyword in [keyword for keyword in ("anyOf", "oneOf") if keyword in rest]:
            forms = rest[keyword]
            if flat:
                if union := self._flat_union(forms, depth):
                    new = _both(new, union)
                    del rest[keyword]
            elif "anyOf" not in new and ("type" not in new or all(map(_stands_alone, forms))):
                new.pop("type", None)  # Moonshot refuses a type beside `anyOf`.
                new["anyOf"] = [self._value(form, depth) for form in rest.pop(keyword)]
        return _both(new, self._note(rest))

    def _flat_union(self, forms: list[Schema | bool], depth: int) -> Schema:
        adapted = [self._adapt(form, depth + 1, flat=True) for form in forms]
        # A union inside a union merges the same properties again, so merging has a limit too.
        self._merged += sum(len(form.get("properties", ())) for form in adapted)
        return _any_object_of(adapted) if self._merged <= _MAX_MERGED_PROPERTIES else {}

    def _take_enum(self, rest: Schema) -> Schema:
        values = [rest["const"]] if "const" in rest else rest.get("enum")
        if values is None:
            return {}
        is_text = all(isinstance(value, str) for value in values)
        implied = {"type": "string"} if is_text else {}
        if self._dialect == "openai" and "/" in to_json(values):
            return implied
        if self._dialect == "gemini" and any(
            value == "" or type(value) not in (str, int, float) for value in values
        ):
            return implied
        rest.pop("const", None)
        rest.pop("enum", None)
        return implied | {"enum": values}

    def _take_items(self, rest: Schema, schema: Schema, depth: int) -> Schema:
        if "prefixItems" not in rest:
            return {"items": self._value(rest.pop("items"), depth)} if "items" in rest else {}
        # A tuple becomes a list of any of its members, and the note gives their order.
        members = list(rest["prefixItems"])
        further = rest.get("items", True)
        if further is not False and schema.get("maxItems", len(members) + 1) > len(members):
            members.append(further)
        return {"items": _any_of(self._value(member, depth) for member in members)}

    def _take_properties(self, rest: Schema, depth: int) -> Schema:
        new: Schema = {}
        if "properties" in rest or "required" in rest:
            required = rest.pop("required", [])
            properties = rest.pop("properties", {})
            properties = properties | {name: True for name in required if name not in properties}
            new["properties"] = {}
            for name, inner in properties.items():
                if self._dialect != "anthropic" or _ANTHROPIC_PROPERTY.fullmatch(name):
                    new["properties"][name] = self._value(inner, depth)
                else:
                    rest.setdefault("properties", {})[name] = inner
            for name in required:
                (new if name in new["properties"] else rest).setdefault("required", []).append(name)
        if "properties" in rest or "patternProperties" in rest:
            new["additionalProperties"] = True  # Those that only the note names must get through.
        elif "additionalProperties" in rest:
            others = rest.pop("additionalProperties")
            is_flag = isinstance(others, bool)
            new["additionalProperties"] = others if is_flag else self._value(others, depth)
        return new

    def _follow(self, reference: str, depth: int, *, flat: bool) -> Schema:
        """Many chat templates do not show `$defs`, so a definition is inlined if that is free."""
        name = reference.removeprefix(DEFINITIONS)
        is_wanted = (flat or self._uses[name] == 1) and depth < _MAX_DEPTH // 2
        if is_wanted and name not in self._inlining and self._may_copy(name, self._copy_limit):
            self._inlining.add(name)
            inlined = self._adapt(self._definitions[name], depth + 1, flat=flat)
            self._inlining.remove(name)
            return inlined
        if flat:
            return self._note({"$ref": reference})
        self._mentioned.append(name)
        return {"anyOf": [{"$ref": reference}]}  # Unlike `$ref`, this may have siblings.

    def _may_copy(self, name: str, limit: int) -> bool:
        fits = self._copied + self._sizes[name] <= limit
        self._copied += self._sizes[name] if fits else 0
        return fits

    def _note(self, keywords: Schema) -> Schema:
        told = {key: to_json(value) for key, value in keywords.items() if not key.startswith("x-")}
        if not told:
            return {}
        for key in told.keys() - {"enum", "properties"}:  # The model needs the whole of these two.
            told[key] = shorten(told[key], _MAX_NOTE_CHARS)
        text = "{" + ",".join(f"{to_json(key)}:{value}" for key, value in told.items()) + "}"
        self._mentioned += _REFERENCE.findall(text)
        return {"description": f"Schema also has: {text}"}


def _stands_alone(schema: Schema | bool) -> bool:
    return isinstance(schema, dict) and ("type" in schema or "$ref" in schema)


def _both(first: Schema, second: Schema) -> Schema:
    """Accepts whatever fits both adapted schemas. Where they disagree, the first is kept."""
    if "$ref" in first or "$ref" in second:
        return first or second
    both = first | {key: value for key, value in second.items() if key not in first}
    if "type" in first and "anyOf" not in first:
        both.pop("anyOf", None)
    if "description" in first and second.get("description", "") not in first["description"]:
        both["description"] = f"{first['description']}\n{second['description']}"
    if "required" in first and "required" in second:
        both["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    if "properties" in first and "properties" in second:
        ours = first["properties"]
        both["properties"] = ours | {
            name: _both(ours[name], inner) if name in ours else inner
            for name, inner in second["properties"].items()
        }
    return both


def _all_of(schemas: list[Schema]) -> Schema:
    half = len(schemas) // 2
    return _both(_all_of(schemas[:half]), _all_of(schemas[half:])) if half else schemas[0]


def _any_of(schemas: Iterable[Schema]) -> Schema:
    unpacked = (each["anyOf"] if list(each) == ["anyOf"] else [each] for each in schemas)
    options = list({to_json(option): option for some in unpacked for option in some}.values())
    if len(options) == 1:
        return options[0]
    if all(option.get("type") == "string" and "enum" in option for option in options):
        values = dict.fromkeys(to_json(value) for option in options for value in option["enum"])
        return {"type": "string", "enum": list(map(parse_json_or_none, values))}
    return {"anyOf": options}


def _any_object_of(forms: list[Schema]) -> Schema:
    """One object with the properties of all the forms, and a description that tells them apart."""
    forms = [form for form in forms if "object" in form.get("type", "object")]
    options: dict[str, list[Schema]] = defaultdict(list)
    for form in forms:
        for name, inner in form.get("properties", {}).items():
            options[name].append(inner)
    open_forms = [form for form in forms if form.get("additionalProperties") is not False]
    named_when_open = Counter(name for form in open_forms for name in form.get("properties", ()))
    for name in options:
        if named_when_open[name] < len(open_forms):
            options[name].append({})  # A form that does not name it lets it be anything.
    if not options:
        return {}
    listed = " ".join(f"({number}) {_outline(form)}" for number, form in enumerate(forms, 1))
    merged: Schema = {
        "description": shorten(f"Use one of these forms. {listed}", _MAX_NOTE_CHARS),
        "properties": {name: _any_of(inner) for name, inner in options.items()},
    }
    needed = Counter(name for form in forms for name in form.get("required", ()))
    if required := [name for name in needed if needed[name] == len(forms)]:
        merged["required"] = required
    return merged if open_forms else merged | {"additionalProperties": False}


def _outline(form: Schema) -> str:
    """For example: `kind="circle", radius, colour (optional). A circle.`"""
    required = set(form.get("required", ()))
    names = [
        name
        + (f"={to_json(inner['enum'][0])}" if len(inner.get("enum", ())) == 1 else "")
        + ("" if name in required else " (optional)")
        for name, inner in form.get("properties", {}).items()
    ]
    return f"{', '.join(names) or 'no properties'}. {form.get('description', '')}".strip()


def _cut_endless_recursion(definitions: dict[str, Schema]) -> None:
    """Gemini allows a loop of references only through an optional property or an array."""
    references = {name: list(_unavoidable_references(inner)) for name, inner in definitions.items()}
    graph = graphlib.TopologicalSorter(
        {DEFINITIONS + name: [each["$ref"] for each in found] for name, found in references.items()}
    )
    with contextlib.suppress(graphlib.CycleError):
        graph.prepare()
    finite: set[str] = set()
    while ready := graph.get_ready():
        finite.update(ready)
        graph.done(*ready)
    for found in references.values():
        for reference in found:
            if reference["$ref"] not in finite:
                reference["description"] = f"Has the schema {reference.pop('$ref')}."


def _unavoidable_references(schema: Schema | bool) -> Iterator[Schema]:
    if isinstance(schema, bool):
        return
    if "$ref" in schema:
        yield schema
    required = [schema["properties"][name] for name in schema.get("required", ())]
    for inner in (*required, *schema.get("anyOf", ()), schema.get("additionalProperties", True)):
        yield from _unavoidable_references(inner)
