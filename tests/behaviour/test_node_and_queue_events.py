"""A change to a node or a queue redoes what depends on it, and nothing else."""

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, nodes, scheduled, statuses

IN_A_RACK = {b.REQUIRED: b.RACK}


def reloaded_by(scheduler, change):
    """The names of the gangs that a change compiles again."""
    before = dict(scheduler._engine.cache.loader.loaded)
    scheduler.apply(change)
    return {
        root[1].partition("/")[2]
        for root, info in scheduler._engine.cache.loader.loaded.items()
        if info is not before[root]
    }


def tried(scheduler):
    scheduler.schedule()
    return len(scheduler._engine.cache.kernel.tried())


def full_cluster():
    """Two racks of two nodes that are full, and a gang that needs a whole rack."""
    cluster = b.racks([8, 8], [8, 8])
    pods = [b.pod(f"on-{name}", b.spec(8), on=name) for name in ("a1", "a2", "b1", "b2")]
    scheduler = loaded(cluster, pods, b.job("waits", 2, b.spec(8), IN_A_RACK), levels=b.LEVELS)
    scheduler.schedule()
    return scheduler


def like(name, **options):
    return b.node(name, **{"block": "block1", "rack": name[0]} | options)


@pytest.mark.parametrize(
    "change", [like("a1", labels={"unread": "yes"}), like("a1", unschedulable=True), b.namespace("new")]
)
def test_a_change_that_cannot_help_reloads_and_wakes_nobody(change):
    scheduler = full_cluster()
    assert reloaded_by(scheduler, change) == set()
    assert tried(scheduler) == 0


@pytest.mark.parametrize("loss", [{"unschedulable": True}, {"gpus": 4}, {"ready": False}, {"rack": None}])
def test_a_gang_hears_when_it_can_no_longer_ever_fit(loss):
    scheduler = full_cluster()
    before = gangs(scheduler.schedule())["waits"]["message"]
    for name in ("a1", "b1", "b2"):
        scheduler.apply(like(name, **loss))
        message = gangs(scheduler.schedule())["waits"]["message"]
    scheduler._engine.rebuild()
    assert before != message == gangs(scheduler.schedule())["waits"]["message"]


def test_a_node_that_moves_to_another_rack_wakes_the_gang_that_needs_it_there():
    scheduler = loaded(b.racks([8], [8]), b.job("waits", 2, b.spec(8), IN_A_RACK), levels=b.LEVELS)
    assert statuses(scheduler.schedule()) == {"waits": "Topology"}
    scheduler.apply(like("b1", rack="a"))
    assert nodes(scheduler.schedule()) == {"a1": 1, "b1": 1}


def test_a_removed_node_no_longer_keeps_a_gang_out_of_its_rack():
    shy = b.job("shy", 1, b.spec(affinity=b.apart(b.term(b.RACK, {"app": "noisy"}))))
    scheduler = loaded(b.racks([8, 8]), b.pod("noisy", on="a1", labels={"app": "noisy"}), shy)
    assert not scheduled(scheduler.schedule())
    scheduler.delete(like("a1"))
    assert nodes(scheduler.schedule()) == {"a2": 1}


def test_a_running_gang_depends_only_on_the_labels_that_choose_its_flavor():
    flavors = [b.flavor("gpu", None), b.flavor("spot", None), b.queue("main", {"gpu": 8, "spot": 8})]
    scheduler = loaded(like("a1"), flavors, b.running_job("runs", ["a1"], queue="main"))
    assert reloaded_by(scheduler, like("a1", labels={"unread": "yes"})) == set()
    assert reloaded_by(scheduler, like("a1", labels={"pool": "spot"})) == {"runs"}
    assert {row["flavor"]: row["used"] for row in scheduler.queues().to_pylist()} == {"gpu": 0, "spot": 1}


def test_a_queue_edit_reloads_only_its_own_gangs_and_only_if_more_than_quota_changed():
    queues = [b.queue(name, 0, cohort="all") for name in ("one", "two")]
    jobs = [b.job(name, 1, queue=name) for name in ("one", "two")]
    scheduler = loaded(like("a1"), b.flavor(topology=None), queues, jobs)
    assert not scheduled(scheduler.schedule())
    assert reloaded_by(scheduler, b.cluster_queue("one", 0, cohort="all", stopPolicy="Hold")) == {"one"}
    assert reloaded_by(scheduler, b.cluster_queue("one", 4, cohort="all", stopPolicy="Hold")) == set()
    assert scheduled(scheduler.schedule()) == {"two"}


def test_a_new_node_takes_the_slot_of_one_that_is_gone_once_its_pods_are():
    pod = b.pod("stays", b.spec(8), on="a1")
    scheduler = loaded(like("a1"), pod, b.job("waits", 2, b.spec(8)))
    scheduler.delete(like("a1"))
    scheduler.apply(like("a2"))
    scheduler.delete(pod)
    for name in ("a3", "a4", "a5"):
        scheduler.apply(like(name))
        scheduler.delete(like(name))
    scheduler.apply(like("a6"))
    assert nodes(scheduler.schedule()) == {"a2": 1, "a6": 1}
    assert len(scheduler._engine.cache.cluster.nodes) == 3


@pytest.mark.parametrize("pruned", [False, True])
def test_a_changed_volume_is_followed_without_listing_the_claims(monkeypatch, pruned):
    def volume(name, rack):
        return b.volume(name, {"nodeSelectorTerms": [{"matchExpressions": [in_rack(rack)]}]})

    def in_rack(rack):
        return {"key": b.RACK, "operator": "In", "values": [rack]}

    pods = [b.pod(name, b.spec(volumes=b.mount(name))) for name in "xyz"]
    scheduler = loaded(b.racks([8]), [each for name in "xyz" for each in volume(name, "none")], pods)
    mounts = scheduler._engine.cache.references.volumes.mounts
    if pruned:
        scheduler._engine.cache.references.prune()
    monkeypatch.setattr(mounts, "items", lambda: pytest.fail("listed every claim"))
    assert reloaded_by(scheduler, volume("y", "other")) == {"y"}
