"""Flow files and the config file."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from senate import v1 as pb
from senate.config import load_config
from senate.errors import ConfigError
from senate.flow.catalog import read_catalog
from senate.flow.documents import load_flow, to_message
from tests.support.programs import ROOT

FORMS = {
    "flow.yaml": """
        limits: {timeout: 1.5}
        voting:
          choices: [yes, no]
          early_stop: settled
          voters:
            - agent: {output_schema: {type: object}}
    """,
    "flow.toml": """
        limits.timeout = "1.5s"
        [voting]
        choices = ["yes", "no"]
        early_stop = "EARLY_STOP_SETTLED"
        voters = [{ agent.output_schema = { type = "object" } }]
    """,
    "FLOW.JSON": """
        {"limits": {"timeout": "1.5s"}, "voting": {"choices": ["yes", "no"], "earlyStop": "Settled",
         "voters": [{"agent": {"outputSchema": "{\\"type\\": \\"object\\"}"}}]}}
    """,
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_every_format_gives_the_same_flow(tmp_path, name, mark, newline):
    (path := tmp_path / name).write_text(mark + FORMS[name], newline=newline)
    voting = pb.Voting(choices=["yes", "no"], early_stop=pb.EARLY_STOP_SETTLED)
    voting.voters.add().agent.output_schema = '{"type": "object"}'
    assert load_flow(path) == pb.Node(
        voting=voting, limits={"timeout": {"seconds": 1, "nanos": 500_000_000}}
    )


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("f.yaml", "loop: {body: {agent: {promt: x}}}", "f.yaml: loop.body.agent.promt: unknown"),
        ("f.yaml", "votting: {}", "did you mean 'voting'"),
        ("f.yaml", "voting: {early_stop: setled}", "early_stop: unknown value 'setled'; did you"),
        ("f.yaml", "voting: {early_stop: true}", "early_stop: takes a name"),
        ("f.yaml", "voting: {choices: [1.10]}", "choices[0]: expected text"),
        ("f.yaml", "voting: {voters: {agent: {}}}", "voters: expected a list"),
        ("f.yaml", "loop: {max_iterations: many}", "max_iterations"),
        ("f.yaml", "agent: {}\nloop: {}", "multiple"),
        ("f.yaml", "name: a\nname: b", "duplicate key"),
        ("f.json", '{"name": "a", "name": "b"}', "twice"),
        ("f.yaml", "a: [", "line 1"),
        ("f.yaml", "", "expected a table"),
        ("f.yaml", ALIAS_BOMB, "1,000,000 values"),
        ("f.yaml", "a: &a [*a]", "holds itself"),
        ("f.json", "[" * 100_000, "recursion"),
        ("f.txt", "", "must end in"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_the_file_and_the_field(tmp_path, name, text, words):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(ConfigError, match=name) as caught:
        load_flow(path)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[sever]", "sever: unknown key; did you mean 'server'"),
        ("providers.x.baseurl = 'y'", "providers.x.baseurl: unknown key; did you mean 'base_url'"),
        ("providers.x.api_key = 'sk-secret'", "did you mean 'api_key_env'"),
        ("server.limits.max_cost = 1", "did you mean 'max_cost_usd'"),
        ("agents = [{name = 'a', max_turn = 1}]", "agents[0].max_turn: unknown key; did you mean"),
        ("agents = [{name = 'a'}, {name = 'a'}]", "agents[1].name"),
        ("agents = [{name = 'a'}]\norchestrator.ruoting = 'auto'", "did you mean 'routing'"),
        ("flows.f.agnet = {}", "flows.f.agnet: unknown field; did you mean 'agent'"),
        (
            "provider = {name = 'a', model = 'b', retry.max_retries = 2}",
            "provider.retry: Senate does not have this key of Heartbit's; set `max_retries` in",
        ),
        ("permissions = [{tool = 'bash'}]", "permissions: Senate does not have this key of Heart"),
        ("agents = [{name = 'a', response_schema = {}}]", "rename it to `output_schema`"),
        (
            "agents = [{name = 'a', mcp_servers = [{url = 'http://h', auth = 'sk-secret'}]}]",
            "agents[0].mcp_servers: takes names, not URLs",
        ),
        ("mcp.m = {}", "mcp.m: set either url or command"),
        ("[auth]", "auth: set keys or client_ca"),
    ],
)
def test_a_config_mistake_names_the_key_and_the_nearest_right_one(tmp_path, text, words):
    (path := tmp_path / "senate.toml").write_text(text)
    with pytest.raises(ConfigError) as caught:
        read_catalog(load_config(path))
    assert words in str(caught.value)
    assert "sk-secret" not in str(caught.value)


def test_a_team_config_defines_the_default_flow():
    catalog = read_catalog(config := load_config(ROOT / "examples/team.toml"))
    team = catalog["default"].orchestrator
    assert [member.use for member in team.members] == ["investigator", "writer"]
    assert (team.lead.max_turns, team.routing) == (20, pb.ROUTING_AUTO)
    assert catalog["writer"].agent.model == "anthropic/claude-haiku-4-5"
    assert config.default_model == "anthropic/claude-sonnet-5-5"


FIELDS = st.sampled_from(
    sorted(
        {
            field.name
            for message in pb.Node.DESCRIPTOR.file.message_types_by_name.values()
            for field in message.fields
        }
    )
)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.dates()
    | st.text(st.characters(), max_size=5)
)
DOCUMENTS = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(FIELDS | SCALARS, inner, max_size=2)
    ),
)


@settings(max_examples=150)
@given(st.data())
def test_any_value_in_any_field_gives_a_flow_or_a_clear_error(data):
    message = data.draw(st.sampled_from([pb.Node, pb.Agent, pb.Voting, pb.Limits, pb.Edge]))
    for field in message.DESCRIPTOR.fields:
        with contextlib.suppress(ConfigError):
            document = {field.name: data.draw(SCALARS | DOCUMENTS)}
            assert isinstance(to_message(document, message(), ""), message)


SPLICES = st.sampled_from(
    [*"[]{}:,&*!|>%@`\"'#?-=\n\t\0", "!!int ", "!!set ", "<<: ", "\\ud800", "%YAML 9", "1e999"]
)


@settings(max_examples=400)
@given(st.sampled_from(list(FORMS)), st.lists(st.tuples(st.integers(0, 200), SPLICES), min_size=1))
def test_a_damaged_file_gives_a_flow_or_a_clear_error(tmp_path, name, splices):
    text = FORMS[name]
    for at, piece in splices:
        text = text[:at] + piece + text[at + 1 :]
    (path := tmp_path / name).write_text(text)
    try:
        assert isinstance(load_flow(path), pb.Node)
    except ConfigError as error:
        assert name in str(error)
