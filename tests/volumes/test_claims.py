"""What each kind of claim asks of nodes."""

import pytest

from ..properties.test_in_place import compiled  # noqa: F401
from ..reference import build as b
from ..reference.outcome import evicted, gangs, loaded, nodes, ranks, schedule, statuses
from . import build as v

LOCAL = v.storage_class("local", driver=None)


def test_a_provisioner_serves_only_its_allowed_zones():
    job = b.job("j", 2, v.scratch(8))
    assert nodes(schedule(v.zoned(a=2, b=2), v.storage_class(zones="b"), job)) == {"b1": 1, "b2": 1}
    assert statuses(schedule(v.zoned(a=2, b=1), v.storage_class(zones="b"), job)) == {"j": "Constraints"}


def test_a_claim_without_a_class_gets_the_default_one():
    classes = [v.storage_class("other", "a"), v.storage_class(zones="b", default=True)]
    assert nodes(schedule(v.zoned(a=1, b=1), classes, v.claim("c", of=None), b.pod("p", v.mounting("c")))) == {"b1": 1}


def test_a_node_that_was_selected_for_a_claim_is_kept():
    plan = schedule(v.zoned(a=3), v.storage_class(), v.claim("c", node="a2"), b.pod("p", v.mounting("c")))
    assert nodes(plan) == {"a2": 1}


def test_a_driver_that_reports_capacity_provisions_only_where_the_claim_fits():
    objects = [v.storage_class(), v.driver(storageCapacity=True), v.capacity("a", 5), v.capacity("b", 50)]
    scheduler = loaded(v.zoned(a=1, b=1), objects, v.claim("c", 100), b.pod("p", v.mounting("c")))
    assert not nodes(scheduler.schedule())
    scheduler.apply(v.capacity("b", 100))
    assert nodes(scheduler.schedule()) == {"b1": 1}


@pytest.mark.parametrize(
    ("classes", "reason", "words"),
    [
        ([], "Unsupported", "no storageclasses"),
        ([v.storage_class("other")], "Held", "StorageClass fast does not exist"),
        ([v.storage_class(waits=False)], "Held", "not bound to a volume yet"),
    ],
)
def test_a_claim_that_no_node_can_settle_says_why(classes, reason, words):
    row = gangs(schedule(v.zoned(a=1), classes, v.claim("c"), b.pod("p", v.mounting("c"))))["p"]
    assert row["reason"] == reason and words in row["message"]


def test_no_local_volume_goes_to_two_claims_or_to_one_that_is_larger():
    free = [v.volume("x", 10, "local", host="a1"), v.volume("y", 100, "local", host="a2")]
    claims = [v.claim("large", 50, "local"), v.claim("small", 5, "local"), v.claim("third", 5, "local")]
    pods = [b.pod(name, v.mounting(name), created=at) for at, name in enumerate(("large", "small", "third"))]
    plan = schedule(v.zoned(a=2), LOCAL, free, claims, pods)
    assert (nodes(plan, "large"), nodes(plan, "small"), nodes(plan, "third")) == ({"a2": 1}, {"a1": 1}, {})
    assert "local volumes of StorageClass local" in gangs(plan)["third"]["message"]


def test_a_gang_starts_once_all_its_pods_can_have_a_local_volume():
    scheduler = loaded(v.zoned(a=2), LOCAL, v.volume("x", of="local", host="a1"), b.job("j", 2, v.scratch(of="local")))
    assert not nodes(scheduler.schedule())
    scheduler.apply(v.volume("y", of="local", host="a2"))
    assert nodes(scheduler.schedule()) == {"a1": 1, "a2": 1}


def test_pods_of_one_gang_share_one_local_volume():
    objects = [LOCAL, v.volume("x", of="local", host="a2"), v.claim("c", of="local")]
    assert nodes(schedule(v.zoned(a=2), objects, b.job("j", 3, v.mounting("c")))) == {"a2": 3}


def test_a_selector_picks_among_free_volumes():
    free = [v.volume(host, of="local", host=host, labels={"disk": host}) for host in ("a1", "a2")]
    picky = v.claim("c", of="local", selector={"matchLabels": {"disk": "a2"}})
    assert nodes(schedule(v.zoned(a=2), LOCAL, free, picky, b.pod("p", v.mounting("c")))) == {"a2": 1}


def test_a_stateful_set_returns_to_the_volumes_that_it_has():
    kept = v.joined(v.claim("data-web-1"), v.volume("old", zone="a"))
    plan = schedule(v.zoned(a=1, b=2), v.storage_class(zones="b"), kept, v.stateful_set("web", 3))
    assert {rank: node[0] for rank, node in ranks(plan).items()} == {0: "b", 1: "a", 2: "b"}


