"""The ways in which a reply gives a choice without the words "the answer is"."""

import enum
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from senate.flow.reading import prose
from senate.flow.reading.mentions import Choices, Mention, normal_form
from senate.flow.reading.numbers import number_in

_ADVERBS = (
    r"(?:(?:clearly|definitely|probably|most likely|likely|therefore|thus|indeed|actually|still"
    r"|simply|obviously|certainly|overall|mostly|approximately|about|i think|i believe),? ){0,3}"
)
ADVERBS = re.compile(rf"[*_ ]{{0,4}}{_ADVERBS}")
REJECTED = re.compile(
    r"\W{0,4}(?:(?:this|that|which|it) )?(?:(?:is|was|would be|seems) )?"
    r"(?:wrong|incorrect|ruled out|eliminated|(?:not|isn't) (?:correct|right|it|the answer))"
    r"(?: ?[^\w ]|$| because| since| as)| ?[✗✘❌]"
)
NEGATIVE = re.compile(
    rf"{prose.NEGATION.pattern}|{prose.WRONG}|\b(?:no|too|unlikely|rather than|instead of)\b"
)
_NOT_A_VERDICT = re.compile(
    rf"{prose.NEGATION.pattern}|{prose.WRONG}|{prose.REPORTS}"
    r"|\bformat [\"'`]|\b(?:if|reject\w*|eliminat\w+|ruled? out|exclud\w+"
    r"|discard\w*|runner|(?:second|next)[- ](?:best|choice)|alternatives?|others?|worst|least"
    r"|distractors?|confidence|certainty|examples?|one of|tempting|unlikely|initial|previous"
    r"|first (?:guess|thought|impression)|(?:your|their|his|her|\w+'s) answer|avoid"
    r"|against|opposite|except|possible|trap|naive|intuitive|common)\b"
)
_VERDICT = re.compile(r"\b(?:verdict|decision|conclusion|vote|final|overall|winner)\b")
_CONCLUDING = re.compile(
    r"\W{0,4}(?:therefore|thus|hence|so|overall|in (?:conclusion|summary|short)|on balance"
    r"|ultimately|that leaves|this leaves)\b,? ?"
)
_CONTRAST = re.compile(r"(?:however|but|yet),? ")
_SUBJECT = re.compile(
    r"\b(?:sentiment|label|category|class|classification|verdict|rating|score|priority|severity"
    r"|intent|classif(?:y|ied)|rate|i(?:'d| would) say)\b|^(?:i think )?(?:it|this|that)(?:'s| is)"
)
_COPULA = re.compile(
    r"(?:\b(?:is|are|(?:must|should|has to|would) be|as|leaves|say|meant?)\b"
    r"|\b(?:matches|corresponds to)|'s| [-—\u2013])"
    rf"[*_]{{0,2}}:? {_ADVERBS}"
)
_IS_CORRECT = re.compile(
    rf" (?:is|must be) {_ADVERBS}(?:correct|right|(?:the|my) "
    r"(?:(?:correct|right|best|final|closest) (?:answer|option|choice|one)|answer))"
    r"(?:[*.,!]|$| because| since| as)"
)
_TICKED = re.compile(r"[-—\u2013:(.,] ?\**(?:this is )?correct\**(?:[.!)]|$)|[✓✔✅]")
_LABEL = re.compile(r"[^:]{0,200}+(?:(?<!\d):|:(?!\d))")
_JOINED = re.compile(r" ?(?:,? ?(?:and|or|vs\.?|to)\b|[,/&+、或和\u2013-])(?: also| then)? ?")
_OR_ELSE = re.compile(
    r"\b(?:or|maybe|perhaps|possibly|otherwise|(?:could|might|may)(?: also)? be)\b"
)
_CONDITION = re.compile(r",? (?:only )?(?:if|unless|depending|provided that|as long as)\b")
# In "Spam: no" or "Negative: 5%", the choice only names a field.
_FIELD_VALUE = re.compile(r"\** ?[:=-][* ]*(?:[✗✘❌]|(?:no|false|none|n/a|[\d.]+%?)\**(?:[.,;]|$))")
# In "(b) is too small" or "(b) can be ruled out", the option is only spoken of.
_SPOKEN_OF = re.compile(r" (?:is|was|has|can|could|would|does|seems|fails)(?:n't|'t|not)?\b")
_DENIALS = {"no", "false", "incorrect", "wrong", "invalid", "reject", "fail", "disagree"}
_ABOUT_OPTIONS = re.compile(r"\b(?:it|leaves|say|option|choice|answer|one|statement)\b")
_ALSO_RIGHT = re.compile(r" (?:is|are) (?:also|both|equally)\b")


