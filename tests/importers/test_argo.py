import json

import pytest
import yaml

from scheduler_svc.importers.argo.expressions import decide

WORK = {"name": "work", "container": {"image": "work"}}


def manifest(*templates, kind="Workflow", name="demo", **spec):
    spec = {"entrypoint": "main", "templates": [*templates, WORK]} | spec
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def task(name, template="work", **fields):
    return {"name": name, "template": template, **fields}


def dag(*tasks, name="main", **fields):
    return {"name": name, "dag": {"tasks": list(tasks)}, **fields}


def steps(*groups, name="main", **fields):
    return {"name": name, "steps": list(groups), **fields}


def parameters(**values):
    return {"parameters": [{"name": name, "value": value} for name, value in values.items()]}


def container(name="main", **resources):
    return {"name": name, "resources": resources}


def links(result):
    assert result.code == 0, result.err
    return {step["id"]: step.get("after", []) for step in result.json["steps"]}


@pytest.fixture
def imported(run, tmp_path):
    def imported(*documents, flags="", default="--default-duration 1m"):
        text = documents[0] if isinstance(documents[0], str) else yaml.safe_dump_all(documents)
        (tmp_path / "flow.yaml").write_text(text)
        return run(f"import argo --compute local/cpu {default} {flags}", tmp_path / "flow.yaml")

    return imported


def test_nested_templates_and_exit_handlers_keep_their_order_and_book(imported, run, client, tmp_path):
    inner = steps([task("x")], [task("y"), {"name": "z", "inline": {"script": {}}}], name="inner")
    main = dag(task("a", onExit="work"), task("b", "inner", dependencies=["a"]), task("c", depends="a && b"))
    client.put_resource("cpu", {"instances": [{"id": "node", "capacity": {"cpu": 2}}]})

    result = imported(manifest(main, inner, onExit="work"))
    (tmp_path / "ours.json").write_text(result.out)

    assert links(result) == {
        "a": [],
        "a.onExit": ["a"],
        "b.x": ["a.onExit"],
        "b.y": ["b.x"],
        "b.z": ["b.x"],
        "c": ["a.onExit", "b.y", "b.z"],
        "onExit": ["c"],
    }
    assert len(run("book --json", tmp_path / "ours.json").json["bookings"]) == 7


@pytest.mark.parametrize(
    ("loop", "flags", "cores"),
    [
        ({"withItems": [2, 4]}, "", [2, 4]),
        ({"withSequence": {"start": 3, "end": 1}}, "", [3, 2, 1]),
        ({"withSequence": {"start": 5, "count": 2, "format": "%d000m"}}, "", [5, 6]),
        ({"withParam": "[7]"}, "", [7]),
        ({"withParam": "{{workflow.parameters.sizes}}"}, "", [1, 8]),
        ({"withParam": "{{ workflow.parameters.sizes }}"}, "--param sizes=[3]", [3]),
        ({"withItems": [1, 2, 3], "when": "{{item}} != 2"}, "", [1, 3]),
    ],
)
def test_each_round_of_a_loop_gets_its_item(imported, loop, flags, cores):
    sized = {
        "name": "sized",
        "inputs": parameters(n=None),
        "container": container(requests={"cpu": "{{inputs.parameters.n}}"}),
    }
    main = steps([task("each", "sized", arguments=parameters(n="{{item}}"), **loop)])

    result = imported(manifest(main, sized, arguments=parameters(sizes="[1, 8]")), flags=flags)

    assert [step["demand"]["cpu"] for step in result.json["steps"]] == cores


def test_every_unknown_is_named_with_the_flag_that_settles_it(imported):
    flow = manifest(
        steps(
            [task("split")],
            [task("map", withParam="{{steps.split.outputs.result}}")],
            [task("alert", when="{{steps.split.outputs.result}} == bad")],
            [task("end")],
        )
    )

    refused = imported(flow, default="")
    flags = "--loop-size map=2 --when alert=no --duration work=1h --duration map[1]=2h --when typo=no"
    settled = imported(flow, default="", flags=flags)

    assert (refused.code, refused.out) == (1, "")
    assert [line.partition(": give ")[2] for line in refused.err.splitlines()[1:4]] == [
        "--loop-size map=N",
        "--when 'alert=yes|no'",
        "--duration work=LENGTH",
    ]
    assert links(settled)["end"] == ["map[0]", "map[1]"]
    assert [step["duration_s"] for step in settled.json["steps"]] == [3600, 3600, 7200, 3600]
    assert "--when typo was not used" in settled.err


def test_a_recursion_goes_as_deep_as_it_is_told(imported):
    flow = manifest(steps([task("try")], [task("again", "main", when="{{steps.try.status}} == Failed")]))

    assert "--loop-size main=N" in imported(flow).err
    settled = imported(flow, flags="--loop-size main=3 --when again=yes")
    assert list(links(settled)) == ["try", "again.try", "again.again.try"]


