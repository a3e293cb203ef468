package senate_test

// The scenarios of tests/clients/README.md, which every language runs.

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"

	"senate"
	"senate/pb"
)

func TestEachPattern(t *testing.T) {
	client := connect(t)
	echo := senate.Agent("echo", "echo")
	exclaim := senate.Agent("exclaim", "echo")
	exclaim.Output = `text + "!"`
	batch := senate.Batch("batch", exclaim)
	batch.GetBatch().Items = `["p", "q"]`
	for _, test := range []struct {
		flow *pb.Node
		want string
	}{
		{echo, "in"},
		{senate.Sequential("sequential", say("a"), exclaim), "a!"},
		{senate.Parallel("parallel", say("b"), say("a")), "## a\na\n\n## b\nb"},
		{senate.Loop("loop", 3, exclaim), "in!!!"},
		{senate.Debate("debate", 2, say("verdict"), say("pro"), say("con")), "verdict"},
		{senate.Voting("voting", []string{"no", "yes"}, say("no"), say("yes"), senate.Agent("third", "say yes")), "yes"},
		{senate.Mixture("mixture", say("merged"), say("a"), say("b")), "merged"},
		{senate.Dag("dag", []*pb.Edge{{Source: "a", Target: "exclaim"}}, exclaim, say("a")), "a!"},
		{senate.Sequential("batched", batch, echo), "p!\n\nq!"},
		{senate.Orchestrator("orchestrator", "delegate exclaim", say("idle"), exclaim), "in!"},
	} {
		t.Run(test.flow.Name, func(t *testing.T) {
			equal(t, must(client.Execute(t.Context(), senate.Spec(test.flow, "in"))).Output.Text, test.want)
		})
	}
}

func TestResultAndMinSuccesses(t *testing.T) {
	client := connect(t)
	clip := senate.Agent("clip", "clip")
	clip.GetAgent().AllowTruncation = true
	clip.GetAgent().ServiceTier = "flex"
	clip.GetAgent().ExtraJson = `{"top_p": 0.9}`
	dag := senate.Dag("dag", nil, clip, say("aside"))
	dag.GetDag().Result = "clip"
	output := must(client.Execute(t.Context(), senate.Spec(dag, "[1]"))).Output
	equal(t, output.DataJson, "[1]")
	equal(t, output.Truncated, true)

	batch := senate.Batch("batch", senate.Agent("echo", "echo"))
	batch.GetBatch().MinSuccesses = new(int32(2))
	_, err := client.Execute(t.Context(), senate.BatchSpec(batch, "a", "fail"))
	var failure *senate.Error
	equal(t, errors.As(err, &failure), true)
	equal(t, failure.Reason, pb.ErrorReason_ERROR_REASON_TOO_FEW_SUCCESSES)
}

func TestStreamedText(t *testing.T) {
	const text = "The senate is now in session, and all may speak."
	events := must(collect(connect(t).Stream(t.Context(), senate.Spec(senate.Agent("a", "drip"), text))))
	equal(t, streamedText(t, events), text)
}

func TestToolWithApproval(t *testing.T) {
	client := connect(t)
	var ran atomic.Int32
	act := senate.NewTool("act", "Acts.", "", func(_ context.Context, _ *pb.WaitingCall, arguments struct{ Do string }) (string, error) {
		ran.Add(1)
		switch arguments.Do {
		case "err":
			return "", errors.New("out of paper")
		case "panic":
			panic("on fire")
		case "garble":
			return "a\xffb", nil
		case "flood":
			return strings.Repeat("x", 17<<20), nil
		}
		return "done", nil
	})
	approve := func(_ context.Context, call *pb.WaitingCall) (bool, string) {
		if strings.Contains(call.ArgumentsJson, "confuse") {
			panic("confused")
		}
		return !strings.Contains(call.ArgumentsJson, "harm"), "too risky"
	}
	agent := senate.Agent("a", "call act", act)
	agent.GetAgent().RequireApproval = []string{"act"}

	for _, test := range []struct {
		do, told string
		runs     int32
		isError  bool
	}{
		{`"help"`, "done", 1, false},
		{`"harm"`, "too risky", 0, true},
		{`"confuse"`, "the approver panicked: confused", 0, true},
		{`"err"`, "out of paper", 1, true},
		{`"panic"`, "the tool panicked: on fire", 1, true},
		{`"garble"`, "a\uFFFDb", 1, false},
		{`"flood"`, "send less", 1, true},
		{`5`, "the arguments do not fit", 0, true},
	} {
		t.Run(test.do, func(t *testing.T) {
			ran.Store(0)
			spec := senate.Spec(agent, `{"do": `+test.do+`}`)
			output := must(client.Execute(t.Context(), spec, senate.WithTools(act), senate.WithApprover(approve))).Output
			contains(t, output.Text, test.told)
			equal(t, output.Messages[2].IsError, test.isError)
			equal(t, ran.Load(), test.runs)
		})
	}
}