class Kind(enum.Enum):
    # "Verdict: c", "C is correct", or a last sentence such as "So it must be (c)."
    CONCLUSION = enum.auto()
    # A line or sentence that is just the choice, perhaps after a label.
    ALONE = enum.auto()
    # "C) Oslo", or "Yes, because": an answer, or one step of a walk through the options.
    OPTION = enum.auto()
    # "The sentiment is positive."
    IMPLIED = enum.auto()


class Sentence(NamedTuple):
    line: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.line[self.start : self.end]

    @property
    def onward(self) -> str:
        """From here to the end of its line, within reason."""
        return self.line[self.start : self.start + prose.CONTEXT_CHARS]


class Claim(NamedTuple):
    kind: Kind
    choice: str
    # Its sentence's index.
    at: int


def is_verdict_label(label: str) -> bool:
    return not _NOT_A_VERDICT.search(label.replace("not sure", ""))


def is_a_denial(choice: str) -> bool:
    """After such a choice, "That is wrong" explains it, and does not take it back."""
    return normal_form(choice) in _DENIALS


def sentences_of(lines: Sequence[str], choices: Choices) -> list[Sentence]:
    """Leaves out what is listed under a heading such as "Ruled out:"."""
    sentences = []
    under_rejection = 0
    for line in lines:
        if under_rejection and line.startswith("```"):
            continue
        is_item = line.startswith(("- ", "* ", "• "))
        if under_rejection and (is_item or under_rejection == 1) and len(line) < 40:
            under_rejection += 1
            continue
        rejects = prose.is_heading(line) and not is_verdict_label(line)
        under_rejection = int(rejects or prose.is_an_aside(line))
        start = 0
        for end in () if choices.exactly(line) else prose.SENTENCE_END.finditer(line):
            if not choices.spans(end):
                sentences.append(Sentence(line, start, end.end()))
                start = end.end()
        if start < len(line):
            sentences.append(Sentence(line, start, len(line)))
    return sentences


def claims_in(sentences: Sequence[Sentence], choices: Choices) -> Iterator[Claim]:
    for at, sentence in enumerate(sentences):
        text = sentence.text
        if not (choices.may_be_in(text) or choices.may_be_in(sentence.onward)):
            continue
        if prose.is_question(text):
            continue
        is_last = at == len(sentences) - 1
        # In "Is it even? No. So it is prime.", the reply answers a question of its own.
        if sentence.start and not is_last and prose.is_question(sentences[at - 1].text):
            continue
        found = (
            _opening(sentence, choices, is_first=not at)
            or _labelled(sentence, choices)
            or _predicate(text, choices, is_last=is_last, is_only=is_last and not at)
        )
        if found:
            yield Claim(*found, at)


def is_a_checklist(found: Sequence[Claim], sentences: Sequence[Sentence]) -> bool:
    """Lines such as "Signed: yes" and "Dated: yes" agree, yet neither need be the answer."""
    labels = {label[0] for claim in found if (label := _LABEL.match(sentences[claim.at].text))}
    return len(labels) > 1 and not any(map(_SUBJECT.search, labels))


def is_rejected(line: str, mention: Mention) -> bool:
    is_explained = mention.ends_clause and is_a_denial(mention.choice)
    return not is_explained and bool(REJECTED.match(line, mention.end))


def is_hedged(line: str, mention: Mention, choices: Choices) -> bool:
    """Whether its sentence goes on to offer another choice too: "a or b", "(a), maybe (b)"."""
    rest = prose.rest_of_sentence(line, mention.end)
    if len(rest) < 2:
        return False
    if _CONDITION.match(rest):
        return True
    joined = _JOINED.match(rest)
    for link in [*filter(None, [joined]), *_OR_ELSE.finditer(rest)]:
        other = choices.at(rest, link.end())
        if other is None or other.choice == mention.choice:
            continue
        if other.ends_clause or other.is_marked or other.is_number:
            return not REJECTED.match(rest, other.end)
        if any(each.match(rest, other.end) for each in (_JOINED, _CONDITION, _ALSO_RIGHT)):
            return True
    return False


