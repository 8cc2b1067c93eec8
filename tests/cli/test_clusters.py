"""Clusters on the command line: ranges in files, the flags, the refusal, and tables of many nodes."""

import pytest

from scheduler_svc.client import DoesNotFit, Invalid

SITE = """
resources:
  hpc:
    pack: yes
    default_per_gpu: {cpu: 8}
    instances:
      - id: g[01-04]
        node: ${id}.example
        capacity: &node {cpu: 64, gpu: 8}
        labels: {gpu_model: h100, gpu_memory: 80Gi, rack: r1}
        access: {ssh: "${id}.example"}
      - {id: "g[05-07]", capacity: *node, labels: {gpu_model: a100, gpu_memory: 40Gi, rack: r2}}
      - {id: g08, capacity: *node, labels: {gpu_model: l4, gpu_memory: 24Gi, rack: r3}}
"""
MONDAY = "--at '2030-01-07 09:00'"


@pytest.fixture
def apply(run, tmp_path):
    def apply(text):
        (tmp_path / "site.yaml").write_text(text)
        return run("apply", tmp_path / "site.yaml")

    return apply


@pytest.fixture
def hpc(apply):
    assert apply(SITE).code == 0


def one(entry):
    return f"resources:\n  hpc:\n    instances:\n      - {entry}\n"


def instances(ran):
    return " ".join(sorted(each["instance"] for each in ran.json["bookings"]))


def test_a_range_in_a_file_stands_for_its_instances(hpc, client):
    resource = client.resource("hpc", access=True)
    assert [each.id for each in resource.instances] == [f"g0{n}" for n in range(1, 9)]
    third = resource.instances[2]
    assert (third.node, third.access, third.labels["rack"]) == ("g03.example", {"ssh": "g03.example"}, "r1")
    assert (resource.pack, resource.default_per_gpu) == (True, {"cpu": 8})


def test_labels_in_yaml_stay_as_they_were_typed(apply, client):
    apply(one("{id: g, capacity: {gpu: 1}, labels: {cuda: 12.10, slot: 010, ib: yes, n: 1e3, on: True}}"))
    typed = {"cuda": "12.10", "slot": "010", "ib": "yes", "n": "1e3", "on": "True"}
    assert client.resource("hpc").instances[0].labels == typed


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (["'g[9-1]'"], "`instances[0].id` (g[9-1]) has the reversed range 9-1"),
        (["'g[1-4]'", "'g[4-8]'"], "`instances[1].id` repeats 'g4'"),
        (["'g[1-6000]'", "'h[1-6000]'"], "more than 10,000 instances"),
        (["'g[1-2],h.1'"], "`instances[0].id` must be 1 to 128 letters"),
        (["g[1-4]"], "quote a value such as 'g[01-16]'"),
        (["'g[1-4]'", "h, labels: {rack: '>1'}"], "`instances[1].labels.rack` begins like a comparison"),
        (["h, labels: {my rack: r1}"], "A label's name is a letter or digit"),
    ],
)
def test_a_bad_entry_is_named_as_it_stands_in_the_file(apply, client, ids, cause):
    ran = apply(one("\n      - ".join(f"{{id: {each}, capacity: {{gpu: 8}}}}" for each in ids)))
    assert (ran.code, cause in ran.err) == (1, True), ran.err
    assert [each.id for each in client.resources()] == ["gpu"]


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ("--on local/hpc --nodes 2 --where gpu_model=a100", "g05 g06"),
        ("--on local/hpc --nodes 4 --where gpu_model=l4,a100", "g05 g06 g07 g08"),
        ("--on local/hpc --nodes 3 --where 'gpu_memory>=40Gi' --where 'gpu_memory<80Gi'", "g05 g06 g07"),
        ("--on local/hpc --where 'rack!=r[1-2]'", "g08"),
        ("--on local/hpc --nodes 3 --same rack", "g05 g06 g07"),
        ("--on local/hpc --nodes 2 --instance 'g[04,08]'", "g04 g08"),
        ("--on local/hpc --gpu 2 --copies 6 --where rack=r2", "g05 g06"),
        ("--on 'local/*' --where gpu_model=l4", "g08"),
        ("--on '*/*' --nodes 4 --same rack", "g01 g02 g03 g04"),
    ],
)
def test_the_flags_choose_nodes(hpc, run, flags, chosen):
    assert instances(run(f"check {flags} --for 1h --json")) == chosen


