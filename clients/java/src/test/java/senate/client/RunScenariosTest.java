package senate.client;

import static org.assertj.core.api.Assertions.assertThat;
import static senate.client.FlowNode.agent;
import static senate.client.FlowNode.batch;
import static senate.client.FlowNode.dag;
import static senate.client.FlowNode.debate;
import static senate.client.FlowNode.edge;
import static senate.client.FlowNode.loop;
import static senate.client.FlowNode.mixture;
import static senate.client.FlowNode.orchestrator;
import static senate.client.FlowNode.parallel;
import static senate.client.FlowNode.sequential;
import static senate.client.FlowNode.voting;
import static senate.client.World.failureOf;
import static senate.client.World.unique;
import static senate.client.World.variable;

import io.grpc.Status.Code;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import senate.v1.BatchItem;
import senate.v1.ErrorReason;
import senate.v1.Event;
import senate.v1.Limits;
import senate.v1.ListBatchItemsRequest;
import senate.v1.ResumeRunRequest;
import senate.v1.Run;
import senate.v1.RunSpec;
import senate.v1.RunState;

class RunScenariosTest {
  private static final FlowNode<?> A = agent("a", "say yes");
  private static final FlowNode<?> B = agent("b", "say no");
  private static final FlowNode<?> ECHO = agent("echo", "echo");

  @AutoClose private final Senate senate = Senate.connect(variable("SENATE_ADDRESS"));

  @Test
  void runsEachPattern() {
    assertThat(answer(ECHO)).isEqualTo("input");
    assertThat(answer(sequential(A, ECHO))).isEqualTo("yes");
    assertThat(answer(parallel(B, A))).isEqualTo("## a\nyes\n\n## b\nno");
    assertThat(
            answer(
                loop(ECHO.withNode(node -> node.setOutput("text + '!'")), 5)
                    .with(loop -> loop.setShouldStop("round == 2"))))
        .isEqualTo("input!!");
    assertThat(answer(debate(ECHO, 2, A, B))).contains("input", "yes", "no");
    assertThat(answer(voting(List.of("yes", "no"), A, B, B.named("c")))).isEqualTo("no");
    assertThat(answer(mixture(ECHO, A, B))).contains("input", "## a\nyes", "## b\nno");
    assertThat(answer(dag(List.of(A, ECHO), edge("a", "echo").setTransform("text.upperAscii()"))))
        .isEqualTo("YES");
    assertThat(answer(orchestrator("delegate b", A, B))).isEqualTo("no");
    Run batch = senate.execute(batch(ECHO).onEach(List.of("x", "y")));
    assertThat(batch.getOutput().getBatch().getItemsList())
        .extracting(item -> item.getOutput().getText())
        .containsExactly("x", "y");
  }

  @Test
  void takesAResultAndMinSuccesses() {
    var clip =
        agent("clip", "clip")
            .with(agent -> agent.setAllowTruncation(true))
            .with(agent -> agent.setServiceTier("flex").setExtraJson("{\"top_p\": 0.9}"));
    Run run = senate.execute(dag(List.of(clip, A)).with(dag -> dag.setResult("clip")).on("[1]"));
    assertThat(run.getOutput().getDataJson()).isEqualTo("[1]");
    assertThat(run.getOutput().getTruncated()).isTrue();

    RunSpec strict = batch(ECHO).with(each -> each.setMinSuccesses(2)).onEach(List.of("a", "fail"));
    assertThat(failureOf(() -> senate.execute(strict)).reason())
        .isEqualTo(ErrorReason.ERROR_REASON_TOO_FEW_SUCCESSES);
  }

  @Test
  void streamsText() {
    String text = "Streamed text arrives a few characters at a time, in order.";
    try (RunEvents stream = senate.stream(agent("a", "drip").on(text))) {
      List<Event> events = stream.stream().toList();
      assertWhole(events, text);
      assertThat(events).filteredOn(Event::hasTextDelta).hasSizeGreaterThan(1);
      assertThat(stream.result().getOutput().getText()).isEqualTo(text);
    }
  }

  @Test
  void survivesACutBeforeTheRunIsKnown() {
    try (Senate cut = Senate.connect(variable("SENATE_CUT_ADDRESS"));
        RunEvents events = cut.stream(agent("a", "say ok").on("CUT:java-start;"))) {
      assertWhole(events.stream().toList(), "ok");
    }
  }

  @Test
  void survivesACutInMidStream() {
    try (Senate cut = Senate.connect(variable("SENATE_CUT_ADDRESS"));
        RunEvents events = cut.stream(agent("a", "cut").on("java-stream"))) {
      assertWhole(events.stream().toList(), cutReply("java-stream"));
    }
  }

  @Test
  void survivesACutUnderExecute() {
    try (Senate cut = Senate.connect(variable("SENATE_CUT_ADDRESS"))) {
      Run run = cut.execute(agent("a", "cut").on("java-execute"));
      assertThat(run.getOutput().getText()).isEqualTo(cutReply("java-execute"));
      assertThat(senate.watch(run.getId()).stream()).noneMatch(Event::hasTextDelta);
    }
  }