def _opening(sentence: Sentence, choices: Choices, *, is_first: bool) -> tuple[Kind, str] | None:
    """The claim of a sentence that starts with a choice."""
    line, text = sentence.line, sentence.text
    if text[0].isdigit() and sentence.end < len(line) and line.startswith("1. "):
        return None  # It numbers a list.
    body = prose.BULLET.sub("", text, count=1)
    if choice := choices.exactly(text) or choices.exactly(body):
        if REJECTED.match(line, sentence.end) and not is_a_denial(choice):
            return None
        if len(normal_form(choice)) > 1 or sentence.end == len(line):
            return Kind.ALONE, choice
        return Kind.CONCLUSION if _TICKED.search(sentence.onward) else Kind.OPTION, choice
    concluding = _CONCLUDING.match(body)
    lead = concluding or _CONTRAST.match(body)
    mention = choices.at(body, lead.end() if lead else 0)
    if mention is None or is_rejected(body, mention) or is_hedged(body, mention, choices):
        return None
    rest = body[mention.end :]
    if _IS_CORRECT.match(rest) or (concluding and not rest.strip(".! ")):
        return Kind.CONCLUSION, mention.choice
    if mention.is_number and not rest.strip(".! "):
        return Kind.ALONE, mention.choice
    if _heads_an_option(body, mention, choices) and (is_first or not sentence.start):
        return Kind.CONCLUSION if _TICKED.search(sentence.onward) else Kind.OPTION, mention.choice
    return None


def _heads_an_option(text: str, mention: Mention, choices: Choices) -> bool:
    """As in "(B) Oslo", and unlike in "Option B breaks the rule", which only speaks of one."""
    rest = text[mention.end :]
    if text.startswith("i, ") or (rest.startswith(":") and choices.exactly(rest[1:])):
        return False  # It is a pronoun, or only a label as in "A: C".
    if not choices.are_letters and _FIELD_VALUE.match(rest):
        return False
    is_bracketed = len(mention.choice) == 1 and text[: mention.end].rstrip("*_$").endswith(
        (")", "]")
    )
    return mention.ends_clause or (is_bracketed and not _SPOKEN_OF.match(rest))


def _labelled(sentence: Sentence, choices: Choices) -> tuple[Kind, str] | None:
    """The claim of a sentence such as "Sentiment: positive"."""
    text = sentence.text
    if not (label := _LABEL.match(text)) or not is_verdict_label(label[0]):
        return None
    value = sentence.onward[label.end() :]
    kind = Kind.CONCLUSION if _VERDICT.search(label[0]) else Kind.ALONE
    if choice := choices.exactly(value) or choices.exactly(text[label.end() :]):
        is_withdrawn = REJECTED.match(sentence.line, sentence.end) and not is_a_denial(choice)
        return None if is_withdrawn else (kind, choice)
    mention = choices.at(value, 0)
    if mention and mention.ends_clause and not is_hedged(value, mention, choices):
        if not value[mention.end :].strip(".! "):
            return kind, mention.choice
        if kind is Kind.CONCLUSION or _SUBJECT.search(label[0]):
            return kind, mention.choice
    return None


def _predicate(
    text: str, choices: Choices, *, is_last: bool, is_only: bool
) -> tuple[Kind, str] | None:
    """The claim of a sentence such as "Overall, the review is positive"."""
    concludes = is_last and bool(_CONCLUDING.match(text))
    if not (is_last or _SUBJECT.search(text)) or len(text) > 2 * prose.CONTEXT_CHARS:
        return None
    for copula in _COPULA.finditer(text):
        mention = choices.at(text, copula.end())
        if mention is None or not (mention.ends_clause or mention.is_marked):
            continue
        before, after = text[: copula.end()], text[mention.end :]
        is_doubted = prose.DOUBT.search(before) or not is_verdict_label(before) or " but " in after
        if is_doubted or is_rejected(text, mention) or is_hedged(text, mention, choices):
            return None
        if choices.are_letters and not (mention.is_marked or _ABOUT_OPTIONS.search(before)):
            return None  # "The speed of light is c."
        if concludes:
            return Kind.CONCLUSION, mention.choice
        if is_only or _SUBJECT.search(before) or (choices.are_letters and mention.is_marked):
            return Kind.IMPLIED, mention.choice
    if concludes and choices.by_value and not prose.DOUBT.search(text):
        choice = choices.by_value.get(number_in(text))
        return (Kind.CONCLUSION, choice) if choice else None
    return None
