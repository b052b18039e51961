"""What a long-lived Scheduler remembers between cycles."""

import json
from datetime import UTC, datetime

import gangpack
import pytest

from ..reference import build as b
from ..reference.outcome import decisions, flatten, gangs, loaded, nodes, ranks, rows, scheduled, statuses, unordered

WHOLE = b.spec(8)


def free_gpus(scheduler):
    return sum(row["pods"] for row in scheduler.capacity([{b.GPU: 1}]).to_pylist() if row["level"] == "cluster")


def test_bindings_are_assumed_and_survive_applying_the_waiting_pod_again():
    pod = b.pod("first", WHOLE)
    scheduler = loaded(b.node("n1"), pod)
    assert scheduled(scheduler.schedule()) == {"first"}
    scheduler.apply([b.pod("first", WHOLE, labels={"edited": "yes"}), b.pod("second", WHOLE)])
    plan = scheduler.schedule()
    assert scheduled(plan) == set()
    assert statuses(plan)["second"] == "Capacity"


def test_an_assumption_ends_when_the_pod_is_seen_bound_elsewhere():
    pod = b.pod("first", WHOLE)
    scheduler = loaded(b.node("n1"), b.node("n2"), pod)
    (assumed,) = nodes(scheduler.schedule())
    scheduler.apply([b.bound(pod, "n2" if assumed == "n1" else "n1"), b.pod("second", WHOLE)])
    assert nodes(scheduler.schedule()) == {assumed: 1}


def test_an_assumption_ends_with_its_pod():
    pod = b.pod("first", WHOLE)
    scheduler = loaded(b.node("n1"), pod)
    scheduler.schedule()
    scheduler.delete([pod])
    assert free_gpus(scheduler) == 8


def test_a_new_pod_of_the_same_name_does_not_inherit_the_assumption():
    scheduler = loaded(b.node("n1"), b.pod("first", WHOLE, uid="one"))
    scheduler.schedule()
    scheduler.apply([b.pod("first", WHOLE, uid="two")])
    assert scheduler.schedule().bindings["uid"].to_pylist() == ["two"]


def test_an_assumption_ends_with_its_node():
    scheduler = loaded(b.node("n1"), b.pod("first", WHOLE))
    scheduler.schedule()
    scheduler.delete([b.node("n1")])
    scheduler.apply([b.node("n2")])
    assert nodes(scheduler.schedule()) == {"n2": 1}


def test_forgetting_a_plan_frees_its_room_and_is_safe_to_repeat():
    scheduler = loaded(b.racks([8, 8]), b.job("train", 2, WHOLE))
    plan = scheduler.schedule()
    assert free_gpus(scheduler) == 0
    scheduler.forget(plan)
    scheduler.forget(plan)
    assert free_gpus(scheduler) == 16
    assert decisions(scheduler.schedule()) == decisions(plan)


def test_forgetting_one_row_plans_that_pod_alone_again():
    scheduler = loaded(b.racks([8, 8, 8]), b.pod_group("train", 3, WHOLE))
    failed = scheduler.schedule().bindings.slice(1, 1)
    scheduler.forget(failed)
    assert unordered(scheduler.schedule().bindings, "pod", "node") == unordered(failed, "pod", "node")


def test_forgetting_leaves_a_pod_that_is_really_bound():
    pod = b.pod("first", WHOLE)
    scheduler = loaded(b.node("n1"), pod)
    plan = scheduler.schedule()
    scheduler.apply([b.bound(pod, "n1")])
    scheduler.forget(plan)
    assert free_gpus(scheduler) == 0


def test_replace_deletes_what_is_missing_and_keeps_other_assumptions():
    kept = [b.node("n1"), b.node("n2"), b.pod("assumed", WHOLE)]
    scheduler = loaded(kept, b.node("n3"), b.pod("running", WHOLE, on="n1"))
    scheduler.schedule()
    scheduler.replace(kept)
    assert free_gpus(scheduler) == 8
    assert scheduled(scheduler.schedule()) == set()


