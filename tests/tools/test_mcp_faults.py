"""MCP servers that bend the protocol, refuse, hang, restart or die."""

import base64
import logging
import queue
import re
import uuid

import psutil
import pytest

from senate.engine.toolbox import TOOL_NAME
from senate.tools.mcp_messages import text_of_result
from tests.support.flows import agent, by_name, parallel
from tests.support.model import Reply, call, heard
from tests.support.odd_mcp_server import OddServer, stdio_settings, text, tool
from tests.support.server import eventually, free_port

pytestmark = pytest.mark.sqlite_only

USER = agent("a", mcp_servers=["m"])
VERSIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
DRAFT_3 = "http://json-schema.org/draft-03/schema#"
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
IMAGE = {"type": "image", "mimeType": "image/png", "data": "aW1hZ2U="}
NO_IMAGE = "[image content left out: a tool's result reaches the model as text]"


@pytest.fixture
def odd():
    with OddServer() as server:
        yield server


@pytest.fixture
def connect(odd, serve):
    return lambda environ=None, **fields: serve(environ, mcp={"m": {"url": odd.url, **fields}})


@pytest.fixture
def use(model):
    """Has an agent make some calls at once, and gives their results."""

    def use(senate, *calls):
        model.script = by_name(a=[Reply(tool_calls=calls or [("echo", {})]), heard])
        return senate.text(USER, request_id=uuid.uuid4().hex).split("|")

    return use


def offered(senate, model):
    model.script = by_name()
    senate.text(USER, request_id=uuid.uuid4().hex)
    return model.requests[-1].tools


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]


def with_n(schema, **root):
    return {"type": "object", "properties": {"n": schema}, **root}


@pytest.mark.parametrize("version", VERSIONS)
def test_old_and_sloppy_schemas_work_and_are_still_checked(connect, odd, use, version):
    odd.version = version
    positive = {"type": "integer", "minimum": 0, "exclusiveMinimum": True}
    pair = {"type": "array", "items": [{"type": "integer"}, {"type": "string"}]}
    # Each has arguments that fit, and then arguments that do not.
    cases = {
        "draft3": (with_n({"required": True}, **{"$schema": DRAFT_3}), {"n": 1}, {}),
        "draft4": (with_n(positive, **{"$schema": DRAFT_4}), {"n": 1}, {"n": 0}),
        "undeclared": (with_n(positive), {"n": 1}, {"n": 0}),
        "tuple": (with_n(pair), {"n": [1, "a"]}, {"n": ["a", "a"]}),
        "untyped": ({"properties": {"n": positive}}, {"n": 1}, {"n": 0}),
        "union": ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"a": 1}, {}),
        "boolean": (with_n(False), {}, {"n": 1}),
        "nullable": (with_n({"type": "integer", "nullable": True}), {"n": None}, {"n": "a"}),
        "nulls": (with_n({"type": "integer"}, required=None), {}, {"n": "a"}),
        "regex": (with_n({"type": "integer", "pattern": "(?#"}), {"n": 1}, {"n": "a"}),
        "dangling": (with_n({"$ref": "#/nowhere"}, required=["n"]), {"n": 1}, {}),
    }
    odd.tools = [tool(name, schema) for name, (schema, _, _) in cases.items()]
    senate = connect()
    assert use(senate, *((name, case[1]) for name, case in cases.items())) == ["done"] * len(cases)
    refusals = use(senate, *((name, case[2]) for name, case in cases.items()))
    assert all("did not run" in refusal for refusal in refusals)
    assert sorted(odd.calls) == sorted(cases)


