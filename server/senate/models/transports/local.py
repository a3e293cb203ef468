"""Models that run inside this process, on mistral.rs."""

import json
import math
import os
import threading
from pathlib import Path
from typing import Any, cast

import anyio

from senate import v1 as pb
from senate.models.failures import BrokenReplyError, ProviderError, reported_failure
from senate.models.providers import Endpoint
from senate.models.seam import CallPart, Chunk, Emit, Request, Tokens, Transport
from senate.models.wire.chat_request import chat_messages, chat_tool
from senate.models.wire.schemas import system_with_schema

# Its log would go to stdout, where a command's result goes.
os.environ.setdefault("RUST_LOG", "off")

import huggingface_hub
import mistralrs

# Weights, tokenizer and chat template. Nothing that is downloaded can run as code.
_MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "tokenizer.model"]


class LocalTransport:
    def __init__(self) -> None:
        self._runners: dict[str, Any] = {}
        self._loading = threading.Lock()
        self._submitting = threading.Lock()
        # Each call holds a thread while it waits for a token. The pacer bounds the calls.
        self._threads = anyio.CapacityLimiter(math.inf)
        self._loader = anyio.CapacityLimiter(1)

    async def prepare(self, model: str) -> None:
        if model not in self._runners:
            await anyio.to_thread.run_sync(
                self._load, model, abandon_on_cancel=True, limiter=self._loader
            )

    async def send(self, request: Request, emit: Emit) -> None:
        if request.prompt.attachments:
            raise _rejected("local models read only text", "Use a hosted model for attachments.")
        try:
            # Always a stream, because dropping one is the only way to stop the model.
            stream = await self._in_thread(self._submit, request)
            try:
                while response := await self._in_thread(next, stream, None):
                    emit(_to_chunk(response))
            finally:
                del stream
        except ValueError as error:
            raise _failure(str(error)) from None

    async def close(self) -> None:
        self._runners.clear()

    async def _in_thread(self, function: Any, *arguments: Any) -> Any:
        return await anyio.to_thread.run_sync(
            function, *arguments, abandon_on_cancel=True, limiter=self._threads
        )

    def _submit(self, request: Request) -> Any:
        # A runner takes one request at a time, though it then answers them all at once.
        with self._submitting:
            return self._runners[request.model].send_chat_completion_request(_to_mistralrs(request))

    def _load(self, model: str) -> None:
        # A cancelled call leaves its thread loading, and the next must not load a second copy.
        with self._loading:
            if model in self._runners:
                return
            try:
                self._runners[model] = _find_and_start(model)
            except Exception as error:
                raise _rejected(
                    f"cannot load the model: {error}",
                    "Name a Hugging Face repository or a folder with safetensors weights, and set "
                    "HF_TOKEN if the repository is gated.",
                ) from None


def _find_and_start(model: str) -> Any:
    if Path(model).is_dir():
        return _start(model)
    download = huggingface_hub.snapshot_download
    try:
        return _start(download(model, allow_patterns=_MODEL_FILES, local_files_only=True))
    except (OSError, ValueError):
        return _start(download(model, allow_patterns=_MODEL_FILES))


def _start(folder: str) -> Any:
    which: Any = mistralrs.Which.Plain(model_id=folder, dtype=mistralrs.ModelDType.F32)
    return mistralrs.Runner(which=which, token_source="none")


def _to_mistralrs(request: Request) -> Any:
    prompt = request.prompt
    # A model that is held to the schema from its first token could never call a tool.
    schema = None if prompt.tools else prompt.output_schema or None
    system = system_with_schema(prompt) if prompt.output_schema and not schema else prompt.system
    messages = chat_messages(request, system)
    for message in messages:
        message["content"] = message["content"] or ""
    tools = [json.dumps(chat_tool(tool)) for tool in prompt.tools]
    return mistralrs.ChatCompletionRequest(
        model="default",
        messages=messages,
        stream=True,
        max_tokens=prompt.max_tokens,
        temperature=prompt.temperature,
        reasoning_effort=cast(Any, prompt.reasoning_effort or None),
        grammar=schema,
        grammar_type=schema and "json_schema",
        tool_schemas=tools or None,
        tool_choice=mistralrs.ToolChoice.Auto if tools else None,
    )


def _to_chunk(response: Any) -> Chunk:
    choice = response.choices[0]
    delta = choice.delta
    chunk = Chunk(text=delta.content or "", reasoning=delta.reasoning_content or "")
    for call in delta.tool_calls or ():
        chunk.calls.append(
            CallPart(call.index, call.id, call.function.name, call.function.arguments)
        )
    if response.usage:
        chunk.tokens = Tokens(response.usage.prompt_tokens, response.usage.completion_tokens)
    if choice.finish_reason in ("error", "canceled"):
        raise BrokenReplyError(f"the model stopped early ({choice.finish_reason})")
    if choice.finish_reason:
        chunk.finish = "length" if choice.finish_reason == "length" else "stop"
    return chunk


def _failure(said: str) -> ProviderError:
    # Its advice names an option of its own, which a caller cannot set.
    return reported_failure({"code": 400, "message": said.partition(", perhaps")[0]})


def _rejected(message: str, remedy: str) -> ProviderError:
    return ProviderError(pb.ERROR_REASON_PROVIDER_REJECTED, message, remedy, declined=True)


def connect(endpoint: Endpoint) -> Transport:
    return LocalTransport()
