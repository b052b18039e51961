"""What Volcano's plugins spare, and what they let a queue claim."""

import json

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, gangs, loaded, nodes, schedule, statuses

SITE = [b.node("n1"), b.node("n2"), b.priority_classes()]
GROUP = "volcano.sh/nodegroup-name"


def group(name, pods, queue, gpus=4, **options):
    return b.volcano_group(name, pods, b.spec(gpus, options.pop("cpu", None)), queue=queue, **options)


@pytest.mark.parametrize(("minimum", "wanted", "victims"), [(4, 4, 0), (3, 4, 1), (3, 8, 0), (2, 8, 2), (0, 8, 2)])
@pytest.mark.parametrize("action", ["preempt", "reclaim"])
def test_the_gang_plugin_leaves_each_gang_its_minimum(action, minimum, wanted, victims):
    queues = [b.volcano_queue("old", deserved=0), b.volcano_queue("new", deserved=16)]
    old = group(
        "old", ["n1", "n2", "n1", "n2"], "new" if action == "preempt" else "old", minimum=minimum, priority="low"
    )
    config = b.volcano_config(f"allocate, {action}", "priority", "gang", "capacity")
    plan = schedule(SITE, queues, config, old, group("new", 1, "new", wanted, priority="high"))
    assert len(evicted(plan)) == victims
    assert len(set(plan.evictions["node"].to_pylist())) == bool(victims)


def test_a_gang_that_grows_past_its_minimum_wakes_a_preemptor():
    config = b.volcano_config("allocate, preempt", "priority", "gang")
    old = group("old", ["n1", "n2", "spare"], "default", 8, minimum=2, priority="low")
    spare = b.node("spare", taints=[b.taint("other")])
    scheduler = loaded(SITE, spare, config, old[:-1], group("new", 1, "default", 8, priority="high"))
    assert evicted(scheduler.schedule()) == set()
    scheduler.apply(old[-1])
    assert len(evicted(scheduler.schedule())) == 1


@pytest.mark.parametrize(("plugins", "evicts"), [(["priority"], True), (["priority", "pdb"], False)])
def test_the_pdb_plugin_breaks_no_budget(plugins, evicts):
    old = group("old", ["n1", "n2"], "default", 8, minimum=1, priority="low", labels={"app": "old"})
    config, budget = b.volcano_config("allocate, preempt", *plugins), b.budget("old", {"app": "old"}, 0)
    scheduler = loaded(SITE, config, budget, old, group("new", 1, "default", 8, priority="high"))
    assert len(evicted(scheduler.schedule())) == evicts
    scheduler.apply(b.budget("old", {"app": "old"}, 1))
    assert len(evicted(scheduler.schedule())) == (not evicts)


def capacity(levels):
    plugin = f"capacity, enableHierarchy: true, arguments: {{ancestorReclaimLevel: {levels}}}"
    return b.volcano_config("allocate, reclaim", plugin)


@pytest.mark.parametrize(("levels", "evicts"), [(0, True), (1, False)])
def test_an_ancestor_within_its_share_shields_a_leaf_only_if_it_has_a_say(levels, evicts):
    queues = [b.volcano_queue("lab", deserved=16), b.volcano_queue("old", deserved=2, parent="lab")]
    queues.append(b.volcano_queue("new", deserved=8))
    old = group("old", ["n1", "n2"], "old", 8, minimum=1)
    assert len(evicted(schedule(SITE, queues, capacity(levels), old, group("new", 1, "new", 8)))) == evicts


@pytest.mark.parametrize(("levels", "evicts"), [(0, False), (1, True)])
def test_an_ancestor_claims_for_a_leaf_only_if_it_has_a_say(levels, evicts):
    queues = [
        b.volcano_queue("lab", deserved=8),
        b.volcano_queue("new", parent="lab"),
        b.volcano_queue("old", deserved=8),
    ]
    old = group("old", ["n1", "n2"], "old", 8, minimum=1)
    assert len(evicted(schedule(SITE, queues, capacity(levels), old, group("new", 1, "new", 8)))) == evicts


def test_queues_that_are_each_over_in_one_resource_do_not_evict_each_other_in_turn():
    def queue(name, gpus, cpu):
        made = b.volcano_queue(name, deserved=gpus)
        made["spec"]["deserved"]["cpu"] = cpu
        return made

    site = [b.node("n1"), queue("gpu", 8, 1), queue("cpu", 1, 64), capacity(0)]
    assert evicted(schedule(site, group("old", ["n1"], "cpu", 8, cpu=8), group("new", 1, "gpu", 8, cpu=8))) == {"old-0"}
    assert evicted(schedule(site, group("old", ["n1"], "gpu", 8, cpu=8), group("new", 1, "cpu", 8, cpu=8))) == set()


def test_a_borrower_goes_before_the_work_of_the_own_queue():
    queues = [b.volcano_queue("guest", deserved=0), b.volcano_queue("own", deserved=16)]
    running = [group("guest", ["n1"], "guest", 8, priority="mid"), group("own", ["n2"], "own", 8, priority="low")]
    assert evicted(schedule(SITE, queues, running, group("new", 1, "own", 8, priority="high"))) == {"guest-0"}


def limited(**limits):
    queue = b.volcano_queue("q")
    queue["metadata"]["annotations"] = {"volcano.sh/nodegroup-resource-limits": json.dumps(limits)}
    grouped = [b.node(f"{name}{index}", labels={GROUP: name}) for name in ("fast", "slow") for index in range(2)]
    return [grouped, queue, b.priority_classes()]


def by_group(plan):
    return {
        name: sum(count for node, count in nodes(plan).items() if node.startswith(name)) for name in ("fast", "slow")
    }


@pytest.mark.parametrize(("pods", "placed"), [(3, {"fast": 1, "slow": 2}), (4, {"fast": 0, "slow": 0})])
def test_a_gang_spans_node_groups_up_to_the_limit_in_each(pods, placed):
    site = limited(fast={b.GPU: 8}, slow={b.GPU: 16, "cpu": 2})
    plan = schedule(site, group("old", ["fast0"], "q"), group("new", pods, "q", cpu=1))
    assert by_group(plan) == placed
    if pods == 4:
        assert statuses(plan) == {"new": "Quota"}
        assert "8 nvidia.com/gpu in fast" in gangs(plan)["new"]["message"]


def test_tasks_of_several_shapes_share_a_limit():
    tasks = [b.volcano_task("large", 1, b.spec(8)), b.volcano_task("small", 3, b.spec(2))]
    plan = schedule(limited(fast={b.GPU: 6}, slow={b.GPU: 8}), b.volcano_job("new", tasks, queue="q"))
    assert by_group(plan) == {"fast": 3, "slow": 1}


def test_a_gang_preempts_for_room_under_a_limit():
    site = limited(fast={b.GPU: 4}, slow={b.GPU: 0})
    plan = schedule(site, group("old", ["fast0"], "q", priority="low"), group("new", 1, "q", priority="high"))
    assert evicted(plan) == {"old-0"}
