"""Reads the number that a reply concludes with."""

import re

_NUMBER = re.compile(r"(?:(?<![\w)])-)?\d+(?:,\d{3})*(?:\.\d+)?")


def final_number(text: str) -> str:
    """The number in one spelling, such as "1080" for "$1,080.00", or "" if there is none."""
    numbers: list[str] = _NUMBER.findall(text)
    number = numbers[-1].replace(",", "") if numbers else ""
    return number.rstrip("0").rstrip(".") if "." in number else number
