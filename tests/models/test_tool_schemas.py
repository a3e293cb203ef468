import contextlib
import json
import random
import re

import jsonschema_rs
import pytest

from senate.flow.schema_drafts import upgraded
from senate.models.wire.tool_schemas import parameters_for
from senate.tools.mcp_messages import usable_tool

DIALECTS = ["openai", "anthropic", "gemini"]
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def record(required=(), **properties):
    schema = {"type": "object", "properties": properties}
    return schema | {"required": list(required)} if required else schema


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def adapt(schema, dialect="openai"):
    adapted = parameters_for(json.dumps(schema), dialect)
    assert_acceptable(adapted, dialect)
    return adapted


def parts_of(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    inner += [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else [])]
    if isinstance(schema.get("additionalProperties"), dict):
        inner.append(schema["additionalProperties"])
    for part in inner:
        yield from parts_of(part)


def assert_acceptable(schema, dialect):
    """Each rule is one for which a provider is known to answer 400."""
    jsonschema_rs.meta.validate(schema)
    assert (schema["type"], type(schema["properties"])) == ("object", dict)
    assert not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not", "$ref", "$schema"}
    for part in parts_of(schema):
        assert "items" in part or "array" not in part.get("type", ())
        assert set(part.get("required", ())) <= set(part.get("properties", ()))
        if "$ref" in part:
            assert len(part) == 1
            assert part["$ref"].removeprefix("#/$defs/") in schema["$defs"]
        if dialect == "openai":
            assert "properties" in part or "object" not in part.get("type", ())
            assert not part.keys() & {"pattern", "format", "maxLength", "maxItems"}
        if dialect == "anthropic":
            assert all(re.fullmatch(r"[\w.-]{1,64}", name) for name in part.get("properties", ()))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_ordinary_schema_is_sent_as_it_is(dialect):
    tags = {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}}
    size = {"type": "integer", "minimum": 1, "default": 5, "description": "How many."}
    schema = record(["tags"], tags=tags, size=size) | {"additionalProperties": False}
    assert adapt(schema | {"$schema": DRAFT_7}, dialect) == schema


@pytest.mark.parametrize("text", ["", "{}", "true", "[", '{"not":' * 900 + "{}" + "}" * 900])
def test_no_schema_is_any_object(text):
    assert parameters_for(text, "openai") == record()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_union_at_the_root_becomes_one_object_that_explains_its_forms(dialect):
    closed = {"additionalProperties": False}
    forms = {
        "Circle": record(["kind", "radius"], kind={"const": "circle"}, radius=WHOLE) | closed,
        "Label": record(["kind"], kind={"const": "label"}, text=TEXT) | closed,
    }
    assert adapt({"oneOf": [ref("Circle"), ref("Label")], "$defs": forms}, dialect) == {
        **record(["kind"], kind=TEXT | {"enum": ["circle", "label"]}, radius=WHOLE, text=TEXT),
        **closed,
        "description": 'Use one of these forms. (1) kind="circle", radius. '
        '(2) kind="label", text (optional).',
    }


def test_at_least_one_of_two_properties():
    schema = record(id=WHOLE, name=TEXT)
    either = {"anyOf": [{"required": ["id"]}, {"required": ["name"]}]}
    assert adapt(schema | either) == schema | {
        "description": "Use one of these forms. (1) id. (2) name."
    }


def test_a_reference_and_an_intersection_at_the_root():
    both = {"allOf": [record(["a"], a=TEXT), record(["b"], b=WHOLE)]}
    schema = {"$ref": "#/definitions/Both", "definitions": {"Both": both}}
    assert adapt(schema) == record(["a", "b"], a=TEXT, b=WHOLE)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        (True, {}),
        ({"type": "object"}, record() | {"additionalProperties": True}),
        ({"oneOf": [TEXT, WHOLE]}, {"anyOf": [TEXT, WHOLE]}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"$ref": "https://example.com/other.json"}, {}),
        ({"$ref": "#/properties/other", "title": "T"}, TEXT | {"title": "T"}),
        (
            TEXT | {"description": "A name.", "pattern": r"\p{L}"},
            TEXT | {"description": 'A name.\nSchema also has: {"pattern":"\\\\p{L}"}'},
        ),
        ({"enum": ["a/b"]}, TEXT | {"description": 'Schema also has: {"enum":["a/b"]}'}),
        (
            {"type": "array", "items": [WHOLE, WHOLE], "additionalItems": False},
            {
                "type": "array",
                "items": WHOLE,
                "description": 'Schema also has: {"items":false,'
                '"prefixItems":[{"type":"integer"},{"type":"integer"}]}',
            },
        ),
    ],
)
def test_one_property(given, sent):
    assert adapt(record(it=given, other=TEXT))["properties"]["it"] == sent


