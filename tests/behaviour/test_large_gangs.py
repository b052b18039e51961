"""Workloads that ask for far more pods than their manifests are long."""

import pytest
from gangpack.engine.gangs import limits

from ..reference import build as b
from ..reference.outcome import gangs, loaded, verdicts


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
    assert verdicts(plan) == expected
    assert "limit of 12,000 pods that do not exist yet in one namespace" in gangs(plan)["c"]["message"]


def test_the_cluster_has_a_limit_too():
    plan = loaded(b.racks([8]), [large(name, name) for name in "abcd"]).schedule()
    assert "limit of 16,000 pods that do not exist yet in the cluster" in gangs(plan)["d"]["message"]


def test_a_refused_gang_is_planned_once_another_is_gone():
    scheduler = loaded(b.racks([8]), [large(name) for name in "abcd"])
    scheduler.delete(large("a"))
    assert verdicts(scheduler.schedule()) == {"b": "Capacity", "c": "Capacity", "d": "Unsupported"}
