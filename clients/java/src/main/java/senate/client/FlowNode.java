package senate.client;

import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import senate.v1.Agent;
import senate.v1.Batch;
import senate.v1.Dag;
import senate.v1.Debate;
import senate.v1.Edge;
import senate.v1.Loop;
import senate.v1.Mixture;
import senate.v1.Node;
import senate.v1.Orchestrator;
import senate.v1.Parallel;
import senate.v1.RunSpec;
import senate.v1.Sequential;
import senate.v1.Tool;
import senate.v1.Voting;

/**
 * A node of a flow, built tersely. Immutable: each method gives a copy. The factories take what a
 * pattern requires, and {@link #with} sets the rest:
 *
 * <pre>{@code
 * loop(agent("editor", "Tighten the text."), 5).with(loop -> loop.setShouldStop("size(text) < 99"))
 * }</pre>
 *
 * @param <K> the builder of the pattern's own message, which documents what it does
 */
public final class FlowNode<K> {
  private final Node node;
  private final Function<Node.Builder, K> kind;

  private FlowNode(Node node, Function<Node.Builder, K> kind) {
    this.node = node;
    this.kind = kind;
  }

  /** Any node, such as one that was read from a file. */
  public static FlowNode<Node.Builder> of(Node node) {
    return new FlowNode<>(node, Function.identity());
  }

  /** An agent or flow in the server's config. */
  public static FlowNode<Node.Builder> use(String name) {
    return of(Node.newBuilder().setUse(name).build());
  }

  /** One model: the server's default, unless the agent or the run names another. */
  public static FlowNode<Agent.Builder> agent(String name, String systemPrompt) {
    return empty(Node.Builder::getAgentBuilder)
        .with(agent -> agent.setSystemPrompt(systemPrompt))
        .named(name);
  }

  /** Each step gets the text of the one before. */
  public static FlowNode<Sequential.Builder> sequential(FlowNode<?>... steps) {
    return empty(Node.Builder::getSequentialBuilder)
        .with(sequential -> sequential.addAllSteps(nodes(steps)));
  }

  /** All branches get the input, at once. */
  public static FlowNode<Parallel.Builder> parallel(FlowNode<?>... branches) {
    return empty(Node.Builder::getParallelBuilder)
        .with(parallel -> parallel.addAllBranches(nodes(branches)));
  }

  /** The body gets its own last text, again and again. */
  public static FlowNode<Loop.Builder> loop(FlowNode<?> body, int maxIterations) {
    return empty(Node.Builder::getLoopBuilder)
        .with(loop -> loop.setBody(body.node).setMaxIterations(maxIterations));
  }

  /** Rounds of argument, then the judge's answer. */
  public static FlowNode<Debate.Builder> debate(
      FlowNode<?> judge, int maxRounds, FlowNode<?>... debaters) {
    return empty(Node.Builder::getDebateBuilder)
        .with(
            debate ->
                debate
                    .setJudge(judge.node)
                    .setMaxRounds(maxRounds)
                    .addAllDebaters(nodes(debaters)));
  }

  /** The choice with the most votes wins. With a vote extractor, there need be no choices. */
  public static FlowNode<Voting.Builder> voting(List<String> choices, FlowNode<?>... voters) {
    return empty(Node.Builder::getVotingBuilder)
        .with(voting -> voting.addAllChoices(choices).addAllVoters(nodes(voters)));
  }

  /** Proposals, merged into one. */
  public static FlowNode<Mixture.Builder> mixture(
      FlowNode<?> synthesizer, FlowNode<?>... proposers) {
    return empty(Node.Builder::getMixtureBuilder)
        .with(
            mixture -> mixture.setSynthesizer(synthesizer.node).addAllProposers(nodes(proposers)));
  }

  /** A graph of named nodes. Its {@code setResult} names the one whose output it gives. */
  public static FlowNode<Dag.Builder> dag(
      List<? extends FlowNode<?>> nodes, Edge.Builder... edges) {
    return empty(Node.Builder::getDagBuilder)
        .with(dag -> nodes.forEach(each -> dag.addNodes(each.toNode())))
        .with(dag -> Arrays.stream(edges).forEach(dag::addEdges));
  }

  /** An edge for {@link #dag}, on which to set a condition or a transform. */
  public static Edge.Builder edge(String source, String target) {
    return Edge.newBuilder().setSource(source).setTarget(target);
  }

  /** One node on many inputs: see {@link #onEach}. Its {@code setMinSuccesses} can fail it. */
  public static FlowNode<Batch.Builder> batch(FlowNode<?> item) {
    return empty(Node.Builder::getBatchBuilder).with(batch -> batch.setNode(item.node));
  }

  /** A lead with these instructions hands out tasks to the members. */
  public static FlowNode<Orchestrator.Builder> orchestrator(
      String leadPrompt, FlowNode<?>... members) {
    var lead = Agent.newBuilder().setSystemPrompt(leadPrompt);
    return empty(Node.Builder::getOrchestratorBuilder)
        .with(team -> team.setLead(lead).addAllMembers(nodes(members)));
  }

  /** Declares a tool, for an agent's {@code addTools}. {@link RunOptions#withTool} runs it. */
  public static Tool tool(String name, String description, String parametersSchema) {
    return Tool.newBuilder()
        .setName(name)
        .setDescription(description)
        .setParametersSchema(parametersSchema)
        .build();
  }

  /** Sets fields of the pattern. */
  public FlowNode<K> with(Consumer<K> change) {
    return withNode(builder -> change.accept(kind.apply(builder)));
  }

  /** Sets fields that every node has: its description, input, output and limits. */
  public FlowNode<K> withNode(Consumer<Node.Builder> change) {
    Node.Builder builder = node.toBuilder();
    change.accept(builder);
    return new FlowNode<>(builder.build(), kind);
  }

  public FlowNode<K> named(String name) {
    return withNode(builder -> builder.setName(name));
  }

  public Node toNode() {
    return node;
  }

  /** A spec that runs this flow on one input. */
  public RunSpec on(String input) {
    return RunSpec.newBuilder().setNode(node).setInput(input).build();
  }

  /** A spec that runs this flow's batch on many inputs. */
  public RunSpec onEach(Iterable<String> inputs) {
    return RunSpec.newBuilder().setNode(node).addAllInputs(inputs).build();
  }

  private static <K> FlowNode<K> empty(Function<Node.Builder, K> kind) {
    return new FlowNode<>(Node.getDefaultInstance(), kind);
  }

  private static List<Node> nodes(FlowNode<?>[] flows) {
    return Arrays.stream(flows).map(FlowNode::toNode).toList();
  }
}
