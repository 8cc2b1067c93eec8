import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator
from litestar import get, post
from litestar.di import NamedDependency
from litestar.params import FromPath, JSONBody
from msgspec import Struct
from openapi_spec_validator import OpenAPIV31SpecValidator

from scheduler_svc.api.hooks import admin_only
from scheduler_svc.api.openapi import openapi
from scheduler_svc.api.schemas import READ, asyncapi, files
from scheduler_svc.federation import publisher
from scheduler_svc.model.codec import decode
from scheduler_svc.model.errors import Invalid
from scheduler_svc.model.page import Page
from scheduler_svc.model.scheduling import Period
from tests.sites import iso, step, window

CHECKOUT = Path(__file__).resolve().parents[2]
FILES = files()
OPENAPI, ASYNCAPI = openapi(), asyncapi()

# A page names an example's schema after the language, as in ```json workflow.
EXAMPLES = [
    pytest.param(name, text, id=f"{page.name}-{name}")
    for page in sorted([CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")])
    for name, text in re.findall(r"^```json ([\w-]+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
]


def faults(value, schema):
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    return [error.message for error in validator.iter_errors(value)]


def schema_of(name):
    return json.loads(FILES[f"{name}.schema.json"])


def follow(document, value):
    if "$ref" not in value:
        return value
    for key in value["$ref"].split("/")[1:]:
        document = document[key]
    return document


def matches(template, text, separator):
    return re.fullmatch(re.sub(r"\\\{\w+\\\}", f"[^{separator}]+", re.escape(template)), text)


def test_a_route_says_what_its_query_parameters_mean():
    assert "`cursor` is the id of the last event seen" in OPENAPI["paths"]["/v1/events"]["get"]["description"]


def test_the_committed_schemas_are_those_that_the_command_writes(tmp_path):
    subprocess.run([sys.executable, "-m", "scheduler_svc.api.schemas", tmp_path], check=True)
    written, committed = (
        {file.name: file.read_text() for file in folder.glob("*.json")}
        for folder in (tmp_path, CHECKOUT / "schemas")
    )
    drifted = [name for name in written | committed if written.get(name) != committed.get(name)]
    assert not drifted, "run `make schemas`"


def test_the_openapi_document_is_valid():
    OpenAPIV31SpecValidator(OPENAPI).validate()


@pytest.mark.parametrize("name", FILES)
def test_each_file_stands_alone_with_plain_names_and_patterns(name):
    document = json.loads(FILES[name])
    for reference in re.findall(r'"\$ref": "(.*)"', FILES[name]):
        assert follow(document, {"$ref": reference})
    named = document.get("$defs") or document.get("components", {}).get("schemas", {})
    assert all(re.fullmatch(r"[A-Z][A-Za-z0-9]*", each) for each in named)
    assert "(?!" not in FILES[name]
    if name.endswith(".schema.json"):
        Draft202012Validator.check_schema(document)


async def test_a_peer_serves_the_openapi_document(lyon):
    assert await lyon.call("GET", "/openapi.json") == OPENAPI


def test_a_new_route_is_described_from_its_declaration():
    class Note(Struct):
        text: str

    @get("/v1/notes/{id:str}/all", opt={"other_media_type": "text/csv"})
    async def list_notes(id: FromPath[str], params: NamedDependency[Period]) -> Page[Note]:  # noqa: A002
        """Notes."""

    @post("/v1/notes", status_code=204, guards=[admin_only], opt={"errors": [502]})
    async def add_note(data: JSONBody[Note]) -> None:
        """Add one."""

    document = openapi([list_notes, add_note])
    OpenAPIV31SpecValidator(document).validate()
    listing, adding = document["paths"]["/v1/notes/{id}/all"]["get"], document["paths"]["/v1/notes"]["post"]
    assert list(document["components"]["schemas"]) == ["Note", "NotePage", "Problem"]
    assert [each["name"] for each in listing["parameters"]] == [
        "id",
        "limit",
        "cursor",
        "from",
        "to",
        "X-Project",
    ]
    assert listing["parameters"][-2]["schema"] == {"type": "string", "format": "date-time"}
    assert list(listing["responses"]) == ["200", "400", "401", "403", "404", "429", "503"]
    assert set(listing["responses"]["200"]["content"]) == {"text/csv", "application/json"}
    assert [each["name"] for each in adding["parameters"]] == ["Idempotency-Key", "X-Project"]
    assert list(adding["responses"]) == ["204", "400", "401", "403", "409", "413", "429", "502", "503"]
    assert adding["requestBody"]["required"]


def test_only_public_routes_need_no_token():
    assert OPENAPI["security"] == [{"bearer": []}]
    assert OPENAPI["paths"]["/healthz"]["get"]["security"] == []
    assert "security" not in OPENAPI["paths"]["/v1/check"]["post"]


def test_a_list_that_replies_omit_has_no_default_and_amounts_have_a_name():
    schemas = OPENAPI["components"]["schemas"]
    assert "default" not in schemas["CheckResult"]["properties"]["conflicts"]
    amount = schemas["Instance"]["properties"]["capacity"]["additionalProperties"]
    assert amount == {"$ref": "#/components/schemas/Quantity"}


def test_times_in_replies_have_their_format():
    assert faults({"available": True, "status": "available", "start": "soon"}, schema_of("check-result"))


CHECK = "check-request"
VERDICT, CUT = {"scheduling_id": "s", "turn": 1}, {"at": 0, "state": "cancelled"}


@pytest.mark.parametrize(
    ("name", "body", "valid"),
    [
        (CHECK, {"hold": None, "selected_instances": None, "workflow": {"steps": None}}, True),
        (CHECK, {"workflow": {"steps": [step("lyon/gpu", {"memory": "32Gi"}, after=None)]}}, True),
        (CHECK, {"workflow": {"steps": [{"id": "a", "resource": None}]}}, False),
        (CHECK, {"workflow": {"steps": [step("gpu")]}}, False),
        (CHECK, {"start": "2027-01-04T09:00:00"}, False),
        (CHECK, {"priority": 101}, False),
        (CHECK, {"colour": "red"}, False),
        ("verdict", VERDICT | {"cuts": {"2": CUT}, "from_a_newer_version": 1}, True),
        ("verdict", VERDICT | {"cuts": {"second": CUT}}, False),
        ("planner-update", {"peer_id": "lyon", "epoch": "a", "seq": 1, "bookings": None}, True),
        ("planner-update", {"peer_id": "lyon.*", "epoch": "a", "seq": 1}, False),
    ],
)
def test_the_schema_and_the_codec_agree(name, body, valid):
    assert (not faults(body, schema_of(name))) == valid
    if valid:
        decode(json.dumps(body).encode(), READ[name])
    else:
        with pytest.raises(Invalid):
            decode(json.dumps(body).encode(), READ[name])


@pytest.mark.parametrize(("name", "text"), EXAMPLES)
def test_a_documented_example_fits_its_schema(name, text):
    assert faults(json.loads(text), schema_of(name)) == []
    if name in READ:
        decode(text.encode(), READ[name])


def test_the_example_files_fit_the_schemas():
    site = yaml.safe_load((CHECKOUT / "examples/site.yaml").read_text())
    workflow = yaml.safe_load((CHECKOUT / "examples/workflow.yaml").read_text())
    for resource in site["resources"].values():
        assert faults(resource, schema_of("resource")) == []
    for each in [workflow, *site["workflows"].values()]:
        assert faults(each, schema_of("workflow")) == []


async def require_described(response):
    await response.aread()
    request = response.request
    path = next(path for path in OPENAPI["paths"] if matches(path, request.url.path, "/"))
    described = OPENAPI["paths"][path][request.method.lower()]["responses"][str(response.status_code)]
    content = follow(OPENAPI, described).get("content")
    assert bool(content) == bool(response.content)
    if content:
        schema = content[response.headers["content-type"]]["schema"]
        assert faults(response.json(), {**schema, "components": OPENAPI["components"]}) == []


async def test_real_replies_fit_the_openapi_document(lyon, paris):
    lyon.http.event_hooks["response"].append(require_described)
    await lyon.offer(gpu=8, access={"ssh": "a.example"})
    await lyon.offer(gpu=4, access={"ssh": "a.example"})
    await paris.offer(cpu=0.5)
    workflow = {"steps": [step("lyon/pool", {"gpu": 4}), step("paris/pool", {"cpu": "250m"})]}
    await lyon.call("PUT", "/v1/workflows/both", workflow, expect=201)
    held = await lyon.call("POST", "/v1/workflows/both/check", window("10:00-11:00"))
    scheduling = f"/v1/schedulings/{held['scheduling_id']}"
    await lyon.call("POST", f"{scheduling}/confirm", {"revision": 9}, expect=409)
    await lyon.call("POST", f"{scheduling}/confirm")
    assert (await lyon.check(gpu=1, during="10:30-12:00")).conflicts
    assert (await lyon.check(gpu=1, during="10:30-12:00", preemption=True)).victims
    assert (await lyon.check(on="nice/pool", gpu=1)).warnings
    for path in (
        *("/healthz", "/readyz", "/v1/peers", "/v1/planners/paris", "/v1/bookings"),
        *("/v1/resources", "/v1/resources?limit=1", "/v1/resources/pool?access=true"),
        *("/v1/workflows", "/v1/workflows/both", "/v1/workflows/both/peers", "/v1/schedulings", scheduling),
    ):
        await lyon.call("GET", path)
    await lyon.call("POST", "/v1/check", {"start": iso("10:00")}, expect=400)
    await lyon.call("GET", "/v1/peers", headers={"Origin": "https://elsewhere.example"}, expect=403)
    await lyon.call("GET", "/v1/workflows/none", expect=404)
    await lyon.call("DELETE", "/v1/resources/pool", expect=409)
    await lyon.call("DELETE", scheduling, expect=204)


def described_in(channel, data):
    payloads = [message["payload"] for message in ASYNCAPI["channels"][channel]["messages"].values()]
    return not faults(json.loads(data), {"anyOf": payloads, "components": ASYNCAPI["components"]})


def channel_of(subject):
    channels = ASYNCAPI["channels"].items()
    return next(name for name, each in channels if matches(each["address"] or "", subject, "."))


async def test_real_messages_fit_the_asyncapi_document(federation, lyon, monkeypatch):
    traffic, request = [], type(lyon.bus).request

    async def overhear(bus, subject, data, *options):
        reply = await request(bus, subject, data, *options)
        traffic.extend([(channel_of(subject), data), (f"{channel_of(subject)}_reply", reply)])
        return reply

    async def call(verb, body):
        subject = f"scheduler.v1.api.paris.lab.{verb}"
        return json.loads(await lyon.bus.request(subject, json.dumps(body).encode(), 10))

    monkeypatch.setattr(type(lyon.bus), "request", overhear)
    monkeypatch.setattr(publisher, "PAGE_ITEMS", 1)
    await lyon.bus.listen("scheduler.v1.planner.*", lambda _, data: traffic.append(("planner", data)))
    await lyon.offer(gpu=1)
    await lyon.offer("spare", gpu=1)
    paris = await federation.site("paris")
    await paris.offer(gpu=1)
    await federation.work()

    both = paris.request(on=["lyon/pool", "paris/pool"], gpu=1, during="10:00-11:00")
    held = await call("check", both | {"from_a_newer_version": True})
    named = {"scheduling_id": held["scheduling_id"]}
    assert (await call("confirm", named))["state"] == "confirmed"
    await lyon.book(gpu=1, during="10:00-11:00", preemption=True)
    await federation.work()
    assert (await call("confirm", named))["status"] == 409
    assert await call("cancel", named) == {}

    assert [(channel, data) for channel, data in traffic if not described_in(channel, data)] == []
    exercised = {"planner", "snapshot", "snapshot_page", "hold", "prepare", "settle", "report", "api_check"}
    assert {channel for channel, _ in traffic} >= exercised
