"""Bindings that fail, leadership, and what is reported."""

import time
import weakref

from gangpack import Scheduler
from gangpack.services.live import loop

from ...reference import build
from .. import manifests
from ..api import PODS, condition, path_of, until
from ..manifests import gang, nodes, pod, spec
from ..proxy import LOSE_REPLY
from ..server import status
from .conftest import LEASE


def test_a_lost_reply_is_read_back(cluster, api, proxy, launch):
    api.create(*nodes(2), pod("a"))

    def lose(call):
        cluster.silent |= call.binds
        return LOSE_REPLY if call.binds else None

    proxy.fault = lose
    running = launch()
    until(lambda: running.metric("bindings_total", result="bound"))
    assert len(proxy.bindings()) == 1
    assert any((call.method, call.path) == ("GET", f"{PODS}/a") for call in proxy.calls)


def test_room_stays_held_while_the_outcome_is_unknown(cluster, api, proxy, launch):
    api.create(*nodes(1), pod("a"))
    proxy.fault = lambda call: status(504) if call.path.startswith(f"{PODS}/a") else None
    running = launch()
    until(proxy.bindings)
    api.create(pod("b"))
    api.waits("b", "Capacity")
    proxy.fault = lambda call: None
    api.all_bound("a", 1)
    running.settle()
    assert api.bound("b") == {}


def test_a_refused_member_is_placed_elsewhere(api, proxy, launch):
    api.create(*nodes(4), *gang("train", 3))
    proxy.fault = lambda call: status(403, "denied") if call.binds and call.body["target"]["name"] == "n1" else None
    launch()
    assert set(api.all_bound("train", 3).values()) == {"n0", "n2", "n3"}


def test_a_gang_that_cannot_be_completed_is_released(api, proxy, launch):
    api.create(*nodes(3), *gang("train", 3, owner=api.create(manifests.owner())))
    proxy.fault = lambda call: status(403, "denied") if call.binds and "train-2" in call.path else None
    running = launch({"repair_timeout": 1})
    until(lambda: running.metric("held_idle_gpus", cause="under_minimum") == 16)
    until(lambda: running.metric("evictions_total", reason="Released") == 2)
    assert api.bound() == {}


def test_bare_pods_are_released_only_if_configured(api, proxy, launch):
    api.create(*nodes(2), *gang("train", ["n0", "n1", None]))
    running = launch({"repair_timeout": 0.2})
    [event] = until(lambda: api.events("train-0", "FailedEviction"))
    assert "--delete-bare-pods" in event["message"] and len(api.bound()) == 2
    running.stop()
    launch({"repair_timeout": 0.2}, delete_bare_pods=True)
    until(lambda: api.bound() == {})


def test_a_gang_whose_bare_pods_were_spared_is_still_repaired(api, launch):
    api.create(*nodes(2), *gang("train", ["n0", "n1", None]))
    launch({"repair_timeout": 0.2})
    until(lambda: api.events("train-0", "FailedEviction"))
    api.create(build.node("spare"))
    api.all_bound("train", 3)


def test_a_release_that_failed_is_tried_again(api, proxy, launch):
    api.create(*nodes(2), *gang("train", ["n0", "n1", None], owner=api.create(manifests.owner())))
    proxy.fault = lambda call: status(403, "denied") if call.path.endswith("/eviction") else None
    launch({"repair_timeout": 0.2})
    until(lambda: api.events("train-0", "FailedEviction"))
    proxy.fault = lambda call: None
    until(lambda: api.bound() == {})


def test_finishing_gangs_and_other_schedulers_gangs_are_not_released(cluster, api, launch):
    labels = {"scheduling.x-k8s.io/pod-group": "ending"}
    ending = build.members("ending", ["n0", "n1"], spec(), labels=labels)
    ending[0]["status"]["phase"] = "Succeeded"
    group = build.manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "ending", {"spec": {"minMember": 2}}, "default")
    cluster.serve(group["apiVersion"], "PodGroup")
    api.create(*nodes(3), group, *ending, *build.volcano_group("foreign", ["n2", None], build.spec(8)))
    running = launch({"repair_timeout": 0.05}, delete_bare_pods=True)
    running.settle()
    running.settle()
    assert sorted(api.bound()) == ["ending-0", "ending-1", "foreign-0"]


def test_a_pod_that_every_node_refuses_does_not_strand_its_gang(api, proxy, launch):
    api.create(*nodes(40), *gang("train", 2, owner=api.create(manifests.owner())))
    proxy.fault = lambda call: status(403, "denied") if call.binds and "train-1" in call.path else None
    running = launch({"repair_timeout": 0.7})
    until(lambda: running.metric("evictions_total", reason="Released"))
    assert len(proxy.bindings()) < 10 and api.bound() == {}


