"""Every error that Senate raises on purpose."""

import difflib
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple, TypeAlias

from senate import v1 as pb

Reason: TypeAlias = pb.ErrorReason.ValueType

MAX_MESSAGE_CHARS = 2000


class SenateError(Exception):
    """The root of the tree. Its text names the cause and, where there is one, the remedy."""

    reason: Reason = pb.ERROR_REASON_INTERNAL


class ConfigError(SenateError):
    """A config file, flow file or option that the operator must mend."""


class NodeError(SenateError):
    """A node failed. The engine fills in `path` as the error leaves that node."""

    def __init__(self, reason: Reason, message: str, path: str = "") -> None:
        super().__init__(shorten(message, MAX_MESSAGE_CHARS))
        self.reason = reason
        self.path = path

    @staticmethod
    def from_proto(error: pb.RunError) -> "NodeError":
        return NodeError(error.reason, error.message, error.path)

    def to_proto(self) -> pb.RunError:
        return pb.RunError(reason=self.reason, message=str(self), path=self.path)


class Fault(NamedTuple):
    """One thing wrong with a request, at a field such as `spec.node.voting.voters[0].name`."""

    field: str
    problem: str


class InvalidRequestError(SenateError):
    reason = pb.ERROR_REASON_INVALID_REQUEST

    def __init__(self, *faults: Fault) -> None:
        super().__init__("\n".join(f"{field}: {problem}" for field, problem in faults))
        self.faults: Sequence[Fault] = faults


class NotFoundError(SenateError):
    reason = pb.ERROR_REASON_NOT_FOUND


class RequestIdReusedError(SenateError):
    reason = pb.ERROR_REASON_REQUEST_ID_REUSED


class WrongStateError(SenateError):
    reason = pb.ERROR_REASON_WRONG_STATE


class RevisionMismatchError(SenateError):
    reason = pb.ERROR_REASON_REVISION_MISMATCH


class HistoryGoneError(SenateError):
    reason = pb.ERROR_REASON_HISTORY_GONE


class UnauthenticatedError(SenateError):
    reason = pb.ERROR_REASON_UNAUTHENTICATED


class OverloadedError(SenateError):
    reason = pb.ERROR_REASON_OVERLOADED
    retry_after_seconds: ClassVar[int] = 1


class ShuttingDownError(SenateError):
    reason = pb.ERROR_REASON_SHUTTING_DOWN


class StoreError(SenateError):
    reason = pb.ERROR_REASON_STORE_FAILED


class FencedError(SenateError):
    """Another execution has taken this run, so this one may write no more."""


def most_telling(errors: Sequence[BaseException]) -> BaseException:
    """An error that we did not raise on purpose is a fault, and must not hide behind one we did."""
    return next((error for error in errors if not isinstance(error, SenateError)), errors[0])


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def needs_extra(what: str, extra: str) -> str:
    return f"{what} needs Senate's `{extra}` extra; in a clone, run: pip install '.[{extra}]'"


def quote(value: str) -> str:
    """A caller's or a model's text, fit to stand in a message."""
    return repr(shorten(value, 80))


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else a list."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name[:200], names[:200], n=1):
        return f"did you mean {quote(nearest[0])}?"
    return f"choose from {shorten(', '.join(names), 300)}" if names else "there are none"
