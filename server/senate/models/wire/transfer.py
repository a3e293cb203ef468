"""One request's life in libcurl: its reply in batches, and whether a failure may be billed."""

import asyncio
import re
from enum import Enum, auto
from typing import Protocol

import pycurl

from senate.models.failures import BrokenReplyError, ProviderError, unreachable
from senate.models.wire.sockets import Sockets, keep_alive

# How long to wait, after the last event, for the end that lets the connection be used again.
_LINGER_SECONDS = 0.1
# A reply that comes faster than this in a beat is read at once, so that no socket's buffer fills.
_MAX_BATCH_BYTES = 64 << 10
# Only libcurl's log tells why it sends a request again. Were these words to change, a refused
# stream would count as a broken one, which is safe.
_REFUSED = b"refused by server, try again"
# On one connection, whatever the server allows, so that one break does not cost too many calls.
_MAX_STREAMS = 100
_CALLBACKS = (
    pycurl.DEBUGFUNCTION,
    pycurl.SOCKOPTFUNCTION,
    pycurl.PREREQFUNCTION,
    pycurl.HEADERFUNCTION,
    pycurl.WRITEFUNCTION,
)
_STATUS_LINE = re.compile(rb"HTTP/\S+ +(\d{3})")


class Next(Enum):
    """When a receiver wants more of its reply."""

    AT_ONCE = auto()
    ON_THE_BEAT = auto()
    NEVER = auto()


class Receiver(Protocol):
    """Takes one reply as it comes. An error that it raises ends the request."""

    def start(self, status: int, headers: dict[str, str]) -> None:
        """The names of the headers are in lower case."""

    def receive(self, batch: bytes) -> Next: ...


class StreamLimit:
    """How many streams one HTTP/2 connection may be given.

    Until a new connection has read the server's cap, libcurl takes it to be 100, and a server with
    a lower one may drop the connection along with calls that it has begun to bill. So while any
    connection is that new, none gets more streams than this provider has been seen to allow.
    """

    def __init__(self) -> None:
        self.most_seen = 1
        # The transfers that have opened a connection, and have had no answer on it yet.
        self.opening: set[Transfer] = set()

    @property
    def now(self) -> int:
        return self.most_seen if self.opening else _MAX_STREAMS