def test_claude_is_told_of_a_property_whose_name_it_refuses():
    schema = record(["$filter"], **{"$filter": TEXT, "top": WHOLE})
    assert adapt(schema | {"additionalProperties": False}, "anthropic") == record(top=WHOLE) | {
        "additionalProperties": True,
        "description": 'Schema also has: {"additionalProperties":false,'
        '"properties":{"$filter":{"type":"string"}},"required":["$filter"]}',
    }


def test_gemini_keeps_only_recursion_that_can_end():
    children = {"type": "array", "items": ref("Tree")}
    definitions = {
        "Tree": record(["children"], children=children),
        "Sum": {"anyOf": [WHOLE, record(["left"], left=ref("Sum"))]},
    }
    schema = record(tree=ref("Tree"), sum=ref("Sum")) | {"$defs": definitions}
    assert adapt(schema, "openai") == schema
    cut = record(["left"], left={"description": "Has the schema #/$defs/Sum."})
    assert adapt(schema, "gemini")["$defs"] == definitions | {"Sum": {"anyOf": [WHOLE, cut]}}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "link",
    [
        lambda inner: record(["a", "b"], a=inner, b=inner),
        lambda inner: record(a=inner),
        lambda inner: {"allOf": [inner] * 3},
        lambda inner: {"oneOf": [inner, inner, record(a=inner)]},
    ],
)
def test_references_cannot_blow_it_up(link, dialect):
    definitions = {f"d{at}": link(ref(f"d{(at + 1) % 400}")) for at in range(400)}
    schema = ref("d0") | {"$defs": definitions}
    assert len(json.dumps(adapt(schema, dialect))) < 5 * len(json.dumps(schema))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: {"oneOf": [inner, {}]},
        lambda inner: record(a={"enum": ["/"], "prefixItems": [inner]}),
    ],
)
def test_nesting_cannot_blow_it_up(wrap):
    schema = record(**{f"p{at}": TEXT for at in range(2000)})
    for _ in range(15):
        schema = wrap(schema)
    assert len(json.dumps(adapt(schema))) < 5 * len(json.dumps(schema))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (record(a=TEXT | {"required": True}, b={"type": "any"}), record(["a"], a=TEXT, b={})),
        ({"type": "object", "properties": [], "required": None}, {"type": "object"}),
        (record(a="int", b={"type": "STRING"}), record(a=WHOLE, b=TEXT)),
        (TEXT | {"nullable": True, "description": None}, {"type": ["string", "null"]}),
        ({"maximum": 3, "exclusiveMaximum": False}, {"maximum": 3}),
        ({"dependencies": {"a": ["b"]}}, {"dependentSchemas": {"a": {"required": ["b"]}}}),
        (
            {"items": [TEXT, {"$ref": "#/items/0"}]},
            {"prefixItems": [TEXT, ref("0")], "items": True, "$defs": {"0": TEXT}},
        ),
    ],
)
def test_old_and_sloppy_spellings(old, new):
    assert upgraded(old) == new


NAMES = ["a", "b", "$c"]
SCALARS = [None, True, 0, 1, 2.5, "", "a", "a/b"]
TYPES = ["object", "array", "string", "integer", "number", "null"]


def random_value(rng, depth):
    kind = rng.random() if depth else 1
    if kind < 0.4:
        return random_arguments(rng, depth - 1)
    if kind < 0.6:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return rng.choice(SCALARS)


def random_arguments(rng, depth):
    return {name: random_value(rng, depth) for name in rng.sample(NAMES, rng.randrange(4))}