def test_a_tool_that_cannot_work_is_left_out_with_one_log_line(
    connect, odd, model, caplog, monkeypatch
):
    monkeypatch.setattr("senate.tools.mcp.TOOL_LIST_SECONDS", 0)
    odd.tools = [
        tool("task", execution={"taskSupport": "required"}),
        tool("scalar", {"type": "string"}),
        tool("prose", "an object"),
        {"description": "It has no name."},
        None,
        tool("either", execution={"taskSupport": "optional"}),
        tool("either", description="It is listed twice."),
        {"name": "bare", "description": 5, "outputSchema": [], "annotations": "none"},
    ]
    senate = connect(require_approval=["task"])
    assert offered(senate, model) == offered(senate, model) == ["either", "bare"]
    assert [line.removeprefix("MCP server 'm': left out ") for line in warnings(caplog)] == [
        "'task': it runs only as an MCP task, which Senate does not support",
        "'scalar': its inputSchema does not describe an object",
        "'prose': its inputSchema is not a JSON object",
        "'': it has no name",
    ]


def test_every_tool_gets_a_name_of_its_own_that_providers_accept(connect, odd, model, use):
    names = ["a.b", "a_b", "a/b", "搜索", "删除", "2fa", "x" + "y" * 64, "z" + "y" * 64]
    odd.tools = [tool(name) for name in names]
    odd.result = lambda name, arguments: {"content": [text(name)]}
    senate = connect()
    given = offered(senate, model)
    assert all(TOOL_NAME.fullmatch(name) for name in given)
    assert (given[1], given[5]) == ("a_b", "2fa")
    assert use(senate, *((name, {}) for name in given)) == names


def test_only_the_configured_tools_are_offered_or_run(connect, odd, model, use, caplog):
    odd.tools = [tool("read"), tool("delete"), tool("broken", "an object")]
    senate = connect(tools=["read"], require_approval=["delete"])
    assert offered(senate, model) == ["read"]
    assert "There is no tool 'delete'" in use(senate, ("delete", {}))[0]
    assert (odd.calls, warnings(caplog)) == ([], [])


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("raed", "names 'raed', which the server does not have; did you mean 'read'?"),
        ("task", "names 'task', which cannot be used: it runs only as an MCP task"),
    ],
)
def test_a_configured_tool_that_is_missing_is_named(connect, odd, model, name, problem):
    odd.tools = [tool("read"), tool("task", execution={"taskSupport": "required"})]
    failure = connect(tools=[name]).fails(USER)
    assert (failure.reason, model.requests) == ("TOOLS_UNAVAILABLE", [])
    assert f"mcp.m.tools {problem}" in failure.message


def test_pages_that_go_round_are_read_once(connect, odd, model):
    following = {None: "b", "b": "c", "c": "b"}
    odd.page = lambda cursor: {"tools": [tool(cursor or "a")], "nextCursor": following[cursor]}
    assert offered(connect(), model) == ["a", "b", "c"]


def test_pages_that_never_end_are_refused(connect, odd, monkeypatch):
    monkeypatch.setattr("senate.tools.mcp_session.MAX_PAGES", 20)
    odd.page = lambda cursor: {"tools": [], "nextCursor": f"{cursor}+"}
    assert "lists its tools on more than 20 pages" in connect().fails(USER).message


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


@pytest.mark.parametrize(
    ("content", "data", "told"),
    [
        ([text("Found 1.")], {"ids": [2**60]}, 'Found 1.\n{"ids":[1152921504606846976]}'),
        ([], {"n": 1}, '{"n":1}'),
        (None, [], "[]"),
        ([text('{ "n": 1 }')], {"n": 1}, '{ "n": 1 }'),
        ([text("7")], {"result": 7}, "7"),
        ([text("a"), text("b")], {"result": ["a", "b"]}, "a\nb"),
        ([text("words")], {"content": "words"}, "words"),
        ([text("7")], {"celsius": 7}, '7\n{"celsius":7}'),
        ([IMAGE], {"png": IMAGE["data"], "n": 1}, NO_IMAGE + '\n{"png":"[left out]","n":1}'),
        ([IMAGE | {"type": "audio"}], None, NO_IMAGE.replace("image", "audio")),
        ([resource(text="words")], None, "words"),
        ([resource(mimeType="text/csv", blob=base64.b64encode(b"a,b").decode())], None, "a,b"),
        ([resource(blob="AA==")], None, NO_IMAGE.replace("image content", "resource 'file:///a'")),
        ([{"type": "resource_link", "uri": "a:b", "name": "Plan"}], None, "[resource a:b] Plan"),
        ([{"type": "json", "json": 1}], None, '{"type":"json","json":1}'),
        ("words", None, "words"),
    ],
)
def test_the_model_gets_all_of_a_result_once(content, data, told):
    assert text_of_result({"content": content, "structuredContent": data}) == told


