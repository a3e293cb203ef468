"""Reads the number that a reply concludes with."""

import itertools
import re
from collections.abc import Sequence

from senate.flow.reading import prose
from senate.flow.reading.json_values import labelled_values
from senate.flow.reading.numerals import NUMERAL, spelling

# A sentence with this many numbers is a list, and is about none of them.
MAX_NUMERALS = 50

_WORDS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty"
).split()
_ONLY_A_WORD = re.compile(rf"[*${{ ]*({'|'.join(_WORDS)})[*$}}.! ]*")
# How worked solutions in the style of GSM8K mark their result, and their calculator's steps.
_MARKED_RESULT = re.compile(r"^(?:####|a:) ?(?=\W{0,4}\d[\d,./]*+(?: ?[a-z%]++)?\W{0,4}$)", re.M)
_CALCULATOR = re.compile(r"<<[^<>\n]*+>>")
_DIGIT = re.compile(r"[\d½⅓⅔¼¾⅛]")
_NO_ANSWER = re.compile(
    r"\W*(?:none|unknown|undefined|impossible|not (?:among|known|possible|defined))\b"
)
_SIDE_REMARK = re.compile(
    r"\W*(?:note|check|verif\w+|confidence|source|let me know|i hope|hope|p\.s)\b"
)
_REFUSAL = re.compile(
    r"\b(?:cannot|can't|unable to|impossible to|not possible to) (?:be )?"
    r"(?:determin|answer|calculat|solve|tell|say)|\bnot enough information|\bi don't know"
)
_CORRECTION = re.compile(r"\W*(?:wait|actually|correction|sorry|oops|no,)")
_REASON = re.compile(r"\b(?:because|since)\b")
_EQUALS = re.compile(r"[=≈]|\\approx")

# These two kinds of pattern look at the few characters before a number, and after it.
_NEAR = 24
_LEAD = r"(?:(?:about|approximately|roughly|exactly|only|still|now) )?[*{$ ]*$"
_DENIED = re.compile(rf"(?:\bnot|n't(?: be)?|instead of|rather than|\bstep) {_LEAD}")
_AFTER_IS = re.compile(rf"(?:\b(?:is|are|was|were|be|equals|total of)|:) {_LEAD}")
_AFTER_PREPOSITION = re.compile(
    r"\b(?:in|after|for|over|on|at|per|each|every|than|from|with|during|within|across|among"
    r"|by|all|the|his|her|their|those|these|first|last|out of) $"
)
_NOT_A_VALUE = re.compile(r"(?:st|nd|rd|th)\b|-[a-z]")
# With one of these after it or before it, a number is only a part or a bound of the value.
_UNFINISHED = re.compile(
    r" ?(?:[+^\u00d7÷]|[-*/x] ?[\d$(]|\\(?:times|cdot|sqrt|pi)|[π√])|[⁰¹²³⁴-⁹⁻]|\.?\d*\\overline"
    r"| (?:dozen\b|and (?:a half|a quarter|\d/\d))|(?<=[a-z万亿]) ?\d"
    r"| ?(?:hours?|h|minutes?|min|feet|foot|ft)(?:,| and)? \d+ ?(?:min|sec|in(?:ch|\b(?! \w)))"
)
_UNBEGUN = re.compile(
    r"(?:√|(?:sqrt|ln|log|sin|cos|tan)[({]|\+ ?|\}\{|frac\{|overline\{|[π)]/|\b[a-z] - |[a-z]-"
    r"|(?:(?<![-=])[<>]|[≤≥±]|\\pm|(?:^ ?|\bis )(?:more|less|greater|fewer) than) ?)$"
)
_SIGN = re.compile(r"(?:^ ?|[:=] |\bis )\**(?:negative |minus |\u2013)$")
_ALTERNATIVE = re.compile(
    r"[*%]*(?: \w+)?,? or (?:maybe |perhaps |possibly |[a-z] ?= ?)?\**|-|\u2013| to |, | and "
)


def final_number(text: str) -> str:
    """The number in one spelling, such as "1080" for "$1,080.00", or "" if there is none."""
    if values := labelled_values(text):
        answers = [value for label, value in values if label.endswith(("answer", "result"))]
        numbers = {_read(value) for value in answers} or {
            _read(value) for _, value in values if NUMERAL.fullmatch(value)
        }
        return numbers.pop() if len(numbers) == 1 else ""
    first, rest = prose.parts(text)
    return _read(first) or _read(rest)


