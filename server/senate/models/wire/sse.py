"""Server-sent events, parsed in time linear in their size however the bytes are split."""

import codecs
import io

from senate.models.failures import too_large

# The largest reply with every character escaped still fits.
MAX_EVENT_BYTES = 32 << 20


class EventParser:
    """Gives each event's data. Names are skipped, as no wire needs them."""

    __slots__ = ("_after_cr", "_data", "_is_first_line", "_line")

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()
        self._after_cr = False
        self._is_first_line = True

    def feed(self, received: bytes) -> list[bytes]:
        if self._after_cr or b"\r" in received:
            received = self._with_plain_newlines(received)
        lines = io.BytesIO(received).readlines()
        unfinished = lines.pop() if lines and not received.endswith(b"\n") else b""
        if lines and (self._line or self._is_first_line):
            lines[0] = self._finish_line(lines[0])
        events = self._read_lines(lines)
        if unfinished or self._data:
            self._line += unfinished
            if len(self._line) + len(self._data) > MAX_EVENT_BYTES:
                raise too_large("one event of the reply", MAX_EVENT_BYTES)
        return list(filter(None, map(bytes.strip, events)))

    def end(self) -> list[bytes]:
        """The last event, which some servers do not follow with a blank line."""
        self._after_cr = False
        return self.feed(b"\n\n")

    def _read_lines(self, lines: list[bytes]) -> list[bytes]:
        data = self._data
        # Most reads are whole events of one line each, and those need no gathering.
        if not data and lines[1::2].count(b"\n") * 2 == len(lines):
            return [line[5:] for line in lines[::2] if line[:5] == b"data:"]
        events = []
        for line in lines:
            if line[:5] == b"data:":
                data += line[5:]
            elif data and line == b"\n":
                events.append(bytes(data))
                data.clear()
        return events

    def _finish_line(self, ending: bytes) -> bytes:
        line = b"".join((self._line, ending))
        self._line.clear()
        was_first, self._is_first_line = self._is_first_line, False
        return line.removeprefix(codecs.BOM_UTF8) if was_first else line

    def _with_plain_newlines(self, received: bytes) -> bytes:
        if not received:
            return received
        follows_cr, self._after_cr = self._after_cr, received.endswith(b"\r")
        if follows_cr:
            received = received.removeprefix(b"\n")
        return received.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
