"""Every workload kind, from manifests to a plan."""

import gangpack
import pytest

from tests.adapters.test_workloads import (
    EIGHT,
    EXCLUSIVE,
    LWS,
    apps,
    each_sample,
    jobset,
    jobset_children,
    lws,
    make,
    runtime,
    train_job,
)
from tests.reference import build
from tests.reference.build import GPU, RACK

NODES = build.racks([8, 8, 8], [8, 8, 8], [8, 8, 8])


def planned(*manifests, nodes=NODES):
    plan = gangpack.schedule(nodes, *manifests)
    return plan.gangs.to_pylist(), plan.bindings.to_pylist()


def states(gangs):
    return [(gang["name"], gang["state"], gang["placed"]) for gang in gangs]


def racks_by_prefix(bindings, length):
    racks = {}
    for binding in bindings:
        racks.setdefault(binding["pod"][:length], set()).add(binding["node"][0])
    return sorted(map(sorted, racks.values()))


@each_sample
def test_a_workload_alone_is_planned_as_placeholders(sample):
    gangs, bindings = planned(sample.workload)
    assert states(gangs) == [(sample.gang, "Scheduled", len(sample.placeholders))]
    assert sorted(binding["pod"] for binding in bindings) == sorted(sample.placeholders)


@each_sample
def test_a_workload_with_its_children_and_pods_is_counted_once(sample):
    children = sample.children()
    gangs, bindings = planned(children, sample.workload)
    pods = sorted(child["metadata"]["name"] for child in children if child["kind"] == "Pod")
    assert states(gangs) == [(sample.gang, "Scheduled", len(pods))]
    assert gangs[0]["kind"].partition(".")[0] == sample.workload["kind"]
    assert sorted(binding["pod"] for binding in bindings) == pods


@each_sample
def test_pods_without_their_workload_are_still_planned_once(sample):
    children = sample.children()
    _, bindings = planned(children)
    assert sorted(each["pod"] for each in bindings) == sorted(
        child["metadata"]["name"] for child in children if child["kind"] == "Pod"
    )


@each_sample
def test_only_serving_kinds_start_in_part(sample):
    _, bindings = planned(sample.workload, nodes=NODES[:1])
    assert len(bindings) == (sample.workload["kind"] in ("StatefulSet", "Deployment"))


def test_the_suspended_jobs_of_a_queued_jobset_do_not_hold_it():
    parent = jobset(labels={build.QUEUE: "q"})
    jobs = [child for child in jobset_children(parent) if child["kind"] == "Job"]
    for each in (parent, *jobs):
        each["spec"]["suspend"] = True
    assert states(planned(parent, jobs)[0]) == [("w", "Scheduled", 5)]


def test_exclusive_jobs_take_a_rack_each():
    _, bindings = planned(jobset(annotations={EXCLUSIVE: RACK}))
    assert racks_by_prefix(bindings, len("w-node-0")) == [["a"], ["b"], ["c"]]
    assert planned(jobset(3, annotations={EXCLUSIVE: RACK}))[1] == []


def test_exclusive_replicas_take_a_rack_each():
    gangs, bindings = planned(lws(4, 2, annotations={LWS + "exclusive-topology": RACK}))
    assert racks_by_prefix(bindings, len("w-0")) == [["a"], ["b"], ["c"]]
    assert sorted(gang["state"] for gang in gangs) == ["Pending", *["Scheduled"] * 3]


def test_exclusive_subgroups_take_a_rack_each():
    made = lws(size=4, policy={"subGroupSize": 2}, annotations={LWS + "subgroup-exclusive-topology": RACK})
    rack = {binding["pod"]: binding["node"][0] for binding in planned(made)[1]}
    assert rack["w-0"] == rack["w-0-1"] != rack["w-0-2"] == rack["w-0-3"]


def test_a_train_job_takes_its_runtimes_pods():
    job = train_job(trainer={"numNodes": 3, "resourcesPerNode": {"limits": {GPU: 8}}})
    gangs, bindings = planned(runtime(), job)
    assert states(gangs) == [("w", "Scheduled", 3)]
    assert sorted(binding["pod"] for binding in bindings) == ["w-node-0-0", "w-node-0-1", "w-node-0-2"]
    assert len({binding["node"] for binding in bindings}) == 3
    assert states(planned(runtime(), train_job())[0]) == [("w", "Scheduled", 2)]
    assert [gang["reason"] for gang in planned(job)[0]] == ["Invalid"]


