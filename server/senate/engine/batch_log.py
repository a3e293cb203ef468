"""Keeps a batch's items where `ListBatchItems` finds them."""

from senate import v1 as pb
from senate.engine.results import Result, show_data
from senate.engine.scope import Scope
from senate.errors import NodeError
from senate.store import batch_items


class BatchLog:
    def __init__(self, batch: Scope, count: int) -> None:
        self._context = batch.context
        self._path = batch.path
        self._count = count
        self._is_root = batch.parent is None
        self._context.journal.attach(batch_items.keep_first(self._context.id, self._path, count))

    def add(self, index: int, item: Scope, outcome: Result | NodeError) -> None:
        """Called straight after the item's end, so that the two commit together."""
        # Only a root's items are sure to be the same in every attempt, and so to be stored still.
        if not item.newly_finished and self._is_root:
            return
        if isinstance(outcome, Result):
            entry = pb.BatchItem(index=index, output=outcome.output)
            show_data(entry.output)
        else:
            entry = pb.BatchItem(index=index, error=outcome.to_proto())
        self._context.journal.attach(batch_items.save(self._context.id, self._path, entry))

    async def first_page(self) -> pb.ListBatchItemsResponse:
        if not self._count:
            return pb.ListBatchItemsResponse()
        await self._context.journal.flush()
        request = pb.ListBatchItemsRequest(run_id=self._context.id, path=self._path)
        database = self._context.services.database
        return await batch_items.read_page(database, self._context.tenant, request)
