"""Which of the valid placements a gang gets."""

import pytest

from ..reference import build as b
from ..reference.outcome import loaded, nodes, racks_used, schedule, statuses

IN_RACK, NEAR_RACK = {b.REQUIRED: b.RACK}, {b.PREFERRED: b.RACK}


def place(machines, count, where, spec=None):
    return schedule(machines, b.fabric(), b.job("train", count, spec, where, queue="main"))


def test_fewer_blocks_come_before_fewer_racks():
    plan = place(b.blocks([[3], [3], [2]], [[7]], [[7]]), 8, NEAR_RACK)
    assert racks_used(plan) == {"a": 3, "b": 3, "c": 2}


def test_fewer_racks_come_before_a_tighter_block():
    assert set(racks_used(place(b.blocks([[3], [3], [2]], [[7], [7]]), 8, NEAR_RACK))) == {"d", "e"}


def test_levels_below_the_named_one_play_no_part_in_the_choice():
    assert racks_used(place(b.racks([1, 1, 1, 1], [5]), 4, IN_RACK)) == {"a": 4}


def test_a_pod_leaves_the_cpu_that_free_gpus_need():
    machines = [b.node("gpu", 8, cpu=8), b.node("plain", 0, cpu=64)]
    assert nodes(schedule(machines, b.pod("helper", b.spec(0, cpu=8)))) == {"plain": 1}


def test_a_pod_leaves_the_memory_that_free_gpus_need():
    machines = [b.node("lean", 8, memory="64Gi"), b.node("roomy", 8, memory="512Gi")]
    assert nodes(schedule(machines, b.pod("hungry", b.spec(1, memory="64Gi")))) == {"roomy": 1}


def test_not_stranding_gpus_comes_before_the_tightest_rack():
    machines = [b.node("a1", 8, cpu=16, block="b", rack="a"), b.node("b1", 8, cpu=128, block="b", rack="b")]
    assert nodes(place(machines, 2, IN_RACK, b.spec(1, cpu=8))) == {"b1": 2}


def test_gpus_are_stranded_if_there_is_no_other_place():
    assert nodes(schedule(b.node("gpu", 8, cpu=8), b.pod("helper", b.spec(0, cpu=8)))) == {"gpu": 1}


def test_the_tightest_rack_wins_even_in_the_roomiest_block():
    assert racks_used(place(b.blocks([[6]], [[8, 8], [4]]), 4, IN_RACK)) == {"c": 4}


def test_tightness_is_pods_of_the_shape_and_then_free_gpus():
    assert racks_used(place(b.racks([8], [7, 3]), 1, IN_RACK, b.spec(4))) == {"b": 1}
    assert racks_used(place(b.racks([7], [5]), 1, IN_RACK, b.spec(4))) == {"b": 1}


def test_inside_a_domain_the_fewest_children_and_then_the_tightest_set():
    plan = place(b.racks([3], [3], [3], [8], [5], [4]), 9, {b.REQUIRED: b.BLOCK})
    assert racks_used(plan) == {"e": 5, "f": 4}


def test_names_settle_a_tie():
    assert nodes(place(b.racks([8, 8], [8, 8])[::-1], 2, IN_RACK)) == {"a1": 2}


def test_a_gang_without_locality_uses_up_fragments():
    assert nodes(schedule(b.racks([8, 1], [2, 8]), b.job("train", 3), levels=b.LEVELS)) == {"a2": 1, "b1": 2}


def test_bound_members_fix_the_domain():
    job = b.job("train", 3, b.spec(8), IN_RACK, queue="main")
    objects = [b.fabric(), job, b.job_pod(job, 1, on="b2")]
    assert racks_used(schedule(b.racks([8, 8], [8, 8, 8, 8]), objects)) == {"b": 2}
    assert statuses(schedule(b.racks([8, 8, 8], [8, 8]), objects)) == {"train": "Topology"}


def test_a_cordon_can_be_tolerated_but_an_unready_node_cannot():
    machines = [b.node("cordoned", unschedulable=True), b.node("down", ready=False), b.node("lost", ready="Unknown")]
    tolerant = b.spec(8, tolerations=[{"operator": "Exists"}])
    plan = schedule(machines, b.pod("a", b.spec(8)), b.pod("b", tolerant), b.pod("c", tolerant))
    assert (nodes(plan), nodes(plan, "b")) == ({"cordoned": 1}, {"cordoned": 1})


