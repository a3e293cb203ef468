"""The writing end of one execution's log."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence

import anyio
import msgspec

from senate import v1 as pb
from senate.beat import Beat
from senate.errors import FencedError, StoreError
from senate.store import events
from senate.store.database import PAGE_BYTES, Database, Job, Transaction
from senate.store.events import ENDED, Group, Page
from senate.store.runs import StoredRun
from senate.store.signals import Bell

logger = logging.getLogger(__name__)

# Most events wait this long for their neighbours, to share a commit and a message with them.
SOON_SECONDS = 0.005
# Someone can act only once they have seen these.
_AT_ONCE = frozenset({"run_finished", "call_waiting"})
# These, like streamed text, go out on a beat that all runs share, so one commit takes them all.
_ON_THE_BEAT = frozenset({"node_started", "model_call_started"})
BEAT_SECONDS = 0.05
RECENT_BYTES = 64 << 10
BACKLOG_BYTES = 4 << 20
# Each is a statement, and other runs' commits wait behind a long transaction.
BACKLOG_EFFECTS = 16
DELTA_CHARS = 200_000
# Waits between tries while the store fails. Watchers are told when the last is reached.
RETRY_SECONDS = (0.1, 0.4, 1.5, 2.0)


class _Commit(msgspec.Struct):
    """Events and their effects, which the store takes together or not at all."""

    first: int
    events: list[bytes] = []
    effects: list[Job[object]] = []
    size: int = 0
    done: asyncio.Event | None = None

    def groups(self) -> list[Group]:
        if self.size <= PAGE_BYTES:
            return [self._group(0, len(self.events))] if self.events else []
        groups: list[Group] = []
        start = size = 0
        for at, data in enumerate(self.events):
            if size and size + len(data) > PAGE_BYTES:
                groups.append(self._group(start, at))
                start, size = at, 0
            size += len(data)
        return [*groups, self._group(start, len(self.events))]

    def _group(self, start: int, end: int) -> Group:
        return Group(self.first + start, self.first + end - 1, b"".join(self.events[start:end]))


class _Draft(msgspec.Struct):
    """Streamed text that is not yet an event."""

    reasoning: bool
    final: bool
    pieces: list[str]


class Journal:
    """Takes events without waiting, and commits them in order, one transaction at a time.

    Whatever is added between two awaits commits together.
    """

    def __init__(self, database: Database, beat: Beat, run: StoredRun) -> None:
        self.sequence = self.committed = run.last_sequence
        self.ended = False
        self.failure: StoreError | None = None
        # Fills in the usage so far, which each commit stores with the run.
        self.usage: Callable[[pb.Usage], None] | None = None
        # Told of each event that is emitted, before it is committed.
        self.listeners: Sequence[Callable[[pb.Event], None]] = ()
        self._database = database
        self._run = run
        self._run_id = run.id
        self._pending = _Commit(self.sequence + 1)
        self._writing: _Commit | None = None
        self._failing = self._closed = False
        self._drafts: dict[str, _Draft] = {}
        self._due = Bell()
        self._ring = self._due.ring
        self._beat = beat
        self._soon: asyncio.TimerHandle | None = None
        self._recent = deque([run.first_group] if run.first_group else [])
        self._recent_bytes = sum(len(group.data) for group in self._recent)

    def emit(self, event: pb.Event) -> None:
        if self._drafts and (draft := self._drafts.pop(event.path, None)):
            self._add_draft(event.path, draft)
        self._add(event)
        if (kind := event.WhichOneof("kind")) in _AT_ONCE:
            self._ring()
        else:
            self._schedule(soon=kind not in _ON_THE_BEAT)
        for listener in self.listeners:
            listener(event)

    def stream(self, path: str, text: str, *, reasoning: bool, final: bool, first: bool) -> None:
        """Add to a node's text. What arrives between two commits becomes one event."""
        draft = self._drafts.get(path)
        if draft is not None and draft.reasoning == reasoning:
            draft.pieces.append(text)
        else:
            if draft is not None:
                self._add_draft(path, draft)
            self._drafts[path] = _Draft(reasoning, final, [text])
        self._schedule(soon=first)

    def attach(self, effect: Job[object]) -> None:
        """Run a job in the transaction of the events around it."""
        self._pending.effects.append(effect)
        self._schedule(soon=False)

    def update_usage(self) -> None:
        if self.usage is not None:
            self.usage(self._run.summary.usage)

    async def flush(self) -> None:
        """Wait until all that was added has been committed."""
        pending = self._pending
        commit = pending if pending.events or pending.effects else self._writing
        if commit is not None:
            commit.done = commit.done or asyncio.Event()
            if commit is pending:
                self._ring()
            await commit.done.wait()

    @property
    def is_behind(self) -> bool:
        """Whether new work should wait for `flush`, as nothing is paid for that cannot be kept."""
        size, effects = self._pending.size, len(self._pending.effects)
        return self._failing or size > BACKLOG_BYTES or effects > BACKLOG_EFFECTS

    def recent(self, after: int) -> Page | None:
        """What a watcher would read from the store, if it is still in memory."""
        if after > self.committed and self.ended:
            return None  # The watcher has read on into a later attempt.
        if after >= self.committed:
            return Page(None, self.ended)
        if not self._recent or self._recent[0].first > after + 1:
            return None
        groups = [group for group in self._recent if group.last > after]
        return Page(events.join(groups, after), self.ended)

    async def keep_writing(self) -> None:
        """Commit until the run's end or `close`. Raises `FencedError` if another has the run."""
        try:
            while not self.ended:
                await self._due.wait()
                if self._closed:
                    return
                await self._commit_pending()
        finally:
            self._unschedule()

    def close(self) -> None:
        """End `keep_writing`, and drop what has not begun to commit."""
        self._closed = True
        self._ring()

    def _add(self, event: pb.Event) -> None:
        self.sequence += 1
        data = events.encode(event, self.sequence)
        pending = self._pending
        pending.events.append(data)
        pending.size += len(data)

    def _add_draft(self, path: str, draft: _Draft) -> None:
        text = "".join(draft.pieces)
        for at in range(0, len(text), DELTA_CHARS):
            event, piece = pb.Event(path=path), text[at : at + DELTA_CHARS]
            if draft.reasoning:
                event.reasoning_delta.text = piece
            else:
                event.text_delta.text, event.text_delta.final = piece, draft.final
            self._add(event)

    def _schedule(self, *, soon: bool) -> None:
        if self._soon is not None:
            return
        if soon:
            self._beat.discard(self._ring)
            self._soon = asyncio.get_running_loop().call_later(SOON_SECONDS, self._ring)
        else:
            self._beat.add(self._ring)

    def _unschedule(self) -> None:
        self._beat.discard(self._ring)
        if self._soon is not None:
            self._soon.cancel()
            self._soon = None

    async def _commit_pending(self) -> None:
        self._unschedule()
        for path, draft in self._drafts.items():
            self._add_draft(path, draft)
        self._drafts.clear()
        commit = self._pending
        if not (commit.events or commit.effects):
            return
        self._writing, self._pending = commit, _Commit(self.sequence + 1)
        groups = commit.groups()
        ended = self._run.summary.state in ENDED
        await self._write(self._append_job(commit, groups, ended))
        self._writing = None
        self.committed, self.ended = commit.first + len(commit.events) - 1, ended
        self._remember(groups)
        if commit.done is not None:
            commit.done.set()

    def _append_job(self, commit: _Commit, groups: list[Group], ended: bool) -> Job[None]:
        run_id, epoch, summary = self._run_id, self._run.epoch, self._run.summary
        self.update_usage()
        last = commit.first + len(commit.events) - 1
        columns = "last_sequence = ?, summary = ?"
        values: list[object] = [last, summary.SerializeToString()]
        if ended:
            columns += ", state = ?, finish_time = ?, cancel_requested = 0"
            values += [summary.state, summary.finish_time.seconds]
        ours = "id = ? AND epoch = ? AND last_sequence = ?"

        async def append(tx: Transaction) -> None:
            sql = f"UPDATE runs SET {columns} WHERE {ours}"
            if await tx.execute(sql, *values, run_id, epoch, commit.first - 1):
                await events.insert(tx, run_id, groups)
                for effect in commit.effects:
                    await effect(tx)
            # A try that was reported as failed may have committed all the same.
            elif not await tx.one(f"SELECT 1 FROM runs WHERE {ours}", run_id, epoch, last):
                raise FencedError(f"run {run_id} is now executed elsewhere")

        return append

    async def _write(self, job: Job[None]) -> None:
        """Keep trying: the events in hand have been paid for."""
        waits = list(RETRY_SECONDS)
        while True:
            try:
                await self._database.write(job)
            except StoreError as error:
                self._failing = True
                if len(waits) == 1 and self.failure is None:
                    logger.error("run %s is paused: %s", self._run_id, error)
                    self.failure = error
                    self._database.signals.fire(events.topic(self._run_id))
                await anyio.sleep(waits.pop(0) if len(waits) > 1 else waits[0])
            else:
                self._failing, self.failure = False, None
                return

    def _remember(self, groups: list[Group]) -> None:
        self._recent.extend(groups)
        self._recent_bytes += sum(len(group.data) for group in groups)
        while self._recent_bytes > RECENT_BYTES:
            self._recent_bytes -= len(self._recent.popleft().data)
        # The store's own signal may come before this task resumes, and so find nothing new here.
        self._database.signals.fire(events.topic(self._run_id))
