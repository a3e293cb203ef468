"""Finds the JSON value that is plainly a reply's answer."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from senate.flow.reading import prose
from senate.flow.schemas import parse_json

# Past this many brackets and fences, a reply is a document and no one value is its answer.
MAX_CANDIDATES = 1000

_ALL_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_START = re.compile(
    r"(?=[`{\[])(?:```(?P<language>[\w+#-]*+)[ \t\r]*+\n(?P<block>(?:[^`]++|`(?!``)"
    # A fence inside a JSON string has a quote after it on its line, and closes nothing.
    r"|`{3,}+(?=[^\n\"`]{0,999}\"|[^\n`]{0,999}```))*+)(?:```|\Z)"
    r"|(?<![\w\\\]])(?:"
    # What could as well be prose: a citation, an interval, or empty brackets.
    r"(?P<slight>\{\s*+\}|\[[-+.,\deE\s]*+\])"
    # The start of an object or an array, even of one with Python's quotes or with none.
    r"|\{\s*+(?:[\"']|//|\w++\s*+:)|"
    r"\[(?:[-.,\d\s\[]{64}|[-.,\d\s\[]*+(?:[{\"\]]|true|false|null))))"
)
_JSON_LANGUAGES = {"json", "jsonc", "json5"}
_INTRODUCED = re.compile(r"(?:[:.!。\uff1a>]|\b(?:is|are))[*` ]*$")
_SENTENCE_OVER = re.compile(r"[*` ]*(?:$|[.!。<]|[A-Z(]|is (?:the|my) )")
_DECLINED = re.compile(
    r"(?is)\b(?:cannot|can't|unable)\b.*\b(?:example|format|would look|such as)\b"
)
_NEAR = 240
# Numbers stay as they are written.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


class _Candidate(NamedTuple):
    text: str
    start: int
    # It stands where an answer does, and not in the middle of a sentence.
    is_set_apart: bool


def json_in(text: str) -> str | None:
    """The text of the one JSON value that a reply gives: alone, fenced, or next to some prose."""
    text = text.strip().removeprefix("\ufeff")
    if _is_json(text):
        return text
    if (fenced := _ALL_FENCED.fullmatch(text)) and _is_json(value := fenced[1].strip()):
        return value
    if (answer := prose.without_thinking(text)) != text and _is_json(answer := answer.strip()):
        return answer
    try:
        found = list(_candidates(answer))
        # They are compared as text, since to Python 1 equals true.
        texts = {candidate.text for candidate in found}
        values = {msgspec.json.encode(parse_json(each), order="sorted") for each in texts}
    except (ValueError, RecursionError):
        return None  # A broken value may be the answer, so no part or neighbour of it is.
    chosen = next((candidate for candidate in found if candidate.is_set_apart), None)
    if chosen is None or _DECLINED.search(answer, max(0, chosen.start - _NEAR), chosen.start):
        return None
    return chosen.text if len(values) == 1 else None


def labelled_values(text: str) -> list[tuple[str, str]]:
    """If a reply is just a JSON object: its scalars, each after the keys above it, all folded."""
    text = text.strip()
    if not (text.startswith(("{", "```")) and text.endswith(("}", "```"))):
        return []
    if len(text) > prose.EDGE_CHARS or not (found := json_in(text) or "").startswith("{"):
        return []
    try:
        values, pending = [], [("", _DECODER.decode(found))]
    except RecursionError:
        return []
    while pending:
        label, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{label} {key}"[-_NEAR:], each) for key, each in value.items()]
        elif isinstance(value, list):
            pending += [(label, each) for each in value]
        else:
            values.append((prose.fold(label).replace("_", " ").strip(), prose.fold(str(value))))
    return values


def _candidates(text: str) -> Iterator[_Candidate]:
    """Raises `ValueError` at something that starts like JSON and is not."""
    end = 0
    for _ in range(MAX_CANDIDATES):
        if (found := _START.search(text, end)) is None:
            return
        start, end = found.span()
        if found["block"] is not None:
            block, language = found["block"].strip(), found["language"].lower()
            is_data = block.startswith(("{", "[")) and (not language or _is_json(block))
            if is_data or language in _JSON_LANGUAGES:
                yield _Candidate(block, start, is_set_apart=True)
            continue
        if not found["slight"]:
            end = _DECODER.raw_decode(text, start)[1]
        before = text[max(0, start - _NEAR) : start].rpartition("\n")[2].strip()
        after = text[end : end + _NEAR].partition("\n")[0].strip()
        value = text[start:end]
        if not found["slight"]:
            opens = not before.strip("*`") or _INTRODUCED.search(before) or "```" in before
            yield _Candidate(value, start, bool(opens and _SENTENCE_OVER.match(after)))
        elif _is_slight_value_meant(before, value, after):
            yield _Candidate(value, start, is_set_apart=True)
    raise ValueError("too many candidates")


def _is_slight_value_meant(before: str, value: str, after: str) -> bool:
    if not before and not after:
        return _is_json(value)
    return "," in value and before.endswith(":") and after in ("", ".") and _is_json(value)


def _is_json(text: str) -> bool:
    try:
        parse_json(text)
    except ValueError:
        return False
    return True
