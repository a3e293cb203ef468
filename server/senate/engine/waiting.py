"""Waits for a caller's answer to a tool call."""

import time

import anyio

from senate import v1 as pb
from senate.engine.scope import Scope
from senate.errors import NodeError
from senate.store import calls
from senate.strands import resting
from senate.tools.tool import Call


async def wait_for_answer(
    scope: Scope, call: Call, phase: pb.CallPhase.ValueType
) -> pb.AnswerCallRequest:
    context = scope.context
    waiting = pb.WaitingCall(
        call_id=call.id,
        tool=call.tool,
        arguments_json=call.arguments_json,
        phase=phase,
        path=call.path,
    )
    waits = context.replay.call(call.id).waits
    timeout = context.services.config.server.answer_timeout_seconds
    database = context.services.database
    with database.signals.listen(calls.topic(call.id)) as bell:
        if phase in waits:
            if answer := await calls.read_answer(database, context.id, waiting):
                return answer
            context.replay.inherited_waits.pop(call.id, None)
        if (since := waits.get(phase)) is None:
            since = time.time()
            context.journal.emit(pb.Event(path=call.path, call_waiting=waiting))
            context.journal.attach(calls.begin_wait(context.id, waiting, context.journal.sequence))
        try:
            with anyio.move_on_after(since + timeout - time.time()) as timer:
                context.waits[call.id, phase] = min(timer.deadline, scope.deadline)
                while True:
                    with resting():
                        await bell.wait()
                    if answer := await calls.read_answer(database, context.id, waiting):
                        return answer
        except anyio.get_cancelled_exc_class():
            if not context.suspending:
                context.journal.attach(calls.end_wait(context.id, waiting))
            raise
        finally:
            del context.waits[call.id, phase]
    raise NodeError(
        pb.ERROR_REASON_CALL_UNANSWERED,
        f"call {call.id} of {call.tool} got no answer in {timeout:g} s; resume to ask again",
    )
