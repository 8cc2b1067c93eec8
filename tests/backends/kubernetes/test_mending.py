"""The driver by itself: what a survey finds, and how it is mended."""

from contextlib import suppress
from itertools import count

import pytest
from msgspec.structs import replace

from scheduler_svc.backends.enforcement.cluster import Rejected, Reservation
from scheduler_svc.backends.kubernetes import api
from scheduler_svc.backends.kubernetes.cluster import Kubernetes
from scheduler_svc.backends.kubernetes.kubeconfig import Kubeconfig
from scheduler_svc.model.backend import Grant
from tests.backends.kubernetes.rig import RBAC, through
from tests.backends.kubernetes.users import GPU, ONE_PER_NODE, Inside, labelled, run_outside
from tests.backends.rig import Crash, Wire
from tests.servers.kubernetes import SERVICE, pod
from tests.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")

NOW = 100
NAMES = (f"{number:020x}" for number in count(1))
ADMISSION = "/apis/admissionregistration.k8s.io/v1"


def reservation(**nodes):
    nodes, grant = nodes or {"n1": {"gpu": 2}}, Grant(users=["alice"], service_accounts=["ci/runner"])
    return Reservation(name=next(NAMES), start=0, end=200, nodes=nodes, whole=frozenset(), grant=grant)


@pytest.fixture
async def driver(kubernetes):
    """Of a peer whose id cannot be a label's value."""
    for name in ("n1", "n2"):
        kubernetes.add_node(name, gpu=4)
    driver = Kubernetes(Kubeconfig(kubernetes.kubeconfig(SERVICE)), "_lyon" * 20)
    yield driver
    await driver.close()


async def held(driver, *wanted):
    return (await driver.survey({each.name: each for each in wanted}, NOW)).held


async def mend(driver, wanted):
    """Returns how it differed. One round is enough."""
    difference = (await held(driver, wanted)).get(wanted.name, "missing")
    await driver.reserve(wanted, NOW)
    assert await held(driver, wanted) == {wanted.name: None}
    return difference


async def inside(kubernetes, driver, wanted):
    await mend(driver, wanted)
    return Inside(kubernetes, driver.access(wanted))


async def test_every_part_that_is_changed_or_deleted_by_hand_is_put_back(kubernetes, driver):
    wanted = reservation(n1={"gpu": 2, "cpu": 1500, "memory": 2**30})
    alice = await inside(kubernetes, driver, wanted)
    quota, limits = f"{alice.path}/resourcequotas/booking", f"{alice.path}/limitranges/booking"
    binding, (label,) = f"{RBAC}/namespaces/{alice.namespace}/rolebindings/booking", alice.selector
    unmarked = {"metadata": {"labels": {"scheduler-svc/peer": None}}}
    for path, patch, difference in [
        (quota, {"spec": {"hard": {f"requests.{GPU}": None}}}, "its quota differs"),
        (quota, {"spec": {"hard": {"count/pods": "0"}}}, "its quota differs"),
        (quota, unmarked, "its quota is missing"),
        (quota, None, "its quota is missing"),
        (limits, {"spec": {"limits": []}}, "its limit range differs"),
        (binding, {"subjects": [{"kind": "User", "name": "bob"}]}, "its role binding differs"),
        (binding, None, "its role binding is missing"),
        (alice.path, unmarked, "its namespace differs"),
        (
            alice.path,
            {"metadata": {"annotations": {"scheduler-svc/share": "cpu=1"}}},
            "its namespace differs",
        ),
        ("/api/v1/nodes/n1", {"metadata": {"labels": {label: "x"}}}, "its label is not on the right nodes"),
        ("/api/v1/nodes/n2", {"metadata": {"labels": alice.selector}}, "its label is not on the right nodes"),
    ]:
        kubernetes.call("PATCH" if patch else "DELETE", path, patch)
        assert await mend(driver, wanted) == difference

    other = kubernetes.call("GET", binding)
    kubernetes.call("DELETE", binding)
    other["roleRef"]["name"], other["metadata"]["resourceVersion"] = "admin", ""
    kubernetes.call("POST", binding.removesuffix("/booking"), other)
    assert await mend(driver, wanted) == "its role binding differs"


async def test_a_namespace_is_made_again_only_once_it_has_gone(kubernetes, driver):
    alice = await inside(kubernetes, driver, wanted := reservation())
    kubernetes.call("DELETE", alice.path)
    with pytest.raises(Rejected, match="being deleted"):
        await mend(driver, wanted)
    kubernetes.purge(alice.namespace)
    await mend(driver, wanted)


async def test_a_namespace_of_the_same_name_without_the_mark_is_left_alone(kubernetes, driver):
    wanted = reservation()
    theirs = kubernetes.call("POST", "/api/v1/namespaces", {"metadata": {"name": f"sched-{wanted.name}"}})
    with pytest.raises(Rejected, match="does not carry this peer's mark"):
        await mend(driver, wanted)
    await driver.release(wanted.name)
    assert kubernetes.call("GET", f"/api/v1/namespaces/sched-{wanted.name}") == theirs


async def test_pods_go_when_a_booking_shrinks_leaves_their_node_or_is_put_off(kubernetes, driver):
    wanted = reservation(n1={"gpu": 2}, n2={"gpu": 2})
    alice = await inside(kubernetes, driver, wanted)
    pods = {alice.run(name, {GPU: 1}, affinity=ONE_PER_NODE): name for name in "ab"}

    await mend(driver, wanted := replace(wanted, nodes={"n2": {"gpu": 2}}))
    assert (alice.pods(), labelled(kubernetes)) == ({pods["n2"]: "n2"}, ["n2"])
    alice.submit("waits", {GPU: 1})
    await mend(driver, wanted := replace(wanted, nodes={"n2": {"gpu": 1}}))
    assert alice.pods() == {pods["n2"]: "n2"}
    await mend(driver, replace(wanted, start=NOW + 1))
    assert (alice.pods(), labelled(kubernetes)) == ({}, [])