def test_equal_stateful_sets_have_claims_of_their_own():
    kept = [v.joined(v.claim(f"data-{name}-0"), v.volume(name, zone=zone)) for name, zone in ("xb", "ya")]
    plan = schedule(v.zoned(a=2, b=2), v.storage_class(), kept, v.stateful_set("x", 1), v.stateful_set("y", 1))
    assert (ranks(plan, "x")[0][0], ranks(plan, "y")[0][0]) == ("b", "a")


def test_an_ephemeral_claim_of_another_pod_is_not_used():
    pod = b.pod("p", v.scratch())
    scheduler = loaded(v.zoned(a=1), v.storage_class(), pod, v.claim("p-scratch"))
    assert "was not made for pod p" in gangs(scheduler.schedule())["p"]["message"]
    scheduler.apply(b.owned(v.claim("p-scratch"), pod))
    assert nodes(scheduler.schedule()) == {"a1": 1}


def test_attach_limits_count_each_volume_once():
    running = [b.pod(name, v.mounting("shared"), on="a1") for name in "xy"]
    waiting = [b.pod(name, v.mounting(name), created=at) for at, name in enumerate("pq")]
    disks = [v.disk(name) for name in ("shared", "p", "q")]
    scheduler = loaded(v.zoned(a=1), v.attach_limit("a1", 2), disks, running, waiting)
    plan = scheduler.schedule()
    assert (nodes(plan, "p"), nodes(plan, "q")) == ({"a1": 1}, {})
    assert f"attachments of {v.DRIVER}" in gangs(plan)["q"]["message"]
    scheduler.delete(running[:1])
    assert not nodes(scheduler.schedule())
    scheduler.delete(running[1:])
    assert nodes(scheduler.schedule(), "q") == {"a1": 1}


def test_a_pod_preempts_for_an_attachment():
    low = b.pod("low", v.mounting("x", priority=1), on="a1")
    objects = [v.attach_limit("a1", 1), v.disk("x"), v.disk("y"), b.pod("high", v.mounting("y", priority=9))]
    assert evicted(schedule(v.zoned(a=1), low, objects)) == {"low"}


@pytest.mark.parametrize(
    ("mode", "attaches", "placed"),
    [(v.ONCE, True, 0), (v.ONCE, False, 2), (v.MANY, True, 2), ("ReadOnlyMany", True, 2)],
)
def test_an_attached_disk_serves_one_node_at_a_time(mode, attaches, placed):
    objects = [v.driver(attachRequired=attaches), v.disk("d", mode), b.job("j", 2, v.mounting("d", gpus=8))]
    assert len(schedule(v.zoned(a=2), objects).bindings) == placed


def test_a_second_pod_follows_a_disk_to_its_node():
    objects = [v.disk("d"), b.pod("old", v.mounting("d"), on="a2"), b.pod("filler", b.spec(7), on="a1")]
    assert nodes(schedule(v.zoned(a=2), objects, b.pod("new", v.mounting("d")))) == {"a2": 1}


def test_a_volcano_job_plans_the_claim_that_its_controller_will_make():
    spec = {"volumes": [{"mountPath": "/d", "volumeClaim": v.asked(mode=v.MANY)}]}
    spec["tasks"] = [{"name": "w", "replicas": 2, "template": b.template(b.spec(8))}]
    job = b.manifest("batch.volcano.sh/v1alpha1", "Job", "j", {"spec": spec}, "default")
    assert nodes(schedule(v.zoned(a=2, b=2), v.storage_class(zones="b"), job)) == {"b1": 1, "b2": 1}


def test_pods_that_share_a_claim_do_not_compile_their_gang_again(compiled):  # noqa: F811
    job = b.job("j", 6, v.mounting("d", gpus=4), created=0)
    scheduler = loaded(v.zoned(a=3), v.disk("d", v.MANY), job)
    for index, node in ranks(scheduler.schedule()).items():
        scheduler.apply(b.job_pod(job, index))
        assert nodes(scheduler.schedule()) == {node: 1}
        scheduler.apply(b.job_pod(job, index, on=node))
    assert compiled == {"j": 1}


def test_a_resource_quota_still_limits_pods_with_volumes():
    quota = b.manifest("v1", "ResourceQuota", "q", {"spec": {"hard": {"pods": "1"}}}, "default")
    assert statuses(schedule(v.zoned(a=2), v.storage_class(), quota, b.job("j", 2, v.scratch()))) == {"j": "Quota"}


def test_nobody_is_evicted_for_an_attachment_that_a_higher_priority_keeps():
    users = [b.pod(name, v.mounting("x", priority=priority), on="a1") for name, priority in (("a", 1), ("b", 20))]
    objects = [v.attach_limit("a1", 1), v.disk("x"), v.disk("y"), b.pod("p", v.mounting("y", priority=9))]
    assert not evicted(schedule(v.zoned(a=1), users, objects))