class Transfer:
    """One request. libcurl calls the methods that begin with `_on`, and must not be re-entered."""

    def __init__(
        self, handle: pycurl.Curl, receiver: Receiver, sockets: Sockets, limit: StreamLimit
    ) -> None:
        self.handle, self._receiver = handle, receiver
        self._sockets, self._limit = sockets, limit
        self.ended: asyncio.Future[None] = sockets.loop.create_future()
        self._status, self._headers = 0, dict[str, str]()
        self._batch = bytearray()
        self._next = Next.AT_ONCE
        self._port: int | None = None
        self._may_be_billed = self._was_cut = self._has_started = False
        self._is_touched = self._is_relaxed = False
        self._is_logged = True
        self._linger: asyncio.TimerHandle | None = None
        handle.setopt(pycurl.VERBOSE, True)
        handle.setopt(pycurl.DEBUGFUNCTION, self._on_log)
        handle.setopt(pycurl.SOCKOPTFUNCTION, self._on_opening)
        handle.setopt(pycurl.PREREQFUNCTION, self._on_sending)
        handle.setopt(pycurl.HEADERFUNCTION, self._on_header)
        handle.setopt(pycurl.WRITEFUNCTION, self._on_body)

    def _after_read(self) -> None:
        self._is_touched = False
        if self._is_logged:
            self._is_logged = False
            self.handle.setopt(pycurl.VERBOSE, False)
        if self._is_relaxed:
            self._sockets.call_on_beat(self._deliver)
        else:
            self._deliver()

    def _deliver(self) -> None:
        if not self._batch:
            return
        batch, self._batch = bytes(self._batch), bytearray()
        if self.ended.done() or self._next is Next.NEVER:
            return
        try:
            self._next = self._receiver.receive(batch)
        except Exception as error:
            self.fail(error)
        self._relax(self._next is Next.ON_THE_BEAT and len(batch) < _MAX_BATCH_BYTES)
        if self._next is Next.NEVER and self._port is not None:
            self._linger = self._sockets.loop.call_later(_LINGER_SECONDS, self.end, None)

    def end(self, cause: str | None) -> None:
        """`cause` is why the request failed, if it did."""
        self._deliver()
        if self.ended.done():
            return
        if self._next is Next.NEVER or cause is None:
            self.ended.set_result(None)
        else:
            self.fail(self._failure(cause))

    def fail(self, error: Exception) -> None:
        if not self.ended.done():
            self.ended.set_exception(error)

    def release(self) -> None:
        """Call it just before the handle leaves libcurl."""
        self._leave_connection()
        if self in self._limit.opening:
            # Nothing would tell us when its connection has read the server's cap.
            self._limit.opening.remove(self)
            self.handle.setopt(pycurl.FORBID_REUSE, True)
        if self._linger is not None:
            self._linger.cancel()

    def clear_handle(self) -> None:
        """The handle is kept for another request, and must not keep this one's data alive."""
        self.handle.setopt(pycurl.POSTFIELDS, b"")
        for callback in _CALLBACKS:
            self.handle.unsetopt(callback)

    def _failure(self, cause: str) -> ProviderError:
        if not self._may_be_billed:
            return unreachable(cause)
        cause = "it closed before any reply" if self._was_cut else cause
        return BrokenReplyError(f"the connection broke: {cause}")

    def _relax(self, is_relaxed: bool) -> None:
        if is_relaxed != self._is_relaxed and self._port is not None:
            self._is_relaxed = is_relaxed
            self._sockets.count(self._port, relaxed=1 if is_relaxed else -1)

    def _leave_connection(self) -> None:
        if self._port is not None:
            self._sockets.count(self._port, -1, -self._is_relaxed)
            self._port, self._is_relaxed = None, False

    def _on_log(self, kind: int, line: bytes) -> None:
        if kind == pycurl.INFOTYPE_TEXT and _REFUSED in line and not self._status:
            self._may_be_billed = False
            self._leave_connection()

    def _is_sent_again(self) -> bool:
        """When a reused connection closes without a reply, libcurl takes it for stale and retries.

        But the provider may have read the request, so only the caller may decide to try again.
        """
        self._was_cut = self._may_be_billed
        return self._was_cut

    def _on_opening(self, fd: int, _purpose: int) -> int:
        if self._is_sent_again():
            return pycurl.SOCKOPT_ERROR
        self._limit.opening.add(self)
        keep_alive(fd)
        return pycurl.SOCKOPT_OK

    def _on_sending(self, _ip: str, _local_ip: str, _port: int, local_port: int) -> int:
        if self._is_sent_again():
            return pycurl.PREREQFUNC_ABORT
        self._may_be_billed, self._port = True, local_port
        streams = self._sockets.count(local_port, 1)
        self._limit.most_seen = max(self._limit.most_seen, streams)
        return pycurl.PREREQFUNC_OK

    def _on_header(self, line: bytes) -> None:
        # Before the request is sent they are a proxy's, and after the start they are trailers.
        if self._has_started or self._port is None:
            return
        if found := _STATUS_LINE.match(line):
            self._status, self._headers = int(found[1]), {}
        elif line.strip():
            name, _, value = line.decode("latin-1").partition(":")
            self._headers[name.lower()] = value.strip()
        elif self._status >= 200:
            self._has_started = True
            self._limit.opening.discard(self)
            try:
                self._receiver.start(self._status, self._headers)
            except Exception as error:
                self.fail(error)

    def _on_body(self, piece: bytes) -> int | None:
        self._batch += piece
        if not self._is_touched:
            self._is_touched = True
            self._sockets.call_after_read(self._after_read)
        if len(self._batch) >= _MAX_BATCH_BYTES:
            # One read of a compressed reply can be huge, so the receiver's limits apply within it.
            self._deliver()
            if self.ended.done():
                return 0
        return None