def test_a_result_that_breaks_its_schema_or_the_protocol_is_no_failure(connect, odd, use):
    odd.tools = [tool("echo", outputSchema={"type": "object", "required": ["id"]})]
    results = [
        {"content": [text("Refunded.")]},
        {"content": [text("Refunded.")], "structuredContent": {"ID": 1}},
        {"content": [{"type": "image", "data": "AA=="}], "isError": None},
    ]
    told = use(connect(), *(("echo", {"result": result}) for result in results))
    assert told == ["Refunded.", 'Refunded.\n{"ID":1}', NO_IMAGE]


def test_a_large_image_does_not_cost_the_text_beside_it(connect, odd, use):
    odd.result = lambda *_: {"content": [text("Clicked."), IMAGE | {"data": "A" * (3 << 20)}]}
    assert use(connect()) == [f"Clicked.\n{NO_IMAGE}"]


@pytest.mark.parametrize("status", [400, 404])
def test_calls_to_a_restarted_server_run_once_in_one_new_session(connect, odd, use, status):
    odd.unknown_session_status = status
    senate = connect()
    use(senate)
    odd.sessions.clear()
    assert use(senate, *[("echo", {})] * 4) == ["done"] * 4
    assert (len(odd.calls), len(odd.sessions)) == (5, 1)


def test_a_restart_that_shows_as_another_error_costs_one_call(connect, odd, use):
    odd.unknown_session_status = 500
    senate = connect()
    use(senate)
    odd.sessions.clear()
    assert "HTTP 500" in use(senate)[0]
    assert use(senate) == ["done"]


@pytest.mark.parametrize("status", [400, 404, 500, 502, None])
def test_a_call_that_may_have_acted_is_not_sent_again_and_the_session_lives(
    connect, odd, use, status
):
    senate = connect()
    odd.refuse = lambda method: method == "tools/call" and (status,)
    (told,) = use(senate)
    assert (f"HTTP {status}" if status else "closed the connection") in told
    assert told.endswith("The call may or may not have taken effect.")
    assert odd.methods.count("tools/call") == 1
    odd.refuse = lambda method: None
    assert (use(senate), len(odd.sessions)) == (["done"], 1)


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (401, "HTTP 401 Unauthorized; it wants a valid key in `headers`"),
        (403, "HTTP 403 Forbidden; the key in `headers` is not allowed"),
        (404, "HTTP 404 Not Found; check its `url`"),
        (429, "HTTP 429 Too Many Requests"),
        (503, "HTTP 503 Service Unavailable"),
    ],
)
def test_a_refusal_is_named_and_not_remembered(connect, odd, use, status, cause):
    odd.refuse = lambda method: (status,)
    senate = connect()
    assert f"MCP server 'm' answered {cause}" in senate.fails(USER).message
    odd.refuse = lambda method: None
    assert use(senate) == ["done"]


def test_an_error_on_the_old_sse_transport_is_told_at_once(connect, odd, use):
    odd.events = queue.Queue()
    odd.refuse = lambda method: method == "tools/call" and (503,)
    senate = connect()
    assert "HTTP 503" in use(senate)[0]
    odd.refuse = lambda method: None
    assert (use(senate), odd.methods.count("tools/call")) == (["done"], 2)


