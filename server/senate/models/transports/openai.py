"""OpenAI's Chat Completions, spoken directly: to OpenAI, and to every server that imitates it."""

from urllib.parse import urlsplit

from senate.models.providers import Endpoint
from senate.models.seam import Emit, Request, Transport
from senate.models.wire.chat_reply import ChatReader
from senate.models.wire.chat_request import chat_body
from senate.models.wire.http import HttpClient

_OPENAI_HOSTS = (".openai.com", ".openai.azure.com")


class OpenAiTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        assert endpoint.base_url is not None
        headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        self._http = HttpClient(endpoint.base_url, headers, endpoint.proxy)
        self._is_openai = (urlsplit(endpoint.base_url).hostname or "").endswith(_OPENAI_HOSTS)
        # A server that wants the newer name refuses the older, and the next try mends that. One
        # that knows only the older would ignore the newer, and write without limit.
        self._limit_field = endpoint.settings.max_tokens_field or (
            "max_completion_tokens" if self._is_openai else "max_tokens"
        )

    async def prepare(self, model: str) -> None:
        """There is nothing to load."""

    async def send(self, request: Request, emit: Emit) -> None:
        body = chat_body(request, is_openai=self._is_openai)
        if request.prompt.max_tokens is not None:
            field = "max_completion_tokens" if "max_tokens" in request.avoid else self._limit_field
            body[field] = request.prompt.max_tokens
        if request.stream:
            body["stream"] = True
            if "stream_options" not in request.avoid:
                body["stream_options"] = {"include_usage": True}
        await self._http.post("/chat/completions", body, ChatReader(), emit, stream=request.stream)

    async def close(self) -> None:
        await self._http.close()


def connect(endpoint: Endpoint) -> Transport:
    return OpenAiTransport(endpoint)
