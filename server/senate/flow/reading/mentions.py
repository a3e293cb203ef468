"""Finds a vote's choices in a line of folded text, however many choices there are."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from senate.flow.reading import prose
from senate.flow.reading.numerals import NUMERAL, spelling

_MARKUP = "*_`\"'“”‘«»()[]{}$ \t"  # noqa: RUF001
# No question mark: "Positive?" is not an answer.
_CLOSING = ".!,。"
# Where more choices than this start alike and differ in length, the others count only as a whole
# line or sentence. It bounds the work at each place in a reply.
_MAX_LENGTHS = 32

_OPENING = re.compile(r"[*_`\"'“”‘«»「【(\[{$ ]{0,12}")  # noqa: RUF001
_NAMED = re.compile(r"(?:the )?(?:option|choice|letter|选项) ?")
_ARTICLE = re.compile(r"(?:an?|to) ")
_CLOSERS = re.compile(r"(?:[*_`\"'”»」】)\]}$]| (?=[)\]}$])){0,12}")
# A choice is only part of a longer word or number if one of these follows: "c++", "e.g.", "1.5".
_GOES_ON = re.compile(
    r"[^\W_\u2e80-\ud7ff]|[+#]|[-'._][^\W_]|(?<=\d)[,:/]\d"
    # An initial that starts the name of a species is no option: "E. coli".
    r"|\. (?:coli|difficile|elegans|albicans|cereus|fragilis|faecalis|pylori|influenzae)\b"
)
_CLAUSE_OVER = re.compile(
    r" ?(?:$|[.,;:!。、।(—\u2013|\u2600-\u27bf\U0001f300-\U0001faff]|- |です|입니다)"
    r"| (?:because|since|as|given|due to|which|here)\b"
)
_WORD_START = re.compile(r"(?<![\w'.-])[\w$-]|[\u2e80-\ud7ff]")
_MAX_MARKUP_CHARS = 100
_MAX_SEARCHED = 16
# These choices are everyday words too.
_EVERYDAY = {"a", "i", "no"}
_VERB = re.compile(r" (?:is|was|fits|seems|looks|works|would|matches|makes|and|or)\b")


def normal_form(choice: str) -> str:
    """Choices with the same form cannot be told apart in a reply."""
    return " ".join(prose.fold(choice).lstrip(_MARKUP).rstrip(_MARKUP + _CLOSING).split())


class Mention(NamedTuple):
    choice: str
    # Where it ends, with its closing brackets and emphasis.
    end: int
    # Brackets, emphasis or the word "option" set it off: "(c)", "c)", "**c**", "option c".
    is_marked: bool
    # Its clause ends with it, unlike in "a bit odd" or "no longer".
    ends_clause: bool
    is_number: bool


class Choices:
    def __init__(self, choices: Sequence[str]) -> None:
        self.first = choices[0] if choices else ""
        self._by_form = {form: choice for choice in choices if (form := normal_form(choice))}
        lengths = defaultdict(set)
        for form in self._by_form:
            lengths[form[:2]].add(len(form))
        self._lengths = {
            start: sorted(sorted(found)[:_MAX_LENGTHS], reverse=True)
            for start, found in lengths.items()
        }
        values = {
            choice: spelling(numeral)
            for form, choice in self._by_form.items()
            if (numeral := NUMERAL.fullmatch(form))
        }
        # "1.1" and "1.10" are different choices, so only their own spellings count for them.
        counts = Counter(values.values())
        self.by_value = {
            value: choice for choice, value in values.items() if value and counts[value] == 1
        }
        self._joints = {
            _joint(end) for form in self._by_form for end in prose.SENTENCE_END.finditer(form)
        }
        self.are_letters = all(len(form) == 1 and form.isalpha() for form in self._by_form)
        self._most_chars = max(map(len, self._by_form), default=0) + _MAX_MARKUP_CHARS
        # A number has many spellings, and searching for many choices would save nothing.
        self._is_searchable = not values and len(self._by_form) <= _MAX_SEARCHED

    def may_be_in(self, text: str) -> bool:
        """A quick test that spares most sentences of folded text a closer look."""
        return not self._is_searchable or any(map(text.__contains__, self._by_form))

    def exactly(self, text: str) -> str:
        """The choice that this text is, but for markup, or ""."""
        return self._by_form.get(normal_form(text), "") if len(text) <= self._most_chars else ""

    def starts_another(self, choice: str) -> bool:
        own = normal_form(choice)
        return any(form != own and form.startswith(own) for form in self._by_form)

    def spans(self, sentence_end: re.Match[str]) -> bool:
        """Whether this full stop is part of a choice, such as "Dr. No"."""
        return bool(self._joints) and _joint(sentence_end) in self._joints

    def at(self, line: str, start: int) -> Mention | None:
        """The choice that starts here, after any markup."""
        start = _end_of(_OPENING, line, start)
        found = self._longest(line, start)
        named = None if found else _NAMED.match(line, start)
        if not found and (lead := named or (not self.are_letters and _ARTICLE.match(line, start))):
            found = self._longest(line, _end_of(_OPENING, line, lead.end()))
        if not found:
            return None
        choice, bare_end, is_number = found
        end = _end_of(_CLOSERS, line, bare_end)
        is_marked = bool(named) or end > bare_end
        return Mention(choice, end, is_marked, bool(_CLAUSE_OVER.match(line, end)), is_number)

    def named_in(self, text: str) -> Iterator[Mention]:
        """Each choice that the text names. "Dark red" does not name "red" too."""
        end = 0
        for word in _WORD_START.finditer(text):
            if word.start() < end or not (mention := self.at(text, word.start())):
                continue
            end = mention.end
            is_plain = mention.is_marked or mention.ends_clause or _VERB.match(text, end)
            if is_plain or normal_form(mention.choice) not in _EVERYDAY:
                yield mention

    def _longest(self, line: str, start: int) -> tuple[str, int, bool] | None:
        numeral = NUMERAL.match(line, start) if self.by_value else None
        least_end = numeral.end() if numeral else 0
        for prefix in (line[start : start + 2], line[start : start + 1]):
            for length in self._lengths.get(prefix, ()):
                choice, end = self._by_form.get(line[start : start + length]), start + length
                if choice and least_end <= end <= len(line) and not _GOES_ON.match(line, end):
                    return choice, end, end == least_end
        if numeral and (choice := self.by_value.get(spelling(numeral))):
            return None if _GOES_ON.match(line, least_end) else (choice, least_end, True)
        return None


@functools.lru_cache(maxsize=64)
def index_of(choices: tuple[str, ...]) -> Choices:
    return Choices(choices)


def _joint(sentence_end: re.Match[str]) -> str:
    return sentence_end.string[max(0, sentence_end.start() - 2) : sentence_end.end() + 2]


def _end_of(optional: re.Pattern[str], line: str, start: int) -> int:
    found = optional.match(line, start)
    return found.end() if found else start
