"""Draws a run as a tree that fits the terminal."""

import heapq
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from senate import v1 as pb
from senate.cli import display, wording
from senate.cli.terminal import one_line
from senate.cli.tree import TAIL_CHARS, NodeView, RunTree, State

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.text import Text

MAX_ROWS = 30
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
# The mark and colour of each state. Where there is no room for all, the first are shown.
_LOOKS: dict[State, tuple[str, str]] = {
    "waiting": ("?", "yellow"),
    "running": ("", "cyan"),
    "failed": ("✗", "red"),
    "succeeded": ("✓", "green"),
    "cancelled": ("■", "dim"),
    "skipped": ("-", "dim"),
}
_URGENCY = {state: at for at, state in enumerate(_LOOKS)}


class TreeView:
    def __init__(self) -> None:
        self._tree = RunTree()

    def apply(self, event: pb.Event) -> None:
        self._tree.apply(event)

    def line(self, event: pb.Event) -> str | None:
        return display.describe(event)

    def picture(self, console: "Console") -> "RenderableType":
        from rich.table import Table
        from rich.text import Text

        if (root := self._tree.root) is None:
            return Text("starting", "dim")
        shown = _most_telling(root, max(min(console.height - 3, MAX_ROWS), 1))
        rows = list(_rows(root, shown, "", ""))
        table = Table.grid(padding=(0, 2))
        cells = [(_title(node, branch), *_figures(node)) for node, branch in rows]
        # A terminal echoes "^C" after the last row, and a row that wraps is never erased.
        room = console.width - 3
        for at, column in enumerate(zip(*cells, strict=True)):
            width = min(max(cell.cell_len for cell in column), console.width // 2)
            table.add_column(no_wrap=True, width=width, justify="right" if at else "left")
            room -= width + 2
        table.add_column(no_wrap=True, max_width=max(room, 1))
        for (node, _), row in zip(rows, cells, strict=True):
            table.add_row(*row, _activity(node, shown, room))
        return table


def _most_telling(root: NodeView, most: int) -> set[NodeView]:
    """Nodes to show, each with its parent: those at work, then failures, then the latest."""

    def rank(node: NodeView) -> tuple[int, int, float, str]:
        return _URGENCY[node.state], node.path.count("/"), -(node.end or 0), node.path

    shown: set[NodeView] = set()
    candidates = [root]
    while candidates and len(shown) < most:
        shown.add(node := candidates.pop(0))
        candidates = heapq.nsmallest(most, [*candidates, *node.children], key=rank)
    return shown


def _rows(
    node: NodeView, shown: set[NodeView], branch: str, stem: str
) -> Iterator[tuple[NodeView, str]]:
    yield node, branch
    children = [child for child in node.children if child in shown]
    for child in children:
        fork, rest = ("└ ", "  ") if child is children[-1] else ("├ ", "│ ")
        yield from _rows(child, shown, stem + fork, stem + rest)


def _title(node: NodeView, branch: str) -> "Text":
    from rich.text import Text

    mark, colour = _LOOKS[node.state]
    mark = mark or _SPINNER[int(time.monotonic() * 8) % len(_SPINNER)]
    kind = "" if node.kind in ("", "agent", node.name) else f" {node.kind}"
    name = (one_line(node.name), "bold" if node.children else "")
    return Text.assemble((branch, "dim"), (mark, colour), " ", name, (kind, "dim"))


def _figures(node: NodeView) -> list["Text"]:
    from rich.text import Text

    used = node.used.to_usage()
    figures = [
        "" if node.state == "skipped" else wording.duration((node.end or time.time()) - node.start),
        wording.tokens(used) if used.model_calls else "",
        wording.cost(used) if used.model_calls and used.HasField("cost_usd") else "",
    ]
    return [Text(figure, "dim") for figure in figures]


def _activity(node: NodeView, shown: set[NodeView], room: int) -> "Text":
    from rich.cells import cell_len
    from rich.text import Text

    text = one_line(node.activity, TAIL_CHARS * 4)
    while node.is_writing and cell_len(text) > max(room, 1):
        text = "…" + text[max(2, len(text) - room + 1) :]
    hidden = sum(child not in shown for child in node.children)
    style = "red" if node.state == "failed" else "" if node.is_writing or node.end else "dim"
    more = (f"+{hidden:,} more " if hidden else "", "dim")
    return Text.assemble(("truncated " if node.truncated else "", "yellow"), more, (text, style))
