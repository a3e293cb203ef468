"""Parses YAML 1.2, where `yes` and `no` are words, without losing what the author wrote.

Text needs no quotes in YAML, so some text is silently read as something else: `007` is the number
7, and `#` starts a comment. A server reads no YAML, so this module is imported only when needed.
"""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode

from senate.errors import quote
from senate.flow.inline_json import Unquoted

_TAG = "tag:yaml.org,2002:"
# People put a space after the `#` of a comment, and none in "ticket #12" or "#general".
_HASH_IN_TEXT = re.compile(r" #[^\s#]")


def parse_yaml(text: str) -> Any:
    """Every key is text, and every other scalar is text or `Unquoted`. Raises `ValueError`."""

    class Constructor(SafeConstructor):
        def construct_object(self, node: Any, deep: bool = False) -> Any:
            if isinstance(node, MappingNode):
                for key, value in node.value:
                    if value.value == "" and text.startswith(":", key.end_mark.index):
                        _refuse_comment(key, text, key.end_mark.index + 1)
                    if isinstance(key, ScalarNode) and key.tag != f"{_TAG}merge":
                        key.tag = f"{_TAG}str"
            if not isinstance(node, ScalarNode):
                return super().construct_object(node, deep)
            _refuse_lost_text(node, text)
            if node.tag in (f"{_TAG}str", f"{_TAG}value"):  # The second is a lone `=`.
                return node.value
            return Unquoted(super().construct_object(node, deep), node.value)

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = Constructor
    try:
        return yaml.load(text)
    except (YAMLError, TypeError, LookupError, AssertionError, AttributeError) as error:
        # The library lets the others out on a malformed key, tag or directive.
        raise ValueError(str(error)) from None


def _refuse_lost_text(node: ScalarNode, text: str) -> None:
    if node.style:  # It is in quotes, or a block.
        return
    if text.startswith("! ", node.start_mark.index):
        problem = f"YAML drops the `!` before {quote(node.value)}; put the whole text in quotes"
        raise ConstructorError(problem=problem, problem_mark=node.start_mark)
    if " " in node.value:
        _refuse_comment(node, text, node.end_mark.index)


def _refuse_comment(after: ScalarNode, text: str, index: int) -> None:
    if _HASH_IN_TEXT.match(text, index):
        problem = (
            "YAML drops the rest of this line from `#` on; put the whole text in quotes or, if "
            "that is a comment, put a space after the `#`"
        )
        raise ConstructorError(problem=problem, problem_mark=after.end_mark)
