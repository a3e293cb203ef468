"""A request in the shape of Anthropic's Messages API."""

import re

import msgspec

from senate import v1 as pb
from senate.models.adaptation import is_pdf, sampling_parameters, thinking_budget
from senate.models.seam import Json, Request
from senate.models.state import recall
from senate.models.wire import cache_marks
from senate.models.wire.parts import NOTHING_SAID, arguments_of, encoded, pop_stop_sequences
from senate.models.wire.schemas import system_and_schema
from senate.models.wire.tool_schemas import parameters_for

_NOT_IN_ID = re.compile("[^a-zA-Z0-9_-]")


def messages_body(request: Request, *, cache_system: bool) -> Json:
    prompt = request.prompt
    system, schema = system_and_schema(request)
    body = sampling_parameters(prompt) | thinking_parameters(request)
    body.update(model=request.model, max_tokens=prompt.max_tokens, messages=_messages(request))
    if stop := pop_stop_sequences(body):
        body["stop_sequences"] = stop
    if schema:
        format_ = {"type": "json_schema", "schema": schema.schema}
        body.setdefault("output_config", {})["format"] = format_
    if system.strip():
        block = {"type": "text", "text": system}
        body["system"] = [block | cache_marks.MARK] if cache_system else system
    if prompt.tools:
        body["tools"] = [_tool(tool) for tool in prompt.tools]
    if request.stream:
        body["stream"] = True
    return body


def thinking_parameters(request: Request) -> Json:
    effort, profile = request.prompt.reasoning_effort, request.profile
    # Without a summary, a long think would look like a stalled stream.
    adaptive = {"thinking": {"type": "adaptive", "display": "summarized"}}
    if not effort:
        return adaptive if profile.reasons_by_default else {}
    if effort == "none":
        return {"thinking": {"type": profile.thinking_off}}
    if budget := thinking_budget(request.prompt, profile):
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    return adaptive | {"output_config": {"effort": effort}}


def _messages(request: Request) -> list[Json]:
    prompt = request.prompt
    messages: list[Json] = []
    for index, message in enumerate(prompt.messages):
        if message.role == pb.ROLE_ASSISTANT:
            role, blocks = "assistant", _assistant_blocks(message, request.name)
        elif message.role == pb.ROLE_TOOL:
            role, blocks = "user", [_tool_result(message)]
        elif index == prompt.input_index:
            blocks = [_attachment(attachment) for attachment in prompt.attachments]
            role, blocks = "user", blocks + cache_marks.input_blocks(request)
        else:
            role, blocks = "user", _text_blocks(message.text)
        blocks = blocks or _text_blocks(NOTHING_SAID)
        # The results of one turn's tools must share a message.
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    if messages and cache_marks.will_continue(request):
        messages[-1]["content"][-1].update(cache_marks.MARK)
    return messages


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _assistant_blocks(message: pb.Message, model: str) -> list[Json]:
    blocks = _text_blocks(message.text)
    blocks += [
        {
            "type": "tool_use",
            "id": _NOT_IN_ID.sub("_", call.id),
            "name": call.name,
            "input": msgspec.Raw(arguments_of(call)),
        }
        for call in message.tool_calls
    ]
    state = recall(message, model)
    for number, thought in enumerate(state.message.thinking_blocks or ()):
        place = state.places[number] if number < len(state.places) else number
        blocks.insert(min(max(place, 0), len(blocks)), msgspec.to_builtins(thought))
    return blocks


def _tool_result(message: pb.Message) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": _NOT_IN_ID.sub("_", message.tool_call_id),
        "content": message.text or (NOTHING_SAID if message.is_error else ""),
        "is_error": message.is_error,
    }


def _tool(tool: pb.Tool) -> Json:
    schema = parameters_for(tool.parameters_schema, "anthropic")
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def _attachment(attachment: pb.Attachment) -> Json:
    source = {"type": "base64", "media_type": attachment.media_type, "data": encoded(attachment)}
    return {"type": "document" if is_pdf(attachment) else "image", "source": source}
