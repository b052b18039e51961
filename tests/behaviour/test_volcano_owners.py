"""A queue or a tier that an owner names holds before its controller has made the PodGroup."""

import pytest

from ..reference import build as b
from ..reference.outcome import schedule, statuses

NODES = [
    *(b.node(name) for name in ("n1", "n2")),
    *(b.hyper_node(f"leaf{index}", 1, nodes=[f"n{index}"]) for index in (1, 2)),
    b.hyper_node("spine", 2, children=["leaf1", "leaf2"]),
]
IN_SMALL = {"scheduling.volcano.sh/queue-name": "small"}


def leader_worker_set():
    spec = {"leaderWorkerTemplate": {"size": 2, "workerTemplate": b.template(b.spec(8))}}
    return b.manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "x", {"spec": spec}, "default", None, IN_SMALL)


def train_job(annotations=None, **policy):
    jobs = [{"name": "node", "template": {"spec": {"template": b.template(b.spec(8))}}}]
    template = {"metadata": {"annotations": annotations}, "spec": {"replicatedJobs": jobs}}
    runtime = {"spec": {"template": template, "podGroupPolicy": {"volcano": policy}}}
    job = {"spec": {"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 2}}}
    version = "trainer.kubeflow.org/v1alpha1"
    return b.manifest(version, "ClusterTrainingRuntime", "torch", runtime), b.manifest(version, "TrainJob", "x", job)


def ray_cluster(tier):
    pods = {"template": b.template(b.spec(8))}
    spec = {"headGroupSpec": pods, "workerGroupSpecs": [pods | {"groupName": "w", "replicas": 1}]}
    labels = {"volcano.sh/network-topology-mode": "hard", "volcano.sh/network-topology-highest-tier-allowed": str(tier)}
    return b.manifest("ray.io/v1", "RayCluster", "x", {"spec": spec}, "default", labels)


@pytest.mark.parametrize("owner", [leader_worker_set(), train_job(IN_SMALL)])
@pytest.mark.parametrize(("capability", "status"), [(15, "Quota"), (16, "Scheduled")])
def test_an_owners_queue_limits_it(owner, capability, status):
    assert [*statuses(schedule(NODES, b.volcano_queue("small", capability=capability), owner)).values()] == [status]


@pytest.mark.parametrize("owner", [ray_cluster, lambda tier: train_job(networkTopology=b.hard_tier(tier))])
@pytest.mark.parametrize(("tier", "status"), [(1, "Topology"), (2, "Scheduled")])
def test_an_owners_tier_is_a_hard_rule(owner, tier, status):
    assert statuses(schedule(NODES, owner(tier))) == {"x": status}
