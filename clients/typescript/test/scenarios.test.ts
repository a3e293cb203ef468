// The scenarios of tests/clients/README.md, against real servers.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, type TestContext, test } from "node:test";
import {
  agent,
  batch,
  type Call,
  Code,
  connect,
  dag,
  debate,
  ErrorReason,
  loop,
  mixture,
  OutcomeUnknownError,
  orchestrator,
  parallel,
  Routing,
  RunFailedError,
  RunState,
  SenateError,
  StopReason,
  sequential,
  tool,
  use,
  voting,
} from "../src/index.js";
import { assertComplete, collect, deferred, setting, take, textOf, until } from "./support.js";

const senate = connect(setting("SENATE_ADDRESS"));
const cut = connect(setting("SENATE_CUT_ADDRESS"));
after(() => {
  senate.close();
  cut.close();
});

const say = (text: string, name = text) => agent(`say ${text}`, { name });
const echo = agent("echo");
const hang = agent("hang");

function openSession(t: TestContext, client = senate, board: string = randomUUID()) {
  const session = client.session(board);
  t.after(() => session.close());
  return session;
}

describe("1. each pattern", () => {
  const answers = {
    agent: [say("hello"), "hello"],
    sequential: [sequential([say("first"), echo], { output: 'text + "!"' }), "first!"],
    parallel: [parallel([say("b"), say("a")]), "## a\na\n\n## b\nb"],
    debate: [debate([say("pro"), say("con")], { judge: say("ruled"), maxRounds: 2 }), "ruled"],
    mixture: [mixture([say("a"), say("b")], { synthesizer: say("merged") }), "merged"],
    dag: [
      dag([say("a"), agent("echo", { name: "b" })], {
        edges: [{ source: "a", target: "b", transform: "text.upperAscii()" }],
      }),
      "A",
    ],
    orchestrator: [
      orchestrator([say("done", "worker"), say("idle")], {
        lead: agent("delegate worker"),
        routing: Routing.ALWAYS_ORCHESTRATE,
      }),
      "done",
    ],
  } as const;
  for (const [name, [flow, answer]] of Object.entries(answers)) {
    test(name, async () => assert.equal((await senate.execute(flow, "go")).text, answer));
  }

  test("loop", async () => {
    const body = agent("echo", { output: 'text + "x"' });
    const flow = loop(body, { maxIterations: 5, shouldStop: "round == 2" });
    const { text, run } = await senate.execute(flow, "go");
    assert.deepEqual([text, run.output?.stopReason], ["goxx", StopReason.SHOULD_STOP]);
  });

  test("voting", async () => {
    const flow = voting([say("no"), say("yes"), say("yes", "too")], { choices: ["yes", "no"] });
    const { vote } = await senate.execute(flow, "go");
    assert.deepEqual([vote?.winner, vote?.tally], ["yes", { yes: 2, no: 1 }]);
  });

  test("batch", async () => {
    const result = await senate.execute(batch(echo), { inputs: ["a", "b"] });
    assert.equal(result.batch?.succeeded, 2);
  });

  test("an output schema", async () => {
    const flow = agent('say {"n": 9007199254740993}', { outputSchema: { type: "object" } });
    assert.deepEqual((await senate.execute(flow, "go")).data, { n: 9007199254740993n });
  });
});

describe("2. streamed text", () => {
  const input = "Le Sénat délibère, 参議院も。";

  test("the deltas add up to the answer", async () => {
    const events = await collect(senate.stream(agent("drip"), input));
    assertComplete(events);
    assert.equal(textOf(events), input);
  });

  test("execute asks for none, with handlers or without", async () => {
    for (const options of [{}, { approve: () => false }]) {
      const { run } = await senate.execute(agent("drip"), input, options);
      assert.equal(textOf(await collect(senate.watch(run.id))), "");
    }
  });

  test("a watch begins after the sequence given", async () => {
    const { id } = await senate.start(echo, input);
    const all = await collect(senate.watch(id));
    assert.deepEqual(await collect(senate.watch(id, { afterSequence: 2n })), all.slice(2));
  });
});

