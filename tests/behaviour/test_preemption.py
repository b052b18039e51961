"""Who may evict whom, and who goes first."""

import pytest

from ..reference import build as b
from ..reference.checker import check
from ..reference.outcome import evicted, loaded, nodes, schedule, statuses
from ..reference.world import World

SITE = [b.priority_classes(), b.racks([8, 8])]


def pod(name, priority, gpus=8, *, on=None, labels=None, started=0, **spec):
    return b.pod(name, b.spec(gpus, priorityClassName=priority, **spec), on=on, labels=labels, started=started)


def plan_for(*objects, **options):
    plan = schedule(objects, **options)
    check(World(objects), plan)
    return plan


def test_the_plan_names_the_victim_the_preemptor_and_the_node():
    plan = plan_for(SITE, pod("low", "low", on="a2"), pod("mid", "mid", on="a1"), pod("new", "high"))
    assert (statuses(plan), plan.bindings.num_rows) == ({"new": "Preempting"}, 0)
    assert plan.nominations.select(["pod", "node"]).to_pylist() == [{"pod": "new", "node": "a2"}]
    (row,) = plan.evictions.to_pylist()
    assert (row["pod"], row["uid"], row["node"], row["reason"]) == ("low", "uid-pod-default-low", "a2", "Preempted")
    assert row["preemptor"].endswith("new")


@pytest.mark.parametrize(
    ("new", "options"),
    [
        (pod("new", "mid"), {}),
        (pod("new", "high", preemptionPolicy="Never"), {}),
        ([b.priority_class("polite", 100, preemptionPolicy="Never"), pod("new", "polite")], {}),
        (pod("new", "high"), {"preemption": False}),
        (pod("new", "high"), {"minimum_run_time": 600, "now": 599}),
        (b.pod_group("new", 2, b.spec(8), priority="high"), {}),
    ],
    ids=["equal priority", "Never on the pod", "Never on the class", "switched off", "too young", "not enough"],
)
def test_nobody_is_evicted(new, options):
    plan = plan_for(SITE, pod("mid", "mid", on="a1"), pod("top", "high", on="a2"), new, **options)
    assert (statuses(plan), evicted(plan)) == ({"new": "Capacity"}, set())


def test_the_minimum_run_time_shields_only_young_pods():
    running = [pod("young", "low", on="a1", started=500), pod("old", "mid", on="a2")]
    assert evicted(plan_for(SITE, running, pod("new", "high"), minimum_run_time=600, now=601)) == {"old"}


def test_one_member_that_may_not_preempt_decides_for_its_gang():
    group = b.pod_group("new", 2, b.spec(8), priority="high")
    group[2]["spec"]["preemptionPolicy"] = "Never"
    assert evicted(plan_for(SITE, pod("low", "low", on="a1"), group)) == set()


def test_never_preempting_is_no_shield():
    running = [pod("low", "low", on="a1", preemptionPolicy="Never"), pod("mid", "mid", on="a2")]
    assert evicted(plan_for(SITE, running, pod("new", "high"))) == {"low"}


def test_a_budget_counts_before_priority_but_is_not_absolute():
    guarded = [b.budget("db", {"app": "db"}, 0), pod("low", "low", on="a1", labels={"app": "db"})]
    assert evicted(plan_for(SITE, guarded, pod("other", "mid", on="a2"), pod("new", "high"))) == {"other"}
    assert evicted(plan_for(SITE, guarded, pod("other", "high", on="a2"), pod("new", "high"))) == {"low"}


def test_a_budget_is_shared_by_the_preemptors_of_one_cycle():
    guarded = [pod(f"db{index}", "low", on=f"a{index}", labels={"app": "db"}) for index in (1, 2)]
    others = [pod("other", "mid", on="a3"), pod("new1", "high"), pod("new2", "high")]
    plan = plan_for(b.priority_classes(), b.racks([8, 8, 8]), b.budget("db", {"app": "db"}, 1), guarded, others)
    assert evicted(plan) in ({"db1", "other"}, {"db2", "other"})


def test_a_broken_gang_loses_all_of_its_gpus():
    gang = b.pod_group("gang", ["a1", "a1"], b.spec(4), priority="low")
    lone = [pod("six", "low", 6, on="a2"), pod("two", "high", 2, on="a2")]
    assert evicted(plan_for(SITE, gang, lone, pod("new", "high", 4))) == {"six"}


