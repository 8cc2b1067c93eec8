"""`POST /v1/import`. What each importer makes of a file is tested with its command."""

import asyncio
import base64
import json
import re
import socket
import sys
from pathlib import Path

import msgspec
import pytest
import yaml

from scheduler_svc import importers
from scheduler_svc.client import Invalid
from scheduler_svc.importers.upload import _reworded, read_upload
from scheduler_svc.model import limits
from scheduler_svc.model.upload import Upload

NATIVE = """\
id: stored-as
name: Génome
steps:
  - {id: a, resource: local/gpu, demand: {cpu: 2}, duration_s: 60}
  - {id: b, resource: local/gpu, demand: {cpu: 1}, after: [a]}
storage:
  - {id: data, resource: local/disk, demand: {storage: 5GB}}
"""
WFFORMAT = json.dumps(
    {
        "name": "Génome",
        "workflow": {
            "specification": {"tasks": [{"id": "a", "children": ["b"]}, {"id": "b"}]},
            "execution": {"tasks": [{"id": name, "runtimeInSeconds": 60} for name in "ab"]},
        },
    },
    indent=1,
    ensure_ascii=False,
)
ARGO = """\
kind: Workflow
metadata: {name: Génome}
spec:
  entrypoint: main
  templates:
    - name: main
      dag:
        tasks:
          - {name: a, template: work}
          - {name: b, template: work, depends: a}
    - {name: work, container: {}}
"""
CWL = """\
cwlVersion: v1.2
$graph:
  - {id: work, class: CommandLineTool, inputs: {x: Any?}, outputs: {out: stdout}}
  - id: main
    class: Workflow
    label: Génome
    inputs: {}
    outputs: {}
    steps:
      a: {run: "#work", in: {}, out: [out]}
      b: {run: "#work", in: {x: a/out}, out: [out]}
"""
FILES = {"native": NATIVE, "wfformat": WFFORMAT, "argo": ARGO, "cwl": CWL}
TOOL = {"cwlVersion": "v1.2", "class": "CommandLineTool", "inputs": {}, "outputs": {}}
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def read(text, encoding="utf-8", **answers):
    return read_upload(Upload(content=text.encode(encoding), **{"default_duration_s": 60} | answers))


def refusal(text, **answers):
    with pytest.raises(Invalid) as refused:
        read(text, **answers)
    return msgspec.to_builtins(refused.value.document())


async def send(site, text, expect=200, **answers):
    body = {"content": base64.b64encode(text.encode()).decode(), **answers}
    return await site.call("POST", "/v1/import", body, expect=expect)


@pytest.mark.parametrize("form", FILES)
def test_each_format_is_recognised_however_it_was_saved(form):
    imported = read(FILES[form], compute="lyon/*")

    assert (imported.format, imported.workflow.name) == (form, "Génome")
    steps = [(each.id, each.resource, each.duration_s, each.after) for each in imported.workflow.steps]
    assert steps == [("a", "lyon/*", 60, []), ("b", "lyon/*", 60, ["a"])]
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        assert read("\ufeff" + FILES[form].replace("\n", "\r\n"), encoding, compute="lyon/*") == imported


@pytest.mark.parametrize("form", ["wfformat", "argo", "cwl"])
def test_the_client_gets_what_the_command_prints(run, client, tmp_path, form):
    (file := tmp_path / "pipeline").write_text(FILES[form], "utf-8")
    printed = run(f"import {form} --compute '*/*' {'--default-duration 1m' * (form != 'wfformat')}", file)

    imported = client.import_workflow(file, default_duration_s=60)

    assert json.loads(msgspec.json.encode(imported.workflow)) == printed.json
    assert imported.warnings == [line.removeprefix("Warning: ") for line in printed.err.splitlines()]


def test_our_own_format_keeps_its_resources_unless_others_are_chosen():
    kept, moved = read(NATIVE, default_duration_s=None).workflow, read(NATIVE, storage="*/*").workflow

    assert [(each.resource, each.duration_s) for each in kept.steps] == [
        ("local/gpu", 60),
        ("local/gpu", None),
    ]
    assert (kept.storage[0].resource, moved.storage[0].resource) == ("local/disk", "*/*")


def test_what_a_file_leaves_open_is_asked_by_field(client, tmp_path):
    open_ended = ARGO.replace("work}", "work, withParam: '{{tasks.x.outputs.result}}'}").replace(
        "depends: a}", "depends: a, when: '{{tasks.a.outputs.result}} == 1'}"
    )
    (file := tmp_path / "open.yaml").write_text(open_ended, "utf-8")

    with pytest.raises(Invalid) as refused:
        client.import_workflow(file)

    assert (refused.value.code, refused.value.facts["format"]) == ("incomplete", "argo")
    asked = [(each["field"], each["key"]) for each in refused.value.facts["questions"]]
    assert asked == [("loop_sizes", "a"), ("conditions", "b"), ("durations", "work")]
    answered = read(open_ended, loop_sizes={"a": 2}, conditions={"b": False}, durations={"work": 5, "x": 1})
    assert [(each.id, each.duration_s) for each in answered.workflow.steps] == [("a[0]", 5), ("a[1]", 5)]
    assert "The answer for x was not used: nothing of that name needs it" in answered.warnings


@pytest.mark.parametrize(
    ("text", "field", "choices"),
    [
        (f"{ARGO}---\n{ARGO.replace('Génome', 'other')}", "name", ["Génome", "other"]),
        (ARGO.replace("  entrypoint: main\n", ""), "entrypoint", ["main", "work"]),
        (CWL.replace("id: main", "id: first"), "name", ["work", "first"]),
    ],
    ids=["manifest", "entrypoint", "process"],
)
def test_a_file_with_several_parts_offers_them(text, field, choices):
    [question] = refusal(text)["questions"]

    assert (question["field"], question["choices"]) == (field, choices)
    assert all(read(text, **{field: choice}).workflow.steps for choice in choices)


