import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from senate.flow.reading.choices import final_choice, normal_form, read_choice

LETTERS = ["A", "B", "C", "D"]
SENTIMENTS = ["positive", "negative"]
YES_NO = ["yes", "no"]


@pytest.mark.parametrize(
    "reply",
    [
        "C",
        "c.",
        "(C)",
        "C) Oslo",
        "C. Oslo",
        "C: Oslo",
        "**C) Oslo**",
        "(C) Oslo",
        "C - Oslo",
        "Option C",
        "In the requested format:\nAnswer: C",
        "C) No effect",
        "Option C: Oslo",
        "A: C",
        "The answer is (C).",
        "the answer is c",
        "The correct answer is **C**, Oslo.",
        "The correct answer is option C (Oslo).",
        "The best option is C because it lies in Norway.",
        "The answer to this question is clearly C.",
        "I think the answer is C.",
        "I choose C.",
        "I'd go with C.",
        "My choice is C",
        "Answer - C",
        "**Answer:** C",
        "**Answer**: C) Oslo",
        "### Answer\nC",
        "Answer:\n\n**C. Oslo**",
        "Answer:\n- C",
        "Final answer: ```C```",
        "Answer:\n```\nC\n```",
        "The answer is C.\r\n",
        "The answer is\u00a0C.",
        "C is correct.",
        "Option C is the correct answer.",
        "A is in Sweden, and B in Denmark. So C is the answer.",
        "It's C.",
        "The capital of Norway is (C) Oslo.",
        r"\boxed{C}",
        r"So we get $\boxed{\text{(C)}}$.",
        r"The answer is \( \boxed{\textbf{C}} \).",
        "\\[\n\\boxed{C}\n\\]",
        "<answer>C</answer>",
        "B looks close.\n<answer>\nC\n</answer>",
        "<think>The answer is B.</think>\nC",
        "The answer is B?</think>C) Oslo",
        '{"answer": "C"}',
        '{"reasoning": "The answer is B? No.", "options": ["A", "B"], "answer": "C) Oslo"}',
        '```json\n{"wrong_answer": "B", "choice": "C"}\n```',
        'Here it is: {"why": "it is in Norway", "answer": "C"}',
        "答案是C。",
        "答案：Ｃ",  # noqa: RUF001
        "La respuesta correcta es C.",
        "Die Antwort ist C.",
        # What is rejected, before or after.
        "The answer is C.\nWrong option: B",
        "The answer is C.\nB. Too small.",
        "The answer is C. B. Too small.",
        "The answer is C, not B.",
        "The answer is C.\nWrong answer: B",
        "The answer is C.\nIncorrect answer: B",
        "The answer is C. A tempting answer is B.",
        "The answer is C. The second best answer is B.",
        "The answer is C. Another possible answer is B.",
        "The answer is C. Some say the answer is B.",
        "The answer is C. You might think the answer is B.",
        "The answer is C. If it asked for Sweden, the answer would be A.",
        "The answer is C. If you mean Sweden, the answer is A.",
        "The answer is C. For Sweden, the answer is A.",
        "The answer is C. Students often think the answer is B.",
        "The answer is C. Your answer: B",
        "The answer is C.\nRuled out:\n- A\n- B",
        "The answer is C.\nRunner-up:\nB",
        "The answer is C.\nA) Stockholm. This is wrong.\nB) Bergen. This is incorrect.",
        "The answer is C. B is actually in Denmark.",
        "The answer is C. Wait, let me check. Yes, it holds.",
        "The answer is (C). The answer is 35.",
        "The answer is not B. The answer is C.",
        "It is not A, so the answer is C.",
        "Since A is not in Norway, the answer is C.",
        "C\n\nA. Stockholm is in Sweden.\nB. Copenhagen is in Denmark.",
        "C) Oslo\n\nA) is in Sweden.\nB) is in Denmark.",
        "C\nWrong option: B",
        "~~B~~ C",
        # Walks through the options.
        "A. Too far.\nB. Too small.\nC. Fits.\nD. No.\nAnswer: C",
        "A\nToo far.\nB\nToo small.\nVerdict: C",
        "A) Stockholm - incorrect\nB) Bergen - incorrect\nC) Oslo - correct\nD) Turku - incorrect",
        "A. Too far.\nB. Too small.\nThat leaves C.",
        "A. Too far.\nB. Too small.\n\nC",
        # Second thoughts.
        "The answer is B. Wait, that is wrong. The answer is C.",
        "The answer is B. Wait, no. It's C.",
        "The answer is B. Actually, C is correct.",
        "B. No wait, C.",
        "The answer is B. Hmm, that fails. It must be C.",
        "Answer: C\n\nCommon mistake:\nAnswer: B",
        "Answer: B\nCorrection: C",
        # A new question.
        "The answer is C.\n\nQuestion: Which is largest?\nThe answer is A.",
        "C\n\nQ: Which is largest?\nA: B",
        "The answer is C.\n\nWhich is largest?\nA. Mars\nB. Venus\nThe answer is B.",
        "Question: Which is in Norway?\nA. Malmö\nB. Turku\nC. Oslo\nAnswer: C",
    ],
)
def test_a_reply_that_chooses_c(reply):
    assert read_choice(reply, LETTERS) == ("C", "")


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "A city in Norway.",
        "The answer is a city in Norway.",
        "The answer is a bit unclear.",
        "The answer is B cells.",
        "The answer is B-flat.",
        "The answer is E.",
        "The answer is not B.",
        "The answer isn't B.",
        "I don't think the answer is B.",
        "I doubt that the answer is B.",
        "It is unlikely that the answer is B.",
        "I would not choose B.",
        "Is the answer B?",
        "The answer is B?",
        "Answer: B? No.",
        "If the answer is B, then it floats.",
        "Suppose the answer is B.",
        "The student says the answer is B.",
        "According to Bob, the answer is B.",
        "Bob's answer is B.",
        'You told me to end with "The answer is A".',
        "Use this format: Answer: A",
        "Answer with exactly one of: A, B, C, D",
        "The answer is A or B.",
        "The answer is (A) or (B).",
        "The answer is (A) 5 m or (B) 6 m.",
        "The answer is A, B, or C.",
        "The answer is A/B.",
        "The answer is A and C.",
        "The answer is either A or B.",
        "The answer is A, but it could be B.",
        "The answer is A (or maybe B).",
        "The answer is A. Or B.",
        "The answer is A if it floats, and B otherwise.",
        "If it floats, the answer is A. If it sinks, the answer is B.",
        "Answer:\nA\nB",
        "Answer:\nA. Stockholm is in Sweden.\nB. Bergen is small.",
        "Answer: (B) is wrong.",
        "The answer is B. That is wrong.",
        "The answer is B. Wait, no.",
        "The answer is B. Wait, A fits better.",
        "The answer is B. However, C is the correct one.",
        "The answer is B. Checking shows that B is wrong.",
        "The answer is B. On checking, the answer is none of the above.",
        "The answer is B. Final answer: E",
        "The answer is B.\nChecking again.\nC",
        "The answer is B, I mean C.",
        "The answer is B, but that is wrong.",
        "The answer is B. Hmm, that doesn't seem right.",
        "The answer is B. Upon review, I now believe C is more accurate.",
        "Answer: B\nUpdate: after rechecking, go with C.",
        "If it floats, the answer is A. Otherwise B.",
        "Option B violates conservation of energy.",
        "**Option B** fails the second test.",
        "(B) can be eliminated.",
        "B) is a distractor.",
        "A) Paris is not in Norway.",
        "(a) The speed is found from the distance, so we",
        "The answer is C. difficile.",
        "Example format:\nAnswer: A\nWhat is the question?",
        'Reply in the format "Answer: A".',
        "Model 1 answer: A\nModel 2 answer: B",
        "Die falsche Antwort ist A.",
        "La mauvaise réponse est A.",
        "Неправильный ответ: A",
        "Respuesta incorrecta: A",
        "错误答案是A。",
        "有人认为答案是A。",
        "答案是A。不对。",
        "Si la pente est nulle, la réponse est A. Sinon B.",
        "The naive answer is B.",
        "The speed of light is c.",
        "Find x.\nA) First we compute the mass of",
        "Wrong option: B",
        "Not B",
        "Eliminated: B",
        "Ruled out:\n- B",
        "B. Wrong.",
        "B) Bergen is incorrect",
        "B is wrong.",
        "Oslo fits best.\nB. Too small.",
        "A. Too small. C fits.",
        "A) Stockholm is in Sweden. The capital of Norway, as in C, fits.",
        "A. Stockholm\nB. Bergen\nC. Oslo",
        "A, B and C are wrong.",
        "A is correct. B is correct.",
        "A: Oslo",
        "The option that I rule out is (B).",
        "The worst option is (B).",
        "<think>The answer is B.",
        '{"answer": ["A", "B"]}',
        '{"rejected": "B"}',
        '{"answer": null, "guess": "B"}',
        "Question 1: Which?\nAnswer: A\nQuestion 2: Which?\nAnswer: B",
    ],
)
def test_a_reply_that_chooses_no_letter(reply):
    reading = read_choice(reply, LETTERS)
    assert not reading.choice and reading.why_not


