"""No queue goes over a limit, and none is refused under it, as gangs come and go."""

from collections import Counter

import pytest

from ..reference import build as b
from ..reference.checker import victims
from ..reference.cluster import Cluster
from ..reference.outcome import gangs
from ..reference.queue_trees import kueue_tree, volcano_tree
from ..reference.quota import gpus_by_queue, kueue_excess, volcano_excess

POOLS = ["old", "new"]


def finish_some(rng, cluster):
    for name in list(cluster.starts):
        if rng.random() < 0.25:
            cluster.finish(name)


def kueue_cluster(rng, *, preempting=False, **config):
    tree, leaves = kueue_tree(rng, POOLS, preempting=preempting)
    nodes = [b.node(f"{pool}{index}", 500, pods=500, labels={"pool": pool}) for pool in POOLS for index in range(2)]
    return Cluster(nodes, [b.flavor(pool, None) for pool in POOLS], b.priority_classes(), tree, **config), leaves


def submit_jobs(rng, cluster, leaves):
    for _ in range(rng.randint(2, 6)):
        serial, count = next(cluster.serial), rng.randint(1, 4)
        spec = b.spec(rng.randint(1, 4), priorityClassName=rng.choice(list(b.PRIORITIES)))
        notes = {b.MIN_PARALLELISM: "1"} if count > 1 and rng.random() < 0.3 else None
        cluster.apply(
            b.job(f"g{serial}", count, spec, queue=rng.choice(leaves), created=cluster.now, annotations=notes)
        )


@pytest.mark.seeds(30)
@pytest.mark.parametrize("fair_sharing", [False, True])
def test_kueue_admits_up_to_every_limit_and_no_further(rng, fair_sharing):
    cluster, leaves = kueue_cluster(rng, fair_sharing=fair_sharing)
    for _ in range(6):
        submit_jobs(rng, cluster, leaves)
        plan = cluster.cycle()
        world = cluster.world()
        used = {pool: gpus_by_queue(world, world.running, pool) for pool in POOLS}
        assert [kueue_excess(world, pool, used[pool]) for pool in POOLS] == [[], []]
        for gang in world.gangs.values():
            if not gang.running:
                assert gangs(plan)[gang.name]["reason"] == "Quota"
                asked = Counter({gang.queue: gang.minimum * gang.members[0].request[b.GPU]})
                assert all(kueue_excess(world, pool, used[pool] + asked) for pool in POOLS), gangs(plan)[gang.name]
        reported = cluster.scheduler.queues().to_pylist()
        for pool in POOLS:
            own = [row for row in reported if row["flavor"] == pool and row["name"] in leaves]
            assert Counter({row["name"]: row["used"] for row in own}) == used[pool]
        finish_some(rng, cluster)


@pytest.mark.seeds(25)
@pytest.mark.parametrize("fair_sharing", [False, True])
def test_kueue_preemption_keeps_the_limits_and_comes_to_rest(rng, fair_sharing):
    cluster, leaves = kueue_cluster(rng, preempting=True, fair_sharing=fair_sharing, grace=rng.choice([0, 2]))
    for cycle in range(40):
        if cycle < 6:
            submit_jobs(rng, cluster, leaves)
        plan = cluster.cycle()
        world = cluster.world()
        staying = {member: node for member, node in world.running.items() if not member.terminating}
        assert [kueue_excess(world, pool, gpus_by_queue(world, staying, pool)) for pool in POOLS] == [[], []]
        if cycle >= 6 and not (plan.bindings.num_rows or plan.nominations.num_rows or cluster.gone_at):
            return
    pytest.fail(f"still preempting: {cluster.evictions}")


@pytest.mark.seeds(40)
def test_a_gang_short_of_quota_evicts_enough_and_no_more(rng):
    tree, leaves = kueue_tree(rng, ["gpu"], preemption={"withinClusterQueue": "LowerPriority"})
    cluster = Cluster(b.node("n1", 500, pods=500), b.flavor(topology=None), b.priority_classes(), tree)
    for index in range(30):
        spec = b.spec(rng.randint(1, 4), priorityClassName="low")
        cluster.apply(b.job(f"g{index}", rng.randint(1, 2), spec, queue=rng.choice(leaves)))
    cluster.cycle()
    cluster.delete([job for job in cluster.of_kind("Job") if job["metadata"]["name"] not in cluster.starts])
    queue, gpus = rng.choice(leaves), rng.randint(1, 8)
    cluster.apply(b.job("urgent", gpus, b.spec(priorityClassName="high"), queue=queue))
    world, plan = cluster.world(), cluster.cycle()
    gone = victims(world, plan)
    peers = [set(gang.running) for gang in world.gangs.values() if gang.queue == queue]

    def fits_without(members):
        staying = {member: node for member, node in world.running.items() if member not in members}
        return not kueue_excess(world, "gpu", gpus_by_queue(world, staying) + Counter({queue: gpus}))

    if gangs(plan)["urgent"]["state"] == "Pending":
        nominal = world.kinds["ClusterQueue"][queue]["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]
        assert not gone
        assert gpus > nominal["nominalQuota"] or not fits_without(set().union(*peers))
    else:
        assert gone <= set().union(*peers)
        assert fits_without(gone)
        assert not any(fits_without(gone - peer) for peer in peers if peer & gone)


@pytest.mark.seeds(30)
@pytest.mark.parametrize("flat", [False, True], ids=["capacity", "proportion"])
def test_volcano_keeps_ceilings_and_guarantees_at_every_level(rng, flat):
    tree, leaves = volcano_tree(rng, 48, flat=flat)
    cluster = Cluster(b.node("n1", 48), tree, preemption=False)
    for _ in range(5):
        for _ in range(rng.randint(3, 8)):
            (namespace, queue), name = rng.choice(leaves), f"g{next(cluster.serial)}"
            count, spec = rng.randint(1, 3), b.spec(rng.randint(1, 3))
            minimum = rng.choice([count, 1])
            cluster.apply(b.volcano_group(name, count, spec, minimum=minimum, queue=queue, namespace=namespace))
        plan = cluster.cycle()
        world = cluster.world()
        used = gpus_by_queue(world, world.running)
        assert volcano_excess(world, used) == []
        for gang in world.gangs.values():
            if not gang.running:
                row = gangs(plan)[gang.name]
                assert row["reason"] in ("Quota", "Capacity"), row
                asked = gpus_by_queue(world, dict.fromkeys(gang.members[: gang.minimum], "n1"))
                # Under the proportion rules a queue also stops at its share.
                assert flat or volcano_excess(world, used + asked), row
        finish_some(rng, cluster)
