"""Puts litellm's calls on our own connections. Only the litellm transport imports this.

litellm's default is aiohttp, which under uvloop's TLS can lose the end of a large reply.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import httpx
import litellm
import openai
from litellm.llms.custom_httpx.async_client_cleanup import close_litellm_async_clients
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

from senate.models.failures import BrokenReplyError, ProviderError, too_large, unreachable
from senate.models.providers import Endpoint
from senate.models.wire.connections import Pool
from senate.models.wire.litellm_ending import awaited
from senate.models.wire.sse import MAX_EVENT_BYTES
from senate.models.wire.transfer import Next

# Our watchdog does the timing. This only displaces litellm's total of ten minutes.
NO_TIMEOUT = 7 * 24 * 3600.0
# libcurl sets these itself. It also undoes the encoding, so a reply's would no longer be true.
_FRAMING = {
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "transfer-encoding",
}

# These take a client of ours, which follows no redirect.
_TAKE_A_CLIENT = {"anthropic", "bedrock", "gemini", "openai", "vertex_ai"}

# The others make their own. This setting gives them httpx in place of aiohttp, with the cap on
# connections that aiohttp would have had. Turning aiohttp off would cap them at 100.
litellm.http2 = True


class LiteLlmHttp:
    """One provider's connections. `client` is for litellm's argument of that name."""

    def __init__(self, endpoint: Endpoint, family: str, key: str | None) -> None:
        self._pool: Pool | None = None
        self.client: Any = None
        if family in _TAKE_A_CLIENT:
            # Without a base_url only litellm knows the address, and so whether NO_PROXY covers it.
            self._pool = Pool((endpoint.proxy or "") if endpoint.base_url else None)
            transport = _Transport(self._pool)
            self.client = AsyncHTTPHandler(NO_TIMEOUT, transport=transport, follow_redirects=False)
        if family == "openai":
            self.client = openai.AsyncOpenAI(
                api_key=key,
                base_url=endpoint.base_url,
                max_retries=0,
                http_client=self.client.client,
            )

    async def close(self) -> None:
        if self._pool:
            self._pool.close()
        else:
            await close_litellm_async_clients()  # type: ignore[no-untyped-call]
            # It would hand the closed ones out again.
            litellm.in_memory_llm_clients_cache.flush_cache()  # type: ignore[no-untyped-call]


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        reply = _Reply(self._pool, request, await request.aread())
        try:
            return await reply.response()
        except BaseException:
            await reply.aclose()
            raise


class _Reply(httpx.AsyncByteStream):
    """Holds what libcurl has received until litellm asks for it."""

    def __init__(self, pool: Pool, request: httpx.Request, body: bytes) -> None:
        self._response: httpx.Response | None = None
        self._unread = bytearray()
        self._ending = awaited.get()
        self._changed = asyncio.Event()
        headers = request.headers.multi_items()
        lines = [f"{name}: {value}" for name, value in headers if name not in _FRAMING]
        self._sending = asyncio.create_task(
            pool.send(request.method, str(request.url), lines, body, self)
        )
        self._sending.add_done_callback(self._on_end)

    def start(self, status: int, headers: dict[str, str]) -> None:
        kept = [
            (name.encode("latin-1"), value.encode("latin-1"))
            for name, value in headers.items()
            if name not in _FRAMING
        ]
        self._response = httpx.Response(status, headers=kept, stream=self)
        self._changed.set()

    def receive(self, batch: bytes) -> Next:
        self._unread += batch
        if self._ending:
            self._ending.hear_stream(batch)
        if len(self._unread) > MAX_EVENT_BYTES:
            raise too_large("the reply", MAX_EVENT_BYTES)
        self._changed.set()
        return Next.AT_ONCE

    async def response(self) -> httpx.Response:
        await self._changed.wait()
        if self._response is None:
            self._sending.result()
            raise BrokenReplyError("the connection broke: it closed before any reply")
        # The response holds this stream, so to keep it would make a cycle.
        response, self._response = self._response, None
        return response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._unread or not self._sending.done():
            await self._changed.wait()
            self._changed.clear()
            if self._unread:
                batch, self._unread = bytes(self._unread), bytearray()
                yield batch
        self._sending.result()

    async def aclose(self) -> None:
        self._sending.cancel()

    def _on_end(self, sending: asyncio.Task[None]) -> None:
        # An error that nobody reads, as litellm had all it wanted, is not worth a warning.
        if not sending.cancelled():
            sending.exception()
        self._changed.set()


def network_failure(cause: BaseException) -> ProviderError | None:
    """What one of the causes of litellm's error means, if it came from the network."""
    if isinstance(cause, ProviderError):
        return cause
    if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
        return unreachable(str(cause))
    if isinstance(cause, httpx.TransportError):
        return BrokenReplyError(f"the connection broke: {cause or type(cause).__name__}")
    return None
