"""What a booking holds on a real control plane, and what it keeps out."""

import pytest

from tests.backends.kubernetes.rig import driver_of
from tests.backends.kubernetes.users import GPU, ONE_PER_NODE, Inside, labelled, run_outside, run_resident
from tests.servers.kubernetes import SERVICE, pod
from tests.sites import path_of, step
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")

MORNING = "10:00-11:00"


async def started(site, cluster, **fields):
    booked = await site.book(during=MORNING, **fields)
    await site.federation.at("10:00")
    return booked, Inside(cluster, booked.bookings[0].access)


async def standing(site, scheduling):
    bookings = (await site.get(scheduling)).bookings
    return [(each.instance, each.enforcement, each.enforcement_detail) for each in bookings]


async def test_outsiders_use_a_booking_until_its_pod_evicts_them(federation, kubernetes, lyon):
    booked = await lyon.book(gpu=4, cpu=8, memory="16Gi", during=MORNING)
    assert await standing(lyon, booked) == [("n1", "enforced", None)]
    alice = Inside(kubernetes, booked.bookings[0].access)
    until(lambda: "limited: pods=0" in alice.refusal({GPU: 1}))

    await federation.at("10:00")
    run_outside(kubernetes, "outsider", {GPU: 4}, "n1")
    assert alice.run("train", {GPU: 4}) == "n1"
    assert kubernetes.pods("default") == {}


async def test_two_bookings_share_a_node_and_neither_can_take_more(kubernetes, lyon, paris):
    theirs = await paris.book(on="lyon/pool", gpu=2, during=MORNING)
    _, alice = await started(lyon, kubernetes, gpu=2, cpu=2, memory="1Gi")
    bob = Inside(kubernetes, theirs.bookings[0].access, "bob")
    assert (alice.run("a", {GPU: 2, "cpu": 1}), bob.run("b", {GPU: 1})) == ("n1", "n1")

    assert "exceeded quota" in alice.refusal({GPU: 1})
    assert "exceeded quota" in alice.refusal({"cpu": "1001m"})
    assert "maximum memory usage" in alice.refusal({"memory": "2Gi"})
    assert "limited: requests.cpu=0" in bob.refusal({"cpu": 1})
    assert 'User "alice" cannot create' in Inside(kubernetes, theirs.bookings[0].access, "alice").refusal(
        {GPU: 1}
    )
    raised = {"spec": {"hard": {f"requests.{GPU}": "4"}}}
    assert kubernetes.request("PATCH", f"{alice.path}/resourcequotas/booking", raised, user="alice").is_error


async def test_devices_that_are_not_booked_are_refused_and_a_pod_needs_no_requests(kubernetes, lyon):
    kubernetes.add_node("amd", more={"amd.com/gpu": "2", "example.org/fpga": "1", "hugepages-2Mi": "1Gi"})
    backend = {"kind": "kubernetes", "grants": {"peer:lyon": {"users": ["alice"]}}}
    await lyon.offer("other", instances=["amd"], cpu=8, gpu=2, backend=backend)
    _, alice = await started(lyon, kubernetes, on="lyon/other", gpu=1, cpu=1.5)
    assert alice.run("one", {"amd.com/gpu": 1}) == "amd"
    (container,) = kubernetes.call("GET", f"{alice.path}/pods/one")["spec"]["containers"]
    assert container["resources"]["limits"]["cpu"] == "1500m"
    for more in ({"amd.com/gpu": 1}, {"example.org/fpga": 1}, {"hugepages-2Mi": "2Mi", "cpu": 1}):
        assert "exceeded quota" in alice.refusal(more)


async def test_pods_cannot_leave_their_nodes_and_others_cannot_take_their_priority(kubernetes, lyon):
    _, alice = await started(lyon, kubernetes, gpu=2)
    alice.run("fine", {GPU: 1})
    assert "needs the nodeSelector" in alice.refusal({GPU: 1}, nodeSelector={"kubernetes.io/hostname": "n2"})
    assert "needs the nodeSelector" in alice.refusal({GPU: 1}, nodeSelector=None)
    assert "must not set nodeName" in alice.refusal({GPU: 1}, nodeName="n2")
    for other in (None, "system-node-critical"):
        assert "needs priorityClassName" in alice.refusal({GPU: 1}, priorityClassName=other)
    assert "PodSecurity" in alice.refusal({GPU: 1}, hostPID=True)
    outsider = kubernetes.request("POST", "/api/v1/namespaces/default/pods", pod("outsider", **alice.spec))
    assert "only for the namespace of a booking" in outsider.text


