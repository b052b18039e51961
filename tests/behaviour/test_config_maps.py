"""Only a scheduler's own ConfigMap gives settings."""

import gangpack
import pyarrow as pa
import pytest

from ..reference import build as b
from ..reference.outcome import evicted, flatten, loaded, schedule, statuses

CLUSTER = [
    b.node("n1"),
    b.priority_classes(),
    b.volcano_group("old", ["n1"], b.spec(8)),
    b.volcano_group("new", 1, b.spec(8), priority="high"),
]


def config(actions="allocate, gangpreempt", *plugins, **place):
    return b.volcano_config(actions, "priority", *plugins, **place)


def warnings(plan):
    return " ".join(plan.warnings["message"].to_pylist())


@pytest.mark.parametrize("place", [{"namespace": "a"}, {"namespace": "z"}, {"name": "zz-spare"}])
def test_a_copy_changes_nothing_beside_the_schedulers_own(place):
    plan = schedule(CLUSTER, config(), config("allocate", "nodegroup", **place))
    assert evicted(plan) == {"old-0"}
    assert "volcano_config_map" in warnings(plan) and "nothing is evicted" not in warnings(plan)
    assert evicted(schedule(CLUSTER, config("allocate"), config(**place))) == set()


def test_a_copy_alone_stops_evictions_until_the_setting_names_it():
    copy = config(namespace="batch")
    plan = schedule(CLUSTER, copy)
    assert statuses(plan) == {"new": "Capacity"}
    assert "volcano_config_map" in warnings(plan) and "nothing is evicted" in warnings(plan)
    plan = schedule(CLUSTER, copy, volcano_config_map="batch/volcano-scheduler-configmap")
    assert (evicted(plan), warnings(plan)) == ({"old-0"}, "")


@pytest.mark.parametrize("data", [{}, {"volcano-scheduler.conf": "actions: ["}])
def test_unreadable_settings_stop_evictions(data):
    plan = schedule(CLUSTER, config() | {"data": data})
    assert evicted(plan) == set() and "nothing is evicted" in warnings(plan)


@pytest.mark.parametrize("own_arrives", [True, False])
def test_evictions_resume_once_the_doubt_is_gone(own_arrives):
    copy = config(namespace="a")
    scheduler = loaded(CLUSTER, copy)
    assert evicted(scheduler.schedule()) == set()
    if own_arrives:
        scheduler.apply([config()])
    else:
        scheduler.delete([copy])
    plan = scheduler.schedule()
    assert evicted(plan) == {"old-0"} and "nothing is evicted" not in warnings(plan)


def test_a_batch_gives_settings_under_any_name():
    settings = gangpack.Batch(settings=pa.table({"name": ["mine"], "preempt": [False]}))
    assert statuses(gangpack.schedule(flatten(CLUSTER), settings)) == {"new": "Capacity"}
