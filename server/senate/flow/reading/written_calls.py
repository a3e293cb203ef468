"""Finds tool calls that a model wrote into its text, where it should have made them."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from senate.flow.reading import prose

MAX_CALLS = 100

_NAME = r"(?:functions?[./]|default_api[.:]|tools?\.)?(?P<name>[\w-]{1,64}+)"
_ARGUMENTS = r"""["'](arguments|parameters|args|params|(?:tool_|action_)?input)["']\s{0,9}:"""
_NAME_KEY = r"(?P<key>name|tool|tool_name|function|function_name|action|recipient_name)"
# Each pattern starts with a fixed character or word, which keeps the search quick.
_SHAPES = [
    re.compile(shape)
    for shape in (
        # JSON, as in the providers' APIs and most chat templates, also with Python's quotes.
        rf'"{_NAME_KEY}"\s{{0,9}}:\s{{0,9}}"{_NAME}"',
        rf"'{_NAME_KEY}'\s{{0,9}}:\s{{0,9}}'{_NAME}'",
        # `<function=NAME>` (Llama, Qwen3-Coder), and `<invoke name="NAME">` (Claude, DeepSeek).
        rf"""<(?:function|tool|[\w:|\uff5c ]{{0,16}}invoke|tool_call|tool_use)"""
        rf"""(?: name)?=["']?{_NAME}""",
        # The name after a tag (GLM, Gemma) or a special token (Llama, DeepSeek, Kimi).
        r"<(?:\|?tool_call|function_call|tool_name|tool_code|\|python_tag\|"
        r"|[|\uff5c]tool[_▁](?:sep|call[_▁]begin|call[_▁]start)[|\uff5c])>"
        rf"\s{{0,9}}(?:<name>|call:|\[|print\()?{_NAME}",
        # Mistral.
        rf"\[TOOL_CALLS\]\s{{0,9}}{_NAME}",
        # OpenAI's Harmony format.
        rf"to={_NAME}(?=\s{{0,9}}(?:<\||json|code|\{{))",
        # ReAct.
        rf"Action\W{{1,5}}{_NAME}\W{{1,9}}Action Input",
        # A line that is a call in Python's syntax (Llama, Gemini), or that opens a tag.
        rf"\n[ \t]{{0,16}}(?:\[|print\()?{_NAME}\((?=\)|\{{|\s{{0,9}}\w{{1,64}} ?=)",
        rf"\n[ \t]{{0,16}}<{_NAME}>(?=\s{{0,9}}[<{{])",
        # The whole reply is `{"NAME": {...}}` or `NAME {...}`.
        rf'\A\n(?:```\w*\s)?(?:\{{\s{{0,9}}")?{_NAME}"?:?\s{{0,9}}\{{(?=\s{{0,9}}["}}])',
    )
]
_HAS_ARGUMENTS = re.compile(_ARGUMENTS)
_MARKER = re.compile(r"<\W?(?:tool|function|python_tag)|\[TOOL_CALLS\]|\"tool_calls\"")
_ONLY_A_NAME = re.compile(r"""\s*(?:```\w*\s*)?\[?\{\s*["']\w+["']\s*:\s*["'][\w.-]+["']\s*\}""")
_CALL_STARTS = re.compile(r"```|[<{\[]|\Z")
_INTENT = re.compile(
    r"\b(?:i'll|i will|i'm going to|i am going to|i need to|i should|let me|let's|calling"
    r"|one moment|thought)\b|^\W*(?:function|tool)[ _]call"
)
_EXPLAINS = re.compile(r"\b(?:example|quot\w+|show|explain|looks? like|would|format)\b")
_NEAR = 300


class WrittenCall(NamedTuple):
    tool: str
    # In JSON, the key that shows it to be a call, such as "arguments".
    key: str
    # The reply introduces it in words, and these do not announce a call.
    is_quoted: bool


def written_calls(text: str) -> Iterator[WrittenCall]:
    """All that has the shape of a call. The caller knows which names are tools."""
    text = f"\n{prose.without_thinking(text).strip()}"
    for shape in _SHAPES:
        seen = set()
        for found in itertools.islice(shape.finditer(text), 100 * MAX_CALLS):
            if found["name"] in seen or (key := _telling_key(found)) is None:
                continue
            seen.add(found["name"])
            yield WrittenCall(found["name"], key, _is_quoted(text, found.start()))
            if len(seen) == MAX_CALLS:
                break


def _telling_key(found: re.Match[str]) -> str | None:
    """None if it is no call: `{"name": "search"}` in the middle of other data is only a name."""
    key = found.groupdict().get("key", found["name"])
    if "key" not in found.re.groupindex or key not in ("name", "action"):
        return key
    text, start = found.string, max(0, found.start() - _NEAR)
    if arguments := _HAS_ARGUMENTS.search(text, start, found.end() + _NEAR):
        return arguments[1]
    is_alone = not start and _ONLY_A_NAME.match(text, 0, 2 * _NEAR)
    return key if is_alone or _MARKER.search(text, start, found.start()) else None


def _is_quoted(text: str, start: int) -> bool:
    syntax = _CALL_STARTS.search(text, 0, start)
    introduction = prose.fold(text[: syntax.start() if syntax else start][-_NEAR:])
    # A quotation is led into, so after "Refunding now." the call is the model's own.
    is_own = _INTENT.search(introduction) or introduction.rstrip().endswith((".", "!", "。"))
    if is_own and not _EXPLAINS.search(introduction):
        return False
    # Languages without spaces say as much in a few characters.
    return len(introduction.split()) > 1 or not introduction.isascii() or "`" in introduction