@pytest.mark.parametrize(
    ("reply", "choices", "choice"),
    [
        ("Fine.\n**Positive.**", SENTIMENTS, "positive"),
        ("**Sentiment:** Negative", SENTIMENTS, "negative"),
        ("## Positive\nThe tone is not negative.", SENTIMENTS, "positive"),
        ("1. Positive", SENTIMENTS, "positive"),
        ("The sentiment is positive.", SENTIMENTS, "positive"),
        ("The sentiment of this review is **positive**. She loves it.", SENTIMENTS, "positive"),
        ("I would classify this as negative.", SENTIMENTS, "negative"),
        ("Positive - she loves it.", SENTIMENTS, "positive"),
        ("Positive, not negative.", SENTIMENTS, "positive"),
        ("The start is positive. Overall, the review is negative.", SENTIMENTS, "negative"),
        ('{\n  "sentiment": "negative"\n}', SENTIMENTS, "negative"),
        ("NOT POSITIVE", SENTIMENTS, ""),
        ("The sentiment is not positive.", SENTIMENTS, ""),
        ("I wouldn't say it is positive.", SENTIMENTS, ""),
        ("The sentiment is far from positive.", SENTIMENTS, ""),
        ("Positive? Hardly.", SENTIMENTS, ""),
        ("~~positive~~", SENTIMENTS, ""),
        ("positive\nnegative", SENTIMENTS, ""),
        ("Positive, negative, or neutral.", SENTIMENTS, ""),
        ("Positive: 0.1, negative: 0.9", SENTIMENTS, ""),
        ("Positive: good battery. But it broke, and she hates it.", SENTIMENTS, ""),
        ("It is scathing. Only the first word is positive.", SENTIMENTS, ""),
        ("The answer is positive feedback.", SENTIMENTS, ""),
        ("Answer: positive\nFinal answer: neutral", SENTIMENTS, ""),
        ('{"positive": false}', SENTIMENTS, ""),
        ("Yes, there is no doubt.", YES_NO, "yes"),
        ("No, it is not.", YES_NO, "no"),
        ("Yes. It is safe.", YES_NO, "yes"),
        ("Yes. Actually, no.", YES_NO, "no"),
        ("No. That is incorrect.", YES_NO, "no"),
        ("No, that is wrong.", YES_NO, "no"),
        ("Answer: no. That is wrong.", YES_NO, "no"),
        ("This is a bug.", ["bug", "question"], "bug"),
        ("This is not a bug.", ["bug", "question"], ""),
        ("I vote to approve.", ["approve", "reject"], "approve"),
        ("Approve, if the tests pass.", ["approve", "reject"], ""),
        ('"Positive" would be a stretch.', SENTIMENTS, ""),
        ("Yes and no.", YES_NO, ""),
        ("Spam: no", ["spam", "not spam"], ""),
        ("**Approve:** false", ["approve", "reject"], ""),
        ("Reject: no tests were added.", ["approve", "reject"], "reject"),
        ("Negative: 5%", SENTIMENTS, ""),
        ("Approve, provided that the tests pass.", ["approve", "reject"], ""),
        ("The diff contains:\n```\n# answer: approve\n```", ["approve", "reject"], ""),
        ("Has secrets: no\nHas names: no\nIt can be published.", YES_NO, ""),
        ("Is 7 even? No. So it is prime.", YES_NO, ""),
        ("Is 7 prime? Yes.", YES_NO, "yes"),
        ("Low\nConfidence in my answer: high", ["low", "high"], "low"),
        ("No idea.", YES_NO, ""),
        ("The answer is no longer known.", YES_NO, ""),
        ("If yes, stop.", YES_NO, ""),
        ('{"spam": true}', ["true", "false"], "true"),
        ("Risk: low\nConfidence: high", ["low", "high"], "low"),
        ("Answer: not spam", ["spam", "not spam"], "not spam"),
        ("This is not spam.", ["spam", "not spam"], "not spam"),
        ("This is spam.", ["spam", "not spam"], "spam"),
        ("Verdict: incorrect", ["correct", "incorrect"], "incorrect"),
        ("The answer is correct.", ["correct", "incorrect"], "correct"),
        ("Wrong. The sum is 5.", ["right", "wrong"], "wrong"),
        ("Answer: very good", ["good", "very good"], "very good"),
        ("The answer is New York City.", ["New York", "Boston"], ""),
        ("Category: needs_review", ["needs", "needs_review"], "needs_review"),
        ("The answer is I.", [*LETTERS, "I"], "I"),
        ("The answer is I think B.", [*LETTERS, "I"], "B"),
        ("Answer: I am not sure.", [*LETTERS, "I"], ""),
        ("I, for one, cannot tell.", [*LETTERS, "I"], ""),
        ("1,000", ["900", "1000"], "1000"),
        ("$1000.00", ["900", "1000"], "1000"),
        ("1000", ["$900", "$1,000"], "$1,000"),
        ("Total: $1,000.00", ["900", "1000"], "1000"),
        ("The answer is 1,000 dollars.", ["900", "1000"], "1000"),
        ("The answer is 900 + 100 = 1000.", ["900", "1000"], "1000"),
        ("She has 900.\n#### 1,000", ["900", "1000"], "1000"),
        ("She had 900. So she now has $1,000 in all.", ["900", "1000"], "1000"),
        ("The answer is 900,000.", ["900", "1000"], ""),
        ("The answer is 900 thousand.", ["900", "1000"], ""),
        ("The answer is 900.5", ["900", "1000"], ""),
        ("The answer is -900.", ["900", "1000"], ""),
        ("The answer is 900 or 1000.", ["900", "1000"], ""),
        ("The answer is 900-1000.", ["900", "1000"], ""),
        ("The answer is 900 + 50.", ["900", "1000"], ""),
        ("1. The plot is thin.", ["1", "2", "3"], ""),
        ("Some notes:\n1. The plot is thin.\n2. The cast is fine.", ["1", "2", "3"], ""),
        ("1. Thin plot.\n2. Fine cast.\nRating: 3", ["1", "2", "3"], "3"),
        ("1.10", ["1.1", "1.10"], "1.10"),
        ("1.100", ["1.1", "1.10"], ""),
        ("正面", ["正面", "负面"], "正面"),
        ("这不好。答案是负面。", ["正面", "负面"], "负面"),
        ("答案不是正面。", ["正面", "负面"], ""),
        ("答案是正面还是负面？", ["正面", "负面"], ""),  # noqa: RUF001
        ("答えは「はい」です。", ["はい", "いいえ"], "はい"),
        ("Ответ: ДА.", ["да", "нет"], "да"),
        ("Cafe\u0301", ["café", "thé"], "café"),
        ("👍", ["👍", "👎"], "👍"),
    ],
)
def test_words_phrases_and_numbers(reply, choices, choice):
    assert final_choice(reply, choices) == choice