  @Test
  void aRequestIdReachesTheSameRunByEveryMethod() {
    var options = new RunOptions().withRequestId(unique());
    RunSpec spec = ECHO.on("once");
    String id = senate.start(spec, options.requestId).getId();
    assertThat(senate.execute(spec, options).getId()).isEqualTo(id);
    assertThat(senate.stream(spec, options).result().getId()).isEqualTo(id);
    assertThat(senate.watch(id, 1_000, new RunOptions()).result().getId()).isEqualTo(id);
    assertThat(failureOf(() -> senate.execute(ECHO.on("other"), options)).code())
        .isEqualTo(Code.ALREADY_EXISTS);
  }

  @Test
  void givesEveryItemOfABatchOver4MiB() {
    List<String> inputs =
        IntStream.range(0, 50).mapToObj(n -> n == 7 ? "fail" : "item " + n).toList();
    Run run = senate.execute(batch(sequential(ECHO, agent("big", "big"))).onEach(inputs));

    List<BatchItem> items = senate.batchItems(run.getId()).toList();
    assertThat(items.stream().mapToInt(BatchItem::getSerializedSize).sum()).isGreaterThan(4 << 20);
    assertThat(items)
        .extracting(item -> item.hasError() ? "fail" : item.getOutput().getText().replace(".", ""))
        .isEqualTo(inputs);
    var failed = ListBatchItemsRequest.newBuilder().setRunId(run.getId()).setFailedOnly(true);
    assertThat(senate.batchItems(failed.build()))
        .extracting(BatchItem::getIndex)
        .containsExactly(7);
  }

  @Test
  void aBadSpecListsItsFaults() {
    RunSpec spec = loop(A, 0).on("");
    assertThat(List.of(failureOf(() -> senate.execute(spec)), failureOf(() -> senate.stream(spec))))
        .allSatisfy(
            error -> {
              assertThat(error.code()).isEqualTo(Code.INVALID_ARGUMENT);
              assertThat(error.reason()).isEqualTo(ErrorReason.ERROR_REASON_INVALID_REQUEST);
              assertThat(error.faults())
                  .extracting(SenateException.Fault::field)
                  .containsExactly("spec.node.loop.max_iterations");
            });
  }

  @Test
  void aFailedRunGivesItsReasonIdAndPath() {
    RunSpec spec = sequential(A, agent("bad", "fail")).named("root").on("go");
    assertThat(everyFailureOf(spec))
        .allSatisfy(
            error -> {
              assertThat(error.code()).isEqualTo(Code.ABORTED);
              assertThat(error.reason()).isEqualTo(ErrorReason.ERROR_REASON_PROVIDER_REJECTED);
              assertThat(error.path()).isEqualTo("root/bad");
              assertThat(error).hasMessageContaining("scripted failure");
              assertThat(senate.get(error.runId()).getState()).isEqualTo(RunState.RUN_STATE_FAILED);
            });
  }

  @Test
  void aRunOverItsLimitIsNotRetriedButCanBeResumed() {
    var spec =
        sequential(A, B).on("go").toBuilder().setLimits(Limits.newBuilder().setMaxModelCalls(1));
    List<SenateException> errors = everyFailureOf(spec.build());
    assertThat(errors).extracting(SenateException::code).containsOnly(Code.RESOURCE_EXHAUSTED);

    String id = errors.get(0).runId();
    senate.resume(
        ResumeRunRequest.newBuilder()
            .setRunId(id)
            .setLimits(Limits.newBuilder().setMaxModelCalls(2))
            .build());
    assertThat(senate.watch(id).result().getOutput().getText()).isEqualTo("no");
  }

  private List<SenateException> everyFailureOf(RunSpec spec) {
    var followed = new RunOptions().withTool("unused", call -> "");
    return List.of(
        failureOf(() -> senate.execute(spec)),
        failureOf(() -> senate.execute(spec, followed)),
        failureOf(senate.executeAsync(spec)),
        failureOf(() -> senate.stream(spec).forEach(event -> {})));
  }

  private String answer(FlowNode<?> flow) {
    return senate.execute(flow.on("input")).getOutput().getText();
  }

  private static String cutReply(String input) {
    return "a".repeat(640) + "CUT:" + input + ";" + "z".repeat(640);
  }

  private static void assertWhole(List<Event> events, String text) {
    assertThat(events)
        .extracting(Event::getSequence)
        .isEqualTo(LongStream.rangeClosed(1, events.size()).boxed().toList());
    assertThat(
            events.stream()
                .map(event -> event.getTextDelta().getText())
                .collect(Collectors.joining()))
        .isEqualTo(text);
    assertThat(events).last().matches(Event::hasRunFinished);
  }
}
