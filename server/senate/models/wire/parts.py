"""Pieces of a request that several wires write in the same way."""

import base64

import msgspec

from senate import v1 as pb
from senate.models.seam import Json
from senate.models.wire.schemas import Enforced

# Anthropic and Gemini refuse a message with nothing in it.
NOTHING_SAID = "(empty)"
# Google documents this stand-in for the signature of a call that Gemini did not write.
NO_SIGNATURE = "skip_thought_signature_validator"


def encoded(attachment: pb.Attachment) -> str:
    return base64.b64encode(attachment.data).decode()


def data_url(attachment: pb.Attachment) -> str:
    return f"data:{attachment.media_type};base64,{encoded(attachment)}"


def arguments_of(call: pb.ToolCall) -> str:
    """Providers refuse a conversation in which their own model wrote malformed arguments."""
    try:
        msgspec.json.decode(call.arguments_json, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return "{}"
    return call.arguments_json


def named_schema(enforced: Enforced) -> Json:
    """A schema as both of OpenAI's wires take it."""
    return {"name": "answer", "schema": enforced.schema, "strict": enforced.is_strict}


def pdf_name(attachment: pb.Attachment) -> str:
    """OpenAI tells a file's type by the end of its name."""
    name = attachment.name
    return name if name.lower().endswith(".pdf") else f"{name}.pdf"


def pop_stop_sequences(parameters: Json) -> list[str]:
    """Takes out `stop`, which may be one text where Anthropic and Gemini want a list."""
    stop = parameters.pop("stop", [])
    return [stop] if isinstance(stop, str) else list(stop)