def test_a_train_job_with_its_jobset_is_counted_once():
    job = train_job({"jobsStatus": [{"name": "node"}]})
    child = build.owned(jobset(), job)
    assert states(planned(runtime(), job, child)[0]) == [("w", "Scheduled", 5)]
    assert states(planned(runtime(), job, child, jobset_children(child))[0]) == [("w", "Scheduled", 5)]


@pytest.mark.parametrize(("minimum", "nodes", "placed"), [(2, 2, 2), (3, 2, 0), (2, 9, 3)])
@pytest.mark.parametrize("with_pods", [False, True])
def test_a_job_in_a_hand_written_group(minimum, nodes, placed, with_pods):
    group = make("scheduling.x-k8s.io/v1alpha1", "PodGroup", {"minMember": minimum}, "g")
    job = build.job("j", 3, EIGHT, pod_labels={"scheduling.x-k8s.io/pod-group": "g"})
    pods = [build.job_pod(job, index) for index in range(3 if with_pods else 0)]
    gangs, bindings = planned(group, job, pods, nodes=NODES[:nodes])
    assert (len(gangs), len(bindings)) == (1, placed)


def test_a_minimum_makes_a_deployment_all_or_nothing():
    made = apps("Deployment", {"annotations": {build.MIN_COUNT: "2"}})
    assert [len(planned(made, nodes=NODES[:count])[1]) for count in (1, 2)] == [0, 2]


def test_a_composite_starts_with_enough_of_its_groups():
    parts = [each for name in "abc" for each in build.pod_group(name, 2, EIGHT)]
    for part in (each for each in parts if each["kind"] == "PodGroup"):
        part["spec"]["parentCompositePodGroupName"] = "all"
    policy = {"schedulingPolicy": {"gang": {"minGroupCount": 2}}}
    parent = make("scheduling.k8s.io/v1alpha3", "CompositePodGroup", policy, "all")
    assert [len(planned(parent, parts, nodes=NODES[:count])[1]) for count in (3, 5, 6)] == [0, 4, 6]


def test_a_pod_follows_its_volume():
    affinity = {"nodeAffinity": {"required": build.node_terms(RACK, "In", "c")}}
    volume = build.manifest("v1", "PersistentVolume", "v", {"spec": affinity})
    claim = make("v1", "PersistentVolumeClaim", {"volumeName": "v"}, "data")
    pod = build.pod("p", build.spec(volumes=[{"persistentVolumeClaim": {"claimName": "data"}}]))
    assert [binding["node"][0] for binding in planned(volume, claim, pod)[1]] == ["c"]


def workload(count, **metadata):
    sets = [{"name": "worker", "count": count, "template": build.template(EIGHT)}]
    return make("kueue.x-k8s.io/v1beta2", "Workload", {"podSets": sets}, "admitted", **metadata)


def test_pods_of_an_unknown_kind_join_the_workload_that_they_name():
    owner = make("kubeflow.org/v1", "TFJob", {})
    marks = {"labels": {build.KUEUE + "podset": "worker"}, "annotations": {build.KUEUE + "workload": "admitted"}}
    pods = [build.owned(build.pod(f"w-{index}", EIGHT, **marks), owner) for index in range(2)]
    gangs, bindings = planned(build.owned(workload(3), owner), pods)
    assert states(gangs) == [("admitted", "Scheduled", 3)]
    assert [binding["pod"] for binding in bindings if binding["uid"]] == ["w-0", "w-1"]


@pytest.mark.parametrize("adopted", [False, True])
def test_a_job_and_its_prebuilt_workload_are_counted_once(adopted):
    job = build.job("w", 2, EIGHT, labels={build.KUEUE + "prebuilt-workload-name": "admitted"})
    gangs, _ = planned(job, build.owned(workload(2), job) if adopted else workload(2), build.job_pod(job, 0))
    assert states(gangs) == [("w" if adopted else "admitted", "Scheduled", 2)]
    assert states(planned(job)[0]) == [("w", "Scheduled", 2)]
