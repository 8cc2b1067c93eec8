"""A real `serve`, as its operator meets it."""

import json
import socket
from datetime import datetime, timedelta

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pymongo import MongoClient

from scheduler_svc import app
from scheduler_svc.model.errors import Misconfigured
from scheduler_svc.settings import Settings
from tests.operating.commands import run
from tests.processes import Processes
from tests.servers import nats_cluster
from tests.sites import step
from tests.waiting import until

POOL = {"instances": [{"id": "a", "capacity": {"gpu": 8}}]}
ONE_GPU = {"duration_s": 60, "workflow": {"steps": [step("lyon/pool", {"gpu": 1})]}}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def lines(process):
    return [json.loads(line) for line in process.log.splitlines()]


@pytest.fixture(scope="module")
def lyon(tmp_path_factory, mongo):
    """A peer that needs a password for its store and one for NATS, logs everything, and has an admin."""
    folder, database = tmp_path_factory.mktemp("lyon"), mongo.fresh_url()
    with MongoClient(database) as client:
        client.get_default_database().command("createUser", "lyon", pwd="store-secret", roles=["readWrite"])
    store = database.replace("//", "//lyon:store-secret@")
    admin = run(
        "token", "create", "--project", "ops", "--role", "admin", "--peer-id", "lyon", "--store", store
    )
    login = 'authorization { user: "lyon", password: "nats-secret" }'
    with nats_cluster(config=login) as bus, Processes(folder) as processes:
        url = bus.url.replace("//", "//lyon:nats-secret@")
        lyon = processes.serve("lyon", store=store, nats=url, env={"SCHEDULER_LOG_LEVEL": "debug"})
        lyon.store, lyon.admin, lyon.nats = store, admin, bus.nodes[0]
        lyon.http.headers.update(bearer(admin))
        lyon.call("PUT", "/v1/resources/pool", POOL, expect=201)
        yield lyon


def test_a_token_is_in_force_as_soon_as_its_command_returns(lyon):
    token = run("token", "create", "--project", "climate", "--expires", "90d", "--store", lyon.store)
    me = lyon.call("GET", "/v1/me", headers=bearer(token))
    assert (me["project"], me["role"]) == ("climate", "user")

    listed = run("token", "list", "--json", "--store", lyon.store)
    (row,) = [each for each in json.loads(listed)["items"] if each["project"] == "climate"]
    created, expires = (datetime.fromisoformat(row[name]) for name in ("created_at", "expires_at"))
    assert (row["state"], expires - created) == ("valid", timedelta(days=90))
    assert token not in listed

    run("token", "revoke", row["id"], "--store", lyon.store)
    lyon.call("GET", "/v1/me", headers=bearer(token), expect=401)
    assert "revoked" in run("token", "list", "--store", lyon.store)


def test_mistakes_with_tokens_are_named(lyon, new_store):
    assert "no such token" in run("token", "revoke", "abc", "--store", lyon.store, expect=1)
    assert "--expires" in run("token", "create", "--project", "a", "--expires", "soon", expect=2)
    assert "store is empty" in run("token", "list", "--store", new_store(), expect=1)
    assert "belongs to the peer lyon" in run(
        "token", "list", "--peer-id", "x", "--store", lyon.store, expect=1
    )


def test_the_log_and_the_metrics_show_a_hold(lyon):
    held = lyon.call("POST", "/v1/check", ONE_GPU, headers={"X-Request-Id": "trace-1"})

    (line,) = until(lambda: [each for each in lines(lyon) if each.get("request_id") == "trace-1"])
    assert (line["scheduling_id"], line["project"], line["status"]) == (held["scheduling_id"], "ops", 200)
    families = text_string_to_metric_families(lyon.http.get("/metrics").text)
    value = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert value["scheduler_holds",] == value["scheduler_store_up",] == value["scheduler_bus_up",] == 1
    assert value["scheduler_bookings_in_doubt",] == value["scheduler_cache_resyncs_total",] == 0
    assert value["scheduler_cache_age_seconds", "lyon"] == 0
    assert value["scheduler_request_seconds_count", "POST /v1/check", "200"] == 1
    lyon.call("GET", "/metrics", headers=bearer("none"), expect=401)


def test_no_secret_reaches_the_log(lyon):
    link = lyon.call("POST", "/v1/calendar/links")["path"]
    assert httpx.get(lyon.url + link, trust_env=False).is_success
    lyon.call("GET", "/v1/me", headers=bearer("sched_wrong-secret"), expect=401)
    lyon.call("GET", f"/v1/me?token={lyon.admin}", expect=400)
    lyon.call("GET", f"/nowhere?token={lyon.admin}", expect=404)
    lyon.nats.kill()
    until(lambda: not lyon.ready() and "NATS error" in lyon.log)
    lyon.nats.start()
    until(lyon.ready)

    assert {"serving", "request", "NATS error"} <= {line["event"] for line in lines(lyon)}
    for secret in ("-secret", lyon.admin, link.partition("=")[2]):
        assert secret not in lyon.log
    wrong = lyon.store.replace("store-secret", "wrong-secret")
    refusal = run("token", "list", "--store", wrong, expect=1)
    assert "Authentication failed" in refusal
    assert "-secret" not in refusal


def test_the_first_token_closes_an_open_peer_and_sigterm_drains_it(tmp_path, new_store):
    store, body = new_store(), json.dumps(POOL).encode()
    with Processes(tmp_path) as processes:
        lyon = processes.serve("lyon", store=store)
        token = run("token", "create", "--project", "ops", "--role", "admin", "--store", store)
        lyon.call("GET", "/v1/me", expect=401)

        with socket.create_connection(("127.0.0.1", lyon.port), 30) as link, link.makefile("rb") as replies:
            head = f"PUT /v1/resources/pool HTTP/1.1\nHost: localhost\nAuthorization: Bearer {token}\n"
            head += f"Content-Length: {len(body)}\nExpect: 100-continue\n\n"
            link.sendall(head.replace("\n", "\r\n").encode())
            assert b" 100 " in replies.readline()
            lyon.process.terminate()
            until(lambda: not lyon.ready())
            link.sendall(body)
            assert b" 201 " in replies.read()
        assert lyon.process.wait(30) == 0


async def test_without_authentication_a_peer_never_listens_beyond_loopback(new_store, monkeypatch):
    listened = []
    monkeypatch.setattr(socket.socket, "listen", lambda self, *_: listened.append(self.getsockname()))
    with pytest.raises(Misconfigured, match="needs authentication"):
        async with app.running(Settings(host="0.0.0.0", port=0, store=new_store())):
            pass
    assert listened == []