describe("3. a tool with approval", () => {
  function payments(run: () => unknown = () => "paid") {
    const calls: Call[] = [];
    const pay = tool({
      name: "pay",
      run(_, call) {
        calls.push(call);
        return run();
      },
    });
    const flow = agent("call pay", { name: "clerk", tools: [pay], requireApproval: ["pay"] });
    return { calls, flow, tools: [pay] };
  }

  test("allowed", async () => {
    const { calls, flow, tools } = payments();
    const asked: Call[] = [];
    const approve = (call: Call) => asked.push(call) > 0;
    const { text, run } = await senate.execute(flow, '{"sum": 5}', { tools, approve });
    assert.equal(text, "tool said: paid");
    assert.deepEqual(calls, asked);
    assert.deepEqual(
      calls.map((call) => [call.runId, call.path, call.tool, call.arguments]),
      [[run.id, "clerk", "pay", { sum: 5 }]],
    );
  });

  test("denied, by a decision or a throw", async () => {
    const { calls, flow, tools } = payments();
    const deny = () => ({ allow: false, reason: "too dear" });
    for (const approve of [deny, () => Promise.reject(new Error("too dear"))]) {
      assert.match((await senate.execute(flow, "{}", { tools, approve })).text, /too dear/);
    }
    assert.deepEqual(calls, []);
  });

  test("a tool that fails", async () => {
    const { flow, tools } = payments(() => Promise.reject(new Error("no funds")));
    const events = await collect(senate.stream(flow, "{}", { tools, approve: () => true }));
    const results = events.flatMap(({ kind }) =>
      kind.case === "toolCallFinished"
        ? [[kind.value.result?.isError, kind.value.result?.text]]
        : [],
    );
    assert.deepEqual(results, [[true, "no funds"]]);
  });

  test("a call with no handler waits for someone else, and a replay answers none twice", async () => {
    const { calls, flow, tools } = payments();
    const requestId = randomUUID();
    const events = senate.stream(flow, "{}", { tools, requestId });
    const { runId, sequence } = await until(events, "callWaiting");
    assert.equal((await senate.get(runId)).state, RunState.WAITING);

    const approver = senate.watch(runId, { afterSequence: sequence, approve: () => true });
    await Promise.all([collect(approver), collect(events)]);
    const asked: Call[] = [];
    const handlers = { tools, approve: (call: Call) => asked.push(call) > 0 };
    await senate.wait(runId, handlers);
    await collect(senate.stream(flow, "{}", { ...handlers, requestId }));
    assert.deepEqual([calls.length, asked.length], [1, 0]);
  });

  test("handlers run at once", async () => {
    const bothRunning = deferred();
    const { calls, flow, tools } = payments(() => {
      if (calls.length === 2) bothRunning.resolve();
      return bothRunning.promise;
    });
    const both = batch(flow, { maxConcurrency: 2 });
    const result = await senate.execute(
      both,
      { inputs: ["{}", "{}"] },
      { tools, approve: () => true },
    );
    assert.equal(result.batch?.succeeded, 2);
  });

  test("attaching serves more calls than GetRun lists", async () => {
    const seen: string[] = [];
    const read = tool({ name: "read", run: (_, call) => void seen.push(call.id) });
    const inputs = Array(8).fill(JSON.stringify({ text: "x".repeat(300_000) }));
    const flow = batch(agent("call read", { tools: [read] }), { maxConcurrency: 8 });
    const { id } = await senate.start(flow, { inputs });
    const events = senate.watch(id);
    for (const _ of inputs) await until(events, "callWaiting");
    await events.return(undefined);
    assert.ok((await senate.get(id)).waitingCalls.length < 8);

    assert.equal((await senate.wait(id, { tools: [read] })).batch?.succeeded, 8);
    assert.deepEqual([seen.length, new Set(seen).size], [8, 8]);
  });
});

