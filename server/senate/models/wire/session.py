"""The connections to one provider."""

import socket
from collections.abc import Mapping

import aiohttp
from aiohttp.connector import Connection

_CONNECT_SECONDS = 30
# Probes find a dead peer during a long silence, and keep NATs from forgetting a live one.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}


def open_session(headers: Mapping[str, str], proxy: str | None) -> aiohttp.ClientSession:
    """A session with no cap on connections, no total timeout and no cookies."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=_keepalive_socket),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers=headers,
        proxy=proxy,
    )


def never_reuse(connection: Connection) -> None:
    if connection.protocol is not None:
        connection.protocol.force_close()


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE.items():
        if hasattr(socket, option):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    return opened
