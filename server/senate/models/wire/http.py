"""One POST to a provider, read as it arrives."""

from collections.abc import Mapping
from typing import Protocol

import aiohttp
import anyio
import msgspec
from aiohttp.http import HttpProcessingError
from yarl import URL

from senate.models.failures import (
    MAX_QUOTED_CHARS,
    BrokenReplyError,
    http_failure,
    too_large,
    unreachable,
)
from senate.models.seam import Chunk, Emit, Json
from senate.models.wire.session import never_reuse, open_session
from senate.models.wire.sse import MAX_EVENT_BYTES, EventParser
from senate.models.wire.streams import Streams, take_arrived

_MAX_ERROR_BYTES = 64 << 10
# How long to wait, after the last event, for the end that lets the connection be used again.
_LINGER_SECONDS = 0.1


class Reader(Protocol):
    """Understands one reply on one wire, and adds what it reads to a chunk."""

    # The wire's last event has come.
    done: bool

    def read_events(self, events: list[bytes], chunk: Chunk) -> None: ...

    def read_whole(self, body: bytes, chunk: Chunk) -> None: ...


class Poster:
    def __init__(
        self, base_url: str, path: str, headers: Mapping[str, str], proxy: str | None
    ) -> None:
        base = URL(base_url)
        self._url = base.with_path(base.path.rstrip("/") + path, keep_query=True)
        self._session = open_session({"Content-Type": "application/json", **headers}, proxy)
        self._streams = Streams(proxy)

    async def close(self) -> None:
        await self._session.close()

    async def post(self, body: Json, reader: Reader, emit: Emit) -> None:
        try:
            # A redirect would take the key, and the prompt, to an address that nobody chose.
            response = await self._session.post(
                self._url, data=msgspec.json.encode(body), allow_redirects=False
            )
            try:
                if response.status >= 300:
                    said = await _read_error(response.content)
                    raise http_failure(response.status, said, response.headers)
                if _is_event_stream(response, asked="stream" in body):
                    # llama.cpp hangs up after a stream without saying that it will, which would
                    # fail the next call to take this connection.
                    if response.headers.get("Server") == "llama.cpp" and response.connection:
                        never_reuse(response.connection)
                    with self._streams:
                        await _read_events(response, reader, emit, self._streams)
                else:
                    _emit_whole(await _read_body(response.content), reader, emit)
            finally:
                # Closes the connection unless the reply was read to its end.
                response.release()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise unreachable(str(error)) from None
        except (aiohttp.ClientError, HttpProcessingError, TimeoutError) as error:
            raise BrokenReplyError(
                f"the connection broke: {error or type(error).__name__}"
            ) from None


def _is_event_stream(response: aiohttp.ClientResponse, *, asked: bool) -> bool:
    kind = response.headers.get("Content-Type", "")
    return "event-stream" in kind or (asked and "application/json" not in kind)


async def _read_events(
    response: aiohttp.ClientResponse, reader: Reader, emit: Emit, streams: Streams
) -> None:
    content, parser = response.content, EventParser()
    # Kept until the first event, in case this is an error page and no stream at all.
    opening: bytes | None = b""

    def take(received: bytes) -> bool:
        """Gives whether the reply is in the middle of its text."""
        nonlocal opening
        if not (events := parser.feed(received) if received else parser.end()):
            if opening is not None and len(opening) < MAX_QUOTED_CHARS:
                opening += received
            return False
        opening = None
        chunk = Chunk()
        try:
            reader.read_events(events, chunk)
        finally:
            emit(chunk)
        return bool(chunk.text or chunk.reasoning) and not (chunk.finish or reader.done)

    while not reader.done:
        received = take_arrived(content) or await content.readany()
        if take(received):
            await streams.rest(response, take)
        if not received:
            if opening:
                _emit_whole(opening, reader, emit)
            return
    if not content.is_eof():
        with anyio.move_on_after(_LINGER_SECONDS):
            await content.wait_eof()


def _emit_whole(body: bytes, reader: Reader, emit: Emit) -> None:
    chunk = Chunk()
    try:
        reader.read_whole(body, chunk)
    finally:
        emit(chunk)


async def _read_body(content: aiohttp.StreamReader) -> bytes:
    pieces, size = [], 0
    while not content.at_eof():
        pieces.append(await content.readany())
        size += len(pieces[-1])
        if size > MAX_EVENT_BYTES:
            raise too_large("the reply", MAX_EVENT_BYTES)
    return b"".join(pieces)


async def _read_error(content: aiohttp.StreamReader) -> str:
    """As much as comes promptly: the status already says what happened."""
    body = b""
    with anyio.move_on_after(5):
        try:
            while len(body) < _MAX_ERROR_BYTES and (
                received := take_arrived(content) or await content.readany()
            ):
                body += received
        except aiohttp.ClientError:
            pass
    return body.decode(errors="replace")