test("4. non-ASCII text and a big integer in a tool's arguments", async () => {
  const received: unknown[] = [];
  const mirror = tool({
    name: "mirror",
    parameters: { type: "object", properties: { id: { type: "integer" } } },
    run(args: { id: bigint; name: string }) {
      received.push(args);
      return args;
    },
  });
  const json = '{"id":9007199254740993,"name":"Zoë 参議院 🏛"}';
  const flow = agent("call mirror", { tools: [mirror] });
  assert.equal((await senate.execute(flow, json, { tools: [mirror] })).text, `tool said: ${json}`);
  assert.deepEqual(received, [{ id: 9007199254740993n, name: "Zoë 参議院 🏛" }]);
});

describe("5. cut connections", () => {
  const cutText = (input: string) => `${"a".repeat(640)}CUT:${input};${"z".repeat(640)}`;

  test("before the run's id is known", async () => {
    const events = await collect(cut.stream(say("ok"), "CUT:typescript-start;"));
    assertComplete(events);
    assert.equal(textOf(events), "ok");
  });

  test("in mid-stream", async () => {
    const events = await collect(cut.stream(agent("cut"), "typescript-stream"));
    assertComplete(events);
    assert.equal(textOf(events), cutText("typescript-stream"));
  });

  test("under a plain execute", async () => {
    const { text } = await cut.execute(agent("cut"), "typescript-execute");
    assert.equal(text, cutText("typescript-execute"));
  });

  test("a run that then fails still throws", async () => {
    const flow = sequential([agent("cut"), hang], { name: "root", limits: { maxModelCalls: 1n } });
    await assert.rejects(collect(cut.stream(flow, "typescript-failure")), {
      name: "RunFailedError",
      code: Code.ResourceExhausted,
      reason: ErrorReason.MODEL_CALL_LIMIT,
      path: "root",
    });
  });

  test("under a watch", async (t) => {
    const writer = openSession(t);
    const changes = openSession(t, cut, writer.board).watch();
    await writer.put("key", "before");
    assert.equal((await take(changes, 1))[0]?.value, "before");

    const values = ["one", "CUT:typescript-board;", "two", "three"];
    for (const value of values) await writer.put("key", value);
    assert.deepEqual(
      (await take(changes, 4)).map(({ value }) => value),
      values,
    );
  });

  test("under a write, which is not repeated", async (t) => {
    const session = openSession(t, cut);
    await assert.rejects(session.put("key", "CUT:typescript-write;"), OutcomeUnknownError);
    assert.equal((await session.get("key"))?.revision, 1n);
  });

  test("under a read, which is", async (t) => {
    const writer = openSession(t);
    const entry = await writer.put("key", "CUT:typescript-read;");
    assert.deepEqual(await openSession(t, cut, writer.board).get("key"), entry);
  });
});

describe("6. cancelling", () => {
  const stateOf = async (runId: string) => (await senate.get(runId)).state;

  test("aborting a stream cancels, even while nobody reads it", async () => {
    const controller = new AbortController();
    const events = senate.stream(hang, "go", { signal: controller.signal });
    const { runId } = await until(events, "modelCallStarted");
    controller.abort();
    await assert.rejects(senate.wait(runId), { reason: ErrorReason.CANCELLED });
    await assert.rejects(events.next(), { name: "AbortError" });
    assert.equal(await stateOf(runId), RunState.CANCELLED);
  });

  test("aborting an execute cancels a run whose id it never learnt", async () => {
    const controller = new AbortController();
    const task = { input: "go", labels: { test: randomUUID() } };
    const result = senate.execute(hang, task, { signal: controller.signal });
    const runs = async () => (await senate.runs.listRuns({ labels: task.labels })).runs;
    while ((await runs()).length === 0);
    controller.abort(new Error("enough"));
    await assert.rejects(result, /enough/);
    assert.deepEqual(
      (await runs()).map(({ state }) => state),
      [RunState.CANCELLED],
    );
  });

  test("a signal that has aborted starts nothing", async () => {
    const labels = { test: randomUUID() };
    const result = senate.execute(hang, { input: "go", labels }, { signal: AbortSignal.abort() });
    await assert.rejects(result, { name: "AbortError" });
    assert.deepEqual((await senate.runs.listRuns({ labels })).runs, []);
  });

  test("leaving a stream cancels", async () => {
    let runId = "";
    for await ({ runId } of senate.stream(hang, "go")) break;
    assert.equal(await stateOf(runId), RunState.CANCELLED);
  });

  test("leaving a watch does not", async () => {
    const { id } = await senate.start(hang, "go");
    for await (const { kind } of senate.watch(id)) if (kind.case === "modelCallStarted") break;
    assert.equal(await stateOf(id), RunState.RUNNING);
    assert.equal((await senate.cancel(id)).state, RunState.CANCELLED);
  });

  test("closing the client right after an abort still cancels", async () => {
    const client = connect(setting("SENATE_ADDRESS"));
    const controller = new AbortController();
    const events = client.stream(hang, "go", { signal: controller.signal });
    const { runId } = await until(events, "modelCallStarted");
    controller.abort();
    client.close();
    await assert.rejects(events.next(), { name: "AbortError" });
    await assert.rejects(client.get(runId), /the client is closed/);
    assert.equal(await stateOf(runId), RunState.CANCELLED);
  });
});