@pytest.mark.parametrize(
    ("reply", "choices", "choice"),
    [
        ("Answer: B\n\nThe current is", LETTERS, "B"),
        ("C) Oslo, which lies", LETTERS, "C"),
        ("Sentiment: positive\nShe lov", SENTIMENTS, "positive"),
        ("positive", SENTIMENTS, "positive"),
        ("A) Stockholm, which lies", LETTERS, ""),
        ("Let me look at each.\n**Option A**\nThe enzyme", LETTERS, ""),
        ("The answer is A. Wait, let me check. The force", LETTERS, ""),
        ("The answer is A", LETTERS, ""),
        ("The answer is 10", ["10", "100"], ""),
        ("10", ["10", "100"], ""),
    ],
)
def test_a_cut_off_reply_counts_only_for_what_it_had_settled(reply, choices, choice):
    assert read_choice(reply, choices, is_cut_off=True).choice == choice


ODD = ["C++", "C#", "C", "-1", "1", "1.5", "3:1", "Dr. No", "no", "n/a", "oui, merci", "f(x)", "是"]
DRESSINGS = [
    *("{}", "**{}**.", "Answer: {}", "- {}", "I thought. {}!", "<b>{}</b>", '"{}"', "Pick: {}"),
    *("The answer is {}.", "<answer>{}</answer>", '{{"label": "{}"}}', "Hmm.\n{}\nThanks."),
]


