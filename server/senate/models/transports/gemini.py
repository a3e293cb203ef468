"""Gemini's generateContent, spoken directly."""

from urllib.parse import quote

from senate.models.providers import Endpoint
from senate.models.seam import Emit, Request, Transport
from senate.models.wire.gemini_reply import GeminiReader
from senate.models.wire.gemini_request import gemini_body
from senate.models.wire.http import HttpClient


class GeminiTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        assert endpoint.base_url is not None
        headers = {"x-goog-api-key": endpoint.key} if endpoint.key else {}
        self._http = HttpClient(endpoint.base_url, headers, endpoint.proxy)

    async def prepare(self, model: str) -> None:
        """There is nothing to load."""

    async def send(self, request: Request, emit: Emit) -> None:
        # A caller chooses the name, so it must not be able to choose another path or method.
        model = quote(request.model.removeprefix("models/"), safe="")
        method = "streamGenerateContent" if request.stream else "generateContent"
        await self._http.post(
            f"/models/{model}:{method}",
            gemini_body(request),
            GeminiReader(),
            emit,
            stream=request.stream,
            query={"alt": "sse"} if request.stream else {},
        )

    async def close(self) -> None:
        await self._http.close()


def connect(endpoint: Endpoint) -> Transport:
    return GeminiTransport(endpoint)