def test_real_pods_inherit_the_nodes_of_their_placeholders_by_rank():
    job = b.job("train", 3, WHOLE)
    scheduler = loaded(b.racks([8, 8, 8, 8]), job)
    first = scheduler.schedule()
    assert unordered(first.bindings, "pod", "uid") == [{"pod": f"train-{rank}", "uid": None} for rank in range(3)]
    assert first.to_kubernetes() == []
    for rank in (2, 0, 1):
        pod = b.job_pod(job, rank)
        scheduler.apply([pod])
        (binding,) = scheduler.schedule().to_kubernetes()
        assert (binding["apiVersion"], binding["kind"]) == ("v1", "Binding")
        assert binding["metadata"] == {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        assert binding["target"]["name"] == ranks(first)[rank]
        assert free_gpus(scheduler) == 8


def test_a_pod_may_arrive_before_its_group():
    group, *pods = b.pod_group("train", 2)
    scheduler = loaded(b.node("n1"), pods)
    assert scheduled(scheduler.schedule()) == set()
    scheduler.apply([group])
    assert nodes(scheduler.schedule(), "train") == {"n1": 2}


@pytest.mark.parametrize(
    ("job", "late", "word"),
    [
        (b.job("train", 2, queue="main"), b.fabric(), "queue"),
        (b.job("train", 2, b.spec(priorityClassName="high")), b.priority_classes(), "priorityclass"),
    ],
    ids=["queue", "class"],
)
def test_only_a_one_shot_plan_forgives_a_partial_export(job, late, word):
    objects = [*b.racks([8]), job]
    plan = gangpack.schedule(objects)
    assert scheduled(plan) == {"train"}
    assert any("kubectl get" in message and word in message.lower() for message in plan.warnings["message"].to_pylist())
    scheduler = loaded(objects)
    assert statuses(scheduler.schedule()) == {"train": "Invalid"}
    scheduler.apply(late)
    assert scheduled(scheduler.schedule()) == {"train"}


def test_an_export_with_other_queues_and_classes_is_not_partial():
    jobs = [b.job("no-queue", 2, queue="typo"), b.job("no-class", 2, b.spec(priorityClassName="typo"))]
    plan = gangpack.schedule(flatten(b.racks([8]), b.fabric(), b.priority_classes(), jobs))
    assert statuses(plan) == {"no-queue": "Invalid", "no-class": "Invalid"}
    assert all("typo" in row["message"] for row in gangs(plan).values())


def test_every_kind_of_source_gives_the_same_plan(tmp_path):
    objects = flatten(b.racks([8, 4], [6]), b.fabric(), b.job("train", 5, b.spec(2), queue="main"))
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
    (tmp_path / "all.json").write_bytes(text)
    expected = decisions(gangpack.schedule(objects))
    assert len(expected["bindings"]) == 5
    for source in (text, tmp_path, str(tmp_path / "all.json"), gangpack.read(objects)):
        assert decisions(gangpack.schedule(source, now=datetime(2026, 1, 1, tzinfo=UTC))) == expected


def test_a_job_its_group_and_its_pods_are_one_gang_named_after_the_job():
    job = b.job("train", 2, WHOLE)
    group = b.owned(b.pod_group("train-group", 2)[0], job)
    pod = b.job_pod(job, 0)
    pod["spec"]["schedulingGroup"] = {"podGroupName": "train-group"}
    plan = loaded(b.racks([8, 8, 8, 8]), job, group, pod).schedule()
    assert unordered(plan.gangs, "name", "kind", "placed") == [{"name": "train", "kind": "Job", "placed": 2}]


def test_the_pods_of_a_plain_job_share_a_row_and_start_alone():
    job = b.job("loose", 3, WHOLE)
    del job["spec"]["completionMode"]
    row = gangs(loaded(b.racks([8, 8]), job).schedule())["loose"]
    assert (row["state"], row["placed"], row["minimum"], row["desired"]) == ("Scheduled", 2, 1, 3)


def test_finished_jobs_and_completed_indexes_ask_for_nothing():
    done = b.job("done", 2) | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    partly = b.job("partly", 4) | {"status": {"completedIndexes": "0,2", "succeeded": 2}}
    plan = loaded(b.node("n1"), done, partly).schedule()
    assert statuses(plan) == {"partly": "Scheduled"}
    assert set(ranks(plan)) == {1, 3}


def test_generated_names_are_distinct_and_repeatable():
    job = b.job("unused", 2) | {"metadata": {"generateName": "run-"}}
    one, other = (gangpack.schedule([b.node("n1"), job, job]) for _ in range(2))
    assert decisions(one) == decisions(other)
    assert [name[:4] for name in scheduled(one)] == ["run-", "run-"]
    assert {row["namespace"] for row in rows(one.bindings)} == {"default"}


def test_the_gangs_table_describes_the_placement():
    job = b.job("train", 2, WHOLE, {b.REQUIRED: b.RACK}, queue="main")
    row = gangs(loaded(b.racks([8], [8, 8]), b.fabric(), job).schedule())["train"]
    assert (row["placed"], row["running"], row["minimum"], row["desired"]) == (2, 0, 2, 2)
    assert (row["domain"], dict(row["flavors"]), row["queue"]) == ("block1/b", {b.GPU: "gpu"}, "main")


def test_pods_of_other_schedulers_hold_room_but_are_not_planned():
    ours, theirs = (b.spec(4, schedulerName=name) for name in ("gangpack", "other"))
    pods = [b.pod("held", theirs, on="n1"), b.pod("a", theirs), b.pod("b", ours), b.pod("c", ours)]
    plan = loaded(b.node("n1"), pods, scheduler_names=("gangpack",)).schedule()
    assert statuses(plan) == {"b": "Scheduled", "c": "Capacity"}


@pytest.mark.parametrize(
    "change",
    [b.pod("stranger", b.spec(8), on="n1"), b.node("n1", 4), b.node("n1", ready=False)],
    ids=["taken", "shrunk", "not-ready"],
)
def test_an_adopted_pod_is_not_bound_to_a_node_that_can_no_longer_take_it(change):
    train = b.job("train", 1, b.spec(8))
    scheduler = loaded(b.node("n1"), b.node("n2"), train)
    assert nodes(scheduler.schedule()) == {"n1": 1}
    scheduler.apply(b.job_pod(train, 0))
    scheduler.apply(change)
    assert nodes(scheduler.schedule()) == {"n2": 1}


@pytest.mark.parametrize(
    ("changed", "status"),
    [
        (b.job("train", 1, b.spec(4), uid="another"), "Scheduled"),
        (b.job("train", 1, b.spec(16)), "Capacity"),
        (b.job("train", 1) | {"spec": b.job_spec(1, b.spec(4)) | {"suspend": True}}, "Held"),
    ],
    ids=["replaced", "larger", "suspended"],
)
def test_placeholders_end_with_the_workload_that_they_stood_for(changed, status):
    scheduler = loaded(b.node("n1"), b.job("train", 1, b.spec(4)))
    scheduler.schedule()
    scheduler.apply(changed)
    assert statuses(scheduler.schedule()) == {"train": status}


def test_the_group_of_one_that_volcano_gives_any_job_does_not_break_up_a_gang():
    train = b.job("train", 2, b.spec(8, schedulerName="volcano"))
    group = b.owned(b.volcano_group("podgroup-uid", 1)[0], train)
    assert statuses(loaded(b.node("n1"), train, group).schedule()) == {"train": "Capacity"}


def test_forgetting_an_eviction_leaves_the_victims_earlier_binding():
    scheduler = loaded(b.node("n1"), b.pod("low", WHOLE))
    scheduler.schedule()
    scheduler.apply(b.pod("high", WHOLE | {"priority": 9}))
    scheduler.forget(plan := scheduler.schedule())
    again = scheduler.schedule()
    assert (again.bindings, again.evictions) == (plan.bindings, plan.evictions)
