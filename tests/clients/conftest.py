"""The servers that every client's scenarios run against, as README.md describes them."""

import json
from collections import Counter

import pytest

from senate.rpc.access import hash_key
from tests.clients.cutting_proxy import CuttingProxy
from tests.support.certificates import Authority
from tests.support.model import Reply, ScriptedModel, forever, http_error
from tests.support.server import ServerProcess, settings

API_KEY = "a-key-for-tests"
CUT_SCENARIOS = ("start", "stream", "execute", "board")


def script(request):
    command, _, argument = request.system.partition("\n")[0].partition(" ")
    if command == "call":
        if request.tool_results:
            return f"tool said: {request.tool_results[-1]}"
        return Reply(tool_calls=[(argument, request.text)])
    if command == "delegate":
        tasks = {"tasks": [{"agent": argument, "task": request.text}]}
        if request.tool_results:
            return json.loads(request.tool_results[-1])[0]["result"]
        return Reply(tool_calls=[("delegate_task", tasks)])
    if command == "cut":
        text = f"{'a' * 640}CUT:{request.text};{'z' * 640}"
        return Reply(text, chunk_chars=64, chunk_delay=0.02)
    if command == "fail" or (command == "echo" and request.text == "fail"):
        return http_error(400, "scripted failure")
    if command == "clip":
        return Reply(request.text, finish_reason="length")
    if command == "hang":
        return forever()
    if command == "drip":
        return Reply(request.text, chunk_delay=0.02)
    answers = {"say": argument, "echo": request.text, "big": request.text.ljust(100_000, ".")}
    return Reply(answers.get(command, "positive"), chunk_chars=1000)


class World:
    def __init__(self, model, proxy, environment):
        self.environment = environment
        self._model = model
        self._proxy = proxy

    def check_cuts(self, language):
        """The client's connections were really cut, and no model call was made twice for it."""
        assert {f"{language}-{scenario}" for scenario in CUT_SCENARIOS} <= self._proxy.cuts
        calls = Counter(r.text for r in self._model.requests if f"{language}-" in r.text)
        assert set(calls.values()) == {1}


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    plain, secure = tmp_path_factory.mktemp("plain"), tmp_path_factory.mktemp("secure")
    authority = Authority(secure)
    certificate, key = authority.issue("server")
    guarded = {
        "server": {"tls_cert": str(certificate), "tls_key": str(key)},
        "auth": {"keys": [{"tenant": "tests", "sha256": hash_key(API_KEY)}]},
    }
    with (
        ScriptedModel(script) as model,
        ServerProcess(plain, settings(model, plain / "senate.db")) as server,
        ServerProcess(secure, settings(model, secure / "senate.db", **guarded)) as tls_server,
        CuttingProxy(server.caller.address) as proxy,
    ):
        environment = {
            "SENATE_ADDRESS": server.caller.address,
            "SENATE_CUT_ADDRESS": proxy.address,
            "SENATE_TLS_ADDRESS": tls_server.caller.address,
            "SENATE_TLS_CA": str(authority.certificate),
            "SENATE_TLS_KEY": API_KEY,
        }
        yield World(model, proxy, environment)