def test_no_importer_advises_an_upload_to_give_a_flag():
    folder = Path(importers.__file__).parent
    lines = [
        line
        for file in [*folder.glob("cwl*.py"), *folder.glob("argo/*.py"), folder / "wfformat.py"]
        for line in file.read_text("utf-8").splitlines()
    ]
    flagged = [line for line in lines if re.search(r"(?<!\")--[a-z]", line)]

    assert len(flagged) > 5
    assert [line for line in map(_reworded, flagged) if re.search(r"(?<!`cwltool )--[a-z]", line)] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "It is empty"),
        ("resources: {}", "It is not a workflow"),
        ('{"steps":\n[1,,', "It is not valid JSON"),
        (f"// packed\n{json.dumps(TOOL, indent=1)}", "line 1 has a comment"),
        (f"{NATIVE}---\n{NATIVE}", "It has 2 documents"),
        (NATIVE.replace("duration_s: 60", "after: [b]"), "closes a cycle: 'a' -> 'b' -> 'a'"),
        (ARGO.replace("work}", "work, depends: b}"), "has a cycle"),
        (CWL.replace("in: {},", "in: {x: b/out},"), "form a cycle"),
        (ALIASES, "aliases written out"),
        (CWL + ALIASES, "aliases written out"),
        ("steps: " + "[" * 1000, "nested too deeply"),
        (CWL + "doc: " + "[" * 1000, "nested too deeply"),
    ],
    ids=lambda each: each[:20],
)
def test_a_bad_file_is_refused_with_the_cause(text, cause):
    assert cause in refusal(text)["detail"]


def test_cwl_that_is_not_valid_says_where_and_names_no_folder_of_the_service():
    notes = "\n".join(refusal(CWL.replace("label:", "lable:"), filename="my.cwl")["notes"])

    assert "lable" in notes
    assert "../" not in notes


@pytest.mark.parametrize(
    "entry", [{"ResourceRequirement": {"coresMn": 2}}, {"ToolTimeLimit": {"timelimit": 1.5}}]
)
def test_a_bad_requirement_is_told_in_words(entry):
    *_, where, what = refusal(json.dumps(TOOL | {"requirements": entry}))["notes"]

    assert "`requirements`" in where
    assert "unknown class or field, or a value of the wrong type" in what


def test_cwl_reads_no_file_and_fetches_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (other := tmp_path / "other.cwl").write_text(json.dumps(TOOL))
    flow = TOOL | {"class": "Workflow"}
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in (
            other.name,
            str(other),
            other.as_uri(),
            f"http://127.0.0.1:{server.getsockname()[1]}/a",
        ):
            for document in (
                flow | {"steps": {"a": {"run": target, "in": {}, "out": []}}},
                flow | {"steps": {"a": {"run": {"$import": target}, "in": {}, "out": []}}},
                TOOL | {"hints": [{"$import": target}]},
                TOOL | {"label": {"$include": target}},
                {"cwlVersion": "v1.2", "$graph": [{"$import": target}]},
                flow | {"$base": target, "steps": {"a": {"run": other.name, "in": {}, "out": []}}},
            ):
                for text in (json.dumps(document), yaml.safe_dump(document)):
                    assert "`cwltool --pack`" in refusal(text, filename=str(tmp_path / "main.cwl"))["detail"]
            # Packed files keep the addresses of their ontologies, which a plan does not need.
            assert read(json.dumps(TOOL | {"$schemas": [target]})) == read(json.dumps(TOOL))

        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_javascript_is_asked_about_and_not_run():
    asking = {"InlineJavascriptRequirement": {}, "ResourceRequirement": {"coresMin": "${ return 1 + 1; }"}}
    text = json.dumps(TOOL | {"requirements": asking})

    [question] = refusal(text)["questions"]

    assert read(text, parameters={question["key"]: "3"}).workflow.steps[0].demand == {"cpu": 3}


def test_an_argo_expression_is_asked_about_and_not_run():
    [question] = refusal(ARGO.replace("depends: a", "depends: a, when: '1 + 1 == 2'"))["questions"]
    assert (question["field"], question["key"]) == ("conditions", "b")


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("scheduler_svc.importers.upload.find_spec", lambda name: None)
    problem = refusal(CWL)
    assert problem["code"] == "not_installed"
    assert "pip install cwl-utils" in problem["detail"]


async def test_a_slow_file_is_given_up_while_other_calls_are_answered(lyon, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_WITHIN_S", 1)
    slow = asyncio.ensure_future(send(lyon, "steps:\n" + "- [a]\n" * 300_000, expect=413))
    answered = 0
    while not slow.done():
        await lyon.call("GET", "/v1/me")
        answered += lyon.peer.import_pool.checks
        await asyncio.sleep(0)

    assert "It takes over 1 seconds to read" in slow.result()["detail"]
    assert answered > 3
    assert lyon.peer.import_pool.checks == 0


def long_names(length, rounds):
    return ARGO.replace("name: b,", f"name: {'b' * length}, withSequence: {{count: {rounds}}},")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a process's memory")
async def test_a_small_file_cannot_fill_the_memory(lyon):
    refused = await send(lyon, long_names(100_000, 19_000), expect=413, default_duration_s=1)
    assert "of memory to read" in refused["detail"]


async def test_a_workflow_that_no_check_would_take_is_refused(lyon):
    refused = await send(lyon, long_names(1000, 8500), expect=413, default_duration_s=1)
    assert "that a check takes" in refused["detail"]
