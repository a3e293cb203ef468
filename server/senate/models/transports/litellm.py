"""Every other provider, through litellm. Its import takes seconds, and is done in a thread."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import msgspec

from senate import v1 as pb
from senate.models.adaptation import uses_responses
from senate.models.extra_parameters import TYPES
from senate.models.failures import (
    BrokenReplyError,
    ProviderError,
    http_failure,
    reported_failure,
)
from senate.models.litellm_setup import litellm
from senate.models.providers import Endpoint
from senate.models.seam import Billing, Chunk, Emit, Json, Request, Transport
from senate.models.wire import cache_marks
from senate.models.wire.chat_reply import Completion, read_completions
from senate.models.wire.chat_request import chat_body
from senate.models.wire.litellm_ending import Ending, awaited
from senate.models.wire.litellm_http import NO_TIMEOUT, LiteLlmHttp, network_failure
from senate.models.wire.messages_request import thinking_parameters
from senate.models.wire.responses_request import wants_encrypted_reasoning

# Where a provider reports no cost, litellm may put in its own, from another price list.
_REPORT_COSTS = ("openrouter", "perplexity", "xai")


class LiteLlmTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._family = endpoint.family or "openai"
        self._key = endpoint.key
        if self._key is None and self._family in ("openai", "anthropic"):
            # Given none, litellm would send the real provider's key from the environment.
            self._key = "none"
        self._http = LiteLlmHttp(endpoint, self._family, self._key)

    async def prepare(self, model: str) -> None:
        """Refuses a name that litellm would take to another provider, with that one's key."""
        with _translated():
            family = litellm.get_llm_provider(f"{self._family}/{model}")[1]
        if family.removesuffix("_chat") != self._family.removesuffix("_chat"):
            raise ProviderError(
                pb.ERROR_REASON_PROVIDER_REJECTED,
                f"litellm would send this model to {family}",
                "Name it under that provider.",
            )

    async def send(self, request: Request, emit: Emit) -> None:
        ending = Ending()
        token = awaited.set(ending if request.stream else None)
        try:
            await self._send(request, ending, emit)
        finally:
            awaited.reset(token)

    async def _send(self, request: Request, ending: Ending, emit: Emit) -> None:
        has_cost = self._family in _REPORT_COSTS
        arguments = self._arguments(request)
        if not request.stream:
            arguments["logger_fn"] = ending.hear_log
        with _translated():
            response: Any = await litellm.acompletion(**arguments)
        if not request.stream:
            _emit(response, ending, emit, is_over=True, has_cost=has_cost)
            return
        try:
            while True:
                with _translated():
                    event = await anext(response, None)
                if event is None:
                    return
                # When a stream just ends, litellm adds a "stop" that the provider never sent.
                is_over = response.received_finish_reason or response.intermittent_finish_reason
                _emit(event, ending, emit, is_over=bool(is_over), has_cost=has_cost)
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def close(self) -> None:
        await self._http.close()

    def _arguments(self, request: Request) -> Json:
        endpoint = self._endpoint
        is_claude = self._family == "anthropic" or bool(
            endpoint.family and "claude" in request.model
        )
        is_gemini = self._family in ("gemini", "vertex_ai")
        body = chat_body(request, "anthropic" if is_claude else "gemini" if is_gemini else "openai")
        # The schemas are shared between calls, and litellm changes what it is given.
        for name in body.keys() & {"tools", "response_format"}:
            body[name] = copy.deepcopy(body[name])
        # The operator's own parameters must not be taken for litellm's options.
        if own := (request.profile.extra_parameters - TYPES.keys()) & body.keys():
            body["extra_body"] = {name: body.pop(name) for name in own}
        arguments: Json = body | {
            "model": f"{self._family}/{request.model}",
            "api_base": endpoint.base_url,
            "api_key": self._key,
            "client": self._http.client,
            "timeout": NO_TIMEOUT,
            "max_retries": 0,
            "num_retries": 0,
            "no-log": True,
        }
        if endpoint.family is None:
            arguments["allowed_openai_params"] = list(
                body.keys() & {"reasoning_effort", "service_tier"}
            )
        if self._family in ("openai", "azure") and uses_responses(request.prompt, request.profile):
            _ask_for_responses(request, arguments)
            # By itself, litellm takes only some of the calls that need it there. A name with a
            # slash has chosen its own route.
            if endpoint.family is None or "/" not in request.model:
                arguments["model"] = f"{self._family}/responses/{request.model}"
        if is_claude:
            # litellm would choose a budget that does not fit max_tokens, or one for a newer model.
            arguments.pop("reasoning_effort", None)
            arguments |= thinking_parameters(request)
            _mark_for_cache(request, arguments["messages"])
            if self._family == "bedrock" and "/" not in request.model:
                # It would take a model that is newer than its own list to Bedrock's older API.
                arguments["model"] = f"bedrock/converse/{request.model}"
        return arguments


