"""POSTs to a provider, with each reply read as it arrives."""

import asyncio
import base64
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Protocol
from urllib.parse import unquote_to_bytes, urlsplit

import msgspec
from pyqwest import Headers, Request, Response

from senate.models.failures import MAX_QUOTED_CHARS, http_failure, too_large
from senate.models.seam import Chunk, Emit, Json
from senate.models.wire.connections import NETWORK_ERRORS, connection_failure, open_pool
from senate.models.wire.sse import MAX_EVENT_BYTES, EventParser

_MAX_ERROR_BYTES = 64 << 10
_ERROR_SECONDS = 5
# How long to wait, after the last event, for the end that lets the connection be used again.
_LINGER_SECONDS = 0.1
_EMPTY: Mapping[str, str] = MappingProxyType({})


class Reader(Protocol):
    """Understands one reply on one wire, and adds what it reads to a chunk."""

    # The wire's last event has come. On a wire that has none, this stays false.
    done: bool

    def read_events(self, events: list[bytes], chunk: Chunk) -> None: ...

    def read_whole(self, body: bytes, chunk: Chunk) -> None: ...


class HttpClient:
    """The client of one provider. `headers` go with every request."""

    def __init__(self, base_url: str, headers: Mapping[str, str], proxy: str | None) -> None:
        base = urlsplit(base_url)
        user, _, host = base.netloc.rpartition("@")
        self._prefix = f"{base.scheme}://{host}{base.path.rstrip('/')}"
        self._query = f"?{base.query}" if base.query else ""
        self._headers = {"Content-Type": "application/json", "User-Agent": "senate", **headers}
        if user:
            credentials = unquote_to_bytes(user if ":" in user else f"{user}:")
            self._headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
        self._proxy = proxy
        self._pool = open_pool(proxy)
        self._reuses_connections = True

    async def close(self) -> None:
        await self._pool.aclose()

    async def post(
        self,
        path: str,
        body: Json,
        reader: Reader,
        emit: Emit,
        *,
        stream: bool,
        query: Mapping[str, str] = _EMPTY,
        headers: Mapping[str, str] = _EMPTY,
    ) -> None:
        """Send `body` to `path` under the base URL, and emit what `reader` makes of the reply.

        Raises `ProviderError`. Cancelling it resets the stream or closes the connection, which
        stops the provider's work.
        """
        request = Request(
            "POST",
            self._prefix + path + self._query,
            Headers({**self._headers, **headers}.items()),
            msgspec.json.encode(body),
            params=query.items() or None,
        )
        try:
            async with await self._pool.execute(request) as response:
                if response.status >= 300:
                    said = await _read_error(response)
                    raise http_failure(response.status, said, dict(response.headers.items()))
                if _is_event_stream(response, asked=stream):
                    self._avoid_hang_ups(response)
                    await _read_events(response, reader, emit)
                else:
                    _emit_whole(await _read_body(response), reader, emit)
        except NETWORK_ERRORS as error:
            raise connection_failure(error) from None

    def _avoid_hang_ups(self, response: Response) -> None:
        """llama.cpp hangs up after a stream without saying that it will.

        That would fail the next call to take the connection, so from now on none is used twice.
        """
        if self._reuses_connections and response.headers.get("server") == "llama.cpp":
            self._reuses_connections = False
            self._pool = open_pool(self._proxy, reuse=False)


def _is_event_stream(response: Response, *, asked: bool) -> bool:
    kind = response.headers.get("content-type", "")
    return "event-stream" in kind or (asked and "application/json" not in kind)


async def _read_events(response: Response, reader: Reader, emit: Emit) -> None:
    parser = EventParser()
    # Kept until the first event, in case this is an error page and no stream at all.
    opening: bytes | None = b""

    def take(events: list[bytes]) -> None:
        chunk = Chunk()
        try:
            reader.read_events(events, chunk)
        finally:
            emit(chunk)

    async for piece in response.content:
        if events := parser.feed(bytes(piece)):
            opening = None
            take(events)
            if reader.done:
                with suppress(*NETWORK_ERRORS):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        await anext(response.content, None)
                return
        elif opening is not None and len(opening) < MAX_QUOTED_CHARS:
            opening += piece
    if events := parser.end():
        take(events)
    elif opening:
        _emit_whole(opening, reader, emit)


def _emit_whole(body: bytes, reader: Reader, emit: Emit) -> None:
    chunk = Chunk()
    try:
        reader.read_whole(body, chunk)
    finally:
        emit(chunk)


async def _read_body(response: Response) -> bytes:
    body = bytearray()
    async for piece in response.content:
        body += piece
        if len(body) > MAX_EVENT_BYTES:
            raise too_large("the reply", MAX_EVENT_BYTES)
    return bytes(body)


async def _read_error(response: Response) -> str:
    """As much as comes promptly: the status already says what happened."""
    body = bytearray()
    with suppress(*NETWORK_ERRORS):
        async with asyncio.timeout(_ERROR_SECONDS):
            async for piece in response.content:
                body += piece
                if len(body) >= _MAX_ERROR_BYTES:
                    break
    return body[:_MAX_ERROR_BYTES].decode(errors="replace")
