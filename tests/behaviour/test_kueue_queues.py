"""Admission through ClusterQueues and Cohorts."""

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, nodes, schedule, scheduled, statuses

SITE = [b.racks([8] * 8), b.topology(), b.flavor()]
POOLS = [[b.node(pool, 16, labels={"pool": pool}), b.flavor(pool, None)] for pool in ("first", "second")]


def job(name, gpus, queue="q", **options):
    return b.job(name, gpus, queue=queue, **options)


def test_raising_a_quota_admits_the_whole_gang_in_the_next_cycle():
    scheduler = loaded(SITE, b.queue("q", 7), job("train", 8))
    for _ in range(2):
        assert statuses(scheduler.schedule()) == {"train": "Quota"}
    scheduler.apply([b.cluster_queue("q", 8)])
    assert scheduler.schedule().bindings.num_rows == 8


def test_quota_comes_back_when_a_gang_ends_or_is_forgotten():
    scheduler = loaded(SITE, b.queue("q", 8), job("a", 8), job("b", 8))
    scheduler.forget(scheduler.schedule())
    assert scheduled(scheduler.schedule()) == {"a"}
    scheduler.delete([job("a", 8)])
    assert scheduled(scheduler.schedule()) == {"b"}


def test_a_gang_that_cannot_be_placed_holds_no_quota():
    too_wide = job("a", 9, place={b.REQUIRED: b.HOST})
    assert statuses(schedule(SITE, b.queue("q", 9), too_wide, job("b", 9))) == {"a": "Topology", "b": "Scheduled"}


def test_no_quota_limits_a_gang_that_names_no_queue():
    assert scheduled(schedule(SITE, b.queue("q", 0), job("free", 8, None))) == {"free"}


def test_a_flavor_with_quota_but_no_domain_gives_way_in_the_same_cycle():
    split = b.racks([4], [4], labels={"pool": "first"})
    whole = b.node("z1", block="block1", rack="z", labels={"pool": "second"})
    flavors = [b.topology(), b.flavor("first"), b.flavor("second"), b.queue("q", {"first": 8, "second": 8})]
    plan = schedule(split, whole, flavors, job("train", 8, place={b.REQUIRED: b.RACK}))
    assert (nodes(plan), dict(gangs(plan)["train"]["flavors"])) == ({"z1": 8}, {b.GPU: "second"})


@pytest.mark.parametrize(("policy", "pool"), [("MayStopSearch", "first"), ("TryNextFlavor", "second")])
def test_fungibility_chooses_between_borrowing_and_the_next_flavor(policy, pool):
    own = b.queue("q", {"first": 0, "second": 8}, cohort="all", flavorFungibility={"whenCanBorrow": policy})
    assert nodes(schedule(POOLS, own, b.queue("lender", {"first": 8}, cohort="all"), job("train", 8))) == {pool: 8}


@pytest.mark.parametrize(("policy", "state"), [("MayStopSearch", "Preempting"), ("TryNextFlavor", "Scheduled")])
def test_fungibility_chooses_between_preempting_and_the_next_flavor(policy, state):
    options = {"flavorFungibility": {"whenCanPreempt": policy}, "preemption": {"withinClusterQueue": "LowerPriority"}}
    old, new = b.running_job("old", ["first"] * 8, queue="q"), job("new", 8, pod_spec=b.spec(priorityClassName="high"))
    plan = schedule(POOLS, b.priority_classes(), b.queue("q", {"first": 8, "second": 8}, **options), old, new)
    assert statuses(plan) == {"new": state}


def test_a_flavor_whose_taint_is_not_tolerated_is_skipped():
    flavors = [b.flavor("first", None, nodeTaints=[b.taint("spot")]), b.flavor("second", None)]
    site = [[node for node, _ in POOLS], flavors, b.queue("q", {"first": 8, "second": 8})]
    assert nodes(schedule(site, job("train", 2))) == {"second": 2}
    assert nodes(schedule(site, job("train", 2, pod_spec=b.spec(tolerations=[{"operator": "Exists"}])))) == {"first": 2}


