"""Numbers as replies write them, and the one spelling that we give each."""

import re
from decimal import Context, Decimal, Inexact
from fractions import Fraction

MAX_CHARS = 200

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALES |= {
    "lakh": 5,
    "crore": 7,
    "千": 3,
    "万": 4,
    "百万": 6,
    "千万": 7,
    "亿": 8,
    "億": 8,
    "만": 4,
}
# These scale only money, since "5m" and "300k" may be metres and kelvins.
_MONEY_SCALES = {"k": 3, "m": 6, "b": 9, "bn": 9}
_VULGAR = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
_CURRENCY = "[$€£¥₹]"
# In the Chinese words for kilometre, kilogram and the like, the thousand is part of the unit.
_SCALE = re.compile("(?!千[米克瓦卡帕焦])(?:" + "|".join(sorted(_SCALES, key=len)[::-1]) + ")")

# It matches folded text. `digits` takes in a whole date or version too, so that no part of one
# passes for a number.
NUMERAL = re.compile(
    rf"(?=[-\d.\\$€£¥₹{''.join(_VULGAR)}])"
    r"(?<![a-z\d_^.])(?<!\^[{(-])(?<!_\{)"
    rf"(?P<minus>(?<![)%])-(?={_CURRENCY}?[\d.\\]))?(?P<currency>{_CURRENCY} ?(?P<inner_minus>-)?)?"
    r"(?:(?:(?P<whole>\d++) ?)??"
    r"(?:\\[dt]?frac\{(?P<over>-?\d++)\}\{(?P<under>\d++)\}"
    r"|(?<!\d)(?P<top>\d++)/(?P<bottom>\d++)(?![/.,]\d)"
    rf"|(?P<vulgar>[{''.join(_VULGAR)}]))"
    r"|(?P<digits>\.?\d++(?:(?:[.,:/'_]|\{,\})\d++| \d{3}(?!\d))*+)"
    r"(?:e(?P<exponent>[-+]?\d++)"
    r"| ?(?:[x*\u00d7]|\\times|\\cdot) ?10\^[{(]?(?P<power>-?\d++)[})]?)?)"
    rf"(?P<scales>(?: ?(?:{_SCALE.pattern})(?![a-z])){{0,2}})"
    rf"(?(currency)(?:(?P<money_scale>{'|'.join(_MONEY_SCALES)})\b)?)"
)
_WITH_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|(?:[, '_]\d{3})+))(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:\d+|\d{1,3}(?:[. ]\d{3})+),\d+|\d{1,3}(?:\.\d{3}){2,}")
_EXACT = Context(prec=4 * MAX_CHARS, traps=[Inexact])


def spelling(numeral: re.Match[str]) -> str:
    """A plain decimal, or a fraction in lowest terms where no decimal is exact.

    It is "" for what only looks like a number, such as a date or a time.
    """
    power = numeral["exponent"] or numeral["power"] or "0"
    if len(numeral[0]) > MAX_CHARS or abs(int(power)) > MAX_CHARS:
        return ""
    if numeral[0].isdigit():
        return str(int(numeral[0]))
    if (value := _magnitude(numeral)) is None:
        return ""
    scale = sum(_SCALES[word] for word in _SCALE.findall(numeral["scales"]))
    value *= Fraction(10) ** (int(power) + scale + _MONEY_SCALES.get(numeral["money_scale"], 0))
    if numeral["minus"] or numeral["inner_minus"]:
        value = -value
    try:
        return f"{_EXACT.divide(Decimal(value.numerator), Decimal(value.denominator)):f}"
    except Inexact:
        return str(value)


def _magnitude(numeral: re.Match[str]) -> Fraction | None:
    if digits := numeral["digits"]:
        digits = digits.replace("{,}", ",")
        if _WITH_POINT.fullmatch(digits):
            return Fraction(re.sub("[, '_]", "", digits))
        is_pair = numeral.string.endswith(("(", "["), 0, numeral.start())
        if _WITH_COMMA.fullmatch(digits) and not is_pair:
            return Fraction(re.sub("[. ]", "", digits).replace(",", "."))
        return None
    fraction = _VULGAR.get(numeral["vulgar"]) or "{}/{}".format(
        numeral["over"] or numeral["top"], numeral["under"] or numeral["bottom"]
    )
    try:
        return int(numeral["whole"] or 0) + Fraction(fraction)
    except ZeroDivisionError:
        return None
