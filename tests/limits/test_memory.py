"""A real `serve` under the memory cap that docs/site/operating.md gives.

It idles at about 100 MB, and peaks at about 350 MB here. Live bookings, stored workflows and the messages of
streams come on top of that.
"""

import json
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler_svc.model import limits
from tests.processes import Processes
from tests.sites import step

CAP_BYTES = 1024**3


def repeated(before, item, after, times=None):
    """By default, as often as fits in a body."""
    times = times or (limits.BODY_BYTES - len(before + after)) // (len(item) + 1)
    return before + b",".join([item] * times) + after


def largest_workflow():
    steps = [
        step("lyon/pool", {"cpu": 1}, id=f"{n:0150}", duration_s=1, after=[f"{n - 1:0150}"] if n else [])
        for n in range(limits.STEPS)
    ]
    return json.dumps({"workflow": {"steps": steps}}).encode()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process's memory")
def test_the_worst_bodies_at_once_are_answered_or_refused_and_the_peer_lives(tmp_path):
    steps, too_large = b'{"workflow":{"steps":[', b" " * (limits.BODY_BYTES + 1)
    worst = [
        (largest_workflow(), 200),
        (repeated(steps, b"{}", b"]}}"), 400),
        (repeated(steps, b'{"id":"a","resource":"a/b"}', b"]}}"), 400),
        (repeated(b'{"hold":null,"x":[', b"{}", b"]}", limits.VALUES // 2 - 10), 400),
        (repeated(b'{"hold":null,"x":[', b"[[[[]]]]", b"]}"), 400),
        (repeated(steps + b'{"id":"a","resource":"a/b","after":[', b'"ab"', b"]}]}}"), 400),
        (b'{"workflow":' + b"[" * (limits.BODY_BYTES - 20), 400),
        (too_large, 413),
        ([too_large] * 4, 413),
    ]
    with Processes(tmp_path) as processes:
        # numpy's BLAS would reserve a buffer for each core, which counts against this kind of cap.
        lyon = processes.serve("lyon", env={"OPENBLAS_NUM_THREADS": 1})
        resource.prlimit(lyon.process.pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        lyon.call(
            "PUT", "/v1/resources/pool", {"instances": [{"id": "a", "capacity": {"cpu": 8}}]}, expect=201
        )

        def post(body):
            chunked = isinstance(body, list)
            return lyon.http.post("/v1/check", content=iter(body) if chunked else body, timeout=120)

        with ThreadPoolExecutor(2 * len(worst)) as pool:
            responses = list(pool.map(post, [body for body, _ in worst] * 2))

        for (body, status), pair in zip(
            worst, zip(responses, responses[len(worst) :], strict=False), strict=True
        ):
            answered = [each for each in pair if each.status_code != 503] or [post(body)]
            assert {each.status_code for each in answered} == {status}, answered[0].text[:300]
        overloaded = [each for each in responses if each.status_code == 503]
        assert all(each.json()["code"] == "overloaded" and each.headers["Retry-After"] for each in overloaded)

        held = lyon.call("POST", "/v1/check", {"workflow": {"steps": [step("lyon/pool", {"cpu": 1})]}})
        assert lyon.call("POST", f"/v1/schedulings/{held['scheduling_id']}/confirm")["state"] == "confirmed"
        assert '"level": "error"' not in lyon.log
