import codecs
import json
import socket

import pytest
import yaml

from scheduler_svc.model import limits

MIB = 2**20
CUDA = "http://commonwl.org/cwltool#CUDARequirement"


def tool(**fields):
    ports = {"inputs": {"x": "Any?"}, "outputs": {"out": "stdout"}}
    return {"class": "CommandLineTool", "baseCommand": "true", **ports, **fields}


def step(source=None, run=None, **fields):
    return {"run": run or tool(), "in": {"x": source} if source else {}, "out": ["out"], **fields}


def flow(steps, inputs=None, **fields):
    return {"class": "Workflow", "inputs": inputs or {}, "outputs": {}, "steps": steps, **fields}


def listing(*items):
    return {"type": "Any[]", "default": list(items)}


def asking(**fields):
    return {"ResourceRequirement": fields}


def graph(ran):
    assert ran.code == 0, ran.err
    return {each["id"]: each.get("after", []) for each in ran.json["steps"]}


def demands(ran):
    assert ran.code == 0, ran.err
    return {each["id"]: each["demand"] for each in ran.json["steps"]}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, document):
        (tmp_path / name).write_text(
            yaml.safe_dump(json.loads(json.dumps({"cwlVersion": "v1.2"} | document)))
        )

    return write


@pytest.fixture
def imported(run, write):
    def imported(document, flags="--default-duration 1m"):
        write("main.cwl", document)
        return run(f"import cwl main.cwl --compute local/cpu {flags}")

    return imported


@pytest.mark.parametrize("version", ["v1.0", "v1.1", "v1.2"])
@pytest.mark.parametrize("packed", [False, True])
def test_subworkflows_are_written_out_in_every_version(imported, write, version, packed):
    def at(name):
        return f"#{name}" if packed else f"{name}.cwl"

    parts = {
        "tool": tool(),
        "inner": flow({"a": step("x", at("tool")), "b": step("a/out", at("tool"))}, {"x": "Any"})
        | {"outputs": {"out": {"type": "File", "outputSource": "b/out"}}},
        "main": flow({"end": step("mid/out"), "mid": step("start/out", at("inner")), "start": step()}),
    }
    for name, part in parts.items():
        write(f"{name}.cwl", part | {"cwlVersion": version})
    main = {"$graph": [part | {"id": name} for name, part in parts.items()]} if packed else parts["main"]

    ran = imported(main | {"cwlVersion": version})

    assert graph(ran) == {"start": [], "mid.a": ["start"], "mid.b": ["mid.a"], "end": ["mid.b"]}


def test_the_innermost_requirement_wins_and_any_requirement_wins_over_a_hint(imported):
    steps = {
        "inherits": step(),
        "hinted": step(run=tool(hints=asking(coresMin=9))),
        "own": step(run=tool(requirements=asking(coresMax=0.5)), requirements=asking(coresMin=7)),
        "gpu": step(
            hints={CUDA: {"cudaVersionMin": "11", "cudaComputeCapability": "3", "cudaDeviceCountMin": 2}}
        ),
    }
    inherited = {"cpu": 2, "memory": 100 * MIB}

    assert demands(imported(flow(steps, requirements=asking(coresMin=2, ramMin=100)))) == {
        "inherits": inherited,
        "hinted": inherited,
        "own": {"cpu": 0.5},
        "gpu": inherited | {"gpu": 2},
    }


def test_a_tool_books_with_its_time_limit_and_its_folders(imported, run, client, tmp_path):
    client.put_resource("cpu", {"instances": [{"id": "node", "capacity": {"cpu": 4}}]})
    client.put_resource("disk", {"instances": [{"id": "disk", "capacity": {"storage": "1Gi"}}]})
    needs = asking(coresMin=4, tmpdirMin=1, outdirMin=2) | {"ToolTimeLimit": {"timelimit": 90}}

    ran = imported(tool(requirements=needs), "--storage local/disk")
    (tmp_path / "flow.json").write_text(ran.out)

    assert ran.json["steps"][0]["duration_s"] == 90
    assert ran.json["storage"][0]["demand"] == {"storage": 3 * MIB}
    assert run("book --json flow.json").json["state"] == "confirmed"


def test_a_scatter_is_sized_by_a_default_a_job_file_or_the_scatter_before_it(imported, tmp_path):
    steps = {"a": step("xs", scatter="x"), "b": step("a/out", scatter="x")}
    document = flow(steps, {"xs": listing(1)})
    (tmp_path / "job.yml").write_text("xs: [1, 2]")
    both = ["a[0]", "a[1]"]

    assert graph(imported(document)) == {"a[0]": [], "b[0]": ["a[0]"]}
    for flag in ("--job job.yml", "--param xs=[5,6]"):
        ran = imported(document, f"{flag} --default-duration 1m")
        assert graph(ran) == {"a[0]": [], "a[1]": [], "b[0]": both, "b[1]": both}


@pytest.mark.parametrize(
    ("method", "first", "second"),
    [("dotproduct", 3, 3), ("flat_crossproduct", 9, 9), ("nested_crossproduct", 9, 3)],
)
def test_scatter_methods(imported, method, first, second):
    pairs = step(scatter=["x", "y"], scatterMethod=method) | {"in": {"x": "xs", "y": "xs"}}

    ids = graph(imported(flow({"a": pairs, "b": step("a/out", scatter="x")}, {"xs": listing(1, 2, 3)})))

    assert [each[0] for each in ids] == ["a"] * first + ["b"] * second


def test_plain_references_decide_conditions_and_resources(imported):
    steps = {
        "skipped": step("off", when="$(inputs.x)"),
        "sized": step("ns", tool(requirements=asking(coresMin="$(inputs.x)")), scatter="x"),
    }
    inputs = {"off": {"type": "boolean", "default": False}, "ns": listing(2, 5)}

    assert demands(imported(flow(steps, inputs))) == {"sized[0]": {"cpu": 2}, "sized[1]": {"cpu": 5}}


