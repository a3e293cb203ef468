"""OpenAI's two wires, spoken directly: to OpenAI, to Azure, and to every server like them."""

from senate.models.adaptation import uses_responses
from senate.models.providers import Endpoint
from senate.models.seam import Emit, Request, Transport
from senate.models.wire.chat_reply import ChatReader
from senate.models.wire.chat_request import chat_body
from senate.models.wire.http import HttpClient
from senate.models.wire.responses_reply import ResponsesReader
from senate.models.wire.responses_request import responses_body


class OpenAiTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        assert endpoint.base_url is not None
        headers = {}
        # Azure takes a key in either header, but a token from Entra ID only as a bearer's.
        if endpoint.key and endpoint.family == "azure" and endpoint.settings.transport != "openai":
            headers["api-key"] = endpoint.key
        elif endpoint.key:
            headers["Authorization"] = f"Bearer {endpoint.key}"
        self._http = HttpClient(endpoint.base_url, headers, endpoint.proxy)

    async def prepare(self, model: str) -> None:
        """There is nothing to load."""

    async def send(self, request: Request, emit: Emit) -> None:
        post, stream = self._http.post, request.stream
        if uses_responses(request.prompt, request.profile):
            await post(
                "/responses", responses_body(request), ResponsesReader(), emit, stream=stream
            )
        else:
            await post("/chat/completions", chat_body(request), ChatReader(), emit, stream=stream)

    async def close(self) -> None:
        await self._http.close()


def connect(endpoint: Endpoint) -> Transport:
    return OpenAiTransport(endpoint)
