"""Finds where a streamed text first has one of some marks, however it is cut into pieces."""

from collections.abc import Sequence


class TextBefore:
    def __init__(self, marks: Sequence[str]) -> None:
        self._marks = marks
        # The end of the text so far, while it could be the beginning of a mark.
        self.held = ""

    def feed(self, piece: str) -> tuple[str, str | None]:
        """More of the text before any mark and, if this piece completes one, the text after it."""
        text, self.held = self.held + piece, ""
        if found := [(text.index(mark), len(mark)) for mark in self._marks if mark in text]:
            at, length = min(found)
            return text[:at], text[at + length :]
        for at in range(len(text)):
            if any(mark.startswith(text[at : at + len(mark)]) for mark in self._marks):
                text, self.held = text[:at], text[at:]
                break
        return text, None