def test_each_unknown_is_named_with_the_flag_that_settles_it(imported):
    document = flow(
        {
            "split": step(run=tool(requirements=asking(ramMin="${return 2 * 4}"))),
            "each": step("split/out", scatter="x"),
            "maybe": step("each/out", when="$(inputs.x.length > 1)"),
        }
    )

    refused = imported(document, "")
    ran = imported(document, "--param split.ramMin=8 --loop-size each=2 --when maybe=no --duration '*=1m'")

    assert (refused.code, refused.out) == (1, "")
    for flag in ("--param split.ramMin=N", "--loop-size each=N", "maybe=yes|no", "--duration split=LENGTH"):
        assert flag in refused.err
    assert demands(ran) == {
        "split": {"cpu": 1, "memory": 8 * MIB},
        "each[0]": {"cpu": 1},
        "each[1]": {"cpu": 1},
    }


def test_an_expression_tool_keeps_the_order_and_books_nothing(imported):
    expression = {
        "class": "ExpressionTool",
        "inputs": {"x": "Any"},
        "outputs": {"out": "Any"},
        "expression": "$(1)",
    }

    ran = imported(flow({"a": step(), "js": step("a/out", expression), "b": step("js/out")}))

    assert graph(ran) == {"a": [], "b": ["a"]}
    assert "js is an expression" in ran.err


def test_the_rounds_of_a_loop_follow_one_another(imported):
    loop = {
        "class": "cwltool:Loop",
        "loopWhen": "$(inputs.x < 3)",
        "loop": {"x": "out"},
        "outputMethod": "last",
    }
    document = flow({"a": step("n", requirements=[loop]), "b": step("a/out")}, {"n": "int"})
    document["$namespaces"] = {"cwltool": "http://commonwl.org/cwltool#"}

    ran = imported(document, "--loop-size a=2 --default-duration 1m")

    assert graph(ran) == {"a[0]": [], "a[1]": ["a[0]"], "b": ["a[1]"]}
    assert "--loop-size a=N" in imported(document).err


def test_misspelt_hints_are_named(imported):
    ran = imported(tool(hints=asking(coreMin=4) | {"toolTimeLimit": {"timelimit": 5}, "Other": {"a": 1}}))

    named = {line.split()[3] for line in ran.err.splitlines() if "spelling" in line}
    assert named == {"ResourceRequirement.coreMin", "toolTimeLimit"}


def test_storage_past_the_limit_is_refused(imported, monkeypatch):
    monkeypatch.setattr(limits, "BOOKINGS", limits.STEPS + 5)
    document = flow({"a": step("xs", scatter="x")}, {"xs": "Any[]"}, requirements=asking(tmpdirMin=1))
    refused = imported(document, "--loop-size a=6 --storage local/disk --default-duration 1m")
    assert "a[5].files passes the limit of 5 " in refused.err


def test_nothing_is_fetched(imported):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other"
        for document in (
            flow({"a": step(run=url)}),
            flow({"a": step(run={"$import": url})}),
            tool(requirements=[{"$import": url}]),
            tool(hints=[{"$import": url}]),
            tool(doc={"$include": url}),
        ):
            refused = imported(document)
            assert (refused.code, f"{url}, and nothing is fetched" in refused.err) == (1, True), document
        data = {"x": {"type": "File", "format": url, "default": {"class": "File", "location": url}}}
        assert graph(imported(tool(inputs=data) | {"$schemas": [url]})) == {"main": []}

        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


WIDE = step(scatter=["x", "y"], scatterMethod="flat_crossproduct") | {"in": {"x": "xs", "y": "xs"}}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (flow({"a": step("b/out"), "b": step("a/out")}), "cycle: a -> b -> a"),
        (flow({"again": step(run="main.cwl")}), "again runs a workflow that it is part of"),
        (flow({"a": step(run={"$import": "main.cwl"})}), "imports itself"),
        (flow({"a": step("nobody/out")}), "Step a reads nobody/out"),
        (flow({"a": step(run="gone.cwl")}), "gone.cwl"),
        (
            flow({"wide": WIDE}, {"xs": listing(*range(150))}),
            "scatter of wide takes the workflow past the limit",
        ),
        (tool(requirements=asking(coresMin=-1)), "coresMin of main must be a number"),
        (tool(cwlVersion="draft-3"), "Only v1.0, v1.1, v1.2"),
        ({"kind": "Workflow"}, "main.cwl is not valid CWL"),
    ],
)
def test_a_broken_file_is_explained(imported, document, cause):
    refused = imported(document)

    assert (refused.code, refused.out) == (1, "")
    assert cause in refused.err


def test_a_file_saved_on_windows_reads_the_same(imported, run, tmp_path):
    clean = imported(flow({"a": step(), "b": step("a/out")}))
    path = tmp_path / "main.cwl"
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))

    assert run("import cwl main.cwl --compute local/cpu --default-duration 1m").json == clean.json


def test_json_may_escape_an_emoji(run, tmp_path):
    label = "Genes \N{DNA DOUBLE HELIX} \\ud83e"
    (tmp_path / "tool.json").write_text(json.dumps(tool(cwlVersion="v1.2", label=label)))

    assert (
        run("import cwl --compute local/cpu --default-duration 1m", tmp_path / "tool.json").json["name"]
        == label
    )


def test_without_the_extra_it_says_how_to_install_it(imported, monkeypatch):
    monkeypatch.setattr("scheduler_svc.cli.cwl.find_spec", lambda name: None)
    assert "pip install cwl-utils" in imported(tool()).err