def random_schema(rng, depth, draft, references):
    def same_value():
        return random_schema(rng, depth - 1, draft, references)

    def inner():
        # Only a step into the value may lead back, or a validator would never finish.
        return random_schema(rng, depth - 1, draft, ["#", "#/definitions/x", "#/definitions/y"])

    def several(make):
        return [make() for _ in range(rng.randint(1, 3))]

    if draft != DRAFT_4 and rng.random() < 0.08:
        return rng.random() < 0.7
    makers = {
        "type": lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 3)]),
        "enum": lambda: rng.sample(SCALARS[2:], 3),
        "const": lambda: rng.choice(SCALARS),
        "required": lambda: rng.sample(NAMES, 1),
        "minimum": lambda: 1,
        "maxItems": lambda: rng.randrange(3),
        "pattern": lambda: "a",
        "description": lambda: "Words.",
    }
    if references:
        makers["$ref"] = lambda: rng.choice(references)
    if depth:
        makers |= dict.fromkeys(["anyOf", "oneOf", "allOf"], lambda: several(same_value))
        makers |= dict.fromkeys(["not", "if", "then"], same_value)
        makers["additionalProperties"] = lambda: rng.choice([False, inner()])
        makers["properties"] = lambda: {name: inner() for name in rng.sample(NAMES, 2)}
        makers["patternProperties"] = lambda: {"^a": inner()}
        makers["items"] = lambda: several(inner) if draft and rng.random() < 0.5 else inner()
        makers["prefixItems"] = lambda: several(inner)
        makers["additionalItems"] = inner
    keywords = rng.sample(list(makers), rng.randrange(4))
    keywords += ["properties"] * (depth > 0 and rng.random() < 0.4)
    return {keyword: makers[keyword]() for keyword in keywords}


@pytest.mark.parametrize("draft", [None, DRAFT_7, DRAFT_4])
def test_it_accepts_all_that_the_original_accepts(draft):
    rng = random.Random(1)
    accepted = 0
    for _ in range(400):
        schema = random_schema(rng, 3, draft, ["#/definitions/x", "#/definitions/y"])
        if isinstance(schema, bool):
            continue
        x, y = random_schema(rng, 2, draft, ["#/definitions/y"]), random_schema(rng, 2, draft, [])
        schema |= {"definitions": {"x": x, "y": y}} | ({"$schema": draft} if draft else {})
        original = jsonschema_rs.validator_for(schema)
        valid = list(filter(original.is_valid, (random_arguments(rng, 2) for _ in range(40))))
        accepted += len(valid)
        for dialect in DIALECTS:
            adapted = jsonschema_rs.validator_for(adapt(schema, dialect))
            assert [each for each in valid if not adapted.is_valid(each)] == [], (schema, dialect)
    assert accepted > 4000


def test_keywords_with_values_of_any_type_still_give_an_acceptable_schema():
    keywords = """type enum const required properties patternProperties additionalProperties items
        prefixItems additionalItems anyOf oneOf allOf not extends dependencies dependentRequired
        minimum exclusiveMinimum maxItems pattern description title nullable $ref $id $schema $defs
        default divisibleBy""".split()  # noqa: SIM905
    words = ["object", "array", "#", "#/$defs/items", "#/items/0", "#/enum", "#/type/0", DRAFT_4]
    rng = random.Random(1)

    def junk(depth):
        kind = rng.random() if depth else 1
        if kind < 0.5:
            return {key: junk(depth - 1) for key in rng.sample(keywords, rng.randrange(5))}
        if kind < 0.7:
            return [junk(depth - 1) for _ in range(rng.randrange(3))]
        return rng.choice([*SCALARS, False, -1, 10**400, *words])

    for _ in range(1500):
        schema = {key: junk(3) for key in rng.sample(keywords, 5)}
        for dialect in DIALECTS:
            adapt(schema, dialect)
        with contextlib.suppress(ValueError):  # Any other error would cost a server all its tools.
            usable = usable_tool({"name": "t", "inputSchema": schema})
            jsonschema_rs.validator_for(usable["inputSchema"], offline=True)