def _read(text: str) -> str:
    if "<<" in text:
        text = _CALCULATOR.sub("", text)
    lines = prose.lines_of(_MARKED_RESULT.sub("answer: ", text))
    for statement in prose.statements(lines):
        line = lines[statement.line]
        sentence = prose.rest_of_sentence(line, statement.start)
        if word := _ONLY_A_WORD.fullmatch(sentence):
            return str(_WORDS.index(word[1]))
        if _NO_ANSWER.match(sentence):
            return ""
        # A heading such as "Answer:" may be followed by the whole working.
        below = "".join(lines[statement.line + 1 : statement.line + 4])
        is_heading = not statement.start and " " in sentence and _DIGIT.search(below)
        if _numerals(sentence) and not (is_heading or prose.is_question(sentence)):
            later = [line[statement.start + len(sentence) :], *lines[statement.line + 1 :]]
            if any(map(_CORRECTION.match, later)) and _DIGIT.search("".join(later)):
                return _closing_number(later)
            return number_in(sentence, stated=True)
    if len(lines) == 1 and (word := _ONLY_A_WORD.fullmatch(lines[0])):
        return str(_WORDS.index(word[1]))
    return _closing_number(lines)


def _closing_number(lines: Sequence[str]) -> str:
    """The number of the last sentence that asserts one."""
    for at in reversed(range(len(lines))):
        line = prose.BULLET.sub("", lines[at], count=1) or lines[at]
        if at and _SIDE_REMARK.match(line):
            continue
        sentences = prose.SENTENCE_END.sub("\\g<0>\n", line).split("\n")
        while sentences:
            sentence = sentences.pop()
            if _REFUSAL.search(sentence):
                return ""
            if _DIGIT.search(sentence) and not prose.is_question(sentence) and _numerals(sentence):
                return number_in(sentence, working=" ".join([*lines[:at][-3:], *sentences]))
    return ""


def number_in(sentence: str, *, stated: bool = False, working: str = "") -> str:
    """The number that a folded sentence is about. `working` is the text just before it."""
    claim = _REASON.split(sentence, maxsplit=1)[0]
    sentence = claim if _numerals(claim) else sentence
    if not 0 < len(numerals := _numerals(sentence)) < MAX_NUMERALS:
        return ""
    chosen = numerals[0] if len(numerals) == 1 else _main_numeral(numerals, stated, working)
    if _UNFINISHED.match(sentence, chosen.end()) or _follows(_UNBEGUN, chosen):
        return ""
    at = numerals.index(chosen)
    for left, right in zip(numerals[max(0, at - 1) : at + 1], numerals[at or 1 :], strict=False):
        between = sentence[left.end() : right.start()]
        # In "In 2020, 15 were sold", the comma joins no list.
        is_phrase = between == ", " and _follows(_AFTER_PREPOSITION, left)
        if _ALTERNATIVE.fullmatch(between) and not (is_phrase or _are_alike(left, right)):
            return ""
    value = spelling(chosen)
    is_negated = value[:1].isdigit() and value != "0" and _follows(_SIGN, chosen)
    return f"-{value}" if is_negated else value


def _numerals(sentence: str) -> list[re.Match[str]]:
    return [
        numeral
        for numeral in itertools.islice(NUMERAL.finditer(sentence), 2 * MAX_NUMERALS)
        if not _follows(_DENIED, numeral) and not _NOT_A_VALUE.match(sentence, numeral.end())
    ]


def _main_numeral(numerals: list[re.Match[str]], stated: bool, working: str) -> re.Match[str]:
    """In "She needs 10 pizzas for her 20 guests", the last number is not the answer."""
    sentence = numerals[0].string
    numerals = [each for each in numerals if not _is_bracketed(each)] or numerals
    bold = [each for each in numerals if sentence.endswith("**", 0, each.start())]
    if len(bold) == 1:
        return bold[0]
    if signs := [sign.end() for sign in _EQUALS.finditer(sentence, 0, numerals[-1].start())]:
        return next(each for each in numerals if each.start() >= signs[-1])
    if stated:
        return numerals[0]
    _, *results = _EQUALS.split(working)
    if results and (result := NUMERAL.search(results[-1])):
        value = spelling(result)
        if repeated := [each for each in numerals if spelling(each) == value]:
            return repeated[-1]
    if predicates := [each for each in numerals if _follows(_AFTER_IS, each)]:
        return predicates[-1]
    return next((each for each in numerals if not _follows(_AFTER_PREPOSITION, each)), numerals[-1])


def _follows(words: re.Pattern[str], numeral: re.Match[str]) -> bool:
    return bool(words.search(numeral.string, max(0, numeral.start() - _NEAR), numeral.start()))


def _is_bracketed(numeral: re.Match[str]) -> bool:
    before = numeral.string[max(0, numeral.start() - prose.CONTEXT_CHARS) : numeral.start()]
    return before.rfind("(") > before.rfind(")")


def _are_alike(left: re.Match[str], right: re.Match[str]) -> bool:
    """Whether "x or y" gives one value twice, as "3/4 or 0.75" and "0.25, or 25%" do."""
    percents = {each.string.startswith("%", each.end()) for each in (left, right)}
    return spelling(left) == spelling(right) or len(percents) == 2
