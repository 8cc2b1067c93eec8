import json
import math
import threading
from collections import Counter
from datetime import datetime
from functools import cache
from itertools import accumulate

import pytest

from scheduler_svc.model.workflow import Workflow

CORES = 48
TASKS = {
    "bacass": 11,
    "srasearch": 22,
    "sarek": 26,
    "blast": 43,
    "montage": 58,
    "soykb": 96,
    "1000genome": 902,
}


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


@pytest.mark.parametrize("name", TASKS)
def test_a_real_workflow_imports_and_books_on_48_cores(run, client, shared_data, tmp_path, name):
    [source] = (shared_data / "data" / "wfformat").glob(f"{name}-*.json")
    recorded = json.loads(source.read_bytes())["workflow"]
    parents = {task["id"]: task["parents"] for task in recorded["specification"]["tasks"]}
    lengths = {
        task["id"]: max(1, math.ceil(task["runtimeInSeconds"])) for task in recorded["execution"]["tasks"]
    }
    path_to = cache(lambda task: lengths[task] + max(map(path_to, parents[task]), default=0))
    client.put_resource("cpu", {"instances": [{"id": "node", "capacity": {"cpu": CORES, "memory": "256Gi"}}]})

    (tmp_path / "run.json").write_text(run("import wfformat --compute local/cpu", source).out)
    booked = run("book --json", tmp_path / "run.json").json

    spans = {each["step"]: (seconds(each["start"]), seconds(each["end"])) for each in booked["bookings"]}
    assert (booked["state"], len(spans)) == ("confirmed", TASKS[name])
    assert {task: end - start for task, (start, end) in spans.items()} == lengths
    assert all(spans[parent][1] <= spans[task][0] for task in parents for parent in parents[task])
    changes = Counter()
    for each in booked["bookings"]:
        changes[seconds(each["start"])] += each["demand"]["cpu"]
        changes[seconds(each["end"])] -= each["demand"]["cpu"]
    assert max(accumulate(changes[time] for time in sorted(changes))) <= CORES
    bound = max(*map(path_to, parents), sum(lengths.values()) / CORES)
    assert bound <= seconds(booked["end"]) - seconds(booked["start"]) <= 1.25 * bound


@pytest.fixture
def recorded():
    return {
        "name": "Small",
        "workflow": {
            "specification": {
                "tasks": [{"id": "a", "name": "same", "children": ["b"]}, {"id": "b", "name": "same"}],
                "files": [{"id": "in", "sizeInBytes": 700}, {"id": "out", "sizeInBytes": 42}],
            },
            "execution": {
                "tasks": [
                    {"id": "b", "runtimeInSeconds": 2.1, "coreCount": 4, "memoryInBytes": 1000},
                    {"id": "a", "runtimeInSeconds": 0},
                ]
            },
        },
    }


@pytest.fixture
def imported(run, tmp_path):
    def imported(document, flags=""):
        (tmp_path / "run.json").write_text(json.dumps(document))
        return run(f"import wfformat --compute lyon/cpu {flags}", tmp_path / "run.json")

    return imported


def test_tasks_become_steps_and_files_become_storage(imported, recorded):
    step = {"resource": "lyon/cpu"}

    assert imported(recorded, "--storage lyon/scratch").json == {
        "name": "Small",
        "steps": [
            {"id": "a", **step, "demand": {"cpu": 1}, "duration_s": 1},
            {"id": "b", **step, "demand": {"cpu": 4, "memory": 1000}, "duration_s": 3, "after": ["a"]},
        ],
        "storage": [{"id": "files", "resource": "lyon/scratch", "demand": {"storage": 742}}],
    }
    assert imported(recorded, "--no-memory").json["steps"][1]["demand"] == {"cpu": 4}