def test_a_task_for_a_failure_is_a_condition_that_its_successors_share(imported):
    flow = manifest(dag(task("a"), task("mend", depends="a.Failed"), task("retry", depends="mend")))

    assert "--when 'mend=yes|no'" in imported(flow).err
    assert list(links(imported(flow, flags="--when mend=no"))) == ["a"]
    assert links(imported(flow, flags="--when mend=yes"))["retry"] == ["mend"]


def test_a_pod_asks_for_its_containers_together(imported):
    first = container("a", requests={"cpu": "500m"}, limits={"cpu": 4, "nvidia.com/gpu": 1})
    main = {
        "name": "main",
        "containerSet": {"containers": [first, container("b", limits={"cpu": 2, "memory": "1G"})]},
        "initContainers": [container("fetch", requests={"cpu": 1, "memory": "3G"})],
        "podSpecPatch": json.dumps({"containers": [container("b", limits={"cpu": 3})]}),
        "activeDeadlineSeconds": 7200,
        "timeout": "1h30m",
    }
    claim = {"metadata": {"name": "scratch"}, "spec": {"resources": {"requests": {"storage": "5G"}}}}

    workflow = imported(manifest(main, volumeClaimTemplates=[claim]), flags="--storage local/disk").json

    [step] = workflow["steps"]
    assert (step["demand"], step["duration_s"]) == ({"cpu": 3.5, "gpu": 1, "memory": 3 * 10**9}, 5400)
    assert workflow["storage"] == [
        {"id": "scratch", "resource": "local/disk", "demand": {"storage": 5 * 10**9}}
    ]


def test_parallelism_daemons_and_hooks_shape_the_order(imported):
    hooks = {"done": {"template": "work", "expression": 'steps.last.status == "Succeeded"'}}
    main = steps([task("db", "db")], [task("n", withItems=[1, 2, 3])], [task("last", hooks=hooks)])
    flow = manifest(main, WORK | {"name": "db", "daemon": True}, parallelism=2)

    order = links(imported(flow, flags="--when last.hooks.done=yes"))

    assert (order["n[0]"], order["n[1]"], order["n[2]"]) == ([], [], ["n[0]"])
    assert "last" in order["last.hooks.done"]


def test_references_are_found_in_the_file_or_in_another(imported, tmp_path):
    shared = manifest(steps([task("x")], [task("y")]), kind="ClusterWorkflowTemplate", name="shared")
    reference = {"name": "shared", "template": "main", "clusterScope": True}
    base = manifest(dag({"name": "a", "templateRef": reference}), kind="WorkflowTemplate", name="base")
    nightly = {"kind": "cronworkflow", "spec": {"workflowSpec": {"workflowTemplateRef": {"name": "base"}}}}
    (tmp_path / "shared.yaml").write_text(yaml.safe_dump(shared))

    assert "'shared': give its file with --templates" in imported(nightly, base).err
    found = imported(nightly, base, flags=f"--templates {tmp_path / 'shared.yaml'}")
    assert links(found) == {"a.x": [], "a.y": ["a.x"]}
    assert "choose one with --name" in imported(base, shared).err
    assert list(links(imported(base, shared, flags="--name shared"))) == ["x", "y"]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
WIDE = {"withSequence": {"count": 2000}}


@pytest.mark.parametrize(
    ("flow", "cause"),
    [
        (manifest(dag(task("a", depends="b"), task("b", depends="a"))), "'main' has a cycle: a -> b -> a"),
        (manifest(dag(task("a", dependencies=["b"]))), "a depends on 'b'"),
        (manifest(dag(task("a", dependancies=["b"]))), "Did you mean `dependencies`"),
        (manifest(dag(task("a", "absent"))), "a names the template 'absent'"),
        (manifest(dag(task("a", withSequence={"count": 10**12}))), "The loop a takes the workflow past"),
        (manifest(dag(task("a", withParam="1, 2"))), "a: `withParam` is not a JSON list"),
        (manifest(steps([task("a", **WIDE)], [task("b", **WIDE)])), "links between steps"),
        ({"kind": "Deployment"}, "Its `kind` is Deployment"),
        (BOMB, "with its aliases written out"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(imported, flow, cause):
    refused = imported(flow)

    assert (refused.code, refused.out) == (1, "")
    assert cause in refused.err


@pytest.mark.parametrize(
    ("condition", "outcome"),
    [
        ("heads == 'heads' && (2 < 10 || false)", True),
        ("!(true == true)", False),
        ("1 == 1.0", True),
        ("FALSE", False),
        ("heads =~ hea", None),
        ("'{{steps.a.status}}' == Failed", None),
        ("print('x')", None),
        ("1 + 1 == 2", None),
    ],
)
def test_only_plain_conditions_are_decided(condition, outcome):
    assert decide(condition) is outcome
