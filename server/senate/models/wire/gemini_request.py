"""A request in the shape of Gemini's generateContent."""

import base64
import re

import msgspec

from senate import v1 as pb
from senate.models.adaptation import is_reasoning, sampling_parameters, thinking_budget
from senate.models.seam import Json, Request
from senate.models.state import recall
from senate.models.wire.parts import (
    NO_SIGNATURE,
    NOTHING_SAID,
    arguments_of,
    encoded,
    pop_stop_sequences,
)
from senate.models.wire.schemas import system_and_schema
from senate.models.wire.tool_schemas import parameters_for

_PARAMETERS = {
    "top_p": "topP",
    "top_k": "topK",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}
_NO_SIGNATURE = base64.b64encode(NO_SIGNATURE.encode()).decode()
# A function's name must begin with a letter or an underscore, and ours need not.
_BAD_START = re.compile(r"_*[0-9-]")


def gemini_body(request: Request) -> Json:
    prompt = request.prompt
    system, schema = system_and_schema(request)
    body: Json = {"contents": _contents(request)}
    if system and "system_prompt" in request.profile.lacks:
        body["contents"].insert(0, {"role": "user", "parts": [{"text": system}]})
    elif system:
        body["systemInstruction"] = {"parts": [{"text": system}]}
    if prompt.tools:
        body["tools"] = [{"functionDeclarations": [_tool(tool) for tool in prompt.tools]}]
    if prompt.service_tier:
        body["serviceTier"] = prompt.service_tier
    config = _generation_config(request)
    if schema:
        config.update(responseMimeType="application/json", responseJsonSchema=schema.schema)
    if config:
        body["generationConfig"] = config
    return body


def function_name(tool: str) -> str:
    return f"_{tool}" if _BAD_START.match(tool) else tool


def tool_name(function: str) -> str:
    return function.removeprefix("_") if _BAD_START.match(function) else function


def _generation_config(request: Request) -> Json:
    prompt = request.prompt
    config = {_PARAMETERS.get(k, k): v for k, v in sampling_parameters(prompt).items()}
    if stop := pop_stop_sequences(config):
        config["stopSequences"] = stop
    if prompt.max_tokens is not None:
        config["maxOutputTokens"] = prompt.max_tokens
    if thinking := _thinking(request):
        config["thinkingConfig"] = thinking
    return config


def _thinking(request: Request) -> Json:
    prompt, profile = request.prompt, request.profile
    # Without summaries, a long think would look like a stalled stream.
    thinking: Json = {"includeThoughts": True} if request.stream else {}
    if not is_reasoning(prompt, profile):
        return {"thinkingBudget": 0} if prompt.reasoning_effort else {}
    if budget := thinking_budget(prompt, profile):
        thinking["thinkingBudget"] = budget
    elif prompt.reasoning_effort:
        thinking["thinkingLevel"] = prompt.reasoning_effort.upper()
    return thinking


def _tool(tool: pb.Tool) -> Json:
    return {
        "name": function_name(tool.name),
        "description": tool.description,
        "parametersJsonSchema": parameters_for(tool.parameters_schema, "gemini"),
    }


def _contents(request: Request) -> list[Json]:
    prompt = request.prompt
    contents: list[Json] = []
    # A result names its function as well as its call.
    functions: dict[str, str] = {}
    follows_result = False
    for index, message in enumerate(prompt.messages):
        is_result = message.role == pb.ROLE_TOOL
        if message.role == pb.ROLE_ASSISTANT:
            functions |= {call.id: function_name(call.name) for call in message.tool_calls}
            role, parts = "model", _model_parts(message, request)
        elif is_result:
            role, parts = "user", [_result(message, functions.get(message.tool_call_id, ""))]
        else:
            files = prompt.attachments if index == prompt.input_index else ()
            role, parts = "user", [*map(_attachment, files), *_text_parts(message)]
        # The results of one turn's tools must share a content, with nothing else in it.
        if is_result and follows_result:
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": role, "parts": parts or [{"text": NOTHING_SAID}]})
        follows_result = is_result
    return contents


def _text_parts(message: pb.Message) -> list[Json]:
    return [{"text": message.text}] if message.text else []


def _model_parts(message: pb.Message, request: Request) -> list[Json]:
    parts = _text_parts(message)
    state = recall(message, request.name)
    for position, call in enumerate(message.tool_calls):
        arguments = msgspec.Raw(arguments_of(call))
        part: Json = {
            "functionCall": {"id": call.id, "name": function_name(call.name), "args": arguments}
        }
        # Of the calls that a model makes at once, only the first is signed.
        if signature := state.thought_signature(position):
            part["thoughtSignature"] = signature
        elif position == 0 and request.profile.demands_signatures:
            part["thoughtSignature"] = _NO_SIGNATURE
        parts.append(part)
    return parts


def _result(message: pb.Message, function: str) -> Json:
    response = {"error" if message.is_error else "output": message.text}
    return {
        "functionResponse": {"id": message.tool_call_id, "name": function, "response": response}
    }


def _attachment(attachment: pb.Attachment) -> Json:
    return {"inlineData": {"mimeType": attachment.media_type, "data": encoded(attachment)}}
