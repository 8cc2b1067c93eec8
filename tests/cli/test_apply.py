import json

import pytest

YAML = "resources:\n  cpu:\n    buffer_s: 60\n    instances: [{id: n1, capacity: {cpu: 8, memory: 1Gi}}]\n"
TOML = '[resources.cpu]\nbuffer_s = 60\ninstances = [{id = "n1", capacity = {cpu = 8, memory = "1Gi"}}]\n'
CPU = {"buffer_s": 60, "instances": [{"id": "n1", "capacity": {"cpu": 8, "memory": 2**30}}]}


@pytest.fixture
def apply(run, tmp_path):
    def apply(text, name="site.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return run("apply", tmp_path / name)

    return apply


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("site.yml", YAML),
        ("site", f"---\n{YAML}---\n"),
        ("pasted.yaml", YAML.replace(" ", "\N{NO-BREAK SPACE}") + "    kind: Compute\n"),
        ("SITE.TOML", TOML),
        ("site.json", json.dumps({"resources": {"cpu": CPU}}, indent="\t")),
        ("site.txt", json.dumps({"resources": [{"id": "cpu", **CPU}], "workflows": None})),
    ],
)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_every_form_reads_the_same(apply, client, name, text, encoding, newline):
    assert apply(text.replace("\n", newline), name, encoding).lines == ["Applied resource local/cpu"]

    cpu = client.resource("cpu")
    assert (cpu.buffer_s, cpu.instances[0].capacity) == (60, {"cpu": 8, "memory": 2**30})


def test_yaml_does_not_guess(apply, client):
    apply("""
resources:
  no:
    instances:
      - {id: 010, capacity: &small {cpu: 1e3, gpu: 010}, access: {on: 12:30}}
      - {id: 1, capacity: {<<: *small, gpu: 2}}
workflows:
  - id: 1
    name: 2027-01-04
    steps:
      - {id: on, resource: local/no, duration_s: 1e3, demand: ~}
      - {id: 1.10, resource: local/no, after: [on]}
""")

    first, second = client.resource("no").instances
    assert (first.id, first.capacity) == ("010", {"cpu": 1000, "gpu": 10})
    assert client.book(on="local/no", instance="010").bookings[0].access == {"on": "12:30"}
    assert (second.id, second.capacity) == ("1", {"cpu": 1000, "gpu": 2})
    workflow = client.workflow("1")
    assert workflow.name == "2027-01-04"
    assert [(s.id, s.duration_s, s.after) for s in workflow.steps] == [
        ("on", 1000, []),
        ("1.10", None, ["on"]),
    ]


def test_a_lone_workflow_is_stored_under_its_files_name(apply):
    assert apply("steps: [{id: a, resource: local/gpu}]", "nightly.yaml").lines == [
        "Applied workflow nightly"
    ]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("  cpu: {instances: []}", "the key 'cpu' is repeated (line 5)"),
        ("  b: {instances: [{id: x, capacity: {gpu: -1}}]}", "resources.b: `instances[0].capacity.gpu`"),
        ("  b: {id: c, instances: []}", "differs from its key"),
        ("  a b: {instances: []}", "`id` must be"),
        ("  b: {instance: []}", "unknown field `instance`"),
        ("  b: [", "not valid YAML"),
        ("\tb: {}", "(line 5): use spaces, not tabs"),
        ("workflow: {}", "Unknown key 'workflow'"),
        ("workflows: [{steps: []}]", "workflows[0]: It needs an `id`"),
        ("workflows: {w: {steps: [{id: a, resource: l/c, after: [a]}]}}", "cycle"),
        ("workflows: [&w {id: w, steps: [{id: a, resource: l/c}]}, *w]", "The id 'w' is repeated"),
        ("---\nworkflows: {}", "2 documents"),
    ],
)
def test_one_mistake_is_named_and_nothing_is_sent(apply, client, mistake, cause):
    refused = apply(YAML + mistake)

    assert refused.code == 1
    assert "site.yaml: " in refused.err
    assert cause in refused.err
    assert [resource.id for resource in client.resources()] == ["gpu"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"resources": {}, "resources": {}}', "'resources' is repeated"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "[]", "must be a map"),
        ("a.toml", TOML * 2, "line 4"),
        ("a.yaml", "# nothing", "It is empty"),
        ("a.yaml", "\n# café", "Line 2 is not UTF-8"),
    ],
    ids=range(6),
)
def test_a_broken_file_is_explained(apply, name, text, cause):
    assert cause in apply(text, name, "cp1252").err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"resources": {},\n}', "line 2"),
        ('{"resources": [\n{"id": "a"},\n]}', "line 2"),
        ('// Our site\n{"resources": {}}', "line 1 has a comment"),
        ('{\n"resources": {} /* none yet */\n}', "line 2 has a comment"),
    ],
)
def test_a_comment_or_a_trailing_comma_in_json_is_named(apply, text, cause):
    said = apply(text, "site.json").err
    assert (cause in said, "comment" in cause or "trailing comma" in said) == (True, True)
