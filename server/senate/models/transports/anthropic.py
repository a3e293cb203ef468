"""Anthropic's Messages API, spoken directly."""

from senate.models.providers import Endpoint
from senate.models.seam import Emit, Request, Transport
from senate.models.wire.cache_marks import RecentSystems
from senate.models.wire.http import HttpClient
from senate.models.wire.messages_reply import MessagesReader
from senate.models.wire.messages_request import messages_body


class AnthropicTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        assert endpoint.base_url is not None
        headers = {"anthropic-version": "2023-06-01"}
        if endpoint.key:
            headers["x-api-key"] = endpoint.key
        origin = endpoint.base_url.removesuffix("/v1")
        self._http = HttpClient(origin, headers, endpoint.proxy)
        self._systems = RecentSystems()

    async def prepare(self, model: str) -> None:
        """There is nothing to load."""

    async def send(self, request: Request, emit: Emit) -> None:
        body = messages_body(request, cache_system=self._systems.will_recur(request))
        await self._http.post("/v1/messages", body, MessagesReader(), emit, stream=request.stream)
        self._systems.note(request)

    async def close(self) -> None:
        await self._http.close()


def connect(endpoint: Endpoint) -> Transport:
    return AnthropicTransport(endpoint)