def test_a_node_that_another_scheduler_has_just_filled_is_not_used(api, proxy, launch):
    api.create(*nodes(3), pod("a"), pod("b"))
    release = proxy.stall_bindings(after=0)
    running = launch(connections=1)
    until(proxy.bindings)
    api.create(build.pod("other", build.spec(8), on="n1"))
    running.settle()
    release.set()
    assert api.all_bound("b", 1) == {"b": "n2"}


def test_a_deposed_leader_stops_at_once(api, proxy, launch, said):
    api.create(*nodes(4), *gang("train", 4))
    release = proxy.stall_bindings(after=1)
    launch(connections=1, lease_duration=600)
    until(lambda: len(proxy.bindings()) == 2)
    api.patch(LEASE, {"spec": {"holderIdentity": "another"}})
    until(lambda: said("lost the lease"))
    release.set()
    time.sleep(0.3)
    assert len(proxy.bindings()) == 2


def test_a_deposed_leader_frees_its_scheduler_though_timers_are_set(api, proxy, launch, monkeypatch, said):
    made = []
    monkeypatch.setattr(loop, "Scheduler", lambda config: made.append(weakref.ref(new := Scheduler(config))) or new)
    proxy.fault = lambda call: status(403, "denied") if call.binds and "/refused/" in call.path else None
    api.create(*nodes(2), pod("a"), pod("refused"), *gang("waits", 9))
    launch(lease_duration=600, refusal_timeout=600)
    until(lambda: said("binding refused"))
    api.patch(LEASE, {"spec": {"holderIdentity": "another"}})
    until(lambda: made[0]() is None, 10)


def test_a_leader_that_cannot_renew_stops_before_its_lease_ends(api, proxy, launch, said):
    api.create(*nodes(1))
    launch(lease_duration=3)
    until(lambda: said("synced"))
    proxy.fault = lambda call: status(500) if "/leases/" in call.path else None
    until(lambda: said("lost the lease"))
    api.create(pod("a"))
    time.sleep(0.3)
    assert api.bound() == {}
    proxy.fault = lambda call: None
    api.all_bound("a", 1)


def test_a_renewal_is_one_call_and_survives_a_conflict(api, proxy, launch, said):
    def calls():
        return [call.method for call in proxy.calls if call.path == LEASE]

    launch(lease_duration=6)
    until(lambda: len(calls()) >= 3)
    assert calls()[:3] == ["GET", "PUT", "PUT"]
    api.patch(LEASE, {"metadata": {"labels": {"edited": "yes"}}})
    until(lambda: calls()[3:].count("GET") and calls()[-1] == "PUT")
    assert not said("lost the lease")


def test_shutdown_finishes_the_gang_in_hand_and_begins_no_other(api, proxy, launch):
    api.create(*nodes(6), *gang("first", 3), *gang("second", 3))
    release = proxy.stall_bindings(after=1)
    running = launch(connections=1)
    until(lambda: len(proxy.bindings()) == 2)
    running.ask_to_stop()
    time.sleep(0.2)
    release.set()
    running.stop()
    assert sorted(api.bound()) == ["first-0", "first-1", "first-2"]
    assert api.get(LEASE)["spec"]["holderIdentity"] == ""


def test_reports_are_written_once_even_across_a_restart(api, proxy, launch):
    api.create(*nodes(1), *gang("train", 2))
    running = launch()
    until(lambda: api.events("train", "Capacity") and api.events("train-0", "Capacity"))
    running.settle()
    before = len(proxy.calls)
    running.settle()
    running.stop()
    launch()
    until(lambda: [event["count"] for event in api.events("train", "Capacity")] == [2])
    later = [call.path for call in proxy.calls[before:] if call.method != "GET"]
    assert [path for path in later if "/events" not in path and "/leases" not in path] == []


def test_only_a_lack_of_nodes_is_called_unschedulable(api, launch):
    api.create(*nodes(2), *gang("train", 2)[:-1])
    launch()
    assert api.waits("train-0", "Incomplete")["reason"] == "Incomplete"


def test_kueues_gates_hold_a_pod(api, proxy, launch):
    gated = pod("gated", schedulingGates=[{"name": "kueue.x-k8s.io/topology"}])
    api.create(*nodes(1), gated)
    running = launch()
    until(lambda: running.metric("waiting_gangs", reason="Held") == 1)
    assert proxy.bindings() == [] and condition(api.get(gated))["status"] == ""
    api.patch(path_of(gated), {"spec": {"schedulingGates": None}})
    api.all_bound("gated", 1)
