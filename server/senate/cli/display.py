"""How a run's progress is shown on stderr."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Protocol, Self

from senate import v1 as pb
from senate.cli import terminal, wording
from senate.cli.tree import state_of

if TYPE_CHECKING:
    from rich.console import Console, RenderableType


class View(Protocol):
    def apply(self, event: pb.Event) -> None: ...

    def line(self, event: pb.Event) -> str | None:
        """What to log of an event, where stderr is no terminal."""

    def picture(self, console: "Console") -> "RenderableType":
        """What to draw on a terminal. Another thread calls it."""


class Display:
    def __init__(self, view: View) -> None:
        self._view = view
        self._console = terminal.live_console()
        self._drawing = ExitStack()

    def __enter__(self) -> Self:
        self._draw()
        return self

    def __exit__(self, *_: object) -> None:
        self._drawing.close()
        if self._console:
            self._console.print(self._view.picture(self._console), "")

    def show(self, event: pb.Event) -> None:
        self._view.apply(event)
        if not self._console and (line := self._view.line(event)):
            terminal.say(line)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the terminal to a question."""
        self._drawing.close()
        yield
        self._draw()

    def _draw(self) -> None:
        if console := self._console:
            from rich.live import Live

            # A new one each time: one that is started again erases what was printed meanwhile.
            live = Live(
                console=console,
                get_renderable=lambda: self._view.picture(console),
                refresh_per_second=8,
                redirect_stdout=False,
                transient=True,
            )
            self._drawing.enter_context(live)


def describe(event: pb.Event) -> str | None:
    """A line for a log, unless the event is too small for one."""
    what = None
    match event.WhichOneof("kind"):
        case "run_resumed":
            return f"attempt {event.run_resumed.attempt}"
        case "node_started":
            what = "started"
        case "node_finished":
            what = _ending(event)
        case "model_call_retried":
            what = f"trying again: {event.model_call_retried.error.message}"
        case "tool_call_started":
            what = f"calls {event.tool_call_started.tool}"
        case "tool_call_finished" if event.tool_call_finished.result.is_error:
            what = f"{event.tool_call_finished.tool}: {event.tool_call_finished.result.text}"
        case "squad_formed":
            what = f"forms a squad on the board {event.squad_formed.board}"
    return what and f"{event.path}: {terminal.one_line(what)}"


def _ending(event: pb.Event) -> str:
    finished = event.node_finished
    state = state_of(finished)
    if state == "failed" and finished.error.path == event.path:
        return f"failed: {finished.error.message}"
    if state == "succeeded":
        done = "done, truncated" if finished.output.truncated else "done"
        return f"{done}, {wording.tokens(finished.usage)}, {wording.cost(finished.usage)}"
    return state
