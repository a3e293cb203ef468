"""What a node gives its parent."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import msgspec

from senate import v1 as pb
from senate.errors import NodeError
from senate.flow.reading.json_values import json_in
from senate.flow.schemas import parse_json_or_none

MAX_OUTPUT_BYTES = 3 << 20
# With the rest of a run or an event, this stays under the 4 MiB that clients accept.
MAX_MESSAGE_BYTES = (4 << 20) - (256 << 10)


class Answer(msgspec.Struct):
    """A text on its way between nodes, with what travels beside it."""

    text: str
    # Its structured output, if it has any. None if that was too large to keep.
    data_json: str | None = ""
    truncated: bool = False
    vote: dict[str, Any] | None = None

    @staticmethod
    def of(output: pb.Output) -> "Answer":
        vote = None
        if output.HasField("vote"):
            result = output.vote
            vote = {"winner": result.winner, "tally": dict(result.tally), "tied": result.tied}
        data_json = None if output.data_omitted else output.data_json
        return Answer(output.text, data_json, output.truncated, vote)

    @property
    def json(self) -> str | None:
        """Its data as JSON. The text is searched only now, as most flows never ask."""
        return None if self.data_json is None else self.data_json or json_in(self.text) or "null"

    @property
    def data(self) -> Any:
        if (json := self.json) is None:
            raise NodeError(
                pb.ERROR_REASON_OUTPUT_TOO_LARGE,
                f"a node's data is read, and with its text it is over {MAX_OUTPUT_BYTES >> 20} "
                "MiB; shorten what the node gives, or read its text",
            )
        return parse_json_or_none(json)

    def with_text(self, text: str, *sources: "Answer") -> "Answer":
        """A prompt of ours that quotes this answer, and perhaps others."""
        truncated = self.truncated or any(source.truncated for source in sources)
        return Answer(text, truncated=truncated)

    def fields(self, names: Iterable[str]) -> dict[str, Any]:
        """As an expression finds it in `outputs`."""
        return {name: getattr(self, name) for name in names if name != "vote" or self.vote}


Answers: TypeAlias = dict[str, Answer]


class Result(Answer, kw_only=True):
    name: str
    output: pb.Output
    # By name: the node's own answer and its descendants'.
    produced: Answers


def sections(named_texts: Iterable[tuple[str, str]]) -> str:
    return "\n\n".join(f"## {name}\n{text}" for name, text in sorted(named_texts))


def result_sections(results: Sequence[Result]) -> pb.Output:
    text = sections((result.name, result.text) for result in results)
    return pb.Output(text=text, truncated=any(result.truncated for result in results))


def show_data(output: pb.Output) -> None:
    """Write out the data that expressions would find in the text, for an output that is returned.

    Between nodes it is left out, so that it follows the text through `output` expressions.
    """
    if not (output.data_json or output.data_omitted):
        add_data(output, json_in(output.text))


def add_data(output: pb.Output, found: str | None) -> None:
    """Data that was found in a text never makes an output too large."""
    if found:
        output.data_json = found
        if _answer_bytes(output) > MAX_OUTPUT_BYTES or output.ByteSize() > MAX_MESSAGE_BYTES:
            omit_data(output)


def omit_data(output: pb.Output) -> None:
    output.data_json, output.data_omitted = "", True


def fit(output: pb.Output) -> None:
    """Refuse an output that is too large. Parts that can be had another way are left out first."""
    if output.ByteSize() <= MAX_OUTPUT_BYTES:
        return
    if output.HasField("batch") and output.data_json and _answer_bytes(output) > MAX_OUTPUT_BYTES:
        omit_data(output)
    if output.ByteSize() > MAX_MESSAGE_BYTES:
        if output.messages:
            output.ClearField("messages")
            output.messages_omitted = True
        if output.batch.items:
            output.batch.ClearField("items")
            output.batch.next_page_token = "0"
    if _answer_bytes(output) > MAX_OUTPUT_BYTES or output.ByteSize() > MAX_MESSAGE_BYTES:
        raise too_large()


def _answer_bytes(output: pb.Output) -> int:
    return len(output.text.encode()) + len(output.data_json.encode())


def too_large() -> NodeError:
    return NodeError(
        pb.ERROR_REASON_OUTPUT_TOO_LARGE,
        f"the output is over {MAX_OUTPUT_BYTES >> 20} MiB; shorten it with `output` expressions, "
        "or read the children's outputs from the run's events",
    )
