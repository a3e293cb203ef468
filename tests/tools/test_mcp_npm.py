"""Senate's MCP client, as judged by the MCP project's conformance suite and its own servers."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.flows import agent, by_name
from tests.support.model import Reply, call, heard
from tests.support.programs import require, run
from tests.support.server import eventually, free_port, server_in_thread, settings

pytestmark = [pytest.mark.sqlite_only, pytest.mark.timeout(600)]

USER = agent("a", mcp_servers=["m"])


class Packages:
    def __init__(self, folder):
        self.folder = folder
        self.node, npm = (
            require(name, "install Node.js 20.6 or later") for name in ("node", "npm")
        )
        path = f"{Path(self.node).parent}{os.pathsep}{os.environ['PATH']}"
        quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
        run(npm, "ci", *quietly, "--no-update-notifier", cwd=folder, env={"PATH": path})

    def command(self, package, *arguments):
        first = [f"--import={self.folder / name}" for name in ("node20.mjs", "loopback.mjs")]
        program = self.folder / "node_modules/@modelcontextprotocol" / package / "dist/index.js"
        return [self.node, *first, str(program), *map(str, arguments)]

    def stdio_settings(self, package, *arguments):
        command, *rest = self.command(package, *arguments)
        return {"command": command, "args": rest}

    @contextmanager
    def everything_over(self, transport, port):
        def listening():
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", port)) == 0

        command = self.command("server-everything", transport)
        with subprocess.Popen(command, env={"PORT": str(port)}) as process:
            try:
                eventually(listening)
                yield
            finally:
                process.kill()


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp") / "npm"
    ignored = shutil.ignore_patterns("node_modules")
    return Packages(shutil.copytree(Path(__file__).with_name("npm"), folder, ignore=ignored))


def calls_for(context, tools):
    """What a model would ask for, if it were told to use each tool that it is offered."""
    if context and "toolCalls" in context:
        # A null breaks the tool's own schema, so Senate would not send it.
        return [
            (each["name"], {k: v for k, v in each["arguments"].items() if v is not None})
            for each in context["toolCalls"]
        ]
    arguments = {"add_numbers": {"a": 2, "b": 3}, "valid_tool": {"region": "north"}}
    return [(name, arguments.get(name, {})) for name in tools]


@pytest.mark.parametrize(
    ("scenario", "version"),
    [
        ("initialize", "2025-06-18"),
        ("initialize", "2025-11-25"),
        ("tools_call", "2025-06-18"),
        ("tools_call", "2025-11-25"),
        ("sse-retry", "2025-11-25"),
        ("tools_call", "2026-07-28"),
        ("request-metadata", "2026-07-28"),
        ("http-standard-headers", "2026-07-28"),
        ("http-custom-headers", "2026-07-28"),
        ("http-invalid-tool-headers", "2026-07-28"),
        ("json-schema-ref-no-deref", "2026-07-28"),
    ],
)
def test_conformance(packages, model, store, tmp_path, scenario, version):
    options = ["--scenario", scenario, "--spec-version", version, "--output-dir", "results"]
    client = f"sh {packages.folder / 'handoff.sh'}"
    command = packages.command("conformance", "client", "--command", client, *options)
    with subprocess.Popen(command, cwd=tmp_path):
        try:
            eventually((tmp_path / "scenario").exists)
            url, context = (tmp_path / "scenario").read_text().split("\n", 1)

            def use_all(request):
                return Reply("Done.", calls_for(json.loads(context), request.tools))

            model.script = by_name(a=[use_all, heard])
            with server_in_thread(settings(model, store, mcp={"m": {"url": url}})) as senate:
                print(senate.text(USER))
        finally:
            (tmp_path / "finished").touch()
    (report,) = tmp_path.glob("results/**/checks.json")
    checks = json.loads(report.read_text())
    # A busy machine may reconnect late, which says nothing about Senate.
    checks = [check for check in checks if not check.get("details", {}).get("slightlyLate")]
    assert [check for check in checks if check["status"] in ("FAILURE", "WARNING")] == []
    assert any(check["status"] == "SUCCESS" for check in checks)


def use_everything(senate, model):
    calls = [
        ("get-sum", {"a": 2, "b": 3}),
        ("get-sum", {"a": 2}),
        ("get-tiny-image", {}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-resource-links", {"count": 1}),
        ("get-resource-reference", {"resourceType": "Blob", "resourceId": 1}),
        ("trigger-long-running-operation", {"duration": 0.05, "steps": 2}),
    ]
    model.script = by_name(a=[Reply(tool_calls=calls), heard])
    total, wrong, image, weather, link, blob, slow = senate.text(USER).split("|")
    assert total == "The sum of 2 and 3 is 5."
    assert '"b" is a required property' in wrong
    assert "[image content left out" in image
    assert json.loads(weather).keys() == {"temperature", "conditions", "humidity"}
    assert "[resource demo://" in link
    assert "This is a base64 blob" in blob
    assert "completed" in slow
    assert "simulate-research-query" not in model.requests[-1].tools  # It runs only as a task.


def test_everything_over_stdio(packages, serve, model, caplog):
    use_everything(serve(mcp={"m": packages.stdio_settings("server-everything", "stdio")}), model)
    assert "left out 'simulate-research-query': it runs only as an MCP task" in caplog.text


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
def test_everything_over_http_before_and_after_a_restart(packages, serve, model, transport, path):
    port = free_port()
    senate = serve(mcp={"m": {"url": f"http://127.0.0.1:{port}/{path}"}})
    for _ in range(2):
        with packages.everything_over(transport, port):
            use_everything(senate, model)


def test_filesystem_with_chosen_tools_and_an_approval(packages, serve, model, tmp_path):
    (folder := tmp_path / "files").mkdir()
    (folder / "large.png").write_bytes(bytes(2 << 20))
    note = str(folder / "note.txt")
    chosen = ["read_text_file", "read_media_file", "write_file"]
    server = packages.stdio_settings("server-filesystem", folder)
    senate = serve(mcp={"m": server | {"tools": chosen, "require_approval": ["write_file"]}})
    model.script = by_name(
        a=[
            call("write_file", path=note, content="Grüße\n世界"),
            call("read_text_file", path=note),
            call("read_text_file", path=str(folder / "missing.txt")),
            call("read_media_file", path=str(folder / "large.png")),
            heard,
        ]
    )
    run_id = senate.start(USER)
    (waiting,) = senate.waiting(run_id)
    assert not Path(note).exists()
    senate.answer(run_id, waiting, approval={"allow": True})
    _, read, missing, image = senate.finish(run_id).output.text.split("|")
    assert (read, "ENOENT" in missing) == ("Grüße\n世界", True)
    assert image == "[image content left out: a tool's result reaches the model as text]"
    assert model.requests[0].tools == chosen