def limited(limit, *objects):
    return [v.zoned(a=1), v.storage_class(), v.attach_limit("a1", limit), *objects]


def test_a_preemptor_evicts_all_users_of_the_disk_that_is_in_its_way():
    users = [b.pod(name, v.mounting("x"), on="a1") for name in "abc"]
    plan = schedule(limited(1, v.disk("x"), v.disk("y"), users, b.pod("p", v.mounting("y", priority=9))))
    assert evicted(plan) == set("abc")


def test_a_preemptor_spares_the_user_of_a_disk_that_it_needs_too():
    running = [b.pod("a", v.mounting("x"), on="a1"), b.pod("z", v.mounting("y", priority=5), on="a1")]
    objects = [*map(v.disk, "xyw"), running, b.pod("p", v.mounting("x", "w", priority=9))]
    assert evicted(schedule(limited(2, objects))) == {"z"}
    plan = schedule(limited(1, objects[:3], running[0], objects[-1]))
    assert not evicted(plan)
    assert "never" in gangs(plan)["p"]["message"]


@pytest.mark.parametrize(
    "storage",
    [
        [v.disk("d")],
        [v.disk("d", v.MANY)],
        [v.storage_class("local", driver=None), v.volume("v", of="local", host="a1"), v.claim("d", of="local")],
    ],
)
def test_later_users_of_a_volume_take_no_more_of_its_node(storage):
    scheduler = loaded(limited(1, storage, [b.pod(name, v.mounting("d")) for name in "ab"]))
    assert nodes(scheduler.schedule()) == {"a1": 2}
    scheduler.apply(b.pod("c", v.mounting("d", priority=9)))
    assert nodes(scheduler.schedule()) == {"a1": 1}


def test_a_gang_that_cannot_attach_its_shared_disk_is_told_so():
    objects = [v.disk("x"), v.disk("d", v.MANY), b.pod("old", v.mounting("x"), on="a1"), b.job("j", 2, v.mounting("d"))]
    row = gangs(schedule(limited(1, objects)))["j"]
    assert (row["reason"], f"1 attachments of {v.DRIVER}" in row["message"]) == ("Capacity", True)


def test_a_job_set_plans_the_claims_of_its_policies_for_the_jobs_that_mount_them():
    def part(name, **container):
        spec = b.spec(8)
        spec["containers"] = [spec["containers"][0] | container]
        return {"name": name, "template": {"spec": {"parallelism": 2, "template": b.template(spec)}}}

    spec = {"replicatedJobs": [part("x"), part("y", volumeMounts=[{"name": "data", "mountPath": "/d"}])]}
    spec["volumeClaimPolicies"] = [{"templates": [{"metadata": {"name": "data"}, "spec": v.asked(mode=v.MANY)}]}]
    jobs = b.manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "j", {"spec": spec}, "default")
    for storage, zone in (([], "b"), (v.disk("data-j", v.MANY, zone="a"), "a")):
        bindings = schedule(v.zoned(a=2, b=2), v.storage_class(zones="b"), storage, jobs).bindings.to_pylist()
        assert [row["node"][0] for row in bindings if row["pod_set"] == "y"] == [zone, zone]


def test_nobody_joins_the_victim_that_frees_a_disk_for_another_node():
    def user(name, priority, node, **options):
        return b.pod(name, v.mounting("d", priority=priority, nodeSelector={b.HOST: node}), **options)

    pods = [user("old", 0, "a1", on="a1"), user("high", 9, "a2"), user("low", 1, "a1")]
    plan = schedule(v.zoned(a=2), v.disk("d"), pods)
    assert (evicted(plan), nodes(plan)) == ({"old"}, {})
    assert "volumes" in gangs(plan)["low"]["message"]


def test_a_gang_that_lacks_free_volumes_is_not_told_that_it_can_never_fit():
    taken = v.joined(v.claim("c", of="local"), v.volume("v", of="local", host="n"))
    [row] = schedule(b.node("n"), LOCAL, taken, b.job("j", 1, v.scratch(of="local"))).gangs.to_pylist()
    assert row["message"].endswith("it cannot fit with the volumes that are free now")


def test_a_volume_that_rules_nodes_out_is_named_as_a_cause():
    elsewhere = v.joined(v.claim("c", of="local"), v.volume("v", of="local", host="gone"))
    [row] = schedule(b.node("n"), LOCAL, elsewhere, b.pod("p", v.mounting("c"))).gangs.to_pylist()
    assert "its volumes, selectors and tolerations" in row["message"]
