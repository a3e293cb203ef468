"""Typed JSON decoding that is fast for what is well formed and forgiving of the rest."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from senate.models.failures import MAX_QUOTED_CHARS, BrokenReplyError
from senate.models.text import parse_json, to_json

T = TypeVar("T")


class Decoder(Generic[T]):
    def __init__(self, shape: type[T]) -> None:
        self._shape = shape
        self._strict = msgspec.json.Decoder(shape).decode

    def decode_all(self, items: Sequence[bytes]) -> Iterable[T]:
        """One that cannot be read raises only when it is reached."""
        try:
            return list(map(self._strict, items))
        except (ValueError, RecursionError):
            return map(self.decode, items)

    def decode(self, data: bytes) -> T:
        try:
            return self._strict(data)
        except (ValueError, RecursionError):
            pass
        try:
            return msgspec.convert(parse_json(data), self._shape, strict=False)
        except (ValueError, RecursionError):
            raise unreadable(data) from None


def as_text(value: Any) -> str:
    """Some servers send arguments as an object, or an id as a number."""
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def unreadable(data: bytes) -> BrokenReplyError:
    start = " ".join(data[:MAX_QUOTED_CHARS].decode(errors="replace").split())
    return BrokenReplyError(
        f"the server sent something other than a reply: {start or 'nothing'}",
        "Check the provider's base_url and transport.",
    )
