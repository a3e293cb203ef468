"""What an operator can get wrong, and is told."""

import sys
import traceback

import pytest

from senate.errors import ConfigError
from tests.cluster.proxies import guarded
from tests.support.certificates import Authority
from tests.support.flows import agent
from tests.support.postgres import PASSWORD, query
from tests.support.programs import run
from tests.support.server import free_port, server_in_thread, settings


def test_the_default_server_imports_neither_library(tmp_path):
    program = f"""
import sys
from senate import app, config
settings = config.Config(store={{"location": {str(tmp_path / "senate.db")!r}}})
with app.embedded(settings):
    print([name for name in sys.modules if name.startswith(("asyncpg", "temporalio"))])
"""
    assert run(sys.executable, "-c", program) == "[]\n"


@pytest.mark.parametrize("library", ["asyncpg", "temporalio"])
def test_a_missing_extra_is_named(replica, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ConfigError, match="`cluster` extra"):
        replica()


def test_a_cluster_refuses_sqlite(replica, tmp_path):
    with pytest.raises(ConfigError, match="pass --store postgresql://"):
        replica(store={"location": str(tmp_path / "senate.db")})


def test_a_lone_server_and_a_cluster_keep_each_other_out(model, store, cluster):
    lone, clustered = settings(model, store), settings(model, store, cluster=cluster)
    for first, second in ((lone, clustered), (clustered, lone)):
        refusal = pytest.raises(ConfigError, match="another server is using")
        with server_in_thread(first), refusal, server_in_thread(second):
            pass


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://senate:hunter2@{address}/postgres", "password authentication failed"),
        ("postgresql://senate@{address}/postgres?password=hunter2", "authentication failed"),
        ("postgresql://senate:hunter2@127.0.0.1:{closed}/postgres", "cannot open the store"),
        ("postgresql://senate:hunter2@{address}/postgres?sslmode=sure", "sslmode must be one of"),
        ("postgresql://senate:hunter2@{address}/postgres?hunter2", "malformed"),
        ("postgresql://127.0.0.1:{closed}/hunter2@{address}/postgres", "malformed"),
        ("postgresql://senate:x@hunter2@{address}/postgres", "malformed"),
        ("postgresql://senate:[hunter2]@{address}/postgres", "malformed"),
        ("postgresql://127.0.0.1:hunter2", "malformed"),
        ("host=127.0.0.1 port={closed} password=hunter2", "given as keywords"),
        ("postgresql+asyncpg://senate:hunter2@{address}/postgres", "begin it with postgresql://"),
    ],
)
def test_no_error_shows_the_urls_password(serve, store, caplog, url, words):
    url = url.format(address=store.split("@")[1].split("/")[0], closed=free_port())
    with pytest.raises(ConfigError, match=words) as caught:
        serve(store={"location": url})
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_database_that_is_not_ours_to_change_is_left_alone(serve, model, store, postgres):
    with server_in_thread(settings(model, store)):
        query(store, "UPDATE schema_version SET version = 999")
    with pytest.raises(ConfigError, match="upgrade Senate"):
        serve()
    query(store, "DROP TABLE schema_version")
    with pytest.raises(ConfigError, match="another program's") as caught:
        serve()
    assert PASSWORD not in str(caught.value)
    latin = postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(ConfigError, match="ENCODING 'UTF8'"):
        serve(store={"location": latin})


def test_a_user_needs_only_to_own_the_schema(serve, store):
    query(store, f"CREATE USER modest PASSWORD '{PASSWORD}'")
    query(store, "CREATE SCHEMA senate AUTHORIZATION modest")
    assert serve(store={"location": store.replace("senate:", "modest:")}).text(agent("a")) == "ok"


def test_a_wrong_table_is_named(serve, cluster):
    for change, words in [
        ({"namespace": "missing"}, "Namespace missing is not found"),
        ({"temporal": f"127.0.0.1:{free_port()}"}, "check that it runs there"),
        ({"api_key_env": "UNSET"}, "set UNSET to"),
        ({"tls_cert": __file__}, "set both tls_cert and tls_key"),
        ({"tls": False, "tls_ca": __file__}, "would be ignored"),
        ({"task_que": "q"}, "did you mean 'task_queue'"),
    ]:
        with pytest.raises(ConfigError, match=words):
            serve(cluster=cluster | change)


def test_temporal_is_reached_with_a_client_certificate_and_an_api_key(
    model, store, cluster, tmp_path
):
    authority = Authority(tmp_path)
    certificate, key = map(str, authority.issue("replica"))
    with guarded(cluster["temporal"], authority, "right") as address:
        known = {"temporal": address, "tls_ca": str(authority.certificate), "api_key_env": "KEY"}
        anonymous = settings(model, store, cluster=cluster | known)
        whole = settings(
            model, store, cluster=cluster | known | {"tls_cert": certificate, "tls_key": key}
        )
        for document, api_key in ((anonymous, "right"), (whole, "wrong")):
            refusal = pytest.raises(ConfigError, match="cannot use Temporal")
            with refusal, server_in_thread(document, {"KEY": api_key}):
                pass
        with server_in_thread(whole, {"KEY": "right"}) as senate:
            assert senate.text(agent("a"), request_id="r") == "ok"