@pytest.fixture
def check_file(run, tmp_path):
    def check(condition, nodes=1):
        step = f"  - id: t\n    resource: local/hpc\n    nodes: {nodes}\n    where:\n      {condition}\n"
        (tmp_path / "flow.yaml").write_text(f"steps:\n{step}    same: rack\n")
        return run("check", tmp_path / "flow.yaml", "--for", "1h", "--json")

    return check


@pytest.mark.parametrize(
    ("condition", "chosen"),
    [("gpu_model: l4, v100", "g08"), ("rack: r[3-9]", "g08"), ("rack: '!=r[1,3]'", "g05 g06 g07")],
)
def test_where_in_a_file_takes_lists_and_ranges_as_the_flag_does(hpc, check_file, condition, chosen):
    assert instances(check_file(condition, len(chosen.split()))) == chosen


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        *[(f"n: {value}", "(line 6): quote a value such as '>=40Gi'") for value in (">=4Gi", ">4", "!=r1")],
        ("rack: r[2-1]", "`steps[0].where.rack` (r[2-1]) has the reversed range"),
    ],
)
def test_a_bad_condition_in_a_file_is_named(check_file, condition, cause):
    ran = check_file(condition)
    assert (ran.code, cause in ran.err) == (1, True), ran.err


def test_a_label_matches_however_its_truth_or_whole_number_is_spelled(apply, client):
    apply(one("{id: g, capacity: {gpu: 1}, labels: {ib: True, slots: 4.0, cuda: 12.10}}"))
    conditions = [{"ib": True}, {"ib": "TRUE"}, {"slots": 4}, {"ib": "!=true"}, {"cuda": "12.1"}]
    fits = [client.check(on="local/hpc", where=each, duration="1h").available for each in conditions]
    assert fits == [True, True, True, False, False]


def test_storage_on_any_resource_goes_to_a_storage_resource(run, client):
    client.put_resource(
        "disk", {"kind": "storage", "instances": [{"id": "d", "capacity": {"storage": "2TB"}}]}
    )
    assert instances(run("check --on 'local/*' --storage 1TB --for 1h --json")) == "d"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--on local/hpc --nodes 2 --copies 2", "--nodes or --copies, not both"),
        ("--on local/hpc --nodes 0", "--nodes"),
        ("train --same rack", "--same goes with --on"),
        ("--on local/hpc --where gpu_memory", "in quotes as 'LABEL>=AMOUNT'"),
        ("--on local/hpc --where 'gpu_memory>=lots'", "must compare with an amount"),
        ("--on local/hpc --where 'gpu_memory=>40Gi'", "unknown comparison `=>`"),
        ("--on local/hpc --where rack=r1 --where rack=r2", "write rack=A,B"),
        ("--on local/hpc --where 'rack=r[2-1]'", "reversed range"),
        ("--on local/hpc --where 'my rack=r1'", "A label's name"),
    ],
)
def test_bad_flags_are_usage_errors(run, flags, cause):
    ran = run(f"check {flags}")
    assert (ran.code, cause in " ".join(ran.err.replace("│", " ").split())) == (2, True), ran.err


def test_a_refusal_says_how_many_are_free_and_when_all_are(hpc, run):
    run(f"book --on local/hpc --instance g02 {MONDAY} --until '2030-01-08 09:12'")
    ran = run(f"check --on local/hpc --nodes 4 --where gpu_model=h100 {MONDAY} --for 3d")
    told = "local/hpc: needs 4 nodes, 3 are free; earliest Tuesday 2030-01-08 09:12; 3 nodes fit at 09:00."
    assert (ran.code, ran.lines[1:]) == (3, [told])
    assert run(f"book --on local/hpc --nodes 3 --where gpu_model=h100 {MONDAY} --for 3d").code == 0


