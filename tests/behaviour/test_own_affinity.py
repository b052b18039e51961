"""Pods with required affinity to their own kind, as manifests for NVLink racks have it."""

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, nodes, schedule

CLIQUE, APP = "nvidia.com/gpu.clique", {"app": "w"}
WORKER = b.spec(8, affinity=b.near(b.term(CLIQUE, APP)))


def cliques(*sizes):
    return [b.node(f"c{at}-{n}", labels={CLIQUE: f"c{at}"}) for at, size in enumerate(sizes) for n in range(size)]


def with_launcher(workers, labels=None):
    roles = {
        "launcher": b.job_spec(1, b.spec(0, 1), pod_labels=labels),
        "w": b.job_spec(workers, WORKER, pod_labels=APP),
    }
    return b.job_set("j", roles)


@pytest.mark.parametrize("gang", [with_launcher(18), b.job("j", 18, WORKER, pod_labels=APP)])
def test_a_gang_that_is_one_node_short_is_told_the_room_of_the_best_domain(gang):
    row = gangs(schedule(cliques(17, 16, 17), b.node("outside"), gang))["j"]
    assert row["reason"] == "Constraints"
    assert f"(pod affinity on {CLIQUE}) leave room for 17" in row["message"]
    assert len(schedule(cliques(17, 18, 17), gang).bindings) >= 18


def test_pods_that_it_matches_open_other_domains():
    running = [b.pod(f"old{at}", b.spec(0, 1), on=f"c{at}-0", labels=APP) for at in range(2)]
    assert len(schedule(cliques(2, 2), running, with_launcher(4)).bindings) == 5
    assert len(schedule(cliques(2, 2), with_launcher(4, APP)).bindings) == 5


@pytest.mark.parametrize("sizes", [(1, 3, 2), (3, 1, 2), (2, 1, 5)])
def test_an_elastic_gang_starts_where_it_can_grow_largest(sizes):
    job = b.job("j", 4, WORKER, pod_labels=APP, annotations={"gangpack.io/min-count": "1"})
    assert len(nodes(schedule(cliques(*sizes), job))) == min(4, max(sizes))
