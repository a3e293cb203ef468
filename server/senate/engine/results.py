"""What a node gives its parent."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec

from senate import v1 as pb
from senate.errors import NodeError
from senate.flow.schemas import parse_json_or_none

MAX_OUTPUT_BYTES = 3 << 20
# With the rest of a run or an event, this stays under the 4 MiB that clients accept.
MAX_MESSAGE_BYTES = (4 << 20) - (256 << 10)


class Answer(msgspec.Struct):
    text: str
    data_json: str

    @property
    def data(self) -> Any:
        return parse_json_or_none(self.data_json or self.text)

    def variables(self) -> dict[str, Any]:
        return {"text": self.text, "data": self.data}


Answers: TypeAlias = dict[str, Answer]


class Result(Answer):
    name: str
    output: pb.Output
    # By name: the node's own answer and its descendants'.
    produced: Answers


def sections(named_texts: Iterable[tuple[str, str]]) -> str:
    return "\n\n".join(f"## {name}\n{text}" for name, text in sorted(named_texts))


def result_sections(results: Iterable[Result]) -> str:
    return sections((result.name, result.text) for result in results)


def fit(output: pb.Output) -> None:
    """Refuse an output that is too large. Parts that can be had another way are left out first."""
    if output.ByteSize() <= MAX_OUTPUT_BYTES:
        return
    if output.ByteSize() > MAX_MESSAGE_BYTES:
        if output.messages:
            output.ClearField("messages")
            output.messages_omitted = True
        if output.batch.items:
            output.batch.ClearField("items")
            output.batch.next_page_token = "0"
    size = len(output.text.encode()) + len(output.data_json.encode())
    if size > MAX_OUTPUT_BYTES or output.ByteSize() > MAX_MESSAGE_BYTES:
        raise too_large()


def too_large() -> NodeError:
    return NodeError(
        pb.ERROR_REASON_OUTPUT_TOO_LARGE,
        f"the output is over {MAX_OUTPUT_BYTES >> 20} MiB; shorten it with `output` expressions, "
        "or read the children's outputs from the run's events",
    )
