"""POSTs to a provider, with each reply read as it arrives."""

import asyncio
import string
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Protocol, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from senate.models.failures import MAX_QUOTED_CHARS, ProviderError, http_failure, too_large
from senate.models.seam import Chunk, Emit, Json
from senate.models.wire.connections import Pool
from senate.models.wire.sse import MAX_EVENT_BYTES, EventParser
from senate.models.wire.transfer import Next

T = TypeVar("T")

_MAX_ERROR_BYTES = 64 << 10
# An error's body gets only this long, as its status already says what happened.
_ERROR_SECONDS = 5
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
        user, at, host = base.netloc.rpartition("@")
        host = host if host.isascii() else host.encode("idna").decode()
        self._prefix = f"{base.scheme}://{_escape(user)}{at}{host}{_escape(base.path.rstrip('/'))}"
        self._query = _escape(base.query)
        self._headers = _lines({"Content-Type": "application/json", **headers})
        self._pool = Pool(proxy or "")

    async def close(self) -> None:
        self._pool.close()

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

        Raises `ProviderError`. Cancelling it stops the provider's work.
        """
        url = self._prefix + _escape(path)
        if whole_query := "&".join(filter(None, [self._query, urlencode(query) if query else ""])):
            url += f"?{whole_query}"
        lines = (self._headers | _lines(headers)).values()
        deadline = asyncio.timeout(None)
        response = _Response(reader, emit, stream, deadline, self._pool)
        try:
            async with deadline:
                await self._pool.send("POST", url, lines, msgspec.json.encode(body), response)
        except (ProviderError, TimeoutError):
            if not response.is_error:
                raise
        response.finish()


class _Response:
    """Reads an error, a stream of events or a whole reply, whichever the headers announce."""

    def __init__(
        self, reader: Reader, emit: Emit, stream: bool, deadline: asyncio.Timeout, pool: Pool
    ) -> None:
        self._reader, self._emit, self._asked_for_stream = reader, emit, stream
        self._deadline, self._pool = deadline, pool
        self.is_error = False
        self._parser: EventParser | None = None
        self._has_events = False
        # Of a stream, only the start is kept, in case it is an error page and no stream at all.
        self._body = bytearray()
        self._next = Next.AT_ONCE

    def start(self, status: int, headers: dict[str, str]) -> None:
        self._status, self._headers = status, headers
        kind = headers.get("content-type", "")
        if status >= 300:
            self.is_error = True
            self._deadline.reschedule(asyncio.get_running_loop().time() + _ERROR_SECONDS)
        elif "event-stream" in kind or (self._asked_for_stream and "application/json" not in kind):
            self._parser = EventParser()
            # llama.cpp hangs up after a stream without saying that it will, which would fail the
            # next call to take the connection.
            if headers.get("server") == "llama.cpp":
                self._pool.reuses_connections = False

    def receive(self, batch: bytes) -> Next:
        if self._parser is not None:
            if not self._has_events and len(self._body) < MAX_QUOTED_CHARS:
                self._body += batch
            self._read_events(self._parser.feed(batch))
            return self._next
        self._body += batch
        if self.is_error and len(self._body) >= _MAX_ERROR_BYTES:
            raise self._failure()
        if len(self._body) > MAX_EVENT_BYTES:
            raise too_large("the reply", MAX_EVENT_BYTES)
        return Next.AT_ONCE

    def finish(self) -> None:
        if self.is_error:
            raise self._failure()
        if self._parser is not None and not self._reader.done:
            self._read_events(self._parser.end())
        if self._parser is None or (self._body and not self._has_events):
            self._read(self._reader.read_whole, bytes(self._body))

    def _failure(self) -> ProviderError:
        said = self._body[:_MAX_ERROR_BYTES].decode(errors="replace")
        return http_failure(self._status, said, self._headers)

    def _read_events(self, events: list[bytes]) -> None:
        if not events:
            return
        self._has_events = True
        chunk = self._read(self._reader.read_events, events)
        if self._reader.done:
            self._next = Next.NEVER
        elif chunk.finish:
            # Only the usage is still to come, and it should not wait for another beat.
            self._next = Next.AT_ONCE
        elif chunk.text or chunk.reasoning or chunk.calls:
            self._next = Next.ON_THE_BEAT

    def _read(self, read: Callable[[T, Chunk], None], received: T) -> Chunk:
        """What was read is emitted even if the rest is at fault, as it may be billed."""
        chunk = Chunk()
        try:
            read(received, chunk)
        finally:
            self._emit(chunk)
        return chunk


def _escape(text: str) -> str:
    """Escapes only spaces and what is not ASCII, so that an escaped URL stays as it is."""
    return quote(text, safe=string.punctuation)


def _lines(headers: Mapping[str, str]) -> dict[str, str]:
    """Each header's line, by its name in lower case."""
    lines = {name.lower(): f"{name}: {value}" for name, value in headers.items()}
    for name, line in lines.items():
        # libcurl checks nothing, so a line break would begin a header of its own.
        if not (line.isascii() and line.isprintable()):
            raise ValueError(f"the header {name!r} may hold only printable ASCII")
    return lines