async def test_a_booking_of_two_shared_nodes_cannot_pile_onto_one(kubernetes, lyon):
    run_outside(kubernetes, "outsider", {GPU: 4}, "n2")
    booked, alice = await started(lyon, kubernetes, steps=[step("lyon/pool", {"gpu": 2}, id="a", nodes=2)])
    assert booked.bookings[0].access["one_pod_per"] == "kubernetes.io/hostname"
    assert alice.run("first", {GPU: 2}, affinity=ONE_PER_NODE) == "n1"
    assert "one pod on each" in alice.refusal({GPU: 2})
    assert "more than this booking has on one node" in alice.refusal({GPU: 3}, affinity=ONE_PER_NODE)
    halves = [pod("", {GPU: 2})["spec"]["containers"][0] | {"name": name} for name in "ab"]
    assert "on one node" in alice.refusal({}, affinity=ONE_PER_NODE, containers=halves)
    assert "on one node" in alice.refusal(
        {GPU: 2}, affinity=ONE_PER_NODE, initContainers=[halves[0] | {"restartPolicy": "Always"}]
    )
    assert alice.run("second", {GPU: 2}, affinity=ONE_PER_NODE, initContainers=halves) == "n2"


async def test_whole_nodes_take_any_number_of_pods(kubernetes, lyon):
    whole = {"gpu": 4, "cpu": 8, "memory": "16Gi"}
    _, alice = await started(lyon, kubernetes, steps=[step("lyon/pool", whole, id="a", nodes=2)])
    assert sorted(alice.run(name, {GPU: 2}) for name in "abcd") == ["n1", "n1", "n2", "n2"]


async def test_nothing_is_left_after_the_end(federation, kubernetes, lyon):
    _, alice = await started(lyon, kubernetes, gpu=2)
    job = {
        "metadata": {"name": "job"},
        "spec": {"template": {"spec": pod("", {GPU: 1}, **alice.spec)["spec"]}},
    }
    alice.run("slow", {GPU: 1}, terminationGracePeriodSeconds=86_400)
    kubernetes.call("POST", f"/apis/batch/v1/namespaces/{alice.namespace}/jobs", job, user="alice")
    until(lambda: list(alice.pods().values()) == ["n1", "n1"])
    assert labelled(kubernetes) == ["n1"]

    await federation.at("11:00")
    assert labelled(kubernetes) == []
    pods = kubernetes.named(f"{alice.path}/pods")
    assert all("deletionTimestamp" in each["metadata"] for each in pods.values())
    assert pods["slow"]["metadata"]["deletionGracePeriodSeconds"] == 30
    kubernetes.call("DELETE", f"{alice.path}/pods/slow", gracePeriodSeconds=0)  # as its kubelet would
    until(lambda: kubernetes.request("GET", alice.path).status_code == 404, 60)


async def test_a_booking_that_is_shortened_loses_its_pods_at_the_new_end(federation, kubernetes, lyon):
    booked, alice = await started(lyon, kubernetes, gpu=1)
    alice.run("train", {GPU: 1})
    await lyon.change(booked, end="10:30")
    await federation.at("10:29:59")
    assert alice.pods() == {"train": "n1"}
    await federation.at("10:30")
    assert alice.pods() == {}


async def test_a_node_that_is_cordoned_or_not_ready_is_down(federation, kubernetes, lyon):
    booked = await lyon.book(gpu=4, during=MORNING)
    kubernetes.call("PATCH", "/api/v1/nodes/n1", {"spec": {"unschedulable": True}})
    await federation.work()
    assert await standing(lyon, booked) == [("n2", "enforced", None)]
    await federation.at("10:00")
    assert Inside(kubernetes, booked.bookings[0].access).run("train", {GPU: 4}) == "n2"

    lost = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    kubernetes.call("PATCH", "/api/v1/nodes/n2/status", lost)
    await federation.work()
    assert await standing(lyon, booked) == [("n2", "at_risk", "n2 is not ready")]
    assert not (await lyon.check(cpu=1, during="12:00-13:00")).available


