"""The connections to one provider."""

import socket
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp.connector import Connection

_CONNECT_SECONDS = 30
# Probes find a dead peer during a long silence, and keep NATs from forgetting a live one.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}


def open_session(headers: Mapping[str, str], proxy: str | None) -> aiohttp.ClientSession:
    """A session with no cap on connections, no total timeout and no cookies."""
    return aiohttp.ClientSession(
        connector=_Connector(limit=0, socket_factory=_keepalive_socket),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers=headers,
        proxy=proxy,
    )


def never_reuse(connection: Connection) -> None:
    if connection.protocol is not None:
        connection.protocol.force_close()


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *arguments: Any, **named: Any) -> Connection:
        """A pause in reading, ours or aiohttp's, must reach the socket.

        TLS would otherwise read on, and uvloop drops what it has read ahead if the socket closes.
        """
        connection = await super().connect(*arguments, **named)
        if limit_reading_ahead := getattr(connection.transport, "set_read_buffer_limits", None):
            limit_reading_ahead(high=1)
        return connection


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE.items():
        if hasattr(socket, option):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    return opened
