"""What the readers of choices and numbers share: a reply's lines, and its stated answers.

Every pattern here works on folded text: in lower case, with single spaces.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Reading runs on the event loop, so its work is bounded. See `_abridged`.
EDGE_CHARS = 16 << 10
SHORT_LINE_CHARS = 80
MIDDLE_LINES = 200
# How far before and after the words "the answer is" their sentence is looked at.
CONTEXT_CHARS = 240
MAX_STATEMENTS = 200

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_ASCII_FORMS = _FULL_WIDTH | {0x2019: "'", 0x2212: "-"}
_STRUCK_OUT = re.compile(r"~~[^~\n]*+~~")
_TAG = re.compile(r"<(/?)([a-z][a-z0-9_]*+)>")
_LATEX_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_LATEX_LAYOUT = re.compile(
    r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm|it)|left|right|displaystyle)\b|\\[()\[\]!,;]|\\(?=[$% ])"
)
_NEW_QUESTION = re.compile(
    r"\n[ #*\[]{0,8}(?:(?:(?:new|next|another) )?(?:question|problem|exercise|q|human|user)"
    r" ?\d{0,3}[*\]]{0,2}:|(?:here is|here's|now for) (?:another|the next) (?:question|problem))"
)
# A question mark, and then a list of options from its start.
_NEW_OPTIONS = re.compile(r"\?\s{1,4}(?:options:\s{1,4})?\(?a[.)] ")

# It starts with a plain set of characters, because Python finds those several times faster.
SENTENCE_END = re.compile(r"[.!?。।](?:(?<=[.!?])[*_`\"'”)]*+ |(?<=[。।]) ?|(?<=[^\x00-\x7f][!?]))")
BULLET = re.compile(r"(?:(?:[-+•>*]|#++|\d{1,3}[.)]) )*+")
# Each language in which "the answer is" is known needs its "not", "wrong" and "some say" too.
NEGATION = re.compile(
    r"\b(?:not|never|neither|nor|cannot|hardly|nicht|pas|não|не|(?:no|non) cre[od]o?)\b"
    r"|n't\b|[不非]"
)
WRONG = (
    r"(?:\b(?:wrong|incorre[ct]|mistak|falsch|mauvais|fausse|errad|sbagliat|неправильн|неверн)\w*"
    r"|[错錯误誤]|間違|오답|틀린)"
)
# With these, a reply passes on the words of someone else.
REPORTS = r"(?:\b(?:says|said|wrote|writes|(?:asked|told|wants) (?:me )?to)\b|有人)"
# What follows one of these words in its clause is not the reply's own verdict.
DOUBT = re.compile(
    rf"{NEGATION.pattern}|{WRONG}|{REPORTS}|\b(?:if|whether|unless|suppose|assum\w+|doubt\w*"
    r"|unlikely|might|may|could|tempt\w+|claim\w*|thinks|believes|thought"
    r"|argues?|(?:some|many|others|people|they|you) (?:\w+ )?(?:think|say|believe)"
    r"|initial\w*|at first|earlier|previous\w*|original\w*|example|format|such as|one of"
    r"|no (?:way|reason|evidence)|false that|according to|(?:confidence|certainty) (?:in|of))\b"
)
# A heading under which "Answer: B" is not the reply's own.
_ASIDE = re.compile(rf"{WRONG}|{REPORTS}|\b(?:if|example|contains)\b")
_CONDITION = re.compile(
    r"\b(?:if|unless|suppose|assuming|had|otherwise)\b|^\W*(?:when|without|for(?! th[aei]\w+))\b"
    r"|^\W*(?:(?:si|se|wenn|если)\b|如果|もし|만약)"
)
_OPINION = re.compile(r"\b(?:think|believe|say|guess|expect|easy to|often)\b")
_FIRST_PERSON = re.compile(r"\b(?:i|we|me|safe to)\b")
_REPORTED = re.compile(r"\b(?:according to|for (?:example|instance)|at first|initially)\b")
_TURN = re.compile(r"\b(?:but|so|therefore|thus|hence|however)\b|;")

_MARKS = r"[*_`\"' ]{0,6}"
_CUE = re.compile(
    # The word for an answer, and then "is" or a colon.
    r"\b(?:(?P<noun>answer|option|choice|verdict|decision|vote|label|result|pick)"
    r"(?: (?:to|for) (?:the|this|your) \w{1,20}| here| therefore| then|, therefore,|, then,)?"
    rf"{_MARKS}(?:(?:is|(?P<would>would) be|(?:must|should|will|has to) be|remains)\b{_MARKS}:?"
    r"|[:=]|[-—\u2013] |$)"
    r"|(?P<verb>(?:i|we)(?:'ll|'d| will| would)? (?:choose|pick|select|vote(?: for)?|go with)\b:?)"
    r"|(?:respuesta|réponse|antwort|risposta|resposta|ответ)"
    r"(?: (?:final|correct|corrett|corret)[ae]?)?"
    rf"{_MARKS}(?:(?:es|est|ist|lautet|è|é)\b ?:?|[:—]))"
    rf"|(?:答案|答え|正解|정답){_MARKS}(?:应该是|[是为為は은]:?|:)"
)
# Much quicker than the pattern above, which it spares most lines.
_CUE_WORDS = re.compile(
    "answer|option|choice|verdict|decision|vote|label|result|pick|choose|select|go with"
    "|resp|répon|antwort|rispos|ответ|答|正解|정답"
)
_WORD = re.compile(r"[\w']+")
_ARTICLES = {"the", "my", "our"}
_DECISIVE = {"final", "correct", "right", "best", "closest", "corrected", "revised", "my"}
_QUALIFIERS = _ARTICLES | _DECISIVE | {"most", "likely", "appropriate", "accurate", "suitable"}
_QUALIFIERS |= {"probable", "only", "short", "true", "actual", "real", "possible", "exact"}
_QUALIFIERS |= {"simple", "honest", "overall", "numerical", "definitive"}


class Statement(NamedTuple):
    """A place where a reply says what its answer is."""

    # The answer starts in this line, at this offset.
    line: int
    start: int
    # It depends on something: "If they mean the city, the answer is B."
    conditional: bool


def fold(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_ASCII_FORMS)
    return text.casefold()


def without_thinking(text: str) -> str:
    """Some servers leave a model's reasoning in its text, with or without the opening tag."""
    for tag in ("think", "thinking"):
        thought, closed, answer = text.partition(f"</{tag}>")
        if thought.lstrip().startswith(f"<{tag}>"):
            return answer
        # Between quotes, as in a JSON string, the tag is only text.
        if closed and not re.sub(r"\\.", "", thought.rpartition("\n")[2]).count('"') % 2:
            return answer
    return text


