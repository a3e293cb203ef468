import { fromFailedRun, required } from "./errors.js";
import { parseJson } from "./json.js";
import { type BatchResult, type Run, RunState, type VoteResult } from "./v1.js";

/** What a run that succeeded gave. */
export interface Result {
  readonly text: string;
  /**
   * The answer that an `outputSchema` asked for, or a batch's list, or else the JSON in the text.
   * An integer too big for a number is a bigint.
   */
  readonly data: unknown;
  /** The token limit cut off some text that went into the answer. */
  readonly truncated: boolean;
  readonly vote: VoteResult | undefined;
  /** The counts, and the first MiB of items. `Senate.batchItems` gives them all. */
  readonly batch: BatchResult | undefined;
  /** Its id, its usage and its whole output. */
  readonly run: Run;
}

/** The run, which has ended, if it succeeded. */
export function succeeded(ended: Run | undefined): Run {
  const run = required(ended);
  if (run.state !== RunState.SUCCEEDED) throw fromFailedRun(run);
  return run;
}

export function resultOf(ended: Run | undefined): Result {
  const run = succeeded(ended);
  const { text, dataJson, truncated, detail } = required(run.output);
  return {
    text,
    data: dataJson ? parseJson(dataJson) : undefined,
    truncated,
    vote: detail.case === "vote" ? detail.value : undefined,
    batch: detail.case === "batch" ? detail.value : undefined,
    run,
  };
}