def _ask_for_responses(request: Request, arguments: Json) -> None:
    """That API would store the conversation, and make every parameter of a tool required."""
    extra = arguments.setdefault("extra_body", {})
    extra["store"] = False
    if wants_encrypted_reasoning(request):
        extra["include"] = ["reasoning.encrypted_content"]
    for tool in arguments.get("tools", ()):
        tool["function"]["strict"] = False


def _mark_for_cache(request: Request, messages: list[Json]) -> None:
    prompt = request.prompt
    if prompt.cache_points:
        message = messages[prompt.input_index - len(prompt.messages)]
        attachments = message["content"][: len(prompt.attachments)] if prompt.attachments else []
        message["content"] = attachments + cache_marks.input_blocks(request)
    if cache_marks.will_continue(request):
        content = messages[-1]["content"]
        (content[-1] if isinstance(content, list) else messages[-1]).update(cache_marks.MARK)


def _emit(response: Any, ending: Ending, emit: Emit, *, is_over: bool, has_cost: bool) -> None:
    chunk = Chunk()
    try:
        fields = response.model_dump(
            include={"choices", "usage"}, exclude_none=True, warnings=False
        )
        read_completions([msgspec.convert(fields, Completion, strict=False)], chunk)
        if chunk.billing:
            tier = getattr(response, "service_tier", None)
            cost = chunk.billing.cost if has_cost else None
            chunk.billing = Billing(tier if isinstance(tier, str) else None, cost)
        for choice in fields["choices"][:1]:
            _keep_signatures(choice.get("delta") or choice.get("message") or {}, chunk)
    except msgspec.ValidationError as error:
        raise BrokenReplyError(f"litellm gave a malformed reply: {error}") from None
    finally:
        chunk.finish = chunk.finish if is_over else None
        ending.restore(chunk)
        emit(chunk)


def _keep_signatures(message: Json, chunk: Chunk) -> None:
    """Takes the fields that litellm adds to OpenAI's."""
    if blocks := message.get("thinking_blocks"):
        chunk.extras.append({"thinking_blocks": blocks})
    specific = message.get("provider_specific_fields", {})
    if signatures := specific.get("thought_signatures"):
        chunk.extras.append({"provider_specific_fields": {"thought_signatures": signatures}})
    chunk.refusal = chunk.refusal or specific.get("refusal") or ""


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _failure(error) from None


def _failure(error: BaseException) -> ProviderError:
    """litellm gives a status to every error, so the truth is in what the error wraps."""
    causes: list[BaseException] = [error]
    while len(causes) < 16 and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    for cause in reversed(causes):
        if failure := network_failure(cause):
            return failure
        if isinstance(cause, ImportError):
            message, remedy = str(cause), "Install the package that this provider needs."
            return ProviderError(pb.ERROR_REASON_PROVIDER_REJECTED, message, remedy, declined=True)
        if (response := _refusal_in(cause)) is not None:
            return http_failure(
                response.status_code, _body(response) or str(error), response.headers
            )
    return reported_failure({"code": getattr(error, "status_code", None), "message": str(error)})


def _refusal_in(error: BaseException) -> Any:
    """The provider's own response, which has headers where litellm's imitations have none."""
    response = getattr(error, "response", None)
    is_real = getattr(response, "status_code", 0) >= 300 and getattr(response, "headers", None)
    return response if is_real else None


def _body(response: Any) -> str:
    try:
        return str(response.text)
    except RuntimeError:  # It was never read.
        return ""


def connect(endpoint: Endpoint) -> Transport:
    return LiteLlmTransport(endpoint)