def test_each_pod_set_gets_its_own_flavor():
    roles = {"a": b.job_spec(6), "b": b.job_spec(6)}
    plan = schedule(POOLS, b.queue("q", {"first": 8, "second": 8}), b.job_set("train", roles, queue="q"))
    assert nodes(plan) == {"first": 6, "second": 6}


def test_covering_pods_charges_one_for_each():
    queue, local = b.queue("q", 100, others=("pods",))
    queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][1]["nominalQuota"] = 3
    assert statuses(schedule(SITE, queue, local, job("a", 4), job("b", 3))) == {"a": "Quota", "b": "Scheduled"}


@pytest.mark.parametrize("policy", ["Hold", "HoldAndDrain"])
@pytest.mark.parametrize("stopped", [0, 1], ids=["ClusterQueue", "LocalQueue"])
def test_a_stop_policy_holds_gangs_until_it_is_lifted(policy, stopped):
    queues = b.queue("q", 8)
    queues[stopped]["spec"]["stopPolicy"] = policy
    scheduler = loaded(SITE, queues, job("train", 2))
    assert statuses(scheduler.schedule()) == {"train": "Held"}
    scheduler.apply(b.queue("q", 8))
    assert scheduled(scheduler.schedule()) == {"train"}


def test_an_admission_check_holds_a_gang_until_it_is_ready():
    queue = b.queue("q", 8, admissionChecksStrategy={"admissionChecks": [{"name": "provision"}]})
    pod_sets = [{"name": "main", "count": 2, "template": b.template()}]
    workload = b.kueue("Workload", "train", {"queueName": "q", "podSets": pod_sets}, "default")
    scheduler = loaded(SITE, queue, workload)
    for state, status in (("Pending", "Held"), ("Ready", "Scheduled")):
        scheduler.apply([workload | {"status": {"admissionChecks": [{"name": "provision", "state": state}]}}])
        assert statuses(scheduler.schedule()) == {"train": status}


def test_a_queue_takes_only_the_namespaces_that_it_selects():
    queue = b.queue("q", 8, namespaces=("ml", "web"), namespaceSelector={"matchLabels": {"gpus": "yes"}})
    jobs = [job(name, 2, namespace=name) for name in ("ml", "web")]
    scheduler = loaded(SITE, queue, b.namespace("ml", {"gpus": "yes"}), b.namespace("web"), jobs)
    assert statuses(scheduler.schedule()) == {"ml": "Scheduled", "web": "Invalid"}
    scheduler.apply([b.namespace("web", {"gpus": "yes"})])
    assert scheduled(scheduler.schedule()) == {"web"}


@pytest.mark.parametrize(("strategy", "behind"), [("StrictFIFO", "Queued"), ("BestEffortFIFO", "Scheduled")])
def test_only_strict_fifo_waits_for_its_head(strategy, behind):
    queues = [b.queue("q", 8, queueingStrategy=strategy), b.queue("other", 8)]
    scheduler = loaded(SITE, queues, job("head", 9, created=1))
    scheduler.schedule()
    scheduler.apply([job("behind", 2, created=2), job("elsewhere", 2, "other", created=3)])
    assert statuses(scheduler.schedule()) == {"head": "Quota", "behind": behind, "elsewhere": "Scheduled"}


