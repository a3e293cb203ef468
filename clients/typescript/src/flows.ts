// Builders of flows. The options are the fields of flow.proto, which says what each one means.

import { create, type DescMessage, type MessageInitShape } from "@bufbuild/protobuf";
import { toText } from "./json.js";
import type { JsonSchema, ToolDeclaration } from "./tools.js";
import * as v1 from "./v1.js";

/** A message's fields as a plain object, each one optional. */
export type Fields<Schema extends DescMessage> = Omit<
  Exclude<MessageInitShape<Schema>, { $typeName: string }>,
  "$typeName" | "$unknown"
>;

/** What any node may have: `name`, `description`, `input`, `output` and `limits`. */
export type NodeOptions = Omit<Fields<typeof v1.NodeSchema>, "kind">;

type Options<
  Schema extends DescMessage,
  Positional extends keyof Fields<Schema>,
  Needed extends keyof Fields<Schema> = never,
> = NodeOptions & Omit<Fields<Schema>, Positional> & Required<Pick<Fields<Schema>, Needed>>;

export type AgentOptions = Options<
  typeof v1.AgentSchema,
  "systemPrompt" | "tools" | "outputSchema" | "extraJson"
> & {
  tools?: readonly ToolDeclaration[];
  outputSchema?: JsonSchema;
  /** More sampling parameters, such as `{ top_p: 0.9 }`, or their JSON text. */
  extraJson?: Readonly<Record<string, unknown>> | string;
};

export type AgentNode = v1.Node & { kind: { case: "agent" } };

/** One model, with its tools. */
export function agent(systemPrompt: string, options: AgentOptions = {}): AgentNode {
  const outputSchema = toText(options.outputSchema);
  const tools = options.tools?.map(({ name, description, parameters }) => ({
    name,
    description,
    parametersSchema: toText(parameters),
  }));
  const extraJson = toText(options.extraJson);
  const value = { ...options, systemPrompt, outputSchema, extraJson, tools };
  return node(options, { case: "agent", value }) as AgentNode;
}

/** An agent or flow from the server's config. */
export function use(name: string, options: NodeOptions = {}): v1.Node {
  return node(options, { case: "use", value: name });
}

/** Each step gets the text of the one before. */
export function sequential(steps: v1.Node[], options: NodeOptions = {}): v1.Node {
  return node(options, { case: "sequential", value: { steps } });
}

/** All branches get the input, at once. */
export function parallel(
  branches: v1.Node[],
  options: Options<typeof v1.ParallelSchema, "branches"> = {},
): v1.Node {
  return node(options, { case: "parallel", value: { ...options, branches } });
}

/** The body gets its own last text, until `shouldStop` or `maxIterations`. */
export function loop(
  body: v1.Node,
  options: Options<typeof v1.LoopSchema, "body", "maxIterations">,
): v1.Node {
  return node(options, { case: "loop", value: { ...options, body } });
}

/** Rounds of argument, then a judge. */
export function debate(
  debaters: v1.Node[],
  options: Options<typeof v1.DebateSchema, "debaters", "judge" | "maxRounds">,
): v1.Node {
  return node(options, { case: "debate", value: { ...options, debaters } });
}

/** The answer with the most votes. It needs `choices` or a `voteExtractor`. */
export function voting(
  voters: v1.Node[],
  options: Options<typeof v1.VotingSchema, "voters">,
): v1.Node {
  return node(options, { case: "voting", value: { ...options, voters } });
}

/** Proposals, merged into one. */
export function mixture(
  proposers: v1.Node[],
  options: Options<typeof v1.MixtureSchema, "proposers", "synthesizer">,
): v1.Node {
  return node(options, { case: "mixture", value: { ...options, proposers } });
}

/** A graph, whose `edges` join nodes by name. `result` names the node whose output it gives. */
export function dag(
  nodes: v1.Node[],
  options: Options<typeof v1.DagSchema, "nodes"> = {},
): v1.Node {
  return node(options, { case: "dag", value: { ...options, nodes } });
}

/** One node, on each of the run's `inputs` or of `items`. `minSuccesses` of them must succeed. */
export function batch(
  each: v1.Node,
  options: Options<typeof v1.BatchSchema, "node"> = {},
): v1.Node {
  return node(options, { case: "batch", value: { ...options, node: each } });
}

/** A lead that hands out work to the members. */
export function orchestrator(
  members: v1.Node[],
  options: Options<typeof v1.OrchestratorSchema, "members" | "lead"> & { lead?: AgentNode } = {},
): v1.Node {
  const lead = options.lead?.kind.value;
  return node(options, { case: "orchestrator", value: { ...options, members, lead } });
}

/** One object holds a node's options and its pattern's: each message takes the fields it has. */
function node(options: NodeOptions, kind: Fields<typeof v1.NodeSchema>["kind"]): v1.Node {
  return create(v1.NodeSchema, { ...options, kind });
}
