"""What the server and a worker say to each other: a line of JSON for each message."""

from typing import Literal

import msgspec

from senate.models.seam import Chunk, Json

# A worker's first event has this id, and says whether the model has loaded.
LOADING = 0


class Job(msgspec.Struct):
    """One model call. Its messages and tools are in the shape of OpenAI's Chat Completions."""

    messages: list[Json]
    tools: list[Json] = []
    schema: str = ""
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str = ""
    sampling: Json = {}


class Command(msgspec.Struct):
    """Starts a job under this id or, if it has none, cancels the job with this id."""

    id: int
    job: Job | None = None


class Failure(msgspec.Struct):
    # The last two could go better if the job were tried again.
    kind: Literal["load", "refused", "broken", "died"]
    message: str


class Event(msgspec.Struct):
    """More of a job's reply. An event with no chunk is the job's last."""

    id: int
    chunk: Chunk | None = None
    failure: Failure | None = None


def to_line(message: Command | Event) -> bytes:
    return msgspec.json.encode(message) + b"\n"
