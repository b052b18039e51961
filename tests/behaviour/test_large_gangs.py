"""Workloads that ask for far more pods than their manifests are long."""

from collections import Counter

import gangpack
import pytest
from gangpack.adapters.files import limits as file_limits
from gangpack.engine.gangs import limits

from ..reference import build as b
from ..reference.outcome import gangs, loaded, statuses


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(limits, "PER_NAMESPACE", 12_000)
    monkeypatch.setattr(limits, "IN_ALL", 16_000)


def large(name, namespace="default"):
    return b.job(name, 5000, namespace=namespace)


def test_gangs_past_their_namespaces_limit_are_refused_and_no_others():
    jobs = [large("a"), large("b"), large("c"), large("theirs", "other"), b.job("small", 2)]
    plan = loaded(b.racks([8]), jobs).schedule()
    expected = dict.fromkeys(("a", "b", "theirs"), "Capacity") | {"c": "Unsupported", "small": "Scheduled"}
    assert statuses(plan) == expected
    assert "limit of 12,000 pods that do not exist yet in one namespace" in gangs(plan)["c"]["message"]


def test_the_cluster_has_a_limit_too():
    plan = loaded(b.racks([8]), [large(name, name) for name in "abcd"]).schedule()
    assert "limit of 16,000 pods that do not exist yet in the cluster" in gangs(plan)["d"]["message"]


def test_a_refused_gang_is_planned_once_another_is_gone():
    scheduler = loaded(b.racks([8]), [large(name) for name in "abcd"])
    scheduler.delete(large("a"))
    assert statuses(scheduler.schedule()) == {"b": "Capacity", "c": "Capacity", "d": "Unsupported"}


def leader_worker_set(name, replicas, size):
    body = {"replicas": replicas, "leaderWorkerTemplate": {"size": size, "workerTemplate": b.template()}}
    return b.manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, {"spec": body}, "default")


def test_the_replicas_of_one_workload_count_together():
    scheduler = loaded(b.racks([8]), [leader_worker_set("a", 7, 1000), leader_worker_set("b", 7, 1000)])
    assert Counter(statuses(scheduler.schedule()).values()) == {"Capacity": 12, "Unsupported": 2}
    scheduler.delete(leader_worker_set("a", 7, 1000))
    assert Counter(statuses(scheduler.schedule()).values()) == {"Capacity": 7}


def test_too_many_pod_sets_end_the_reading(monkeypatch):
    monkeypatch.setattr(file_limits, "POD_SETS", 100)
    with pytest.raises(gangpack.InputError) as caught:
        gangpack.read([leader_worker_set(name, 40, 2) for name in "abcd"])
    (problem,) = caught.value.problems
    assert "LeaderWorkerSet default/b" in problem
    assert "more pod sets than the limit of 110" in problem
    assert len(gangpack.read([b.job(f"job-{number}", 2) for number in range(200)]).rows()) == 200


def test_preferred_slices_count_towards_the_limit():
    def partitioned(name, mode):
        topology = {"mode": mode, "highestTierAllowed": 1}
        policy = {"totalPartitions": 200, "partitionSize": 2, "networkTopology": topology}
        return b.volcano_job(name, [b.volcano_task("worker", 400, partitionPolicy=policy)])

    plan = gangpack.schedule(b.racks([8]), partitioned("soft", "soft"), partitioned("hard", "hard"))
    assert "400 pods, which count as 20,400" in gangs(plan)["soft"]["message"]
    assert "limit" not in gangs(plan)["hard"]["message"]


def test_rules_count_towards_the_limit():
    terms = [b.term(f"level-{number}", {"app": "a"}) for number in range(40)]
    plan = gangpack.schedule(b.racks([8]), b.job("apart", 2000, b.spec(affinity=b.apart(*terms))))
    assert "2,000 pods, which count as 22,000" in gangs(plan)["apart"]["message"]


def test_long_names_count_towards_the_limit():
    plan = gangpack.schedule(b.racks([8]), b.job("a" * 1280, 2000))
    assert "2,000 pods, which count as 22,000" in gangs(plan)["a" * 1280]["message"]


@pytest.mark.parametrize("status", [{}, {"completedIndexes": "1,5-9"}])
def test_whole_slices_are_not_listed_pod_by_pod(status):
    place = {"kueue.x-k8s.io/podset-slice-required-topology": b.RACK, "kueue.x-k8s.io/podset-slice-size": "4"}
    scheduler = loaded(b.racks([8]), [b.job("sliced", 4000, place=place) | {"status": status}])
    (info,) = scheduler._engine.cache.loader.loaded.values()
    assert info.pod_count >= 3994
    assert len(info.members) < 10