test("7. a batch over 4 MiB, with a failed item", async () => {
  const inputs = Array.from({ length: 50 }, (_, at) => (at === 7 ? "fail" : `item ${at}`));
  const { run } = await senate.execute(batch(sequential([echo, agent("big")])), { inputs });

  const items = await collect(senate.batchItems(run.id));
  assert.deepEqual(
    items.map(({ outcome }) =>
      outcome.case === "output" ? outcome.value.text : outcome.value?.reason,
    ),
    inputs.map((input) =>
      input === "fail" ? ErrorReason.PROVIDER_REJECTED : input.padEnd(100_000, "."),
    ),
  );
  assert.deepEqual(await collect(senate.batchItems(run.id, { failedOnly: true })), [items[7]]);
});

describe("8. a blackboard session", () => {
  test("put, get, compare-and-set, list, delete and watch", async (t) => {
    const session = openSession(t);
    const first = await session.put("plan/a", "un");
    assert.deepEqual(await session.get("plan/a"), first);
    await assert.rejects(session.put("plan/a", "non", { expectedRevision: 0n }), {
      name: "SenateError",
      code: Code.Aborted,
      reason: ErrorReason.REVISION_MISMATCH,
    });
    const second = await session.put("plan/a", "deux", { expectedRevision: first.revision });
    await session.put("other", "x");
    assert.deepEqual(await collect(session.list({ prefix: "plan/" })), [second]);
    assert.equal(await session.delete("plan/a"), 4n);
    assert.equal(await session.get("plan/a"), undefined);

    const changes = session.watch({ prefix: "plan/", afterRevision: first.revision });
    assert.deepEqual(
      (await take(changes, 2)).map(({ value, deleted }) => [value, deleted]),
      [
        ["deux", false],
        ["", true],
      ],
    );
    session.close();
    await assert.rejects(changes.next(), /the session is closed/);
    await assert.rejects(session.get("other"), /the session is closed/);
  });

  test("overlapping requests take effect in order", async (t) => {
    const session = openSession(t);
    const values = Array.from({ length: 200 }, (_, at) => String(at + 1));
    const entries = await Promise.all(values.map((value) => session.put("key", value)));
    assert.deepEqual(
      entries.map(({ value, revision }) => [value, revision]),
      values.map((value) => [value, BigInt(value)]),
    );
  });

  test("a watch that is not read delays no reply, and loses nothing", async (t) => {
    const session = openSession(t);
    const changes = session.watch();
    await session.put("first", "");
    await take(changes, 1);
    const keys = Array.from({ length: 12 }, (_, at) => `key ${at + 10}`);
    for (const key of keys) await session.put(key, "x".repeat(500_000));

    const listed = await collect(session.list({ prefix: "key" }));
    assert.deepEqual(
      listed.map(({ key }) => key),
      keys,
    );
    assert.deepEqual(await take(changes, keys.length), listed);
  });

  test("a watch that the server refuses throws", async (t) => {
    const changes = openSession(t, senate, "").watch();
    await assert.rejects(changes.next(), { reason: ErrorReason.INVALID_REQUEST });
  });
});

