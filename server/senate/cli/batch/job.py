"""Starts a batch, or goes on with the run that an earlier command began for the same work."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from senate import v1 as pb
from senate.cli import terminal
from senate.cli.faults import explaining
from senate.cli.source import Source
from senate.client import BadRequestError, Client, ClientError, RunEvents
from senate.client.events import ENDED
from senate.errors import ConfigError

WORK_LABEL = "senate.batch"
_LIMITS_LABEL = "senate.batch.limits"


@dataclass(frozen=True)
class Job:
    client: Client
    source: Source
    inputs: Sequence[str]
    limits: pb.Limits | None
    concurrency: int | None

    def attach(self, *, fresh: bool, retry_failed: bool) -> RunEvents:
        spec, is_wrapped = self._spec()
        with explaining(self.source, wrapper="batch.node." if is_wrapped else ""):
            work = self._identity(spec)
            earlier = next(self.client.list_runs(labels={WORK_LABEL: work}), None)
            if earlier and not fresh:
                self._go_on(self.client.get(earlier.id), retry_failed)
                return self.client.watch(earlier.id, owns_run=True)
            if earlier and earlier.state not in ENDED:
                self.client.cancel(earlier.id)  # Or both would be paid for.
            spec.inputs[:] = self.inputs
            spec.labels.update({WORK_LABEL: work, _LIMITS_LABEL: self._limits_text})
            return self.client.watch(self.client.start(spec).id, owns_run=True)

    def _spec(self) -> tuple[pb.RunSpec, bool]:
        """A spec of one input, and whether a batch had to be put around the flow."""
        spec = pb.RunSpec(inputs=["sample"], limits=self.limits)
        spec.MergeFrom(self.source.spec)
        if is_wrapped := not self._reads_inputs(spec):
            spec.node.CopyFrom(pb.Node(name="batch", batch=pb.Batch(node=self.source.root)))
        elif not self._is_a_batch(spec):
            raise ConfigError(
                "a batch inside this flow reads all the inputs; use `senate run --item`"
            )
        if self.concurrency and spec.node.HasField("batch"):
            spec.node.batch.max_concurrency = self.concurrency
        elif self.concurrency:
            raise ConfigError(
                "--concurrency: this flow is a batch already; set its max_concurrency"
            )
        return spec, is_wrapped

    def _reads_inputs(self, spec: pb.RunSpec) -> bool:
        """Inside a second batch, such a flow would run on every row once for each row."""
        try:
            self.client.plan(spec)
        except BadRequestError as error:
            if all(fault.field == "spec.inputs" for fault in error.faults):
                return False
            error.faults = [fault for fault in error.faults if fault.field != "spec.inputs"]
            with explaining(self.source):
                raise
        return True

    def _is_a_batch(self, spec: pb.RunSpec) -> bool:
        name = spec.flow or spec.node.use
        kinds = {flow.name: flow.kind for flow in self.client.list_flows()}
        return spec.node.HasField("batch") or kinds.get(name) == "batch"

    def _identity(self, spec: pb.RunSpec) -> str:
        """A hash of all that decides the results. Limits, labels and concurrency do not."""
        decisive = pb.RunSpec()
        decisive.CopyFrom(spec)
        for field in ("limits", "labels"):
            decisive.ClearField(field)
        if decisive.node.HasField("batch"):
            decisive.node.batch.ClearField("max_concurrency")
        facts = [
            decisive.SerializeToString(deterministic=True).hex(),
            self.client.plan(decisive).flow_digest,
            self.source.config and self.source.config.addresses(),
        ]
        return hashlib.sha256(json.dumps([facts, self.inputs]).encode()).hexdigest()[:32]

    def _go_on(self, run: pb.Run, retry_failed: bool) -> None:
        if run.state not in ENDED and (retry_failed or self._changes_limits(run)):
            # Only a new attempt takes these.
            run = self.client.cancel(run.id)
        if run.state == pb.RUN_STATE_SUCCEEDED and not (retry_failed and run.output.batch.failed):
            terminal.say(f"run {run.id} has these results already; --fresh runs them again")
            return
        terminal.say(f"going on with run {run.id}; --fresh starts over")
        if self.concurrency:
            terminal.say("it keeps the concurrency that it began with")
        try:
            limits = self.limits if run.state in ENDED else None  # Else it has these already.
            self.client.resume(run.id, limits=limits, retry_failed_items=retry_failed)
        except ClientError as error:
            # A run that a server or another command is still at work on needs only watching.
            if error.reason != pb.ERROR_REASON_WRONG_STATE:
                raise

    def _changes_limits(self, run: pb.Run) -> bool:
        """The label tells the limits of the first attempt only."""
        is_same = run.attempt == 1 and run.labels[_LIMITS_LABEL] == self._limits_text
        return self.limits is not None and not is_same

    @property
    def _limits_text(self) -> str:
        return " ".join(str(self.limits or "").split())
