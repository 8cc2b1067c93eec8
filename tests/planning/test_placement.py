import json

import pytest

from scheduler_svc.planning.placement import scores


def scored(case):
    nodes, service = {node["name"]: node for node in case["nodes"]}, case["service"]
    return scores(
        {name: {"cpu": node["maxcpu"], "memory": node["maxmem"]} for name, node in nodes.items()},
        {name: {"cpu": node["cpu"], "memory": node["mem"]} for name, node in nodes.items()},
        {
            name: {"cpu": service["maxcpu"] or n["maxcpu"], "memory": service["maxmem"]}
            for name, n in nodes.items()
        },
    )


def test_the_scores_and_orders_of_proxmox(shared_data):
    cases = json.loads((shared_data / "cases/placement.json").read_text())["cases"]
    assert any("scores" in case for case in cases)
    for case in [case for case in cases if case["mode"] != "basic"]:  # basic counts bookings, with no score
        found = scored(case)
        order = sorted(found, key=lambda name: (-found[name], name))
        expected = case.get("expected_order") or [case["expected_first"]]
        assert order[: len(expected)] == expected, case["id"]
        if "scores" in case:
            assert found == pytest.approx(case["scores"], rel=0, abs=1e-9), case["id"]


def test_only_candidates_are_scored_and_the_emptier_wins():
    capacities = {"a": {"gpu": 4}, "b": {"gpu": 4}, "c": {"cpu": 8, "gpu": 0}}
    usage = {"a": {"gpu": 2}, "b": {}, "c": {}}
    assert scores(capacities, usage, {"a": {"gpu": 1}, "b": {"gpu": 1}}) == {"a": 0, "b": 1}