func TestToolArgumentsArriveExactly(t *testing.T) {
	type arguments struct {
		Text    string
		Typed   int64
		Untyped any
	}
	received := make(chan arguments, 1)
	note := senate.NewTool("note", "Notes.", `{"type": "object"}`, func(_ context.Context, _ *pb.WaitingCall, got arguments) (string, error) {
		received <- got
		return got.Text, nil
	})
	spec := senate.Spec(senate.Agent("a", "call note", note),
		`{"text": "héllo 世界 🏛", "typed": 9007199254740993, "untyped": 9007199254740993}`)
	equal(t, must(connect(t).Execute(t.Context(), spec, senate.WithTools(note))).Output.Text, "tool said: héllo 世界 🏛")
	equal(t, <-received, arguments{"héllo 世界 🏛", 9007199254740993, json.Number("9007199254740993")})
}

func TestCutConnections(t *testing.T) {
	client := connectThroughProxy(t)
	cut := senate.Agent("a", "cut")
	reply := func(input string) string {
		return strings.Repeat("a", 640) + "CUT:" + input + ";" + strings.Repeat("z", 640)
	}
	t.Run("before the run's id is known", func(t *testing.T) {
		events := must(collect(client.Stream(t.Context(), senate.Spec(say("ok"), "CUT:go-start;"))))
		equal(t, streamedText(t, events), "ok")
	})
	t.Run("in mid-stream", func(t *testing.T) {
		events := must(collect(client.Stream(t.Context(), senate.Spec(cut, "go-stream"))))
		equal(t, streamedText(t, events), reply("go-stream"))
	})
	t.Run("under a plain execute", func(t *testing.T) {
		equal(t, must(client.Execute(t.Context(), senate.Spec(cut, "go-execute"))).Output.Text, reply("go-execute"))
	})
	t.Run("under a watch", func(t *testing.T) {
		board, writer := rand.Text(), openSession(t, connect(t))
		must(writer.Put(t.Context(), board, "k", "before"))
		next := pull(t, openSession(t, client).Watch(t.Context(), board, ""))
		equal(t, next(), "k=before")
		values := []string{"near", "CUT:go-board;", "after"}
		for _, value := range values {
			must(writer.Put(t.Context(), board, "k", value))
		}
		for _, value := range values {
			equal(t, next(), "k="+value)
		}
	})
}

func TestCancelling(t *testing.T) {
	client := connect(t)
	hang := senate.Agent("a", "hang")
	t.Run("the context of Execute", func(t *testing.T) {
		spec, runs := labelled(t, hang)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan error)
		go func() {
			_, err := client.Execute(ctx, spec)
			ended <- err
		}()
		eventually(t, func() bool { return len(runs()) == 1 })
		cancel()
		err := <-ended
		is(t, err, context.Canceled)
		equal(t, failure(t, err, codes.Canceled, "UNSPECIFIED").RunID, runs()[0].Id)
		equal(t, runs()[0].State, pb.RunState_RUN_STATE_CANCELLED)
	})
	t.Run("the context of Stream", func(t *testing.T) {
		spec, runs := labelled(t, hang)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var last error
		for _, last = range client.Stream(ctx, spec) {
			cancel()
		}
		is(t, last, context.Canceled)
		equal(t, runs()[0].State, pb.RunState_RUN_STATE_CANCELLED)
	})
	t.Run("leaving Stream", func(t *testing.T) {
		spec, runs := labelled(t, hang)
		for range client.Stream(t.Context(), spec) {
			break
		}
		equal(t, runs()[0].State, pb.RunState_RUN_STATE_CANCELLED)
	})
	t.Run("a panic in Stream's loop", func(t *testing.T) {
		spec, runs := labelled(t, hang)
		defer func() {
			equal(t, recover(), "oops")
			equal(t, runs()[0].State, pb.RunState_RUN_STATE_CANCELLED)
		}()
		for range client.Stream(t.Context(), spec) {
			panic("oops")
		}
	})
	t.Run("but not leaving Watch", func(t *testing.T) {
		id := must(client.Start(t.Context(), senate.Spec(hang, "x"))).Id
		for range client.Watch(t.Context(), id, 0) {
			break
		}
		equal(t, must(client.Get(t.Context(), id)).State, pb.RunState_RUN_STATE_RUNNING)
		equal(t, must(client.Cancel(t.Context(), id)).State, pb.RunState_RUN_STATE_CANCELLED)
	})
}

