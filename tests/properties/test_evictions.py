"""Every eviction is allowed, needed and enough, in histories that mix everything."""

import gangpack
import pytest

from ..reference import build as b
from ..reference.evictions import case_faults
from ..reference.histories import JudgedCluster, KueueHistory, VolcanoHistory
from ..reference.outcome import flatten
from ..reference.policies import Case, Policies
from ..reference.world import World


@pytest.mark.seeds(20)
@pytest.mark.parametrize("fair_sharing", [False, True], ids=["classic", "fair"])
def test_kueue(rng, fair_sharing):
    history = KueueHistory(rng, fair_sharing=fair_sharing)
    history.run(25)
    history.come_to_rest()


@pytest.mark.seeds(20)
@pytest.mark.parametrize("flat", [False, True], ids=["capacity", "proportion"])
def test_volcano(rng, flat):
    history = VolcanoHistory(rng, flat=flat)
    history.run(25)
    history.come_to_rest()


def site(**policy):
    queues = [b.queue("own", 16, cohort="all", preemption=policy), b.queue("guest", 0, cohort="all")]
    runs = [
        b.running_job(name, [node], b.spec(gpus, priorityClassName="low"), queue=queue, created=0)
        for name, node, gpus, queue in (
            ("mine", "n1", 8, "own"),
            ("lent", "n2", 4, "guest"),
            ("more", "n2", 4, "guest"),
        )
    ]
    new = b.job("new", 1, b.spec(4, priorityClassName="high"), queue="own", created=1)
    return [b.node("n1"), b.node("n2"), b.priority_classes(), b.flavor(topology=None), queues, runs, new]


@pytest.mark.parametrize(
    ("reclaim", "node", "victims", "fault"),
    [
        ("Any", "n2", ["lent"], None),
        ("Never", "n2", ["lent"], "not allowed: its queue's policy spares lent"),
        ("Any", "n2", ["lent", "more"], "not needed"),
        ("Any", "n2", [], "not enough"),
        ("Any", "n1", ["mine"], "its own queue's work goes before that of borrowers"),
    ],
)
def test_the_checker_finds_wrong_evictions(reclaim, node, victims, fault):
    world = World(*flatten(site(withinClusterQueue="LowerPriority", reclaimWithinCohort=reclaim)))
    gone = {member for name in victims for member in world.gang(name).members}
    case = Case(world, world.gang("new"), world.running, {world.gang("new").members[0]: node}, gone)
    found = case_faults(Policies(world, gangpack.Config(), b.EPOCH), case, room_may_be_reserved=False)
    assert (fault in found[0]) if fault else found == []


@pytest.mark.parametrize("grace", [0, 2])
def test_gangs_that_may_evict_each_other_in_a_circle_come_to_rest(grace):
    policy = {"cohort": "all", "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}}
    jobs = [
        b.job(f"{queue}-{priority}", count, b.spec(gpus, priorityClassName=priority), queue=queue, created=created)
        for created, (queue, priority, count, gpus) in enumerate(
            [("a", "high", 2, 2), ("b", "high", 3, 1), ("a", "low", 2, 1)]
        )
    ]
    site = [b.node("n"), b.priority_classes(), b.flavor(topology=None), [b.queue(name, 2, **policy) for name in "ab"]]
    cluster = JudgedCluster(site, jobs, grace=grace, fair_sharing=True)
    assert sum(len(cluster.cycle().evictions) for _ in range(20)) > 0
    assert sum(len(cluster.cycle().evictions) for _ in range(20)) == 0
