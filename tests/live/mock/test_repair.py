"""Lost members, nominations of other schedulers, and preemption that fails. The tests play the controllers."""

import time

import pytest

from ...reference import build
from ...volumes import build as volumes
from .. import manifests
from ..api import PODS, path_of, until
from ..manifests import gang, nodes, pod, spec


def serve_storage(cluster):
    cluster.serve("storage.k8s.io/v1", "StorageClass")
    for kind in ("PersistentVolume", "PersistentVolumeClaim"):
        cluster.serve("v1", kind)


def test_a_group_without_a_template_keeps_the_room_of_a_lost_member(api, launch):
    group, *members = gang("train", 2, owner=manifests.owner())
    api.create(*nodes(2), group, *members)
    running = launch()
    before = api.all_bound("train", 2)
    api.create(pod("small"))
    api.waits("small", "Capacity")
    api.delete(members[1])
    running.settle()
    assert list(api.bound()) == ["train-0"]
    api.create(members[1])
    assert api.all_bound("", 2) == before
    until(lambda: running.metric("held_idle_gpus", cause="starting") == 0)


def test_room_is_kept_for_a_replacement_only_so_long(api, launch):
    job, *members = build.running_job("train", ["n0", "n1"], spec())
    api.create(*nodes(2), job, *members, pod("small"))
    launch(replacement_timeout=1).settle()
    api.delete(members[1])
    assert api.all_bound("small", 1) == {"small": "n1"}


def test_room_is_kept_for_a_member_that_was_deleted_before_the_start(api, launch):
    job, *members = build.running_job("train", ["n0", "n1"], spec())
    api.create(*nodes(2), job, members[0], pod("small"))
    launch()
    api.waits("small", "Capacity")
    api.create(build.job_pod(api.get(job), 1))
    assert set(api.all_bound("train", 2).values()) == {"n0", "n1"}


@pytest.mark.parametrize("has_succeeded", [False, True])
def test_a_group_without_a_template_keeps_the_room_of_a_member_lost_before_the_start(api, launch, has_succeeded):
    group, *members = gang("train", ["n0", "n1", "n2"], owner=manifests.owner())
    api.create(*nodes(3), group, *members[:2], pod("small"))
    if has_succeeded:
        api.create(members[2] | {"status": {"phase": "Succeeded"}})
    launch()
    if has_succeeded:
        assert api.all_bound("small", 1) == {"small": "n2"}
    else:
        api.waits("small", "Capacity")
        api.create(gang("train", 3, owner=manifests.owner())[-1])
        api.all_bound("train", 3)


def test_a_group_that_is_short_for_an_unseen_cause_is_released_only_once_no_replacement_can_come(api, launch):
    api.create(*nodes(2), *gang("train", ["n0", "n1", None], owner=manifests.owner())[:-1])
    began, running = time.monotonic(), launch({"repair_timeout": 0.1}, replacement_timeout=3)
    until(lambda: running.metric("evictions_total", reason="Released"))
    assert time.monotonic() - began > 3


def test_room_is_kept_for_an_unseen_member_though_the_others_have_volumes(cluster, api, launch):
    group, *members = gang("train", ["n0", "n1", "n2"], owner=manifests.owner())
    serve_storage(cluster)
    for at, member in enumerate(members[:2]):
        member["spec"] = member["spec"] | {"volumes": build.mount(f"c{at}")}
        api.create(*volumes.joined(volumes.claim(f"c{at}"), volumes.volume(f"v{at}", host=f"n{at}")))
    api.create(*nodes(3), group, *members[:2], pod("small"))
    launch()
    api.waits("small", "Capacity")


def test_room_for_a_member_with_an_ephemeral_volume_is_kept_where_a_volume_is_free(cluster, api, launch):
    serve_storage(cluster)
    job, *members = build.running_job("train", ["n0", "n1"], volumes.scratch(8) | {"schedulerName": "gangpack"})
    api.create(volumes.storage_class(driver=None), volumes.volume("free", host="n2"))
    api.create(*nodes(3), job, members[0], pod("small"))
    launch()
    assert api.all_bound("small", 1) == {"small": "n1"}


def test_no_room_is_kept_at_the_start_for_a_gang_that_has_its_minimum(api, launch):
    job, *members = build.running_job("train", ["n0", "n1"], spec(), annotations={"gangpack.io/min-count": "1"})
    api.create(*nodes(2), job, members[0], pod("small"))
    launch()
    assert api.all_bound("small", 1) == {"small": "n1"}


def test_a_group_that_ends_holds_nothing(api, launch):
    group, *members = gang("train", 2, owner=manifests.owner())
    api.create(*nodes(2), group, *members)
    running = launch()
    api.all_bound("train", 2)
    api.create(*gang("next", 2))
    for member in members:
        api.delete(member)
        running.settle()
    api.all_bound("next", 2)


def test_a_member_on_a_failed_node_raises_an_event_at_once(api, launch):
    api.create(*nodes(3), *build.running_job("train", ["n0", "n1"], spec()))
    launch().settle()
    api.patch("/api/v1/nodes/n1", {"status": build.node("n1", ready=False)["status"]})
    assert "node n1, which is not ready" in until(lambda: api.events("train", "NodeFailed"))[0]["message"]
    assert until(lambda: api.events("train-1-abcde", "NodeFailed")) and not api.events("train-0-abcde", "NodeFailed")


def test_a_preemptor_that_loses_its_room_again_and_again_backs_off(api, proxy, launch, said):
    def victim(name):
        return build.owned(build.pod(name, build.spec(8, priorityClassName="low"), on="n0"), manifests.owner())

    def evictions():
        return [call for call in proxy.calls if call.path.endswith("/eviction")]

    api.create(*nodes(1), *build.priority_classes(), victim("a"), pod("high", priorityClassName="high"))
    running = launch(refusal_timeout=2)
    until(evictions)
    assert api.get("/api/v1/nodes/n0")["spec"]["taints"] == [{"key": "gangpack.io/nominated", "effect": "NoSchedule"}]
    api.create(victim("b"))
    api.delete(f"{PODS}/a")
    until(lambda: said("preemption backs off"))
    running.settle()
    assert len(evictions()) == 1
    until(lambda: len(evictions()) == 2)
    api.delete(f"{PODS}/b")
    api.all_bound("high", 1)
    until(lambda: not api.get("/api/v1/nodes/n0")["spec"]["taints"])


def test_a_taint_that_an_earlier_leader_left_is_removed_and_stops_nobody(api, launch):
    taints = [build.taint("gangpack.io/nominated"), build.taint("other", "PreferNoSchedule")]
    api.create(node := build.node("n", taints=taints), pod("p"))
    launch()
    api.all_bound("p", 1)
    until(lambda: api.get(path_of(node))["spec"]["taints"] == taints[1:])


def test_only_a_state_that_lasts_raises_a_warning(api, launch):
    (group, *members), never = gang("train", 2), gang("never", 2)[:2]
    api.create(*nodes(2), group, members[0], *never)
    launch(event_delay=2)
    api.waits("train-0", "Incomplete")
    api.create(members[1])
    until(lambda: api.events("never", "Incomplete"))
    assert not api.events("train", "Incomplete") and not api.events("train-0", "Incomplete")
    assert all(api.events(f"train-{index}", "Scheduled") for index in range(2))
