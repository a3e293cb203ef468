"""PostgreSQL URLs as people paste them, over TLS and through PgBouncer."""

import traceback

import pytest

from senate.errors import ConfigError
from tests.support.certificates import Authority
from tests.support.flows import agent
from tests.support.postgres import PASSWORD, Postgres, query
from tests.support.server import eventually, server_in_thread, settings

OUR_SESSIONS = (
    "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
    " WHERE application_name = $1"
)


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    authority = Authority(folder)
    with Postgres() as server:
        server.use_tls(*authority.issue("server"))
        server.authority = authority.certificate
        server.stranger = Authority(folder, "stranger").certificate
        yield server


@pytest.fixture
def store(secure, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    eventually(lambda: not query(secure.url("postgres"), OUR_SESSIONS, "senate"))
    return secure.empty_database()


def refusal(serve, url):
    with pytest.raises(ConfigError) as caught:
        serve(store={"location": url})
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("options", "system_trusts_it"),
    [
        ("sslmode=verify-full", True),
        ("sslrootcert=system&ssl_min_protocol_version=TLSv1.3", True),
        ("sslmode=require&channel_binding=require", True),
        ("sslmode=verify-full&sslrootcert={authority}", False),
        ("sslmode=verify-ca&sslrootcert={authority}", False),
        ("sslmode=require&connect_timeout=10&keepalives=1&gssencmode=disable&", False),
        ("ssl=true&schema=public&connection_limit=5&target_session_attrs=read-write", False),
        ("sslmode=no-verify&options=-c%20search_path%3Dpublic&statement_timeout=9000", False),
    ],
)
def test_a_pasted_url_connects_over_tls(
    serve, store, secure, monkeypatch, options, system_trusts_it
):
    if system_trusts_it:
        monkeypatch.setenv("SSL_CERT_FILE", str(secure.authority))
    url = f"{store}?{options.format(authority=secure.authority)}"
    assert serve(store={"location": url}).text(agent("a")) == "ok"
    assert query(store, OUR_SESSIONS, "senate") == [(True,)]
    assert query(store, "SELECT count(*) FROM senate.runs") == [(1,)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("sslmode=verify-full", "certificate verify failed"),
        ("sslmode=require&channel_binding=require", "set sslrootcert to"),
        ("sslmode=verify-full&sslrootcert={stranger}", "set sslrootcert to"),
        ("sslmode=verify-full&sslrootcert=missing.pem", "sslrootcert names missing.pem"),
        (f"sslmode=verify-full&sslrootcert={__file__}", "check the PEM files"),
        (f"sslmode=verify-full&sslcert={__file__}", "cannot be used"),
        ("sslmode=verify-ca", "needs sslrootcert=FILE"),
        ("sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("connect_timeout=soon", "connect_timeout must be a number"),
        ("connect_timeout=0.000001", "raise connect_timeout"),
        ("gssencmode=require", "gssencmode is not supported"),
        ("sslnegotiation=quick", "sslnegotiation"),
        ("sslmod=require", 'unrecognized configuration parameter "sslmod"'),
    ],
)
def test_a_url_that_cannot_work_names_the_cause(serve, store, secure, options, words):
    assert words in refusal(serve, f"{store}?{options.format(stranger=secure.stranger)}")


def test_the_hosts_name_is_checked(serve, store, secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.authority))
    # This is another spelling of 127.0.0.1, which the certificate does not have.
    url = store.replace("127.0.0.1", "127.1")
    assert "mismatch" in refusal(serve, f"{url}?sslmode=verify-full")


def test_pgbouncer_in_session_mode_serves_one_server_after_another(model, store, secure):
    with secure.pooler("session") as url:
        document = settings(model, url)
        for _ in range(2):
            with server_in_thread(document) as senate:
                assert senate.text(agent("a")) == "ok"
        refused = pytest.raises(ConfigError, match="another server is using")
        with server_in_thread(document), refused, server_in_thread(document):
            pass
    assert query(store, "SELECT count(*) FROM senate.runs") == [(2,)]


@pytest.mark.parametrize(
    ("mode", "more", "words"),
    [
        ("transaction", {}, "use session mode"),
        ("transaction", {"server_round_robin": 1, "min_pool_size": 3}, "use session mode"),
        ("statement", {}, "statement pooling mode"),
        ("session", {"default_pool_size": 1}, "the pool's size"),
    ],
)
def test_a_pooler_that_cannot_serve_is_named(serve, store, secure, mode, more, words):
    with secure.pooler(mode, **more) as url:
        assert words in refusal(serve, f"{url}?connect_timeout=2")
    assert query(store, "SELECT 1 FROM pg_namespace WHERE nspname = 'senate'") == []
