"""A request in the shape of OpenAI's Chat Completions, which litellm and mistral.rs also take."""

import msgspec

from senate import v1 as pb
from senate.models.adaptation import is_pdf, sampling_parameters
from senate.models.profiles import Profile
from senate.models.seam import Json, Request
from senate.models.state import State, recall
from senate.models.think_tags import CLOSE, OPEN
from senate.models.wire.parts import NO_SIGNATURE, arguments_of, data_url, named_schema, pdf_name
from senate.models.wire.schemas import system_and_schema
from senate.models.wire.tool_schemas import Dialect, parameters_for

# A tool call's state may not set these: the first are ours, and the last changes the price.
_RESERVED_IN_CALL = {"id", "type", "function", "index", "cache_control"}
_UNSIGNED = {"extra_content": {"google": {"thought_signature": NO_SIGNATURE}}}


def chat_body(request: Request, dialect: Dialect = "openai") -> Json:
    """`dialect` is that of the tools' schemas, for litellm to take to another wire."""
    prompt, profile = request.prompt, request.profile
    system, schema = system_and_schema(request)
    body = {profile.renamed.get(k, k): v for k, v in sampling_parameters(prompt).items()}
    body["model"] = request.model
    body["messages"] = chat_messages(request, system)
    if schema:
        body["response_format"] = {"type": "json_schema", "json_schema": named_schema(schema)}
    if prompt.tools:
        body["tools"] = [chat_tool(tool, dialect) for tool in prompt.tools]
    if prompt.max_tokens is not None:
        body[profile.max_tokens_field] = prompt.max_tokens
    if prompt.reasoning_effort:
        body["reasoning_effort"] = prompt.reasoning_effort
    if prompt.service_tier:
        body["service_tier"] = prompt.service_tier
    if request.stream:
        body["stream"] = True
        if "stream_options" not in profile.lacks:
            body["stream_options"] = {"include_usage": True}
    return body


def chat_messages(request: Request, system: str) -> list[Json]:
    prompt, profile = request.prompt, request.profile
    messages: list[Json] = []
    if system:
        role = "user" if "system_prompt" in profile.lacks else "system"
        messages.append({"role": role, "content": system})
    for index, message in enumerate(prompt.messages):
        if message.role == pb.ROLE_ASSISTANT:
            messages.append(_assistant(message, recall(message, request.name), profile))
        elif message.role == pb.ROLE_TOOL:
            messages.append(
                {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
            )
        elif prompt.attachments and index == prompt.input_index:
            parts = [_attachment(attachment, profile) for attachment in prompt.attachments]
            text = [{"type": "text", "text": message.text}] if message.text else []
            messages.append({"role": "user", "content": parts + text})
        else:
            messages.append({"role": "user", "content": message.text})
    return messages


def chat_tool(tool: pb.Tool, dialect: Dialect = "openai") -> Json:
    parameters = parameters_for(tool.parameters_schema, dialect)
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _assistant(message: pb.Message, state: State, profile: Profile) -> Json:
    text = f"{OPEN}{state.think}{CLOSE}{message.text}" if state.think else message.text
    written: Json = msgspec.to_builtins(state.message)
    written.update(role="assistant", content=text)
    if profile.demands_reasoning_content:
        # Another model, or the caller, may have written the message. A space is the least it takes.
        written.setdefault("reasoning_content", " ")
    if not message.tool_calls:
        return written
    calls = []
    for position, call in enumerate(message.tool_calls):
        extras = state.calls[position] if position < len(state.calls) else {}
        if position == 0 and not extras and profile.demands_signatures:
            extras = _UNSIGNED
        function = {"name": call.name, "arguments": arguments_of(call)}
        calls.append(
            {"id": call.id, "type": "function", "function": function}
            | {name: value for name, value in extras.items() if name not in _RESERVED_IN_CALL}
        )
    return written | {"content": text or None, "tool_calls": calls}


def _attachment(attachment: pb.Attachment, profile: Profile) -> Json:
    url = data_url(attachment)
    if not is_pdf(attachment):
        return {"type": "image_url", "image_url": {"url": url}}
    if profile.pdf_part == "document_url":
        return {"type": "document_url", "document_url": url, "document_name": attachment.name}
    return {"type": "file", "file": {"filename": pdf_name(attachment), "file_data": url}}
