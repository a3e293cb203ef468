"""When many replies stream at once, all are read together on a beat, and not once for every token.

Waking for a token costs far more than parsing it, and the log joins tokens anyway. The kernel holds
what arrives in between. A reply's start is never held back, and its end by one beat at most.
"""

import asyncio
from collections.abc import Callable

import aiohttp
import msgspec

from senate.beat import Beat

# With fewer open to one provider, the CPU saved is not worth any delay.
MANY_STREAMS = 100
BEAT_SECONDS = 0.1
# Reads come just ahead of one of the log's beats, which then takes their text.
_LEAD_SECONDS = 0.015
# The shortest timer, before which the loop reads each socket that has something.
_ARRIVAL_SECONDS = 0.001


def take_arrived(content: aiohttp.StreamReader) -> bytes:
    """What has come of a body, without waiting.

    aiohttp's own reads run its parser again for each HTTP chunk, and withhold what came before a
    connection broke, which may be the end of a reply. It has no public way around either, so
    pyproject.toml holds it to the versions that this is tested with.
    """
    if content.at_eof():
        return b""
    pieces = content._buffer
    arrived = b"".join(pieces)
    pieces.clear()
    if arrived and content.exception() is None:
        # Read as one piece, which keeps its flow control right.
        pieces.append(arrived)
        content.read_nowait()
    return arrived


class _Rest(msgspec.Struct):
    response: aiohttp.ClientResponse
    take: Callable[[bytes], bool]
    over: asyncio.Future[None]

    def transport(self) -> asyncio.Transport | None:
        """None once the reply has arrived whole, as its connection may then serve another."""
        connection = self.response.connection
        transport = connection.transport if connection else None
        return None if transport is None or transport.is_closing() else transport


class Streams:
    """The open streams of one provider. Each counts for as long as it is inside `with`."""

    def __init__(self, proxy: str | None) -> None:
        # With TLS inside TLS, a pause reaches the socket one read late, which a hang-up loses.
        self._may_rest = not (proxy or "").lower().startswith("https:")
        self._open = 0
        self._beat = Beat(BEAT_SECONDS, _LEAD_SECONDS)
        self._resting: list[_Rest] = []

    def __enter__(self) -> None:
        self._open += 1

    def __exit__(self, *_: object) -> None:
        self._open -= 1

    async def rest(self, response: aiohttp.ClientResponse, take: Callable[[bytes], bool]) -> None:
        """While streams are many, give `take` what each beat brings, until it returns False.

        Also ends when the connection does, and the caller must then read on.
        """
        if self._open >= MANY_STREAMS and self._may_rest:
            rest = _Rest(response, take, asyncio.get_running_loop().create_future())
            if self._hold(rest, pause=True):
                await rest.over

    def _hold(self, rest: _Rest, *, pause: bool) -> bool:
        """Keep it for the next beat. False if nothing more will come."""
        if (transport := rest.transport()) is None:
            return False
        if pause:
            transport.pause_reading()
        if not self._resting:
            self._beat.add(self._let_in)
        self._resting.append(rest)
        return True

    def _let_in(self) -> None:
        woken, self._resting = self._resting, []
        for rest in woken:
            if transport := rest.transport():
                transport.resume_reading()
        asyncio.get_running_loop().call_later(_ARRIVAL_SECONDS, self._read, woken)

    def _read(self, woken: list[_Rest]) -> None:
        for rest in woken:
            if rest.over.cancelled():
                continue
            try:
                arrived = take_arrived(rest.response.content)
                stays = (not arrived or rest.take(arrived)) and self._open >= MANY_STREAMS
                # To pause a silent stream would cost two system calls a beat, and save nothing.
                if not (stays and self._hold(rest, pause=bool(arrived))):
                    rest.over.set_result(None)
            except Exception as error:
                rest.over.set_exception(error)