def test_a_workload_priority_class_outranks_the_pods_class():
    urgent = b.manifest("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "urgent", {"value": 70})
    jobs = [
        job("a", 8, pod_spec=b.spec(priorityClassName="mid")),
        job("b", 8, pod_spec=b.spec(priorityClassName="low"), labels={b.KUEUE + "priority-class": "urgent"}),
    ]
    assert scheduled(schedule(SITE, b.priority_classes(), urgent, b.queue("q", 8), jobs)) == {"b"}


def test_own_quota_is_served_before_borrowing():
    queues = [b.queue("owner", 8, cohort="all"), b.queue("guest", 0, cohort="all")]
    plan = schedule(SITE, queues, job("early", 8, "guest", created=1), job("late", 8, "owner", created=2))
    assert statuses(plan) == {"early": "Quota", "late": "Scheduled"}


@pytest.mark.parametrize(("fair_sharing", "split"), [(False, [16, 0]), (True, [4, 12])])
def test_fair_sharing_divides_a_cohort_by_weight(fair_sharing, split):
    queues = [b.queue(name, 0, cohort="all", fairSharing={"weight": weight}) for name, weight in (("x", 1), ("y", 3))]
    jobs = [job(f"{name}{index}", 1, name, created=age) for age, name in enumerate("xy") for index in range(16)]
    started = scheduled(schedule(SITE, b.cohort("all", {"gpu": 16}), queues, jobs, fair_sharing=fair_sharing))
    assert [sum(gang[0] == name for gang in started) for name in "xy"] == split


def test_fair_sharing_is_between_subtrees_before_it_is_between_their_queues():
    cohorts = [b.cohort("all", {"gpu": 16}), b.cohort("crowd", parent="all"), b.cohort("alone", parent="all")]
    queues = [b.queue(name, 0, cohort="alone" if name == "z" else "crowd") for name in "xyz"]
    jobs = [job(f"{name}{index}", 1, name) for name in "xyz" for index in range(16)]
    started = scheduled(schedule(SITE, cohorts, queues, jobs, fair_sharing=True))
    assert [sum(gang[0] == name for gang in started) for name in "xyz"] == [4, 4, 8]


@pytest.mark.parametrize(("quota", "placed"), [(5, 0), (6, 3), (11, 5), (100, 8)])
def test_partial_admission_takes_what_the_quota_allows(quota, placed):
    elastic = job("train", 8, pod_spec=b.spec(2), annotations={b.MIN_PARALLELISM: "3"})
    assert schedule(SITE, b.queue("q", quota), elastic).bindings.num_rows == placed


@pytest.mark.parametrize(
    ("broken", "named"),
    [
        ([b.cohort("up", parent="down"), b.cohort("down", parent="up"), b.queue("q", 8, cohort="up")], "up"),
        (b.queue("q", b.quota(8, lend=9), cohort="all"), "lendingLimit"),
        (b.queue("q", -1), "nominalQuota"),
        (b.queue("q", {"absent": 8}), "absent"),
        (b.local_queue("q", clusterQueue="gone"), "gone"),
    ],
    ids=["cycle", "lends more than it has", "negative", "missing flavor", "missing ClusterQueue"],
)
def test_a_broken_queue_stops_only_its_own_gangs(broken, named):
    plan = schedule(SITE, broken, b.queue("sound", 8), job("lost", 2), job("fine", 2, "sound"))
    assert statuses(plan) == {"lost": "Invalid", "fine": "Scheduled"}
    assert named in gangs(plan)["lost"]["message"]


@pytest.mark.parametrize("fair_sharing", [False, True])
@pytest.mark.parametrize("huge", [2**63 - 1, "8Ei", "4E"])
def test_huge_quotas_do_not_overflow(huge, fair_sharing):
    lenders = [b.queue(f"rich{index}", b.quota(huge, borrow=huge), cohort="all") for index in range(5)]
    guests = [
        b.queue("q", b.quota(1, borrow=huge), cohort="all"),
        b.queue("capped", b.quota(1, borrow=2), cohort="all"),
    ]
    jobs = [job("guest", 8), job("rich", 8, "rich0"), job("capped", 4, "capped")]
    plan = schedule(SITE, lenders, guests, jobs, fair_sharing=fair_sharing)
    assert statuses(plan) == {"guest": "Scheduled", "rich": "Scheduled", "capped": "Quota"}


def test_the_queues_table_shows_the_tree_and_its_use():
    queues = [b.queue("q", b.quota(4, borrow=6), cohort="all"), b.queue("lender", 12, cohort="all")]
    scheduler = loaded(SITE, b.cohort("all"), queues, job("a", 7), job("b", 7))
    scheduler.schedule()
    table = {row["name"]: row for row in scheduler.queues().to_pylist() if row["flavor"] == "gpu"}
    assert list(table) == ["all", "lender", "q"]
    columns = ("parent", "depth", "resource", "quota", "limit", "used", "borrowed", "waiting")
    assert [table["q"][column] for column in columns] == ["all", 1, b.GPU, 4, 10, 7, 3, 1]
    assert (table["all"]["depth"], table["all"]["quota"], table["all"]["used"]) == (0, 16, 7)
    assert table["q"]["share"] > table["lender"]["share"] == 0


def admitted(owner, count, finished=False, **given):
    pod_sets = [{"name": "main", "count": count, "template": owner["spec"]["template"]}]
    workload = b.kueue("Workload", "admitted", {"queueName": "q", "podSets": pod_sets}, "default")
    assignment = {"name": "main", "count": count, "flavors": {b.GPU: "gpu"}, **given}
    conditions = [{"type": each, "status": "True"} for each in ("Admitted", *["Finished"] * finished)]
    admission = {"clusterQueue": "q", "podSetAssignments": [assignment]}
    return [owner, b.owned(workload | {"status": {"admission": admission, "conditions": conditions}}, owner)]


@pytest.mark.parametrize("policy", [{}, {"queueingStrategy": "StrictFIFO"}, {"stopPolicy": "Hold"}])
def test_an_admitted_workload_keeps_its_quota_before_it_has_pods(policy):
    urgent = b.job("urgent", 8, b.spec(priorityClassName="high"), queue="q")
    plan = schedule(SITE, b.priority_classes(), b.queue("q", 8, **policy), admitted(job("train", 8), 8), urgent)
    assert scheduled(plan) == {"train"}


@pytest.mark.parametrize(
    ("count", "finished", "status"), [(8, False, "Scheduled"), (4, False, "Quota"), (8, True, "Quota")]
)
def test_an_admission_covers_only_its_own_pods_while_it_lasts(count, finished, status):
    assert statuses(schedule(SITE, b.queue("q", 4), admitted(job("train", 8), count, finished))) == {"train": status}


@pytest.mark.parametrize(
    "domains",
    [
        {"levels": [b.HOST], "domains": [{"values": [name], "count": 1} for name in ("b1", "b2")]},
        {"levels": [b.HOST], "slices": [{"valuesPerLevel": [{"individual": {"prefix": "b", "roots": ["1", "2"]}}]}]},
        {"levels": [b.BLOCK, b.RACK], "slices": [{"valuesPerLevel": [{"universal": "block1"}, {"universal": "b"}]}]},
    ],
    ids=["v1beta1", "v1beta2", "racks"],
)
def test_an_admitted_workload_goes_where_kueue_assigned_it(domains):
    site = [b.racks([8, 8], [8, 8], [8]), b.topology(), b.flavor(), b.queue("q", 16)]
    train = b.job("train", 2, b.spec(8), queue="q")
    given = admitted(train, 2, topologyAssignment=domains)
    assert nodes(schedule(site, given)) == {"b1": 1, "b2": 1}
    lost_one = [b.job_pod(train, 0, on="b1"), b.pod("stranger", b.spec(8), on="b2")]
    assert scheduled(schedule(site, given, lost_one)) == {"train"}


def test_nothing_grows_past_the_head_of_a_strict_queue():
    elastic = b.running_job("elastic", ["a1", None], queue="q", annotations={b.MIN_PARALLELISM: "1"}, created=1)
    plan = schedule(SITE, b.queue("q", 8, queueingStrategy="StrictFIFO"), job("head", 8, created=0), elastic)
    assert statuses(plan) == {"head": "Quota", "elastic": "Queued"}


def test_the_pods_of_a_deployment_move_on_to_the_next_flavor():
    scheduler = loaded(POOLS, b.queue("q", {"first": 1, "second": 2}), b.deployment("serving", 4, queue="q"))
    assert [nodes(scheduler.schedule()) for _ in range(3)] == [{"first": 1}, {"second": 2}, {}]
    scheduler.apply([b.deployment("serving", 5, queue="q")])
    assert nodes(scheduler.schedule()) == {}
    assert {row["flavor"]: row["used"] for row in scheduler.queues().to_pylist()} == {"first": 1, "second": 2}
