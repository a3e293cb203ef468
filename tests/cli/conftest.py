import io
import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict

from senate.cli.commands import invoke
from senate.models.builtin import BUILTIN
from tests.cli.processes import Outcome, Process
from tests.support.server import settings, toml


@pytest.fixture(autouse=True)
def _own_world(monkeypatch, tmp_path):
    """No command may find the user's keys, server or data folder."""
    keys = [key for known in BUILTIN.values() for key in (*known.keys, *known.credentials)]
    for name in [*keys, *(name for name in os.environ if name.startswith("SENATE_"))]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SENATE_STORE", str(tmp_path / "senate.db"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def configure(model, store, monkeypatch):
    """Writes the config that commands use, with tables added to the usual ones."""

    def write(**tables):
        Path("config.toml").write_text(toml(settings(model, store, **tables)))
        monkeypatch.setenv("SENATE_CONFIG", "config.toml")

    write()
    return write


@pytest.fixture
def cli(capsys, monkeypatch, configure):
    """Runs a command in this process, and checks its exit status."""

    def run(*arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit:
            invoke([str(argument) for argument in arguments])
        outcome = Outcome(*capsys.readouterr())
        assert exit.value.code == status, outcome
        return outcome

    return run


@pytest.fixture
def spawn(configure):
    """Starts the real program."""
    with ExitStack() as stack:
        yield lambda *arguments, **how: stack.enter_context(Process(*arguments, **how))


@pytest.fixture
def flow_file():
    def write(node, name="flow.json"):
        document = node if isinstance(node, dict) else MessageToDict(node)
        Path(name).write_text(json.dumps(document))
        return name

    return write