def test_a_node_without_conditions_is_ready():
    node = b.node("n1")
    del node["status"]["conditions"]
    assert nodes(schedule(node, b.pod("p"))) == {"n1": 1}


def test_soft_node_rules_break_ties():
    assert nodes(schedule(b.node("n1", taints=[b.taint("worn", "PreferNoSchedule")]), b.node("n2"), b.pod("p"))) == {
        "n2": 1
    }
    wish = {"weight": 1, "preference": b.node_terms(b.HOST, "In", "n2")["nodeSelectorTerms"][0]}
    pod = b.pod("p", b.spec(affinity={"nodeAffinity": {b.SOFT: [wish]}}))
    assert nodes(schedule(b.node("n1"), b.node("n2"), pod)) == {"n2": 1}


def test_soft_pod_rules_break_ties():
    wish = [{"weight": 1, "podAffinityTerm": b.term(b.RACK, {"app": "cache"})}]
    for kind, cache_on in (("podAffinity", "b1"), ("podAntiAffinity", "a1")):
        cache = b.pod("cache", b.spec(0), on=cache_on, labels={"app": "cache"})
        plan = schedule(b.racks([8], [8]), cache, b.pod("p", b.spec(affinity={kind: {b.SOFT: wish}})))
        assert nodes(plan) == {"b1": 1}


def test_a_gang_may_require_a_block_and_prefer_a_rack():
    where = {b.REQUIRED: b.BLOCK, b.GANG_PREFERRED: b.RACK}
    assert racks_used(place(b.blocks([[2], [2]], [[8], [8]]), 4, where)) == {"c": 4}
    assert statuses(place(b.blocks([[2], [2]], [[3]]), 5, where)) == {"train": "Topology"}


def test_an_elastic_gang_grows_inside_its_domain_in_steps():
    job = b.job("train", 8, b.spec(8), IN_RACK | {b.MIN_COUNT: "2", b.STEP: "2"}, queue="main")
    running = [b.job_pod(job, rank, on=node) for rank, node in enumerate(["a1", "a2"])]
    assert racks_used(schedule(b.racks([8] * 5, [8] * 8), b.fabric(), job, running)) == {"a": 2}


def test_gangs_that_prefer_to_be_apart_share_a_domain_only_if_they_must():
    term = {"podGroupSelector": {"matchLabels": {"model": "m"}}, "topologyTier": 1, "weight": 50}
    options = {
        "labels": {"model": "m"},
        "fields": {"topologyAffinity": {"podGroupAntiAffinity": {"preferred": [term]}}},
    }
    leaves = [b.hyper_node(rack, 1, pattern=f"^{rack}") for rack in "ab"]
    replicas = [b.volcano_group(f"r{index}", 1, b.spec(8), tier=1, **options) for index in range(3)]
    plan = schedule(b.racks([8, 8], [8, 8]), leaves, replicas)
    assert racks_used(plan, "r0") != racks_used(plan, "r1")
    assert plan.bindings.num_rows == 3


@pytest.mark.seeds(12)
def test_the_tightest_of_hundreds_of_racks_wins_at_any_size(rng):
    """Wide levels are scanned in 8 and 16 bits, and the sizes straddle both."""
    scale, each = rng.choice([8, 200, 400, 70_000]), rng.choice([1, 2])
    gpus = {f"r{number:03}": rng.randint(max(0, scale - 150), scale) for number in range(rng.randint(40, 600))}
    slots = {rack: rng.choice([110, 254, 255, 300]) for rack in gpus}
    machines = [b.node(f"n-{rack}", gpus[rack], block="b", rack=rack, pods=slots[rack]) for rack in gpus]
    scheduler = loaded(machines, b.fabric())
    for number in range(8):
        count = rng.choice([1, 3, 100, 254, 255, 256])
        scheduler.apply(job := b.job(f"train-{number}", count, b.spec(each), IN_RACK, queue="main"))
        room = {rack: min(gpus[rack] // each, slots[rack]) for rack in gpus}
        best = min((rack for rack in gpus if room[rack] >= count), key=lambda r: (room[r], gpus[r], r), default=None)
        assert nodes(scheduler.schedule()) == ({f"n-{best}": count} if best else {})
        if best:
            gpus[best], slots[best] = gpus[best] - count * each, slots[best] - count
        else:
            scheduler.delete(job)
