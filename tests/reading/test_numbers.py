import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.flow.reading.numbers import final_number


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("$1,080.00", "1080"),
        ("1 080", "1080"),
        ("1\u202f080 €", "1080"),
        ("1{,}080", "1080"),
        (r"1\,080", "1080"),
        ("1.080,50", "1080.5"),
        ("1,00,000", "100000"),
        ("3,5", "3.5"),
        (".50", "0.5"),
        ("-7", "-7"),
        ("\u22127", "-7"),
        ("-$7", "-7"),
        ("$-7", "-7"),
        ("-0.0", "0"),
        ("007", "7"),
        ("25%", "25"),
        ("156kg", "156"),
        ("12 m^2", "12"),
        ("3/4", "0.75"),
        ("2/6", "1/3"),
        ("1 1/2", "1.5"),
        ("2½", "2.5"),
        (r"-\frac{1}{3}", "-1/3"),
        (r"\$18", "18"),
        ("2.5 million", "2500000"),
        ("1.5e3", "1500"),
        (r"6.25 \times 10^{-3}", "0.00625"),
        ("123456789012345678901234567890.10", "123456789012345678901234567890.1"),
        ("１２", "12"),  # noqa: RUF001
        ("twelve", "12"),
        ("1/0", ""),
        ("3:30", ""),
        ("1.2.3", ""),
        ("12/31/2024", ""),
        ("2024-12-31", ""),
        ("2^10", ""),
        (r"2\sqrt{3}", ""),
        (r"\frac{\pi}{2}", ""),
        ("1e999999999", ""),
        ("9" * 5000, ""),
    ],
    ids=lambda value: value[:20],
)
def test_one_spelling(written, number):
    for dressing in ("{}", "The answer is {}.", r"So, $\boxed{{{}}}$"):
        assert final_number(dressing.format(written)) == number, dressing


@pytest.mark.parametrize(
    "reply",
    [
        "She sells 9 eggs.\n#### 18",
        "9 * 2 = <<9*2=18>>18\nA: 18",
        "#### $18\n\nThat took 3 steps.",
        "She makes 9 * $2 = $18 a day.",
        "She makes 20-2=18.",
        "She makes $18 a day for 7 days.",
        "In 3 years, he will be 18.",
        "After 3 days she has 18 eggs for her 4 hens.",
        "She has 18 eggs (6 from each of 3 hens).",
        "She has 18 eggs, because 6 * 3 is that many.",
        "6 * 3 = 18\nThe flock of 3 hens lays 18 eggs in 2 days.",
        "Her 3 hens lay **18** eggs and 2 more tomorrow.",
        "It is 18, not 20.",
        "She wins 18 on her 2nd try.",
        "She has 18.\nNote: this assumes 7 days.",
        "She has 18. Shall I do it for 30 days?",
        "The answer is 18. We used 3 steps.",
        "The answer is 9 * 2 = 18.",
        "The answer is 20. Wait, I miscounted. She has 18.",
        "The answer is 18. If she ate 2, the answer would be 16.",
        "Answer:\nShe has 9 eggs, and 16 - 7 = 9.\nShe makes 9 * 2 = 18.",
        "Answer:\nShe starts with 16 eggs.\nShe makes 18 dollars.",
        "<answer>18</answer> in 3 steps",
        "<think>The answer is 20.</think>18",
        '{"answer": 18.0, "confidence": 0.9}',
        '{"total": "$18", "why": "9 eggs at 2 each"}',
        "The answer is 18.\n\nQuestion: What is 2 + 2?\nThe answer is 4.",
        "答案是18。",
        "她有18个鸡蛋。",
    ],
)
def test_a_reply_that_concludes_with_18(reply):
    assert final_number(reply) == "18"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "No idea.",
        "It is CO2.",
        "The answer is 5 or 6.",
        "It takes 5-6 days.",
        "It is between 5 and 6.",
        "Is it 5?",
        "It is not 5.",
        "She has 5 hens. The total cannot be determined.",
        "She has 5 hens. The answer is unknown.",
        "She has 23 + 16 =",
        "She has 23 +",
        '{"low": 5, "high": 6}',
    ],
)
def test_a_reply_that_concludes_with_no_number(reply):
    assert final_number(reply) == ""


@given(st.decimals(-(10**12), 10**12, places=3))
def test_the_spelling_keeps_the_value_and_is_its_own_spelling(value):
    number = final_number(f"In 2 days it comes to ${value:,f}.")
    assert type(value)(number) == value
    assert final_number(number) == number


PIECES = [*"019 .,-/=$e()\n½²٣", "The answer is ", "\\frac{1}{", "}", " or ", "#### ", "x10^"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_number_in_its_spelling_or_none(text):
    number = final_number(text)
    assert final_number(number) == number


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        *[("$5k", "5000"), ("$3bn", "3000000000"), ("5m long", "5"), ("3万", "30000")],
        *[("2 lakh", "200000"), ("5 hundred thousand", "500000"), ("1'000", "1000")],
        *[("negative 4", "-4"), ("minus 7", "-7"), ("\u20135", "-5"), ("5千米", "5")],
        *[("2 and a half", ""), ("3 dozen", ""), ("5 thousand 200", ""), ("10²", "")],
        *[("3 hours 15 minutes", ""), ("5 feet 3 inches", ""), (r"0.\overline{3}", "")],
        *[("more than 5", ""), ("x > 5", ""), ("±3", ""), ("ln(2)", ""), ("π/2", "")],
        *[("x - 5", ""), ("2 and 3", ""), ("(3, 4)", ""), ("x = 2 or x = 3", ""), ("GPT-4", "")],
    ],
)
def test_a_part_of_an_answer_is_never_given_for_the_whole(answer, number):
    assert final_number(f"The answer is {answer}.") == number
