"""The examples in the manual's tables are read as it says."""

import re

import pytest

from senate.flow.reading.choices import final_choice
from senate.flow.reading.numbers import final_number
from tests.support.programs import ROOT


@pytest.mark.parametrize(
    ("heading", "read"),
    [("Choices", lambda reply: final_choice(reply, "ABCD")), ("Numbers", final_number)],
)
def test_the_examples(heading, read):
    page = (ROOT / "docs/reading-replies.md").read_text()
    section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`.*`) \| (.*) \|$", section)
    expected = {reply: result for cell, result in rows for reply in re.findall("`(.*?)`", cell)}
    assert expected
    assert {reply: read(reply) or "nothing" for reply in expected} == expected
