"""Each fault ends with no gang under its minimum. The kubelet fixture checks all along that no node is overfull."""

import asyncio
import random
import signal
import time

from ...reference import build
from .. import manifests
from ..api import PODS, collection, until
from ..checker import partial_gangs
from ..manifests import gang, nodes, pod, spec
from ..proxy import LOSE_REPLY
from ..server import status
from .conftest import LEASE, NAMESPACE, SHORT_LEASE, rendered

REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


def half_bound(api, launch, *arguments, **config):
    """gangpack with 3 of the 8 pods of `train` bound, and the other bindings on their way."""
    gangpack = launch(*arguments, faults=lambda proxy: proxy.stall_bindings(after=3), **config)
    api.all_bound("train", 3)
    until(lambda: len(gangpack.proxy.bindings()) == 8)
    assert partial_gangs(api, {"train": 8}) == {"train": 3}
    return gangpack


def stalled(gangpack):
    return [(call.body["metadata"]["name"], call.body["target"]["name"]) for call in gangpack.proxy.bindings()[3:]]


def test_killed_while_binding_the_gang_is_completed_first(api, launch):
    api.create(*nodes(8), *gang("train", 8))
    half_bound(api, launch, SHORT_LEASE).kill()
    api.create(*gang("a-rival", 5))
    launch()
    api.all_bound("train", 8)
    assert api.bound("a-rival") == {}


def test_killed_while_binding_and_the_room_is_gone(api, launch):
    api.create(*nodes(8), build.job("train", 8, spec()))
    first = half_bound(api, launch, SHORT_LEASE)
    first.kill()
    api.create(build.pod("squatter", build.spec(8), on=stalled(first)[0][1]))
    second = launch(repair_timeout=2)
    until(lambda: api.bound("train") == {})
    until(lambda: second.metric('gangpack_evictions_total{reason="Released"}') == 3)
    assert partial_gangs(api, {"train": 8}) == {}


def test_api_server_restart(plane, api, launch):
    api.create(*nodes(12), *gang("train", 8))
    gangpack = half_bound(api, launch)
    plane.kill("kube-apiserver")
    gangpack.faults.set()
    plane.start("kube-apiserver")
    # Its watches would back off, and leave later tests with controllers that do not see their objects.
    plane.kill("kube-controller-manager")
    plane.start("kube-controller-manager")
    api.create(*gang("after", 4), *gang("too-many", 2))
    api.all_bound("train", 8)
    api.all_bound("after", 4)
    assert gangpack.said("watch failed")
    # While the server starts it may refuse requests, since it has not read the roles yet.
    gangpack.proxy.forbidden.clear()
    assert partial_gangs(api, {"train": 8, "after": 4, "too-many": 2}) == {}


def test_a_server_that_has_not_read_the_roles_yet_blames_no_node(api, launch):
    api.create(*nodes(8), *gang("train", 8))
    gangpack = half_bound(api, launch, "--lease-duration=300")
    [binding] = [each for each in rendered("gangpack") if each["kind"] == "ClusterRoleBinding"]
    review = {"spec": {"user": f"system:serviceaccount:{NAMESPACE}:gangpack"}}
    review["spec"]["resourceAttributes"] = {"verb": "get", "resource": "pods"}
    api.delete(binding)
    try:
        until(lambda: not api.call("POST", REVIEWS, review)["status"]["allowed"])
        gangpack.faults.set()
        until(lambda: sum(call.binds for call in gangpack.proxy.forbidden) >= 5)
    finally:
        api.call("POST", collection(binding), binding)
    api.all_bound("train", 8)
    assert not gangpack.said("binding refused")
    gangpack.proxy.forbidden.clear()


