"""Reads which of some choices a reply makes, and abstains where that is not plain.

The last stated answer counts, unless the reply then takes it back. Without one, the weaker claims
of claims.py count if they agree. docs/reading-replies.md has the rules, with examples.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from senate.flow.reading import claims, prose
from senate.flow.reading.claims import Claim, Kind, Sentence
from senate.flow.reading.json_values import labelled_values
from senate.flow.reading.mentions import Choices, index_of, normal_form
from senate.flow.reading.numbers import number_in

__all__ = ["Reading", "final_choice", "normal_form", "read_choice"]


class Reading(NamedTuple):
    choice: str = ""
    # Set if there is no choice. It finishes the sentence "the reply ...".
    why_not: str = ""


_NONE = Reading(why_not="states none of the choices as its answer")
_SEVERAL = Reading(why_not="gives several choices")
_OTHER = Reading(why_not="gives an answer that is not one of the choices")
_TAKEN_BACK = Reading(why_not="takes back its answer")
_CUT_OFF = Reading(why_not="was cut off before it settled on a choice")

_NO_CHOICE = re.compile(
    r"\W{0,6}(?:none|neither|both|either|all of|unknown|unclear|uncertain|not (?:among|listed|in)"
    r"|(?:i )?(?:cannot|can't|don't know))\b"
)
_ONE_LETTER = re.compile(r"\W{0,6}[a-z]\W{0,6}(?:$|[.)] )")
_ONE_WORD = re.compile(
    r"\W{0,6}(?!correct|right|clear|simple|obvious|sure|confirmed|above|below)[\w.,]+\W{0,6}$"
)
_VERB = re.compile(r" (?:is|was|would|can|cannot|does|seems|or)(?:n't)?\b(?! (?:correct|the))")
_IS_NOT = re.compile(r" (?:is|are|was|does)(?:n't| not)\b")
_SECOND_THOUGHT = re.compile(
    r"(?:\W{0,4}(?:(?:but|however|oh|no),? ){0,2}(?:wait|actually|correction|sorry|oops|hold on"
    r"|(?:up)?on (?:second thoughts?|reflection|review|closer \w+|further \w+)|scratch that|hmm+"
    r"|just kidding|let me (?:re(?:consider|do|check|think|calculate)|correct|double.check)"
    r"|i (?:was wrong|made a mistake|take that back|changed? my mind)|(?:edit|update)(?=:)"
    r"|espera|attende?[sz]|warte|aspetta|подождите|不对|等等|いや|잠깐)"
    r"\b[^\w(]{0,4})++"
    r"(?:no[,.] (?=\S))?"
)
_THAT_IS_WRONG = re.compile(
    r"\W{0,4}(?:(?:but|however|no|hmm+),? )?(?:that|this)(?:'s| is| was) "
    r"(?:wrong|incorrect|mistaken|not right)(?:[.,;!]|$)"
)
# Words with which a reply turns to another choice, with no word of apology.
_TURNS_TO = re.compile(
    rf"\b(?:no,|but|so|i meant?|it(?:'s| is| (?:must|should|has to) be)) {claims.ADVERBS.pattern}"
)
_SUPPOSED = re.compile(r"\b(?:if|think|say|might|may)\b")
_RETRACTION = re.compile(
    r"\b(?:wrong|incorrect|mistake|not right|scratch|kidding|back|my mind|correction|oops)\b"
    r"|wait\W+no\b|no\W+wait|n't (?:seem|look|be) right|不对"
)
_OR = re.compile(r"\W{0,4}(?:or|otherwise|sinon|sonst|иначе|it (?:could|might|may) also be)\b")
_BREAK = re.compile(r"(?:[,;—…]|\.\.\.| -) ?(?=(?:no,? )?(?:wait|actually|sorry|but that)\b)")


def final_choice(text: str, choices: Sequence[str]) -> str:
    """The choice that a reply concludes with, or "" if it states none."""
    return read_choice(text, choices).choice


def read_choice(text: str, choices: Sequence[str], *, is_cut_off: bool = False) -> Reading:
    index = index_of(tuple(choices))
    if len(text) <= prose.EDGE_CHARS and (choice := index.exactly(text.strip())):
        return _CUT_OFF if is_cut_off and index.starts_another(choice) else Reading(choice)
    if is_cut_off:
        return _read_cut_off(text, index)
    return _read(text, index)


def _read_cut_off(text: str, choices: Choices) -> Reading:
    """What was lost may have been the answer, so a choice counts only if it was settled early."""
    # The last word may be the start of a longer one, as "10" is of "100".
    text += "x" if text[-1:].isalnum() else ""
    if not (reading := _read(text, choices)).choice:
        return _CUT_OFF
    lines = prose.lines_of(prose.parts(text)[0])
    stated = next((each for each in prose.statements(lines) if _stated(lines, each, choices)), None)
    sentences = claims.sentences_of(lines[stated.line if stated else 0 :], choices)
    if any(_SECOND_THOUGHT.match(each.text) for each in sentences[1:]):
        return _CUT_OFF
    if stated:
        return reading
    opening = next(claims.claims_in(sentences, choices), None)
    if opening is None or opening.at or opening.choice != reading.choice:
        return _CUT_OFF
    is_walk = opening.kind is Kind.OPTION and _may_start_a_walk(opening, choices)
    return _CUT_OFF if is_walk else reading


def _read(text: str, index: Choices) -> Reading:
    if values := labelled_values(text):
        return _read_json(values, index)
    first, rest = prose.parts(text)
    reading = _read_prose(first, index)
    if not rest or (reading != _NONE and not first.startswith(("question", "q:"))):
        return reading
    # The reply may have repeated its question before it answered, or some examples.
    own, others = prose.parts(rest)
    readings = {reading, _read_prose(own, index), _read_prose(others, index)} - {_NONE}
    return _SEVERAL if len(readings) > 1 else next(iter(readings), _NONE)


def _read_json(values: Sequence[tuple[str, str]], choices: Choices) -> Reading:
    values = [(label, value) for label, value in values if claims.is_verdict_label(label)]
    if answers := [value for label, value in values if label.endswith("answer")]:
        readings = {_read_prose(f"answer: {value}", choices) for value in answers}
        return readings.pop() if len(readings) == 1 else _SEVERAL
    found = {choices.exactly(value) for _, value in values} - {""}
    return _agreed(found) if found else _NONE


def _read_prose(text: str, choices: Choices) -> Reading:
    lines = prose.lines_of(text)
    conditional = set()
    for statement in prose.statements(lines):
        if (stated := _stated(lines, statement, choices)) is None:
            continue
        reading, end = stated
        rest = _BREAK.sub(". ", lines[statement.line][end:], count=1)
        sentence_end = prose.SENTENCE_END.search(rest)
        later = [rest[sentence_end.end() :] if sentence_end else "", *lines[statement.line + 1 :]]
        if reading.choice and _turns_away(prose.rest_of_sentence(rest, 0), reading.choice, choices):
            reading = _TAKEN_BACK
        if reading.choice and any(later):
            # A reply may have many conditional statements, so each gets only its next sentence.
            near = [prose.rest_of_sentence(later[0], 0)] if statement.conditional else later
            reading = _unless_changed(reading.choice, claims.sentences_of(near, choices), choices)
        if not statement.conditional:
            return reading
        conditional.add(reading)
    reading = _unstated(claims.sentences_of([_BREAK.sub(". ", x) for x in lines], choices), choices)
    readings = {reading, *conditional} - {_NONE}
    return _SEVERAL if len(readings) > 1 else next(iter(readings), _NONE)


def _stated(
    lines: Sequence[str], statement: prose.Statement, choices: Choices
) -> tuple[Reading, int] | None:
    """What follows "the answer is", and where that ends. None if it is no answer at all."""
    line, start = lines[statement.line], statement.start
    mention = choices.at(line, start)
    if not (mention and mention.ends_clause):
        skipped = claims.ADVERBS.match(line, start) if start else prose.BULLET.match(line)
        start = skipped.end() if skipped else start
        mention = choices.at(line, start)
    sentence = prose.rest_of_sentence(line, start)
    if prose.is_question(prose.rest_of_sentence(line, mention.end) if mention else sentence):
        return None
    if choices.by_value and "=" in sentence and (number := number_in(sentence, stated=True)):
        choice = choices.by_value.get(number)
        return Reading(choice) if choice else _OTHER, start
    if mention is None:
        return _not_a_choice(sentence, choices)
    if not statement.start and _starts_a_list(lines, statement.line, choices):
        return None
    if claims.is_hedged(line, mention, choices):
        return _SEVERAL, mention.end
    if claims.is_rejected(line, mention) or _VERB.match(line, mention.end):
        return None
    is_amount = mention.is_number and number_in(sentence, stated=True) in choices.by_value
    if mention.ends_clause or mention.is_marked or is_amount:
        return Reading(mention.choice), mention.end
    return None


def _not_a_choice(sentence: str, choices: Choices) -> tuple[Reading, int] | None:
    """After a letter, "the answer is 35" only repeats the option. "None of these" does not."""
    other = _ONE_LETTER if choices.are_letters else _ONE_WORD
    return (_OTHER, 0) if _NO_CHOICE.match(sentence) or other.match(sentence) else None


def _starts_a_list(lines: Sequence[str], at: int, choices: Choices) -> bool:
    pair = claims.sentences_of(lines[at : at + 2], choices)
    listed = [claim.choice for claim in claims.claims_in(pair, choices) if not pair[claim.at].start]
    if choices.exactly(lines[at]) and not any(map(choices.exactly, lines[at + 1 : at + 2])):
        return False
    return len(set(listed)) > 1 and listed[1] != choices.first


def _unless_changed(choice: str, later: Sequence[Sentence], choices: Choices) -> Reading:
    """Whether a choice still stands after these sentences."""
    for at, sentence in enumerate(later):
        if _SECOND_THOUGHT.match(sentence.text) or _calls_it_wrong(choice, later, at, choices):
            return _reconsidered(choice, later[at:], choices)
        if not choices.may_be_in(sentence.text):
            continue
        if _denies(sentence.text, choice, choices) or _turns_away(sentence.text, choice, choices):
            return _TAKEN_BACK
        if _OR.match(sentence.text) and any(choices.named_in(sentence.text)):
            return _SEVERAL
    rivals = [claim for claim in claims.claims_in(later, choices) if claim.choice != choice]
    if any(claim.kind is Kind.CONCLUSION for claim in rivals):
        return _SEVERAL
    if [claim.at for claim in rivals] == [len(later) - 1] and choices.exactly(later[-1].text):
        return _SEVERAL
    return Reading(choice)


def _calls_it_wrong(choice: str, later: Sequence[Sentence], at: int, choices: Choices) -> bool:
    if not _THAT_IS_WRONG.match(later[at].text) or claims.is_a_denial(choice):
        return False
    # After "B) Bergen.", the words "This is wrong" are about B.
    return not any(any(choices.named_in(each.text)) for each in later[max(0, at - 3) : at])


def _turns_away(text: str, choice: str, choices: Choices) -> bool:
    for turn in _TURNS_TO.finditer(text[: prose.CONTEXT_CHARS]):
        mention = choices.at(text, turn.end())
        if mention and mention.choice != choice and mention.ends_clause:
            is_dismissed = claims.is_rejected(text, mention) or _SUPPOSED.search(
                text, 0, turn.end()
            )
            return not is_dismissed
    return False


def _denies(text: str, choice: str, choices: Choices) -> bool:
    if not claims.NEGATIVE.search(text):
        return False
    for denial in re.finditer(r"\b(?:answer|it)(?: is not|'s not| isn't| can(?:not|'t) be) ", text):
        mention = choices.at(text, denial.end())
        if mention and mention.choice == choice and mention.ends_clause:
            return True
    mentions = choices.named_in(text)
    return any(each.choice == choice and claims.is_rejected(text, each) for each in mentions)


def _reconsidered(choice: str, sentences: Sequence[Sentence], choices: Choices) -> Reading:
    """The reading of sentences that start with "Wait" or the like, after a choice was made."""
    texts = [_SECOND_THOUGHT.sub("", each.text, count=1) for each in sentences]
    named = {mention.choice for text in texts for mention in choices.named_in(text)}
    if last := texts[-1]:
        for claim in claims.claims_in([Sentence(last, 0, len(last))], choices):
            is_near = len(texts) <= 3 and len(named - {choice}) == 1
            if claim.kind is Kind.CONCLUSION or (is_near and claim.kind is not Kind.OPTION):
                return Reading(claim.choice)
    opening = "".join(each.text for each in sentences[:2])
    if named - {choice} or _RETRACTION.search(opening):
        return _TAKEN_BACK
    return _TAKEN_BACK if any(_denies(text, choice, choices) for text in texts) else Reading(choice)


def _unstated(sentences: Sequence[Sentence], choices: Choices) -> Reading:
    """The reading of a reply that never says "the answer is"."""
    if not (found := list(claims.claims_in(sentences, choices))):
        return _NONE
    later = range(found[0].at + 1, len(sentences))
    if pause := next((at for at in later if _SECOND_THOUGHT.match(sentences[at].text)), None):
        reading = _weigh([each for each in found if each.at < pause], sentences[:pause], choices)
        if reading.choice:
            return _reconsidered(reading.choice, sentences[pause:], choices)
    if not (reading := _weigh(found, sentences, choices)).choice:
        return reading
    last = max(claim.at for claim in found if claim.choice == reading.choice)
    return _unless_changed(reading.choice, sentences[last + 1 :], choices)


def _weigh(found: Sequence[Claim], sentences: Sequence[Sentence], choices: Choices) -> Reading:
    by_kind = {kind: {claim.choice for claim in found if claim.kind is kind} for kind in Kind}
    concluded, alone = by_kind[Kind.CONCLUSION], by_kind[Kind.ALONE]
    if _opens_with_its_answer(found, sentences, choices):
        alone.add(found[0].choice)
    if concluded:
        # Several choices that stand alone are headings. A single one is a rival.
        return _agreed(concluded | alone if len(alone) == 1 else concluded)
    if alone:
        return _NONE if claims.is_a_checklist(found, sentences) else _agreed(alone)
    reading = _agreed({claim.choice for claim in found})
    return _NONE if reading.choice and _is_contested(found[0], sentences, choices) else reading


def _opens_with_its_answer(
    found: Sequence[Claim], sentences: Sequence[Sentence], choices: Choices
) -> bool:
    """A walk through the options starts at the first, so "C) Oslo" at the very top is none."""
    first, *others = found
    if (first.kind, first.at) != (Kind.OPTION, 0) or not choices.are_letters:
        return False
    if first.choice == choices.first or claims.NEGATIVE.search(sentences[0].onward):
        return False
    return not others or others[0].choice in (choices.first, first.choice)


def _is_contested(claim: Claim, sentences: Sequence[Sentence], choices: Choices) -> bool:
    """A weak claim counts only if the reply speaks of other choices just to reject them."""
    own = sentences[claim.at]
    # "A:" is short for "Answer:" too, and "1)" starts a list.
    if own.text.startswith(("a:", "1)")):
        return True
    if re.search(prose.WRONG, own.onward) and not claims.is_a_denial(claim.choice):
        return True
    # "Positive: the battery lasts." may head one side of a review.
    heading, colon, _ = own.text.partition(":")
    if colon and sentences[1:] and not choices.are_letters and choices.exactly(heading):
        return True
    if claim.kind is Kind.OPTION:
        # An option may be an aside, and "(a) The speed is" may start a walk or a part of the task.
        if claim.at and claims.NEGATIVE.search(own.onward):
            return True
        if choices.are_letters and _IS_NOT.search(own.text):
            return True
        is_bracketed = _may_start_a_walk(claim, choices) and ")" in own.text[:3]
        if is_bracketed and (claim.at or _VERB.search(own.text)):
            return True
    return any(
        mention.choice != claim.choice and not _is_dismissed(sentence.text, mention.end)
        for sentence in sentences
        for mention in choices.named_in(sentence.text)
    )


def _may_start_a_walk(claim: Claim, choices: Choices) -> bool:
    return choices.are_letters and claim.choice == choices.first


def _is_dismissed(text: str, end: int) -> bool:
    """Whether the clause around a place in a sentence is negative."""
    before = re.split(r"[,;.]|\b(?:but|so)\b", text[max(0, end - 60) : end])[-1]
    after = re.split(r"[,;.]|\b(?:but|so)\b", text[end : end + 60])[0]
    return bool(claims.NEGATIVE.search(before.removesuffix("no") + after))


def _agreed(found: set[str]) -> Reading:
    return Reading(next(iter(found))) if len(found) == 1 else _SEVERAL
