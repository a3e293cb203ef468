package senate

import "senate/pb"

// Spec says to run flow on input. Like every builder here it takes what is required and gives the
// generated message, on which the rest can be set:
//
//	vote := senate.Voting("vote", choices, voters...)
//	vote.GetVoting().EarlyStop = pb.EarlyStop_EARLY_STOP_SETTLED
//	spec := senate.Spec(vote, review)
//	spec.Limits = &pb.Limits{MaxCostUsd: new(0.05)}
func Spec(flow *pb.Node, input string) *pb.RunSpec {
	return &pb.RunSpec{Root: &pb.RunSpec_Node{Node: flow}, Input: input}
}

// BatchSpec says to run flow, which is or holds a [Batch], on each of inputs.
func BatchSpec(flow *pb.Node, inputs ...string) *pb.RunSpec {
	return &pb.RunSpec{Root: &pb.RunSpec_Node{Node: flow}, Inputs: inputs}
}

// Agent is one model, which is told of tools. Give [WithTools] the same ones to answer its calls.
// Its model, ServiceTier, ExtraJson and the rest are fields of GetAgent().
func Agent(name, systemPrompt string, tools ...Tool) *pb.Node {
	agent := &pb.Agent{SystemPrompt: systemPrompt}
	for _, tool := range tools {
		agent.Tools = append(agent.Tools, tool.Declaration)
	}
	return &pb.Node{Name: name, Kind: &pb.Node_Agent{Agent: agent}}
}

// Use is an agent or flow in the server's config.
func Use(name string) *pb.Node {
	return &pb.Node{Kind: &pb.Node_Use{Use: name}}
}

// Sequential gives each step the text of the one before.
func Sequential(name string, steps ...*pb.Node) *pb.Node {
	return &pb.Node{Name: name, Kind: &pb.Node_Sequential{Sequential: &pb.Sequential{Steps: steps}}}
}

// Parallel runs all branches on the input at once.
func Parallel(name string, branches ...*pb.Node) *pb.Node {
	return &pb.Node{Name: name, Kind: &pb.Node_Parallel{Parallel: &pb.Parallel{Branches: branches}}}
}

// Loop gives body its own last text, up to maxIterations times.
func Loop(name string, maxIterations int32, body *pb.Node) *pb.Node {
	loop := &pb.Loop{Body: body, MaxIterations: maxIterations}
	return &pb.Node{Name: name, Kind: &pb.Node_Loop{Loop: loop}}
}

// Debate has the debaters argue for up to maxRounds, and then judge decide.
func Debate(name string, maxRounds int32, judge *pb.Node, debaters ...*pb.Node) *pb.Node {
	debate := &pb.Debate{Debaters: debaters, Judge: judge, MaxRounds: maxRounds}
	return &pb.Node{Name: name, Kind: &pb.Node_Debate{Debate: debate}}
}

// Voting finds the choice with the most votes.
func Voting(name string, choices []string, voters ...*pb.Node) *pb.Node {
	voting := &pb.Voting{Voters: voters, Choices: choices}
	return &pb.Node{Name: name, Kind: &pb.Node_Voting{Voting: voting}}
}

// Mixture has synthesizer merge what the proposers give.
func Mixture(name string, synthesizer *pb.Node, proposers ...*pb.Node) *pb.Node {
	mixture := &pb.Mixture{Proposers: proposers, Synthesizer: synthesizer}
	return &pb.Node{Name: name, Kind: &pb.Node_Mixture{Mixture: mixture}}
}

// Dag starts each node as soon as its own parents have finished. Set GetDag().Result to the name of
// the node whose output it should give.
func Dag(name string, edges []*pb.Edge, nodes ...*pb.Node) *pb.Node {
	return &pb.Node{Name: name, Kind: &pb.Node_Dag{Dag: &pb.Dag{Nodes: nodes, Edges: edges}}}
}

// Batch runs node on each of the run's inputs. Set GetBatch().MinSuccesses to fail it if too few
// succeed.
func Batch(name string, node *pb.Node) *pb.Node {
	return &pb.Node{Name: name, Kind: &pb.Node_Batch{Batch: &pb.Batch{Node: node}}}
}

// Orchestrator has a lead hand out tasks to the members, which it chooses by their descriptions.
func Orchestrator(name, leadPrompt string, members ...*pb.Node) *pb.Node {
	orchestrator := &pb.Orchestrator{Members: members, Lead: &pb.Agent{SystemPrompt: leadPrompt}}
	return &pb.Node{Name: name, Kind: &pb.Node_Orchestrator{Orchestrator: orchestrator}}
}
