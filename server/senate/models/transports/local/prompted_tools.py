"""Tools for a model whose chat template cannot show them: stated in the prompt, and read back.

The format is the one that small open models most often met in training, JSON in <tool_call> tags.
"""

import html
import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from senate.models.seam import CallPart, Chunk, Json
from senate.models.text import clean
from senate.models.transports.local.template import as_templates_expect
from senate.models.transports.local.text_before import TextBefore

OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_HOW_TO_CALL = f"""\
To call tools, reply in exactly this format:
{OPEN}[{{"name": "tool_name", "arguments": {{"argument_name": "value"}}}}]{_CLOSE}
Call a tool only if the request needs it. Otherwise, answer in plain text."""
# Without this, a small model often calls the same tool again.
_AFTER_RESULTS = "If that is enough, answer now without calling a tool."
_SPACE = re.compile(r"\s*")
_NEXT_BLOCK = re.compile(rf"\s*(?:{_CLOSE}\s*)?{OPEN}\s*")
_BLOCK_END = re.compile(rf"\s*(?:{_CLOSE}|\Z)")
_ARGUMENT_KEYS = ({"arguments"}, {"parameters"}, set[str]())
# Models often write a newline in a string as it is.
_DECODER = json.JSONDecoder(strict=False)


def show(messages: list[Json], tools: list[Json]) -> list[Json]:
    """The conversation in plain messages, with the tools, earlier calls and results as text."""
    turns = list(_as_text(messages))
    if tools:
        stated = f"You have access to the following tools:\n<tools>{_to_json(tools)}</tools>"
        turns.insert(int(turns[0][0] == "system"), ("system", f"{stated}\n\n{_HOW_TO_CALL}"))
        if messages[-1]["role"] == "tool":
            turns.append(("user", _AFTER_RESULTS))
    # Many templates insist that the roles take turns.
    return [
        {"role": role, "content": "\n\n".join(text for _, text in same_role)}
        for role, same_role in groupby(turns, key=lambda turn: turn[0])
    ]


def _as_text(messages: list[Json]) -> Iterator[tuple[str, str]]:
    """The role and the text of each message."""
    for message in as_templates_expect(messages):
        role, text = message["role"], message["content"]
        if role == "tool":
            # Results have no tags of their own, because a small model copies them into its answer.
            # Nor may a result hold our tag: a model that quoted it would be calling a tool.
            quoted = text.replace(OPEN, html.escape(OPEN))
            role, text = "user", f"The tool {message['name']} returned:\n{quoted}"
        elif calls := [call["function"] for call in message.get("tool_calls", ())]:
            text = f"{text.rstrip()}\n{OPEN}{_to_json(calls)}{_CLOSE}".lstrip()
        yield role, text


def read(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """A reply's chunks, with the format's text turned into calls."""
    answer = TextBefore([OPEN])
    # Everything after the first opening tag.
    written: list[str] = []
    has_calls = False
    for chunk in chunks:
        if written:
            written.append(chunk.text)
            chunk.text, chunk.pending_chars = "", len(chunk.text)
        else:
            chunk.text, after = answer.feed(chunk.text)
            written = [] if after is None else [after]
        has_calls = has_calls or bool(chunk.calls)
        # A reply that the token limit cut off may end in half a tag or half a call.
        if chunk.finish == "stop" and not has_calls:
            chunk.text += answer.held
            try:
                chunk.calls = _parse("".join(written)) if written else []
            except (ValueError, RecursionError) as error:
                chunk.finish, chunk.finish_reason = "malformed", str(error)
        yield chunk


def _parse(text: str) -> list[CallPart]:
    """Each block has one call or a list of them.

    Reading ends at the first text after a block, since the model can only be making up results.
    """
    calls: list[Any] = []
    start = _SPACE.match(text)
    while start:
        value, end = _DECODER.raw_decode(text, start.end())
        calls += value if isinstance(value, list) else [value]
        start = _NEXT_BLOCK.match(text, end)
        if not (start or _BLOCK_END.match(text, end)):
            raise ValueError("there is more than JSON between the tags")
    return [_to_part(index, call) for index, call in enumerate(calls)]


def _to_part(index: int, call: Any) -> CallPart:
    match call:
        case {"name": str(name), **rest} if name and set(rest) in _ARGUMENT_KEYS:
            arguments = next(iter(rest.values()), {})
            written = arguments if isinstance(arguments, str) else _to_json(arguments)
            return CallPart(index, name=clean(name), arguments=clean(written))
    raise ValueError('a call is not an object with only "name" and "arguments"')


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
