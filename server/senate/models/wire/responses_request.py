"""A request in the shape of OpenAI's Responses API. Nothing is stored at the provider."""

from senate import v1 as pb
from senate.models.adaptation import is_pdf, is_reasoning, sampling_parameters
from senate.models.seam import Json, Request
from senate.models.state import CallItem, MessageItem, ReasoningItem, State, recall
from senate.models.wire.parts import arguments_of, data_url, named_schema, pdf_name
from senate.models.wire.schemas import system_and_schema
from senate.models.wire.tool_schemas import parameters_for

# Chat completions have these hints, and a call that has to come here goes without them.
_CHAT_ONLY = {"seed", "frequency_penalty", "presence_penalty"}


def responses_body(request: Request) -> Json:
    prompt, profile = request.prompt, request.profile
    system, schema = system_and_schema(request)
    body = sampling_parameters(prompt)
    if profile.has_chat:
        body = {name: value for name, value in body.items() if name not in _CHAT_ONLY}
    body.update(model=request.model, input=_input(request), store=False)
    if system:
        body["instructions"] = system
    if schema:
        body["text"] = {"format": {"type": "json_schema"} | named_schema(schema)}
    if prompt.tools:
        body["tools"] = [_tool(tool) for tool in prompt.tools]
    if wants_encrypted_reasoning(request):
        body["include"] = ["reasoning.encrypted_content"]
    if prompt.max_tokens is not None:
        body["max_output_tokens"] = prompt.max_tokens
    if reasoning := _reasoning(request):
        body["reasoning"] = reasoning
    if prompt.service_tier:
        body["service_tier"] = prompt.service_tier
    if request.stream:
        body["stream"] = True
    return body


def wants_encrypted_reasoning(request: Request) -> bool:
    """Only a turn that calls tools is sent back with its reasoning."""
    profile = request.profile
    can_seal = profile.efforts != () and "encrypted_reasoning" not in profile.lacks
    return can_seal and bool(request.prompt.tools)


def _reasoning(request: Request) -> Json:
    prompt, profile = request.prompt, request.profile
    reasoning = {"effort": prompt.reasoning_effort} if prompt.reasoning_effort else {}
    # Without a summary, a long think would look like a stalled stream.
    if (
        request.stream
        and is_reasoning(prompt, profile)
        and "reasoning_summary" not in profile.lacks
    ):
        reasoning["summary"] = "auto"
    return reasoning


def _tool(tool: pb.Tool) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": parameters_for(tool.parameters_schema, "openai"),
        # Unless told not to, this API makes a schema strict, and so every parameter required.
        "strict": False,
    }


def _input(request: Request) -> list[Json]:
    prompt = request.prompt
    items: list[Json] = []
    for index, message in enumerate(prompt.messages):
        if message.role == pb.ROLE_ASSISTANT:
            items += _assistant_items(message, recall(message, request.name))
        elif message.role == pb.ROLE_TOOL:
            call_id, output = message.tool_call_id, message.text
            items.append({"type": "function_call_output", "call_id": call_id, "output": output})
        elif prompt.attachments and index == prompt.input_index:
            parts = [_attachment(attachment) for attachment in prompt.attachments]
            text = [{"type": "input_text", "text": message.text}] if message.text else []
            items.append({"type": "message", "role": "user", "content": parts + text})
        else:
            items.append({"type": "message", "role": "user", "content": message.text})
    return items


def _assistant_items(message: pb.Message, state: State) -> list[Json]:
    """The items as they came, since reasoning is refused without the item that followed it."""
    calls = [_call(call) for call in message.tool_calls]
    if sum(isinstance(item, CallItem) for item in state.items) != len(calls) or not calls:
        said = {"type": "message", "role": "assistant", "content": message.text}
        return [said, *calls] if message.text or not calls else calls
    items: list[Json] = []
    unsent_calls, start = iter(calls), 0
    texts_left = sum(isinstance(item, MessageItem) for item in state.items)
    for item in state.items:
        if isinstance(item, ReasoningItem):
            items.append(_reasoning_item(item))
        elif isinstance(item, CallItem):
            items.append(next(unsent_calls) | ({"id": item.id} if item.id else {}))
        else:
            texts_left -= 1
            end = start + max(item.chars, 0) if texts_left else len(message.text)
            items.append(_message_item(item, message.text[start:end]))
            start = end
    return items


def _call(call: pb.ToolCall) -> Json:
    arguments = arguments_of(call)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _reasoning_item(item: ReasoningItem) -> Json:
    summary = [{"type": "summary_text", "text": text} for text in item.summary]
    written: Json = {"type": "reasoning", "id": item.id, "summary": summary}
    if item.encrypted_content:
        written["encrypted_content"] = item.encrypted_content
    if item.content:
        written["content"] = [{"type": "reasoning_text", "text": text} for text in item.content]
    return written


def _message_item(item: MessageItem, text: str) -> Json:
    written: Json = {"type": "message", "role": "assistant", "content": text}
    if item.id:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        written.update(id=item.id, status="completed", content=content)
    return written | ({"phase": item.phase} if item.phase else {})


def _attachment(attachment: pb.Attachment) -> Json:
    url = data_url(attachment)
    if is_pdf(attachment):
        return {"type": "input_file", "filename": pdf_name(attachment), "file_data": url}
    return {"type": "input_image", "image_url": url, "detail": "auto"}
