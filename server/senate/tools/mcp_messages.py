"""Reads what an MCP server sends: its tools, its results and its errors.

Real servers bend the protocol. The SDK would refuse a whole list for one odd tool, and report a
call as failed for one odd block of its result, so both are read here before the SDK sees them.
"""

import base64
import contextlib
import functools
from typing import Any, NamedTuple

import jsonschema_rs

from senate import v1 as pb
from senate.errors import quote, shorten
from senate.flow.schema_drafts import Schema, upgraded
from senate.flow.schemas import parse_json, parse_json_or_none, to_json

_MAX_DROPPED_PATTERNS = 50


class McpError(Exception):
    """A request failed. The text completes a sentence that begins with the server's name."""

    def __init__(self, problem: str, *, may_have_acted: bool = False) -> None:
        super().__init__(problem)
        self.may_have_acted = may_have_acted


class McpTimeoutError(McpError):
    """The server gave no answer within its `timeout_seconds`."""


class SessionGoneError(McpError):
    """The session had ended before the request arrived, so a new one may send it again."""


class Listing(NamedTuple):
    """A server's tools by their names, and why each of its other tools cannot be used."""

    tools: dict[str, pb.Tool]
    left_out: dict[str, str]


def usable_tool(listed: dict[str, Any]) -> dict[str, Any]:
    """The parts of a listed tool that we use. Raises `ValueError` with why it cannot be used."""
    execution = listed.get("execution")
    if isinstance(execution, dict) and execution.get("taskSupport") == "required":
        raise ValueError("it runs only as an MCP task, which Senate does not support")
    description = listed.get("description") or listed.get("title")
    return {
        "name": listed["name"],
        "description": description if isinstance(description, str) else "",
        "inputSchema": _usable_schema(to_json(listed.get("inputSchema") or {})),
    }


@functools.lru_cache(maxsize=1024)
def _usable_schema(text: str) -> Schema:
    """The schema as it is if arguments can be checked against it, and otherwise mended."""
    schema = parse_json(text)
    if not isinstance(schema, dict):
        raise ValueError("its inputSchema is not a JSON object")
    if '"nullable":true' in text or _fault_of(schema):
        schema = upgraded(schema)
        for _ in range(_MAX_DROPPED_PATTERNS):
            if (fault := _fault_of(schema)) is None or fault.instance_path[-1:] != ["pattern"]:
                break
            # It is in another language's dialect. The server will check it.
            holder: Any = schema
            for step in fault.instance_path[:-1]:
                holder = holder[step]
            del holder["pattern"]
        if fault is not None:
            raise ValueError(f"its inputSchema is not usable: {shorten(fault.message, 300)}")
    if "object" not in schema.get("type", "object"):
        raise ValueError("its inputSchema does not describe an object")
    return {**schema, "type": "object"}


def _fault_of(schema: Schema) -> jsonschema_rs.ValidationError | None:
    try:
        jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ValidationError as error:
        return error
    return None


def text_of_result(result: dict[str, Any]) -> str:
    """All that a tool's result says, each part once, for a model that reads only text."""
    content = result.get("content") or []
    blocks = content if isinstance(content, list) else [content]
    texts = [_text_of_block(block) for block in blocks]
    # The protocol's first draft named the result `toolResult`.
    data = result.get("structuredContent", result.get("toolResult"))
    if data is not None and not _repeats(data, blocks, texts):
        structured = to_json(data)
        for encoded in filter(None, map(_base64_of, blocks)):
            structured = structured.replace(to_json(encoded), '"[left out]"')
        texts.append(structured)
    return "\n".join(texts)


def _repeats(data: Any, blocks: list[Any], texts: list[str]) -> bool:
    """Servers are asked to send their data as text too, and SDKs wrap plain values for that."""
    values = [parse_json_or_none(text) for text in texts]
    if data in values:
        return True
    if texts and isinstance(data, dict) and list(data) in (["result"], ["content"]):
        (inner,) = data.values()
        return inner in ("\n".join(texts), texts, values, blocks, *values[:1])
    return False


def _text_of_block(block: Any) -> str:
    match block:
        case str(text) | {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": str(uri)}:
            about = [block.get(key) for key in ("name", "description")]
            return " ".join(
                [f"[resource {uri}]", *(each for each in about if isinstance(each, str))]
            )
        case {"resource": {"blob": str(blob), **resource}}:
            if str(resource.get("mimeType")).startswith(("text/", "application/json")):
                with contextlib.suppress(ValueError):
                    return base64.b64decode(blob).decode()
            return _left_out(f"resource {quote(str(resource.get('uri')))}")
        case {"type": str(kind), "data": str()}:
            return _left_out(f"{kind} content")
        case _:
            return to_json(block)


def _left_out(what: str) -> str:
    return f"[{what} left out: a tool's result reaches the model as text]"


def _base64_of(block: Any) -> str:
    match block:
        case {"data": str(encoded)} | {"resource": {"blob": str(encoded)}}:
            return encoded
        case _:
            return ""
