"""One turn's model call: its reservation, its events and its bill."""

from collections.abc import Sequence

from senate import v1 as pb
from senate.engine.budget import reserve
from senate.engine.scope import Scope
from senate.engine.tally import Tally
from senate.errors import NodeError
from senate.models.call import Prompt, Reply

MAX_TOKENS_UNDER_A_LIMIT = 4096


def logged_reply(scope: Scope, turn: int) -> Reply | None:
    if (data := scope.record.replies.pop(turn, None)) is None:
        return None
    finished = pb.ModelCallFinished.FromString(data)
    return Reply(finished.reply, finished.truncated)


async def call_model(scope: Scope, turn: int, models: Sequence[str], prompt: Prompt) -> Reply:
    await scope.context.admit_model_call()
    meter = _Meter(scope, turn)
    if meter.capped and prompt.max_tokens is None:
        prompt.max_tokens = MAX_TOKENS_UNDER_A_LIMIT
    return await scope.context.services.models.complete(models, prompt, meter)


class _Meter:
    def __init__(self, scope: Scope, turn: int) -> None:
        self.capped = any(budget.needs_max_tokens for budget in scope.budgets)
        self._scope = scope
        self._journal = scope.context.journal
        self._turn = turn

    async def reserve(self, model: str, most: pb.Usage) -> None:
        self._model, self._most, self._held = model, most, Tally.of(most)
        self._held.model_calls = 1
        self._started = self._has_streamed = False
        await reserve(self._scope.budgets, self._held, self._scope.path)

    async def start(self) -> None:
        if self._journal.is_behind:
            await self._journal.flush()
        event = pb.Event(path=self._scope.path)
        started = event.model_call_started
        started.turn, started.model = self._turn, self._model
        if_lost = started.usage_if_lost
        if_lost.CopyFrom(self._most)
        if_lost.model_calls, if_lost.estimated = 1, True
        self._journal.emit(event)
        self._started = True
        # A limit holds across a crash only if the log knows of every try that was sent.
        if any(budget.stated for budget in self._scope.budgets):
            await self._journal.flush()

    def text(self, text: str) -> None:
        self._journal.stream(
            self._scope.path,
            text,
            reasoning=False,
            final=self._scope.final,
            first=not self._has_streamed,
        )
        self._has_streamed = True

    def reasoning(self, text: str) -> None:
        self._journal.stream(self._scope.path, text, reasoning=True, final=False, first=False)

    def settle(self, used: pb.Usage, outcome: Reply | NodeError, *, again: bool = False) -> None:
        scope = self._scope
        scope.charge(Tally.of(used))
        for budget in scope.budgets:
            budget.release(self._held)
        scope.context.note_progress()
        if not self._started:
            return
        event = pb.Event(path=scope.path)
        end: pb.ModelCallFinished | pb.ModelCallRetried
        if isinstance(outcome, Reply):
            end = event.model_call_finished
            end.reply.CopyFrom(outcome.message)
            end.truncated = outcome.truncated
        else:
            retried = again or scope.context.suspending
            end = event.model_call_retried if retried else event.model_call_finished
            end.error.CopyFrom(outcome.to_proto())
            end.error.path = scope.path
        end.turn, end.model = self._turn, self._model
        end.usage.CopyFrom(used)
        self._journal.emit(event)