def test_surplus_pods_go_first():
    elastic = b.pod_group("elastic", ["a2", "a2"], b.spec(4), minimum=1, priority="low")
    lone = [pod(f"lone{index}", "low", 4, on="a1") for index in range(2)]
    assert evicted(plan_for(SITE, elastic, lone, pod("new", "high", 4))) == {"elastic-1"}


def test_a_group_goes_as_a_whole_even_for_a_lone_pod():
    group = b.pod_group("group", ["a1", "a2"], b.spec(8), minimum=1, priority="low", mode="PodGroup")
    assert evicted(plan_for(SITE, group, pod("new", "high", 1))) == {"group-0", "group-1"}


@pytest.mark.parametrize("rule", [{"port": 80}, {"affinity": b.apart(b.term(b.RACK, {"app": "x"}))}])
def test_victims_free_ports_and_anti_affinity(rule):
    running = [pod("blocker", "low", 1, on="a1", labels={"app": "x"}, **rule), pod("harmless", "low", 1, on="a1")]
    new = pod("new", "high", 1, labels={"app": "x"}, **rule)
    assert evicted(plan_for(b.priority_classes(), b.racks([8]), running, new)) == {"blocker"}


def test_a_pod_that_the_preemptor_must_be_near_is_not_evicted():
    running = [pod("cache", "low", 4, on="a1", labels={"app": "cache"}), pod("other", "mid", 4, on="a1")]
    new = pod("new", "high", 4, affinity=b.near(b.term(b.HOST, {"app": "cache"})))
    assert evicted(plan_for(b.priority_classes(), b.racks([8]), running, new)) == {"other"}


def test_the_cheapest_rack_is_emptied():
    running = [pod(node, "low", on=node, started=9) for node in ("a1", "a2", "a3", "a4")] + [pod("b1", "low", on="b1")]
    gang = b.pod_group("new", 4, b.spec(8), key=b.RACK, priority="high")
    assert evicted(plan_for(b.priority_classes(), b.racks([8] * 4, [8] * 4), running, gang)) == {"b1"}


def kueue_plan(queues, old_queue, old_priority, new_priority, new_gpus=8, **options):
    """The nodes have room to spare, so only quota is contested."""
    old = b.running_job("old", ["a1"], b.spec(8, priorityClassName=old_priority), queue=old_queue, created=5)
    new = b.job("new", 1, b.spec(new_gpus, priorityClassName=new_priority), queue="q", created=1)
    return plan_for(SITE, b.flavor(topology=None), queues, old, new, **options)


@pytest.mark.parametrize(
    ("policy", "priority", "evicts"),
    [
        ("Never", "high", False),
        ("LowerPriority", "high", True),
        ("LowerPriority", "mid", False),
        ("LowerOrNewerEqualPriority", "mid", True),
        ("LowerOrNewerEqualPriority", "low", False),
    ],
)
def test_a_cluster_queue_preempts_within_itself_by_its_policy(policy, priority, evicts):
    plan = kueue_plan(b.queue("q", 8, preemption={"withinClusterQueue": policy}), "q", "mid", priority)
    assert statuses(plan) == {"new": "Preempting" if evicts else "Quota"}
    assert plan.evictions["reason"].to_pylist() == ["Preempted"] * evicts


@pytest.mark.parametrize(
    ("policy", "priority", "evicts"),
    [("Never", "high", False), ("LowerPriority", "high", True), ("LowerPriority", "mid", False), ("Any", "low", True)],
)
def test_a_cluster_queue_reclaims_what_it_lent_by_its_policy(policy, priority, evicts):
    queues = [
        b.queue("q", 8, cohort="all", preemption={"reclaimWithinCohort": policy}),
        b.queue("guest", 0, cohort="all"),
    ]
    assert kueue_plan(queues, "guest", "mid", priority).evictions["reason"].to_pylist() == ["Reclaimed"] * evicts


def test_a_queue_within_its_quota_is_safe_from_its_cohort():
    queues = [
        b.queue("q", 4, cohort="all", preemption={"reclaimWithinCohort": "Any"}),
        b.queue("peer", 8, cohort="all"),
    ]
    assert evicted(kueue_plan(queues, "peer", "low", "high")) == set()


@pytest.mark.parametrize(
    ("borrowing", "evicts"),
    [
        ({"policy": "Never"}, False),
        ({"policy": "LowerPriority"}, True),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 50}, True),
        ({"policy": "LowerPriority", "maxPriorityThreshold": 49}, False),
    ],
)
def test_preempting_while_borrowing_needs_its_own_policy(borrowing, evicts):
    policy = {"reclaimWithinCohort": "Any", "borrowWithinCohort": borrowing}
    queues = [b.queue("q", 4, cohort="all", preemption=policy), b.queue("guest", 4, cohort="all")]
    assert kueue_plan(queues, "guest", "mid", "high").evictions.num_rows == evicts