def test_the_client_asks_and_is_refused_in_the_same_words(hpc, client):
    client.book(on="local/hpc", nodes=2, where={"rack": ("r2", "r9")}, start="now")
    with pytest.raises(DoesNotFit) as refusal:
        client.book(on="local/hpc", demand={"gpu": 8}, copies=2, where={"rack": "r2"}, duration="1h")
    assert "local/hpc: needs 2 copies, 1 is free; 1 copy fits now." in str(refusal.value)
    with pytest.raises(Invalid, match="`nodes` goes with `on`"):
        client.check("train", nodes=2)


def test_of_many_busy_nodes_only_the_closest_is_told(hpc, run):
    run(f"book --on local/hpc --nodes 7 --instance 'g[01-07]' {MONDAY} --for 2h")
    run("book --on local/hpc --gpu 6 --instance g08 --at '2030-01-07 09:30' --for 2h")
    assert run(f"check --on local/hpc --gpu 3 {MONDAY} --for 1h").lines[1:] == [
        "local/hpc (g08) is short of 1 gpu from 09:30 to 11:30, and no other instance fits. "
        "Next slot 11:00; earliest 11:00; 30 min fits at 09:00."
    ]


def test_tables_of_2000_nodes_fit_on_a_screen(apply, run, client):
    racks = [
        f"{{id: 'n[{rack * 40 + 1:04}-{rack * 40 + 40:04}]', capacity: {{gpu: 8}}, "
        "access: {ssh: '${id}.x'}, "
        f"labels: {{rack: r{rack + 1:02}, model: {'h100' if rack < 30 else 'a100'}}}}}"
        for rack in range(50)
    ]
    apply(one("\n      - ".join(racks)))
    assert run("list resources").lines[2:] == [
        "local/hpc compute n[0001-1200] 1200 8 gpu rack=r[01-30] model=h100",
        "local/hpc compute n[1201-2000] 800 8 gpu rack=r[31-50] model=a100",
    ]
    assert run("show local/hpc").lines[50:] == ["local/hpc compute n[1961-2000] 40 8 gpu rack=r50 model=a100"]

    booked = run(f"book --on local/hpc --gpu 8 --nodes 800 --where model=a100 {MONDAY} --for 1h")
    assert booked.lines[2:] == [
        "local/hpc n[1201-2000] 800 2030-01-07 09:00 10:00 8 gpu",
        "Access to local/hpc (n[1201-2000]): ssh ${id}.x",
    ]
    assert len(run("list bookings").lines) == 3
    evicting = run(f"check --on local/hpc --nodes 1500 {MONDAY} --for 1h --preempt")
    assert len(evicting.lines) < 10
    assert "needs 1500 nodes, 1200 are free" in evicting.out

    odd = [f"n{number:04}" for number in range(1, 200, 2)]
    scattered = client.book(on="local/hpc", nodes=100, instance=odd, duration="1h")
    shown = run(f"show {scattered.scheduling_id}").lines
    assert shown[3].startswith("local/hpc n[0001,0003,0005,0007,0009,0011,0013,0015,0017,...] 100 ")
    assert shown[4] == f"All instances of main: n[{','.join(each[1:] for each in odd)}]"


def test_equal_bookings_on_one_instance_keep_their_rows(run, client):
    twin = {"resource": "local/gpu", "demand": {"gpu": 1}, "duration_s": 60}
    client.book({"steps": [twin | {"id": "a"}, twin | {"id": "b"}]})
    assert sum("local/gpu a100" in line for line in run("list bookings").lines) == 2


def test_a_workflow_shows_the_nodes_that_it_asks_for(run, client):
    train = {"id": "t", "resource": "local/gpu", "nodes": 4, "same": "rack", "where": {"vram": ">=40Gi"}}
    client.put_workflow("big", {"steps": [train]})
    assert "4 nodes in one rack, vram>=40Gi" in run("show big").out
