"""Every file in examples/ runs."""

import json
import re
import subprocess
import sys

import pytest

from senate import v1 as pb
from senate.config import load_config
from senate.flow.documents import load_flow
from tests.support.flows import who
from tests.support.model import call
from tests.support.programs import ROOT, run
from tests.support.server import SENATE, only, toml

EXAMPLES = ROOT / "examples"
ALL_FIELDS = {
    "sentiment": "positive",
    "notes": "shorter",
    "comment": "fine",
    "risk": 4,
    "questions": ["why", "how"],
    "team": "billing",
    "urgent": True,
}
# By file: the model calls that it makes, and the last agent to answer.
FLOWS = {
    "batch.yaml": (4, "research/writer"),
    "dag.yaml": (4, "review/summary"),
    "debate.yaml": (7, "decision/judge"),
    "loop.yaml": (4, "revision/pass#2/critic"),
    "mixture.json": (6, "answer/editor#2"),
    "parallel.toml": (3, "views/"),
    "sequential.yaml": (2, "article/editor"),
    "triage.yaml": (1, "triage"),
    "voting.yaml": (3, "sentiment/"),
}


def obliging(request):
    if format := request.body.get("response_format"):
        fields = ALL_FIELDS | {"approved": request.text == "revised"}
        return json.dumps({key: fields[key] for key in format["json_schema"]["schema"]["required"]})
    return "revised" if "Mend this:\nshorter" in request.text else "some prose"


def test_no_example_is_left_out():
    others = {"team.toml", "support_chat.py", "incident_squad.py"}
    assert {path.name for path in EXAMPLES.iterdir() if path.is_file()} == {*FLOWS, *others}


@pytest.mark.parametrize("name", FLOWS)
def test_a_flow_runs(senate, model, name):
    model.script = obliging
    run = senate.execute(load_flow(EXAMPLES / name))
    calls, last = FLOWS[name]
    assert run.usage.model_calls == calls
    assert only(senate.events(run.id), "model_call_finished")[-1].path.startswith(last)


@pytest.mark.parametrize("dressing", ["```json\n{}\n```", "Here you are:\n```\n{}\n```\nEnjoy!"])
def test_the_batch_example_reads_fenced_json(senate, model, dressing):
    model.script = lambda r: dressing.format(obliging(r)) if "List" in r.system else r.text
    run = senate.execute(load_flow(EXAMPLES / "batch.yaml"))
    assert (run.output.text, run.usage.model_calls) == ("x\n\nFindings:\nwhy\n\nhow", 4)


@pytest.mark.parametrize("risk", [1, 4])
def test_the_dag_example_gives_its_data_whichever_branches_run(senate, model, monkeypatch, risk):
    monkeypatch.setitem(ALL_FIELDS, "risk", risk)
    model.script = obliging
    output = senate.execute(load_flow(EXAMPLES / "dag.yaml")).output
    assert (output.text, output.data_json) == ("fine", '{"comment": "fine", "approved": false}')


def test_the_team_config_runs(serve, model):
    document = load_config(EXAMPLES / "team.toml").model_dump(exclude_unset=True)
    senate = serve(
        {"ANTHROPIC_API_KEY": "a-key"},
        providers={"anthropic": {"base_url": model.origin}},
        **document,
    )
    order = call("delegate_task", tasks=[{"agent": "writer", "task": "write"}])
    model.script = lambda request: order if request.tools and request.turn == 1 else "done"
    assert senate.execute(None).state == pb.RUN_STATE_SUCCEEDED
    models = [request.body["model"] for request in model.requests]
    assert models == ["claude-sonnet-5-5", "claude-haiku-4-5", "claude-sonnet-5-5"]


def test_the_support_chat_refunds_only_what_is_approved(senate, model):
    def script(request):
        if request.messages[-1]["role"] == "tool":
            return f"{len(request.tool_results)}: {request.tool_results[-1]}"
        return call("refund", order=request.text, cents=500)

    model.script = script
    chat = subprocess.run(
        [sys.executable, EXAMPLES / "support_chat.py"],
        input="A1\nn\nB2\ny\n",
        env={"SENATE_ADDRESS": senate.address},
        capture_output=True,
        text=True,
    )
    assert "1: The call was denied" in chat.stdout
    assert "2: Refunded 500 cents on order B2." in chat.stdout
    assert chat.stdout.endswith("refunds: [('B2', 500)]\n")


def test_the_incident_squad_is_fed_from_outside(senate, model):
    tasks = [{"agent": name, "task": "go"} for name in ("investigator", "scribe")]
    steps = {
        "Form": [call("form_squad", tasks=tasks)],
        "Write": [
            call("blackboard_write", key="need", value="checkout"),
            call("blackboard_read", key="logs", wait_seconds=60),
        ],
        "Read": [call("blackboard_read", key="agent:investigator", wait_seconds=120)],
    }
    model.script = lambda r: [*steps[who(r).split()[0]], *r.tool_results[-1:]][r.turn - 1]
    printed = run(
        sys.executable, EXAMPLES / "incident_squad.py", env={"SENATE_ADDRESS": senate.address}
    )
    assert printed.startswith("the squad needs logs of 'checkout'")
    assert printed.count("out of memory") == 2


@pytest.mark.timeout(900)  # The first run downloads the model.
def test_a_real_local_model_votes(store):
    model = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
    sentence = "I love this product, it works wonderfully."
    options = ["--model", model, "--store", store, "--json"]
    result = json.loads(run(SENATE, "run", EXAMPLES / "voting.yaml", sentence, *options))
    assert result["output"]["vote"]["winner"] == "positive"
    assert sum(result["output"]["vote"]["tally"].values()) == 3


def documented_commands():
    pages = (ROOT / "README.md", ROOT / "docs/command-line.md")
    text = "".join(page.read_text() for page in pages).replace("\\\n", "")
    return re.findall(r"(?m)^(?:git diff \| )?senate (?:run|batch) .*", text)


@pytest.mark.parametrize("command", documented_commands())
def test_a_documented_command_runs(model, store, tmp_path, command):
    model.script = obliging
    (tmp_path / "examples").symlink_to(EXAMPLES)
    (tmp_path / "tickets.csv").write_text("id,body\n1,I was charged twice\n")
    config = {"providers": {"openai": {"base_url": model.url}}, "store": {"location": str(store)}}
    (tmp_path / "senate.toml").write_text(toml(config))
    command = command.replace("git diff", "echo a diff").replace("senate ", f"{SENATE} ", 1)
    run("sh", "-c", command, cwd=tmp_path, env={"SENATE_CONFIG": "senate.toml"})
    assert {request.body["model"] for request in model.requests} == {"gpt-5.4-mini"}