describe("9. typed errors", () => {
  test("a bad spec lists its faults", async () => {
    const flow = sequential([loop(echo, { maxIterations: 0 }), use("nobody")]);
    const error = await senate.execute(flow, "go").catch((error) => error);
    assert.ok(error instanceof SenateError && !(error instanceof RunFailedError));
    assert.deepEqual(
      [error.code, error.reason],
      [Code.InvalidArgument, ErrorReason.INVALID_REQUEST],
    );
    assert.deepEqual(
      error.faults.map(({ field }) => field.split(".").at(-1)),
      ["max_iterations", "use"],
    );
  });

  test("a failed run has its reason, id and path, however it is learnt of", async () => {
    const flow = sequential([echo, agent("fail", { name: "broken" })], { name: "root" });
    const error = await senate.execute(flow, "go").catch((error) => error);
    assert.ok(error instanceof RunFailedError);
    const { name, code, reason, path, message, runId } = error;
    assert.deepEqual(
      [code, reason, path],
      [Code.Aborted, ErrorReason.PROVIDER_REJECTED, "root/broken"],
    );
    assert.match(message, /scripted failure/);
    await assert.rejects(senate.wait(runId), { name, code, reason, path, runId });
    await assert.rejects(collect(senate.stream(flow, "go")), { name, code, reason, path });
    assertComplete(await collect(senate.watch(runId)));
  });

  test("a run that spent its limit resumes with a higher one", async () => {
    const task = { input: "go", limits: { maxModelCalls: 1n } };
    const error = await senate.execute(sequential([say("a"), echo]), task).catch((error) => error);
    assert.ok(error instanceof RunFailedError);
    await senate.resume(error.runId, { limits: { maxModelCalls: 2n } });
    const { text, run } = await senate.wait(error.runId);
    assert.deepEqual([text, run.attempt, run.usage?.modelCalls], ["a", 2, 2n]);
  });
});

describe("10. TLS and keys", () => {
  const address = setting("SENATE_TLS_ADDRESS");
  const tls = { caFile: setting("SENATE_TLS_CA") };
  const apiKey = setting("SENATE_TLS_KEY");

  test("with the key", async () => {
    assert.equal((await connect(address, { tls, apiKey }).execute(echo, "secret")).text, "secret");
  });

  test("with a wrong key", async (t) => {
    const stranger = connect(address, { tls, apiKey: "wrong" });
    const refusal = { code: Code.Unauthenticated, reason: ErrorReason.UNAUTHENTICATED };
    await assert.rejects(stranger.execute(echo, "go"), refusal);
    await assert.rejects(openSession(t, stranger).put("key", "value"), refusal);
  });

  test("an unknown authority is not retried", async () => {
    const client = connect(address, { tls: true, apiKey, retryForMs: Number.POSITIVE_INFINITY });
    await assert.rejects(client.execute(echo, "go"), /certificate/);
  });
});

describe("11. a result and minSuccesses", () => {
  test("a DAG gives its result's data, and says that it was cut off", async () => {
    const tuned = { serviceTier: "flex", extraJson: { top_p: 0.9 } };
    const clip = agent("clip", { name: "clip", allowTruncation: true, ...tuned });
    assert.equal(clip.kind.value.extraJson, '{"top_p":0.9}');
    const result = await senate.execute(dag([clip, say("aside")], { result: "clip" }), "[1]");
    assert.deepEqual([result.data, result.truncated], [[1], true]);
  });

  test("a batch with too few successes fails", async () => {
    const run = senate.execute(batch(echo, { minSuccesses: 2 }), { inputs: ["a", "fail"] });
    await assert.rejects(run, { reason: ErrorReason.TOO_FEW_SUCCESSES });
  });
});