async def test_a_pod_that_is_too_large_for_its_share_of_a_node_is_deleted(kubernetes, driver):
    wanted = reservation(n1={"gpu": 1}, n2={"gpu": 3})
    alice = await inside(kubernetes, driver, wanted)
    on_n1 = alice.selector | {"kubernetes.io/hostname": "n1"}
    alice.run("large", {GPU: 3}, affinity=ONE_PER_NODE, nodeSelector=on_n1)
    assert await mend(driver, wanted) == "it has pods beyond the booking"
    assert alice.pods() == {}


async def test_a_start_and_an_end_are_taken_up_after_a_crash_between_any_two_writes(kubernetes, driver):
    through(driver, wire := Wire())

    async def is_cut_off(call, writes):
        wire.crash_at = wire.writes + writes
        with suppress(Crash):
            await call
        crashed, wire.crash_at, wire.crashed = wire.crashed, None, False
        return crashed

    await held(driver)
    for writes in count(1):
        wanted = reservation(n1={"gpu": 1}, n2={"gpu": 1})
        if not await is_cut_off(driver.reserve(wanted, NOW), writes):
            break
        assert not kubernetes.named(f"{RBAC}/namespaces/sched-{wanted.name}/rolebindings")
        assert (await held(driver, wanted))[wanted.name]
        alice = await inside(kubernetes, driver, wanted)
        alice.run("train", {GPU: 1}, affinity=ONE_PER_NODE)

        await held(driver)
        await is_cut_off(driver.release(wanted.name), writes - 1)
        for name in await held(driver):
            await driver.release(name)
        assert (await held(driver), alice.pods(), labelled(kubernetes)) == ({}, {}, [])
    assert writes == 6


async def test_a_survey_is_the_same_each_time_and_its_calls_do_not_grow(kubernetes, driver, monkeypatch):
    run_outside(kubernetes, "dns", {"cpu": 1}, "n1", priorityClassName="system-cluster-critical")
    through(driver, wire := Wire())
    await held(driver)
    calls = wire.calls
    awkward = [{"cpu": 1, "memory": 1000}, {"cpu": 10**6, "memory": 1_024_000}, {"storage": 3 * 10**9}, {}]
    wanted = {each.name: each for each in (reservation(n1=amounts) for amounts in awkward)}
    for each in wanted.values():
        await driver.reserve(each, NOW)

    wire.calls = wire.writes = 0
    survey = await driver.survey(wanted, NOW)
    assert (survey.held, wire.calls, wire.writes) == (dict.fromkeys(wanted), calls, 0)
    monkeypatch.setattr(api, "PER_PAGE", 1)
    assert await driver.survey(wanted, NOW + 1) == survey


async def test_it_says_which_policy_is_missing(kubernetes, driver):
    async def gaps():
        return [each for each in (await driver.survey({}, NOW)).facts.not_enforced if "missing" in each]

    assert await gaps() == []
    path = f"{ADMISSION}/validatingadmissionpolicybindings/scheduler-svc-outsiders"
    kubernetes.call("PATCH", path, {"spec": {"validationActions": ["Audit"]}})
    try:
        assert ["scheduler-svc-outsiders" in each for each in await gaps()] == [True]
    finally:
        kubernetes.call("PATCH", path, {"spec": {"validationActions": ["Deny"]}})
    booked = pod("outsider", priorityClassName="scheduler-svc-booked")
    until(
        lambda: kubernetes.request("POST", "/api/v1/namespaces/default/pods", booked, dryRun="All").is_error
    )


async def test_without_the_priority_class_nothing_is_held(kubernetes, driver):
    classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
    await mend(driver, wanted := reservation())
    booked = kubernetes.call("GET", f"{classes}/scheduler-svc-booked")
    kubernetes.call("DELETE", f"{classes}/scheduler-svc-booked")
    try:
        with pytest.raises(Rejected, match="priority class scheduler-svc-booked is missing"):
            await mend(driver, wanted)
        assert (await held(driver, wanted))[wanted.name]
    finally:
        kubernetes.call("POST", classes, booked | {"metadata": {"name": "scheduler-svc-booked"}})


async def test_the_role_reaches_nothing_but_bookings(kubernetes, driver):
    run_outside(kubernetes, "outsider", {}, "n1")
    for method, path, body in [
        ("GET", "/api/v1/secrets", None),
        ("DELETE", "/api/v1/namespaces/default/pods/outsider", None),
        ("DELETE", "/api/v1/namespaces/default/pods", None),
        ("DELETE", "/api/v1/namespaces/scheduler-svc", None),
        ("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {"scheduler-svc/peer": "lyon"}}}),
        ("PATCH", "/api/v1/nodes/n1", {"spec": {"unschedulable": True}}),
        ("PATCH", "/api/v1/nodes/n1", {"metadata": {"labels": {"kubernetes.io/hostname": None}}}),
        ("PATCH", "/api/v1/nodes/n1", {"metadata": {"annotations": {"a": "b"}}}),
    ]:
        assert kubernetes.request(method, path, body, user=SERVICE).status_code in (403, 422), path
    assert kubernetes.pods("default") == {"outsider": "n1"}
