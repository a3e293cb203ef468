"""Finds the JSON value that is plainly a reply's answer."""

from senate.flow.schemas import parse_json


def json_in(text: str) -> str | None:
    """The JSON text that is the whole reply, or that its one code fence holds."""
    if _is_json(text):
        return text.strip()
    fenced = {block.removeprefix("json").strip() for block in text.split("```")[1::2]}
    values = list(filter(_is_json, fenced))
    return values[0] if len(values) == 1 else None


def _is_json(text: str) -> bool:
    try:
        parse_json(text)
    except ValueError:
        return False
    return True