@pytest.mark.parametrize(("weight", "evicts"), [(4, True), (1, False)])
def test_fair_sharing_preempts_only_a_larger_share(weight, evicts):
    own = b.queue("q", 0, cohort="all", preemption={"reclaimWithinCohort": "Any"}, fairSharing={"weight": weight})
    queues = [b.cohort("all", {"gpu": 8}), own, b.queue("guest", 0, cohort="all")]
    assert kueue_plan(queues, "guest", "mid", "mid", fair_sharing=True).evictions.num_rows == evicts


def volcano_gangs(queue, **options):
    return [b.volcano_group(f"old-{node}", [node], b.spec(8), queue=queue, **options) for node in ("a1", "a2")]


def test_volcano_preempts_by_priority_inside_a_queue():
    new = b.volcano_group("new", 1, b.spec(8), priority="high")
    assert plan_for(SITE, volcano_gangs(None, priority="low"), new).evictions["reason"].to_pylist() == ["Preempted"]
    shielded = volcano_gangs(None, priority="low", labels={"volcano.sh/preemptable": "false"})
    assert evicted(plan_for(SITE, shielded, new)) == set()


@pytest.mark.parametrize(
    ("guest", "config", "evicts"),
    [
        ({"deserved": 8}, [], True),
        ({"deserved": 16}, [], False),
        ({"deserved": 8, "reclaimable": False}, [], False),
        ({"deserved": 8}, b.volcano_config("enqueue, allocate", "gang", "capacity"), False),
        ({"deserved": 8}, b.volcano_config("enqueue, allocate, reclaim", "capacity"), True),
        ({"deserved": 8}, b.volcano_config("enqueue, allocate, reclaim", "gang", "capacity"), False),
        ({"deserved": 8}, b.volcano_config("enqueue, allocate, gangreclaim", "gang", "capacity"), True),
    ],
    ids=[
        "borrower",
        "within its share",
        "not reclaimable",
        "no reclaim action",
        "reclaim",
        "gang plugin",
        "gangreclaim",
    ],
)
def test_volcano_reclaims_between_queues_whatever_the_priority(guest, config, evicts):
    queues = [b.volcano_queue("guest", **guest), b.volcano_queue("owner", deserved=8)]
    new = b.volcano_group("new", 1, b.spec(8), queue="owner", priority="low")
    plan = plan_for(SITE, queues, config, volcano_gangs("guest", priority="high"), new)
    assert plan.evictions["reason"].to_pylist() == ["Reclaimed"] * evicts


def test_an_elastic_gang_loses_whole_steps():
    places = [f"a{index // 2 + 1}" for index in range(8)]
    elastic = b.running_job("old", places, b.spec(4), annotations={b.MIN_COUNT: "4", b.STEP: "4"})
    plan = schedule(b.priority_classes(), b.racks([8] * 4), elastic, pod("new", "high"))
    assert sorted(int(name.split("-")[1]) for name in evicted(plan)) in ([0, 1, 2, 3], [4, 5, 6, 7])


@pytest.mark.parametrize(("needed", "victims"), [(1, {"x-0", "x-1"}), (2, {"rigid-0"})], ids=["spare", "needed"])
def test_a_group_that_its_gang_can_spare_costs_only_itself(needed, victims):
    groups = [b.pod_group(name, [f"{rack}1", f"{rack}2"], b.spec(8)) for name, rack in ("xa", "yb")]
    rigid = b.pod_group("rigid", ["c1", "c2", "c3"], b.spec(8))
    site = b.priority_classes(), b.racks([8, 8], [8, 8], [8, 8, 8])
    assert evicted(schedule(site, b.composite("old", groups, needed), rigid, pod("new", "high"))) == victims


def test_a_child_group_keeps_its_disruption_mode():
    groups = [b.pod_group("x", ["a1", "a2"], b.spec(8), mode={"all": {}})]
    assert evicted(schedule(SITE, b.composite("old", groups), pod("new", "high"))) == {"x-0", "x-1"}