func TestBatchOver4MiB(t *testing.T) {
	client := connect(t)
	const failing = 17
	inputs := make([]string, 50)
	for i := range inputs {
		inputs[i] = strconv.Itoa(i)
	}
	inputs[failing] = "fail"
	item := senate.Sequential("item", senate.Agent("check", "echo"), senate.Agent("pad", "big"))
	run := must(client.Execute(t.Context(), senate.BatchSpec(senate.Batch("batch", item), inputs...)))

	items := must(collect(client.BatchItems(t.Context(), &pb.ListBatchItemsRequest{RunId: run.Id})))
	equal(t, len(items), len(inputs))
	for i, item := range items {
		equal(t, int(item.Index), i)
		if i == failing {
			equal(t, item.GetError().GetReason(), pb.ErrorReason_ERROR_REASON_PROVIDER_REJECTED)
		} else {
			equal(t, item.GetOutput().GetText(), inputs[i]+strings.Repeat(".", 100_000-len(inputs[i])))
		}
	}
}

func TestBlackboardSession(t *testing.T) {
	ctx, board, session := t.Context(), rand.Text(), openSession(t, connect(t))
	first := must(session.Put(ctx, board, "plan/a", "1"))
	equal(t, must(session.Get(ctx, board, "plan/a")).Value, "1")
	next := pull(t, session.Watch(ctx, board, "plan/"))
	equal(t, next(), "plan/a=1")

	_, err := session.PutIf(ctx, board, "plan/a", "lost", 0)
	failure(t, err, codes.Aborted, "REVISION_MISMATCH")
	second := must(session.PutIf(ctx, board, "plan/a", "2", first.Revision))
	must(session.Put(ctx, board, "other", "3"))
	must(session.Put(ctx, board, "plan/b", "4"))
	listed := must(collect(session.List(ctx, board, "plan/")))
	equal(t, len(listed), 2)
	equal(t, fmt.Sprint(describe(listed[0]), " ", describe(listed[1])), "plan/a=2 plan/b=4")

	failure(t, session.DeleteIf(ctx, board, "plan/a", first.Revision), codes.Aborted, "REVISION_MISMATCH")
	is(t, session.Delete(ctx, board, "plan/a"), nil)
	_, err = session.Get(ctx, board, "plan/a")
	failure(t, err, codes.NotFound, "NOT_FOUND")

	equal(t, []string{next(), next(), next()}, []string{"plan/a=2", "plan/b=4", "-plan/a"})
	equal(t, pull(t, session.WatchAfter(ctx, board, "", second.Revision))(), "other=3")
	_, err = collect(session.WatchAfter(ctx, board, "", 1000))
	failure(t, err, codes.OutOfRange, "HISTORY_GONE")
}

func TestTypedErrors(t *testing.T) {
	client := connect(t)
	t.Run("a bad spec", func(t *testing.T) {
		_, err := client.Execute(t.Context(), senate.Spec(senate.Loop("loop", 0, senate.Use("nobody")), "x"))
		var fields []string
		for _, fault := range failure(t, err, codes.InvalidArgument, "INVALID_REQUEST").Faults {
			contains(t, err.Error(), fault.Description)
			fields = append(fields, fault.Field)
		}
		contains(t, fmt.Sprint(fields), "spec.node.loop.body.use")
	})
	t.Run("a failed run", func(t *testing.T) {
		spec, runs := labelled(t, senate.Sequential("steps", say("a"), senate.Agent("broken", "fail")))
		_, err := client.Execute(t.Context(), spec)
		failed := failure(t, err, codes.Aborted, "PROVIDER_REJECTED")
		equal(t, len(runs()), 1)
		equal(t, failed.RunID, runs()[0].Id)
		equal(t, failed.Path, "steps/broken")
		contains(t, failed.Message, "scripted failure")
	})
}

func TestTLSAndKeys(t *testing.T) {
	address, authority := setting(t, "SENATE_TLS_ADDRESS"), senate.WithCAFile(setting(t, "SENATE_TLS_CA"))
	spec := senate.Spec(say("ok"), "x")
	client := connectTo(t, address, authority, senate.WithAPIKey(setting(t, "SENATE_TLS_KEY")))
	equal(t, must(client.Execute(t.Context(), spec)).Output.Text, "ok")

	stranger := connectTo(t, address, authority, senate.WithAPIKey("wrong"))
	_, err := stranger.Execute(t.Context(), spec)
	failure(t, err, codes.Unauthenticated, "UNAUTHENTICATED")
	_, err = openSession(t, stranger).Put(t.Context(), "board", "k", "v")
	failure(t, err, codes.Unauthenticated, "UNAUTHENTICATED")
	equal(t, errors.Is(err, senate.ErrOutcomeUnknown), false)

	_, err = connectTo(t, address, senate.WithTLS(nil), senate.WithRetryWindow(0)).Execute(t.Context(), spec)
	contains(t, failure(t, err, codes.Unavailable, "UNSPECIFIED").Message, "certificate")
}
