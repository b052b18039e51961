"""What Kueue's Configuration changes about quota."""

import json

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, loaded, schedule, statuses

SITE = [b.node("n1"), b.node("n2"), b.flavor(topology=None)]


def configuration(namespace="kueue-system", **fields):
    text = json.dumps({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", **fields})
    return b.manifest(
        "v1", "ConfigMap", "kueue-manager-config", {"data": {"controller_manager_config.yaml": text}}, namespace
    )


def queue_of(**quotas):
    made = b.queue("q", 1)
    resources = [{"name": name, "nominalQuota": amount} for name, amount in quotas.items()]
    made[0]["spec"]["resourceGroups"] = [
        {"coveredResources": list(quotas), "flavors": [{"name": "gpu", "resources": resources}]}
    ]
    return made


def jobs(count):
    return [b.job(f"j{index}", 1, b.spec(4), queue="q", created=index) for index in range(count)]


@pytest.mark.parametrize(
    ("resources", "started"),
    [
        ({}, 0),
        ({"excludeResourcePrefixes": ["nvidia.com"]}, 3),
        ({"quotaCheckStrategy": "IgnoreUndeclared"}, 3),
        ({"transformations": [{"input": b.GPU, "strategy": "Replace", "outputs": {"credits": "2500m"}}]}, 2),
        ({"transformations": [{"input": b.GPU, "strategy": "Retain", "outputs": {"credits": 1}}]}, 0),
    ],
)
def test_what_a_queue_charges(resources, started):
    plan = schedule(SITE, queue_of(credits=20), configuration(resources=resources), jobs(3))
    assert len(plan.bindings) == started


def test_a_change_of_the_configuration_charges_running_gangs_anew():
    scheduler = loaded(SITE, queue_of(credits=10), b.running_job("old", ["n1"], b.spec(4), queue="q"), jobs(1))
    for credits, state in ((2, "Quota"), (1, "Scheduled")):
        rule = {"input": b.GPU, "strategy": "Replace", "outputs": {"credits": credits}}
        scheduler.apply(configuration(resources={"transformations": [rule]}))
        assert statuses(scheduler.schedule()) == {"j0": state}


@pytest.mark.parametrize(("namespace", "evicts"), [("kueue-system", True), ("tenant", False)])
def test_fair_sharing_comes_only_from_the_own_config_map(namespace, evicts):
    policy = {"cohort": "all", "preemption": {"reclaimWithinCohort": "Any"}}
    tree = [b.cohort("all", {"gpu": 16}), b.queue("q", 0, **policy), b.queue("other", 0, **policy)]
    old = [b.running_job(f"old{index}", [f"n{index % 2 + 1}"], b.spec(4), queue="other") for index in range(4)]
    plan = schedule(SITE, tree, old, configuration(namespace, fairSharing={}), jobs(1))
    assert len(evicted(plan)) == evicts
    assert any("kueue_config_map" in each for each in plan.warnings["message"].to_pylist()) != evicts