def parts(text: str) -> tuple[str, str]:
    """A reply, folded, before and after the point where it seems to start a new question."""
    text = fold(_abridged(without_thinking(text)))
    found = _NEW_QUESTION.search(text) or _NEW_OPTIONS.search(text)
    return (text[: found.start() + 1], text[found.start() + 1 :]) if found else (text, "")


def _abridged(text: str) -> str:
    """An answer stands near an end of a reply, or else on a short line of its own."""
    if len(text) <= 3 * EDGE_CHARS:
        return text
    # A sentence that is cut may have lost a "not". These additions make it a question or a
    # supposition, so that it does not count.
    head, tail = f"{text[:EDGE_CHARS]}x…?", f"…if x{text[-EDGE_CHARS:]}"
    middle = dict.fromkeys(text[EDGE_CHARS:-EDGE_CHARS].splitlines()[1:-1])
    short = [line for line in middle if len(line) <= SHORT_LINE_CHARS]
    return "\n".join([head, *short[-MIDDLE_LINES:], tail])


def lines_of(text: str) -> list[str]:
    """The lines of folded text, without tags and LaTeX. A box or an answer tag becomes words."""
    if "~~" in text:
        text = _STRUCK_OUT.sub("", text)
    if "<" in text:
        text = _TAG.sub(_words_for_tag, text)
    if "\\" in text:
        text = _LATEX_LAYOUT.sub("", _LATEX_BOX.sub(" final answer: {", text))
    if "  " in text or "\t" in text or not text.isascii():
        return [" ".join(words) for line in text.splitlines() if (words := line.split())]
    return list(filter(None, map(str.strip, text.splitlines())))