async def test_the_route_gives_what_the_command_prints(imported, recorded, lyon):
    request = {"run": recorded, "compute": "lyon/cpu", "storage": "lyon/scratch"}
    printed = imported(recorded, "--storage lyon/scratch").json

    served = await lyon.http.post("/v1/import/wfformat", json=request)
    refused = await lyon.http.post("/v1/import/wfformat", json=request | {"run": {"steps": []}})

    assert served.json() == printed
    assert (refused.status_code, "not WfFormat" in refused.json()["detail"]) == (400, True)


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("specification", {"parents": ["c"]}, "linked to 'c', which is not a task"),
        ("specification", {"parents": ["b"]}, "cycle"),
        ("specification", {"id": "b"}, "repeats the id 'b'"),
        ("execution", {"id": "c"}, "Task 'b' has no run time"),
        ("execution", {"runtimeInSeconds": -1}, "runtimeInSeconds"),
    ],
)
def test_a_broken_run_is_explained(imported, recorded, part, change, cause):
    recorded["workflow"][part]["tasks"][0] |= change

    refused = imported(recorded)

    assert (refused.code, refused.out) == (1, "")
    assert cause in refused.err


def test_output_is_what_the_successors_read(imported, recorded):
    first, second = recorded["workflow"]["specification"]["tasks"]
    first["outputFiles"], second["inputFiles"], second["outputFiles"] = ["in", "out"], ["in"], ["out"]

    assert [step.get("output") for step in imported(recorded).json["steps"]] == [700, None]


@pytest.mark.parametrize(
    ("tasks", "runtime", "size", "memory"),
    [
        ("jobs", "runtime", "size", {"memory": 2}),
        ("tasks", "runtime", "size", {"memory": 2}),
        ("tasks", "runtimeInSeconds", "sizeInBytes", {"memoryInBytes": 2000}),
    ],
    ids=["1.2", "1.3", "1.4"],
)
def test_older_versions_are_read(imported, tasks, runtime, size, memory):
    data, log = {"name": "data", size: 700}, {"name": "log", size: 42}
    first = {"name": "a", runtime: 2.1, "files": [data | {"link": "output"}, log | {"link": "output"}]}
    second = {"name": "b", runtime: 0, "cores": 1.5, "parents": ["a"], "files": [data | {"link": "input"}]}

    workflow = imported({"workflow": {tasks: [first | memory, second]}}, "--storage lyon/scratch").json

    step = {"resource": "lyon/cpu"}
    assert workflow["steps"] == [
        {"id": "a", **step, "demand": {"cpu": 1, "memory": 2000}, "duration_s": 3, "output": 700},
        {"id": "b", **step, "demand": {"cpu": 1.5}, "duration_s": 1, "after": ["a"]},
    ]
    assert workflow["storage"][0]["demand"] == {"storage": 742}


def test_an_older_run_without_links_is_ordered_by_its_files(imported):
    def task(number, link, path):
        files = [{"name": "reads", "path": path, "link": link, "sizeInBytes": 5}]
        return {"name": "trim", "id": str(number), "runtimeInSeconds": 1, "files": files}

    tasks = [task(1, "output", "/a/"), task(2, "output", "/b/"), task(3, "input", "/b/")]

    steps = imported({"workflow": {"tasks": tasks}}).json["steps"]

    assert {step["id"]: step.get("after") for step in steps} == {
        "trim_1": None,
        "trim_2": None,
        "trim_3": ["trim_2"],
    }


def test_a_run_without_tasks_is_refused_with_its_version(imported):
    assert "`schemaVersion` is 1.4" in imported({"schemaVersion": "1.4", "workflow": {"tasks": []}}).err


async def test_a_run_is_not_converted_on_the_event_loop(lyon, monkeypatch):
    def name_the_thread(*_, **__):
        return Workflow(name=threading.current_thread().name)

    monkeypatch.setattr("scheduler_svc.api.routes.workflows.to_workflow", name_the_thread)
    workflow = await lyon.call("POST", "/v1/import/wfformat", {"run": {}, "compute": "lyon/cpu"})
    assert workflow["name"] != threading.current_thread().name
