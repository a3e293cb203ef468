"""Runs libcurl on the event loop, and decides when each of its sockets is read.

Waking for a token costs far more than parsing it, and the log joins tokens anyway. So a connection
whose replies have all begun is read only on a beat, while the kernel holds what arrives in between.
"""

import asyncio
import select
import socket
from collections.abc import Callable
from dataclasses import dataclass

import pycurl

from senate.beat import Beat

BEAT_SECONDS = 0.1
# Reads come just ahead of one of the log's beats, which then takes their text.
_LEAD_SECONDS = 0.015
# For an HTTP/2 connection on which other replies are still awaited.
_QUICK_BEAT_SECONDS = 0.008
# Fewer streams than this seldom wake the loop as often as the quick beat would.
_QUICK_BEAT_STREAMS = 4
# Probes find a dead peer during a long silence, and keep NATs from forgetting a live one.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}
# There are no probes while data is in flight, as it often is on a shared connection.
_KEEPALIVE["TCP_USER_TIMEOUT"] = 90_000


@dataclass(eq=False, slots=True)
class _Connection:
    """The counts of the requests on one connection, which its local port identifies."""

    port: int
    requests: int = 0
    # Those whose next piece can wait for the beat.
    relaxed: int = 0
    # Its socket, while that is read on a beat and not by the loop.
    resting: int | None = None


class Sockets:
    """The sockets of one pool. Calls `after_run` each time that libcurl has run."""

    def __init__(self, multi: pycurl.CurlMulti, after_run: Callable[[], None]) -> None:
        self._multi, self._after_run = multi, after_run
        # It is kept, because each look-up of the running loop is a system call.
        self.loop = asyncio.get_running_loop()
        self._after_read: list[Callable[[], None]] = []
        self._after_beat: set[Callable[[], None]] = set()
        self._beat, self._quick_beat = Beat(BEAT_SECONDS, _LEAD_SECONDS), Beat(_QUICK_BEAT_SECONDS)
        self._timer: asyncio.Handle | None = None
        # What libcurl wants to know of each socket, and the sockets' ports once they are needed.
        self._wanted: dict[int, int] = {}
        self._ports: dict[int, int] = {}
        self._connections: dict[int, _Connection] = {}
        self._resting: dict[int, _Connection] = {}
        # The resting connections that are read on the quick beat too.
        self._hurried: set[_Connection] = set()
        self._poll = select.poll()
        multi.setopt(pycurl.M_SOCKETFUNCTION, self._want)
        multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)

    def close(self) -> None:
        self._set_timer(-1)
        for fd in list(self._wanted):
            self._want(pycurl.POLL_REMOVE, fd)

    def count(self, port: int, requests: int = 0, relaxed: int = 0) -> int:
        """Add to the counts of the connection that has this local port, and give its requests."""
        if (connection := self._connections.get(port)) is None:
            connection = self._connections[port] = _Connection(port)
        connection.requests += requests
        connection.relaxed += relaxed
        if connection.resting is not None:
            self._pace(connection.resting, connection)
        if not connection.requests:
            del self._connections[port]
        return connection.requests

    def run(self, fd: int = pycurl.SOCKET_TIMEOUT, events: int = 0) -> None:
        self._multi.socket_action(fd, events)
        callbacks, self._after_read = self._after_read, []
        for callback in callbacks:
            callback()
        self._after_run()

    def call_after_read(self, callback: Callable[[], None]) -> None:
        """Call it once libcurl, which is now running, has returned."""
        self._after_read.append(callback)

    def call_on_beat(self, callback: Callable[[], None]) -> None:
        """Call it once the next beat has read its sockets."""
        self._after_beat.add(callback)
        self._beat.add(self._on_beat)

    def _want(self, events: int, fd: int, *_: object) -> None:
        loop = self.loop
        if connection := self._resting.get(fd):
            self._wake(fd, connection)
        if events == pycurl.POLL_REMOVE:
            self._ports.pop(fd, None)
            before, events = self._wanted.pop(fd, 0), 0
        else:
            before, self._wanted[fd] = self._wanted.get(fd, 0), events
        if events & ~before & pycurl.POLL_IN:
            loop.add_reader(fd, self._on_readable, fd)
        elif before & ~events & pycurl.POLL_IN:
            loop.remove_reader(fd)
        if events & ~before & pycurl.POLL_OUT:
            loop.add_writer(fd, self.run, fd, pycurl.CSELECT_OUT)
        elif before & ~events & pycurl.POLL_OUT:
            loop.remove_writer(fd)

    def _set_timer(self, milliseconds: int) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if milliseconds >= 0:
            self._timer = self.loop.call_later(milliseconds / 1000, self.run)

    def _on_readable(self, fd: int) -> None:
        self.run(fd, pycurl.CSELECT_IN)
        if self._wanted.get(fd) == pycurl.POLL_IN:
            if fd not in self._ports:
                self._ports[fd] = _local_port(fd)
            connection = self._connections.get(self._ports[fd])
            if connection and connection.resting is None:
                self._pace(fd, connection)

    def _pace(self, fd: int, connection: _Connection) -> None:
        """Give the socket to the loop, to the beat or to the quick beat, as its counts ask."""
        is_awaited = connection.relaxed < connection.requests
        if connection.relaxed < (_QUICK_BEAT_STREAMS if is_awaited else 1):
            if connection.resting is not None:
                self._wake(fd, connection)
            return
        if connection.resting is None:
            self.loop.remove_reader(fd)
            self._poll.register(fd, select.POLLIN)
            self._resting[fd], connection.resting = connection, fd
            self._beat.add(self._on_beat)
        if is_awaited:
            self._hurried.add(connection)
            self._quick_beat.add(self._on_quick_beat)
        else:
            self._hurried.discard(connection)

    def _wake(self, fd: int, connection: _Connection) -> None:
        del self._resting[fd]
        connection.resting = None
        self._hurried.discard(connection)
        self._poll.unregister(fd)
        self.loop.add_reader(fd, self._on_readable, fd)

    def _on_beat(self) -> None:
        for fd, _ in self._poll.poll(0):
            if fd in self._resting:
                self.run(fd, pycurl.CSELECT_IN)
        callbacks, self._after_beat = self._after_beat, set()
        for callback in callbacks:
            callback()
        if self._resting:
            self._beat.add(self._on_beat)

    def _on_quick_beat(self) -> None:
        for connection in list(self._hurried):
            if connection.resting is not None:
                self.run(connection.resting, pycurl.CSELECT_IN)
        if self._hurried:
            self._quick_beat.add(self._on_quick_beat)


def keep_alive(fd: int) -> None:
    borrowed = socket.socket(fileno=fd)
    try:
        borrowed.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            if hasattr(socket, option):
                borrowed.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    finally:
        borrowed.detach()


def _local_port(fd: int) -> int:
    """Zero for the pipe by which libcurl's resolver wakes it."""
    try:
        borrowed = socket.socket(fileno=fd)
    except OSError:
        return 0
    try:
        return 0 if borrowed.family == socket.AF_UNIX else int(borrowed.getsockname()[1])
    finally:
        borrowed.detach()