def _words_for_tag(tag: re.Match[str]) -> str:
    if tag[2] not in ("answer", "final_answer"):
        return ""
    return "\n" if tag[1] else " final answer: "


def statements(lines: Sequence[str]) -> Iterator[Statement]:
    """Each "the answer is" and the like that the reply says in its own voice, last first."""
    for at, cue in itertools.islice(_cues(lines), MAX_STATEMENTS):
        line = lines[at]
        before = SENTENCE_END.split(line[max(0, cue.start() - CONTEXT_CHARS) : cue.start()])[-1]
        before = _TURN.split(before)[-1]
        has_condition = bool(_CONDITION.search(before))
        if not _is_own_verdict(cue, before) or (has_condition and cue["would"]):
            continue
        if not _WORD.search(before) and is_an_aside(_heading_over(lines, at)):
            continue
        conditional = has_condition or bool(cue["would"])
        if line[cue.end() : cue.end() + CONTEXT_CHARS].strip("*_`$:{ "):
            yield Statement(at, cue.end(), conditional)
        elif following := [n for n in range(at + 1, len(lines))[:3] if lines[n].strip("`$")]:
            yield Statement(following[0], 0, conditional)


def _heading_over(lines: Sequence[str], at: int) -> str:
    above = [line for line in lines[max(0, at - 2) : at] if not line.startswith("```")]
    return above[-1] if above else ""


def is_heading(line: str) -> bool:
    return len(line) < 40 and line.rstrip("*").endswith(":")


def is_an_aside(line: str) -> bool:
    """Whether it is a heading such as "Common mistake:" or "The student wrote:"."""
    return is_heading(line) and bool(_ASIDE.search(line))


def _cues(lines: Sequence[str]) -> Iterator[tuple[int, re.Match[str]]]:
    for at in reversed(range(len(lines))):
        is_quotation = lines[at].startswith("> ") and not lines[0].startswith("> ")
        if not is_quotation and _CUE_WORDS.search(lines[at]):
            yield from ((at, cue) for cue in reversed(list(_CUE.finditer(lines[at]))))


def _is_own_verdict(cue: re.Match[str], before: str) -> bool:
    """Not "the wrong answer is", "some say the answer is", or a quotation."""
    clause = before.rpartition(",")[2]
    if DOUBT.search(clause) or _REPORTED.search(before):
        return False
    if _OPINION.search(clause) and not _FIRST_PERSON.search(clause):
        return False
    opened = before.count('"') % 2 or before.count("“") > before.count("”")
    is_key = before.endswith('"') and '"' in cue[0]
    if opened and not is_key and _WORD.search(re.split('["“]', before)[0]):
        return False
    if not cue["noun"] or (is_key and cue["noun"] == "answer"):
        return True
    words = _WORD.findall(clause.rpartition(":")[2].replace("_", " "))
    qualifiers = set()
    while words and words[-1] in _QUALIFIERS:
        qualifiers.add(words.pop())
    if cue["noun"] != "answer" and qualifiers.isdisjoint(_DECISIVE):
        return False
    if "possible" in qualifiers and qualifiers.isdisjoint({"best", "only"}):
        return False
    # A number may stand before it, but "Model 2 answer" is one of several.
    return all(map(str.isdigit, words)) or not qualifiers.isdisjoint({*_ARTICLES, "final"})


def rest_of_sentence(line: str, start: int) -> str:
    rest = line[start : start + CONTEXT_CHARS]
    end = SENTENCE_END.search(rest)
    return rest[: end.end()].rstrip() if end else rest


def is_question(sentence: str) -> bool:
    return sentence.rstrip("*_`\"'”) ").endswith("?")