def test_a_key_that_expires_is_named(connect, odd, use):
    senate = connect()
    use(senate)
    odd.refuse = lambda method: (401,)
    assert re.search("HTTP 401 .* The call did not run", use(senate)[0])
    assert "HTTP 401" in senate.fails(USER).message


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda: {"url": f"http://127.0.0.1:{free_port()}"}, "could not be reached: "),
        (lambda: {"command": "no-such"}, "could not be started as 'no-such': No such file"),
        (lambda: stdio_settings("exits"), "exited"),
        (lambda: stdio_settings("hangs") | {"timeout_seconds": 0.5}, "timed out after 0.5 s"),
    ],
)
def test_a_server_that_never_answers(serve, settings, cause):
    assert f"MCP server 'm' {cause}" in serve(mcp={"m": settings()}).fails(USER).message


def test_an_unknown_protocol_version_is_named(connect, odd):
    odd.version = "2023-01-01"
    assert "Unsupported protocol version from the server: 2023" in connect().fails(USER).message


@pytest.mark.parametrize("was_connected", [False, True])
def test_agents_share_one_timeout(connect, odd, use, monkeypatch, was_connected):
    monkeypatch.setattr("senate.tools.mcp.TOOL_LIST_SECONDS", 0)
    senate = connect(timeout_seconds=2)
    if was_connected:
        use(senate)
    odd.methods.clear()
    odd.awake.clear()
    runs = [senate.start(USER) for _ in range(12)]
    errors = {senate.finish(run_id).error.message for run_id in runs}
    assert errors == {"MCP server 'm' timed out after 2 s"}
    asked = [method for method in odd.methods if not method.startswith("notifications/")]
    assert asked == ["tools/list" if was_connected else "server/discover"]
    odd.awake.set()
    assert use(senate) == ["done"]


def test_cancelling_the_run_that_connects_does_not_fail_the_others(connect, odd):
    senate = connect()
    odd.awake.clear()
    first = senate.start(USER)
    eventually(lambda: odd.methods)
    second = senate.start(parallel(USER, agent("b", mcp_servers=["m"])))
    senate.cancel(first)
    odd.awake.set()
    assert not senate.finish(second).HasField("error")
    assert odd.methods.count("tools/list") == 1


def test_no_key_reaches_the_caller_the_model_or_the_log(connect, odd, use, caplog):
    keys = ["in-the-path-0123456789", "in-the/query", "in-a-header"]
    url = f"{odd.url}/{keys[0]}?key=in-the%2Fquery"
    senate = connect({"KEY": f"{keys[2]}\n"}, url=url, headers={"Authorization": "Bearer ${KEY}"})
    quoted = f"No: {url} {' '.join(keys)}"
    odd.result = lambda name, arguments: {"content": [text(quoted)], "isError": True}
    told = use(senate)
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": quoted}}
    odd.refuse = lambda method: (404, error)
    told += [*use(senate), senate.fails(USER).message, caplog.text]
    assert all("[key]?key=[key] [key] [key] [key]" in each for each in told)
    assert not any("in-the" in each or "in-a" in each for each in told)


@pytest.mark.parametrize("quirk", ["junk", "strict"])
def test_an_old_program_that_prints_junk_or_exits_at_a_new_method(serve, use, caplog, quirk):
    assert use(serve(mcp={"m": stdio_settings(quirk)}))[0].isdigit()
    assert len(warnings(caplog)) == (quirk == "junk")


def test_a_program_that_died_while_idle_costs_no_call(serve, model):
    def kill_it(request):
        program = psutil.Process(int(request.tool_results[0]))
        program.kill()
        eventually(lambda: not program.is_running())
        return call("echo")

    model.script = by_name(a=[call("echo"), kill_it, heard])
    first, second = serve(mcp={"m": stdio_settings("none")}).text(USER).split("|")
    assert int(first) != int(second)


def test_the_next_agent_sees_a_changed_list(serve, model, use):
    senate = serve(mcp={"m": stdio_settings("grows")})
    use(senate)
    assert offered(senate, model) == ["echo", "new"]
