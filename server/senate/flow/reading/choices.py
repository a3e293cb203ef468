"""Reads which of some choices a reply makes, and abstains where that is not plain."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_SENTENCE_END = re.compile(r"(?<=[.!?])[*_`\"')]*\s+|\n")
_STATEMENT = re.compile(r"\banswer(?: is:?|:)", re.IGNORECASE)
_MARKUP = "*_`\"'“”‘’«»()[]{}$ \t"  # noqa: RUF001
_CLOSING = ".!,。！"  # noqa: RUF001


class Reading(NamedTuple):
    choice: str = ""
    # Set if there is no choice. It finishes the sentence "the reply ...".
    why_not: str = ""


def final_choice(text: str, choices: Sequence[str]) -> str:
    """The choice that a reply concludes with, or "" if it states none."""
    return read_choice(text, choices).choice


def read_choice(text: str, choices: Sequence[str]) -> Reading:
    by_form = {normal_form(choice): choice for choice in choices}
    stated, alone = "", set()
    for sentence in _SENTENCE_END.split(text):
        *before, value = _STATEMENT.split(sentence)
        if choice := by_form.get(normal_form(value)):
            if before:
                stated = choice
            alone.add(choice)
    if stated or len(alone) == 1:
        return Reading(stated or alone.pop())
    return Reading(why_not="gives several choices" if alone else "states none of the choices")


def normal_form(choice: str) -> str:
    """Choices with the same form cannot be told apart in a reply."""
    return " ".join(choice.casefold().lstrip(_MARKUP).rstrip(_MARKUP + _CLOSING).split())
