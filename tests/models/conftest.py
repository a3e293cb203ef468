import ssl
from contextlib import AsyncExitStack

import pytest

from senate.models import retries
from tests.models.harness import OPENAI, Caller
from tests.support.certificates import Authority
from tests.support.model import ScriptedModel


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def server(model):
    """The scripted server, under a name that leaves "model" for the ones that it serves."""
    return model


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def certificate(authority):
    return authority.issue("provider")


@pytest.fixture
def tls(authority, certificate, monkeypatch):
    """A server's TLS context, with `certificate`, which every transport then trusts."""
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(*certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.certificate))
    return serving


@pytest.fixture
def secure_model(tls):
    with ScriptedModel(tls=tls) as model:
        yield model


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACKOFF", 0.001)


@pytest.fixture
def way():
    return OPENAI


@pytest.fixture
async def connect(server, way):
    """Makes a `Caller` with the given provider settings."""
    async with AsyncExitStack() as stack:
        yield lambda **settings: stack.enter_async_context(Caller(server, way, **settings))


@pytest.fixture
async def caller(connect):
    return await connect()