def test_leader_change(api, launch):
    api.create(*nodes(12), *gang("train", 8))
    leader = half_bound(api, launch, SHORT_LEASE)
    standby = launch()
    assert standby.metric("gangpack_leader") == 0 and standby.proxy.writes() == []

    leader.process.send_signal(signal.SIGSTOP)
    leader.proxy.fault = lambda call: None
    api.create(*gang("after", 4))
    api.all_bound("train", 8)
    api.all_bound("after", 4)
    api.create(pod("waits"))
    leader.process.send_signal(signal.SIGCONT)
    until(lambda: leader.said("lost the lease"))
    assert len(leader.proxy.bindings()) == 8

    assert standby.terminate() == 0
    until(lambda: len(leader.said("leading")) == 2)
    assert api.get(LEASE)["spec"]["leaseTransitions"] == 3
    assert partial_gangs(api, {"train": 8, "after": 4}) == {}


def test_a_victim_that_a_killed_leader_did_not_evict_is_counted_by_its_job_again(api, launch):
    evictions = []

    async def hang(call):
        if call.path.endswith("/eviction") and not call.query:
            evictions.append(call)
            await asyncio.Event().wait()

    low = build.job("low", 2, spec(priorityClassName="low"), annotations={build.MIN_COUNT: "1"})
    api.create(*nodes(2), *build.priority_classes(), low)
    first = launch(SHORT_LEASE, faults=lambda proxy: setattr(proxy, "fault", hang))
    api.all_bound("low", 2)
    api.create(high := pod("high", priorityClassName="high"))
    victim = until(lambda: evictions)[0].path.removesuffix("/eviction")
    first.kill()
    api.delete(high)
    assert "finalizers" not in api.get(victim)["metadata"]
    launch()
    until(lambda: api.get(victim)["metadata"].get("finalizers") == ["batch.kubernetes.io/job-tracking"])
    assert "gangpack.io/evicting" not in api.get(victim)["metadata"]["labels"]


def test_a_node_deleted_while_binding(api, launch):
    api.create(*nodes(9), build.job("train", 8, spec()))
    gangpack = half_bound(api, launch)
    lost = stalled(gangpack)[0][1]
    api.delete(f"/api/v1/nodes/{lost}")
    gangpack.faults.set()
    until(lambda: len(bound := api.bound("train")) == 8 and lost not in bound.values())
    assert partial_gangs(api, {"train": 8}) == {}


def test_a_pod_deleted_while_binding(api, launch):
    api.create(*nodes(8))
    api.create(*gang("train", 8, owner=api.create(manifests.owner())))
    gangpack = half_bound(api, launch, repair_timeout=2)
    api.delete(f"{PODS}/{stalled(gangpack)[0][0]}")
    gangpack.faults.set()
    until(lambda: len(gangpack.said("evicted")) == 7)
    assert api.bound() == {}


def test_a_pod_recreated_while_binding(api, launch):
    _, *members = train = gang("train", 8)
    api.create(*nodes(8), build.node("special", labels={"special": "yes"}), *train)
    gangpack = half_bound(api, launch)
    name = stalled(gangpack)[0][0]
    [again] = [member for member in members if member["metadata"]["name"] == name]
    again["spec"]["nodeSelector"] = {"special": "yes"}
    api.delete(again)
    api.create(again)
    gangpack.faults.set()
    assert api.all_bound("train", 8)[name] == "special"


def test_throttling_and_lost_replies(api, launch):
    rng, injected = random.Random(0), []

    def unreliable(call):
        draw = rng.random()
        if "/leases/" in call.path or draw > 0.4:
            return None
        injected.append((call.binds, draw < 0.15))
        return status(429, "slow down", Retry_After="1") if draw < 0.15 else LOSE_REPLY

    minimums = {f"gang{letter}": 6 for letter in "abcdefgh"}
    api.create(*nodes(16), *(manifest for name in minimums for manifest in gang(name, 6, 4)))
    launch(faults=lambda proxy: setattr(proxy, "fault", unreliable))
    api.all_bound("gang", 30)
    time.sleep(2)
    assert {(True, True), (True, False)} <= set(injected)
    assert len(api.bound()) == 30 and partial_gangs(api, minimums) == {}