@pytest.mark.parametrize(("policy", "victims"), [("Never", set()), ("PreemptLowerPriority", {"low"})])
def test_a_child_group_keeps_its_preemption_policy(policy, victims):
    group = b.pod_group("x", 2, b.spec(8))
    group[0]["spec"]["preemptionPolicy"] = policy
    new = b.composite("new", [group], priorityClassName="high")
    assert evicted(schedule(SITE, pod("low", "low", on="a1"), new)) == victims


@pytest.mark.parametrize("priority", ["high", "low"])
def test_nobody_is_evicted_for_room_that_an_ending_pod_will_free(priority):
    ending = b.terminating(pod("ending", priority, on="a2"))
    plan = plan_for(SITE, pod("low", "low", on="a1"), ending, pod("new", "high"))
    assert (evicted(plan), plan.nominations["node"].to_pylist()) == (set(), ["a2"])


def test_each_independent_pod_preempts_for_itself():
    running = [pod("low", "low", on="a1"), pod("mid", "mid", on="a2"), pod("peer", "high", on="a3")]
    serving = b.deployment("serving", 4, b.spec(8, priorityClassName="high"))
    scheduler = loaded(b.priority_classes(), b.racks([8] * 4), running, serving)
    first = scheduler.schedule()
    assert (nodes(first), evicted(first), first.nominations.num_rows) == ({"a4": 1}, {"low", "mid"}, 2)
    second = scheduler.schedule()
    assert (evicted(second), second.nominations) == (set(), first.nominations)
    scheduler.delete(running[:2])
    assert nodes(scheduler.schedule()) == {"a1": 1, "a2": 1}


def test_a_gang_does_not_preempt_for_its_surplus():
    elastic = b.job("new", 2, b.spec(8, priorityClassName="high"), annotations={b.MIN_COUNT: "1"})
    plan = plan_for(SITE, pod("low", "low", on="a1"), elastic)
    assert (nodes(plan), evicted(plan)) == ({"a2": 1}, set())


@pytest.mark.parametrize(
    "running",
    [
        b.owned(b.pod("static", b.spec(8), on="a1"), b.node("a1")),
        b.pod("system", b.spec(8, schedulerName="volcano"), on="a1", namespace="kube-system"),
        pod("unranked", "deleted", on="a1"),
    ],
    ids=["static", "volcano-system", "unknown-priority"],
)
def test_some_pods_are_never_victims(running):
    assert evicted(schedule(b.priority_classes(), b.racks([8]), running, pod("new", "high"))) == set()


@pytest.mark.parametrize(("value", "evicts"), [(4, True), (6, False)])
def test_a_job_whose_class_is_not_exported_has_the_priority_of_its_pods(value, evicts):
    owner, running = b.running_job("old", ["a1"], b.spec(8, priorityClassName="absent"), queue="q")
    running["spec"]["priority"] = value
    assert bool(evicted(schedule(b.racks([8]), owner, running, b.pod("new", b.spec(8, priority=5))))) == evicts


@pytest.mark.parametrize("leader", ["a1", "a3"])
def test_a_leader_without_gpus_does_not_shield_a_gang_that_borrows(leader):
    policy = {"reclaimWithinCohort": "Any"}
    queues = [
        b.queue(name, gpus, cohort="all", others=["cpu"], preemption=policy) for name, gpus in (("x", 0), ("y", 8))
    ]
    marks = {
        "labels": {b.QUEUE: "x", b.KUEUE + "pod-group-name": "old"},
        "annotations": {b.KUEUE + "pod-group-total-count": "2"},
    }
    old = [b.pod("leader", b.spec(0, 1), on=leader, **marks), b.pod("worker", b.spec(8), on="a2", **marks)]
    plan = schedule(b.racks([8] * 3), b.flavor(topology=None), queues, old, b.job("new", 1, b.spec(8), queue="y"))
    assert evicted(plan) == {"leader", "worker"}


def test_a_budget_and_a_term_tell_a_pod_from_others_like_it():
    labels = [{"app": "free"}, {"app": "guarded"}, {"app": "wanted"}, {"app": "free"}]
    running = [b.pod(f"p{at}", b.spec(8), on=f"a{at}", labels=each) for at, each in enumerate(labels, 1)]
    cluster = [b.racks([8] * 4), b.priority_classes(), b.budget("keep", {"app": "guarded"}, 0), running]
    assert evicted(schedule(cluster, b.job("wide", 3, b.spec(8, priorityClassName="high")))) == {"p1", "p3", "p4"}
    follower = b.pod("follower", b.spec(0, affinity=b.near(b.term(b.HOST, {"app": "wanted"}))))
    assert schedule(cluster, follower).bindings["node"].to_pylist() == ["a3"]