async def test_only_pods_that_cannot_be_evicted_count_as_busy(federation, kubernetes, lyon):
    run_outside(kubernetes, "ordinary", {"cpu": 4}, "n1")
    run_outside(kubernetes, "dns", {"cpu": 1}, "n1", priorityClassName="system-cluster-critical")
    run_resident(kubernetes, "agent", {"cpu": 2}, "n2")
    await federation.work()

    async def fits(cpu, nodes):
        steps = [step("lyon/pool", {"cpu": cpu}, id="a", nodes=nodes)]
        return (await lyon.check(steps=steps, during=MORNING)).available

    assert [await fits(7, 1), await fits(7.001, 1), await fits(6, 2), await fits(6.001, 2)] == [
        True,
        False,
    ] * 2
    kubernetes.call("DELETE", "/api/v1/namespaces/default/pods/dns")
    await federation.work()
    assert await fits(8, 1)


async def test_a_refusal_comes_before_the_confirmation(federation, kubernetes, lyon):
    """Here the site has forgotten to let the service hand out the users' role."""
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/scheduler-svc"
    rules = kubernetes.call("GET", path)["rules"]
    held = await lyon.hold(gpu=1, during=MORNING)
    group = "rbac.authorization.k8s.io"
    asked = {"verb": "bind", "group": group, "resource": "clusterroles", "name": "scheduler-svc-user"}

    def may_bind():
        reviews, body = (
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            {"resourceAttributes": asked},
        )
        return kubernetes.call("POST", reviews, {"spec": body}, user=SERVICE)["status"]["allowed"]

    kubernetes.call("PATCH", path, {"rules": [rule for rule in rules if rule["verbs"] != ["bind"]]})
    try:
        until(lambda: not may_bind())
        problem = await lyon.call("POST", f"{path_of(held)}/confirm", expect=409)
    finally:
        kubernetes.call("PATCH", path, {"rules": rules})
        until(may_bind)
    assert problem["code"] == "backend_refused"
    assert "Kubernetes refuses it: rolebindings" in problem["detail"]
    await federation.work()
    namespaces = kubernetes.named("/api/v1/namespaces", labelSelector="scheduler-svc/peer")
    assert [each["status"]["phase"] for each in namespaces.values()] == ["Terminating"]


async def test_while_the_api_server_is_stopped_checks_go_on_and_afterwards_all_agrees(
    federation, kubernetes, lyon
):
    old, alice = await started(lyon, kubernetes, gpu=1)
    alice.run("train", {GPU: 1})
    driver_of(lyon).api.http.timeout = 0.2
    with kubernetes.paused():
        new = await lyon.book(gpu=1, during="10:01-11:00")
        assert [each.enforcement for each in new.bookings] == ["pending"]
        await federation.at("10:01")
        assert await standing(lyon, old) == [("n1", "at_risk", "Kubernetes does not answer in time")]
        assert (await lyon.check(gpu=4, during="10:30-11:00")).available
        await lyon.cancel(old)
    driver_of(lyon).api.http.timeout = 30
    await federation.work()
    assert await standing(lyon, new) == [("n1", "enforced", None)]
    assert alice.pods() == {}
    assert Inside(kubernetes, new.bookings[0].access).run("train", {GPU: 1}) == "n1"


async def test_a_pod_that_has_a_node_checks_its_booking_in(federation, kubernetes, lyon):
    await lyon.put("/v1/resources/pool", **await lyon.call("GET", "/v1/resources/pool"), checkin_within_s=600)
    idle = await lyon.book(gpu=1, during=MORNING)
    busy, alice = await started(lyon, kubernetes, gpu=2, cpu=2, memory="1Gi")
    alice.run("train", {GPU: 2})
    for time in ("10:05", "10:10", "10:10:02"):
        await federation.at(time)
    assert [(await lyon.get(each)).state for each in (busy, idle)] == ["confirmed", "cancelled"]
