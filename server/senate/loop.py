"""The server's event loop: uvloop, mended for every HTTP client that runs on it.

When a reader pauses, uvloop's TLS reads on, and drops what it has read ahead if the socket then
closes. That would lose the end of a reply that was paid for, so a pause must reach the socket.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any

import uvloop


class Loop(uvloop.Loop):
    async def create_connection(self, *arguments: Any, **named: Any) -> Any:
        connected: Any = await super().create_connection(*arguments, **named)
        transport, protocol = connected
        return _without_reading_ahead(transport), protocol

    async def start_tls(self, *arguments: Any, **named: Any) -> Any:
        return _without_reading_ahead(await super().start_tls(*arguments, **named))


def run(main: Coroutine[Any, Any, None]) -> None:
    uvloop.run(main, loop_factory=Loop)


def _without_reading_ahead(transport: asyncio.BaseTransport) -> asyncio.BaseTransport:
    # Only a TLS transport has this.
    if limit := getattr(transport, "set_read_buffer_limits", None):
        limit(high=1)
    return transport