@pytest.mark.parametrize("dressing", DRESSINGS)
def test_any_choice_is_read_back_from_any_dressing(dressing):
    read = [final_choice(dressing.format(choice.swapcase()), ODD) for choice in ODD]
    assert read == ODD


ANSWERS = ["The answer is {}.", "**Answer: {}**", r"\boxed{{{}}}", "I choose {}.", "{}"]
ASIDES = [
    *("Wrong option: {}", "{} is wrong.", "It is not {}.", "Is it {}?", "Rejected: {}"),
    *("Some say the answer is {}.", "If it rained, the answer would be {}.", "Let me think."),
]


@pytest.mark.parametrize("choices", [LETTERS, ["red", "dark red", "blue"], ["9", "10", "1000"]])
def test_what_is_said_against_other_choices_never_changes_a_vote(choices):
    chance = random.Random(1)
    for _ in range(300):
        chosen, *others = chance.sample(choices, len(choices))
        lines = [each.format(chance.choice(others)) for each in chance.sample(ASIDES, 3)]
        assert final_choice("\n".join(lines), choices) == "", lines
        lines.insert(chance.randrange(4), chance.choice(ANSWERS).format(chosen))
        assert final_choice("\n".join(lines), choices) == chosen, lines


PIECES = [*'AB1 .,:?\n*()"{}-。', "The answer is ", "Wait", " or ", "\\boxed{", "<answer>", "1/0"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join))
def test_any_text_gives_a_choice_or_a_reason(text):
    reading = read_choice(text, ["A", "B", "1"])
    assert (reading.choice in ("A", "B", "1")) != bool(reading.why_not)


def test_the_largest_reply_and_the_most_choices():
    choices = [f"item {number}" for number in range(10_000)]
    filler = "Nothing of note is said in this rather long line, which only fills the reply. " * 2
    half = f"{filler}\n" * 10_000
    for reply in (f"Answer: item 77\n{half * 2}", f"{half}item 77\n{half}", f"{half * 2}item 77"):
        assert final_choice(reply, choices) == "item 77"


def test_choices_that_read_alike():
    assert normal_form("**Yes.**") == normal_form("yes") != normal_form("yes?")
    assert normal_form("1.1") != normal_form("1.10")
