"""Each workload kind makes the pod sets that its controller would, and its pods find their place in them."""

from copy import deepcopy
from hashlib import sha1
from typing import NamedTuple

import pytest
from gangpack.adapters.reader import Reader
from gangpack.engine.config import Config
from gangpack.engine.errors import InputError
from gangpack.engine.model.rows import Gang, Locality, Pod, Requirement

from tests.reference import build
from tests.reference.build import BLOCK, GPU, RACK, owned, spec, template

JOBSET, LWS, KUBEFLOW = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/", "training.kubeflow.org/"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
CPU, EIGHT = spec(0, 1), spec(8)
READER = Reader(Config())


def rows(*manifests):
    return READER.read(*manifests).rows()


def row(manifest):
    (only,) = rows(manifest)
    return only


def sizes(gang):
    return {each.name: each.count for each in gang.pod_sets}


def make(api_version, kind, body, name="w", status=None, **metadata):
    return build.manifest(api_version, kind, name, build.present(spec=body, status=status), "default", **metadata)


def jobset(replicas=2, place=None, status=None, **metadata):
    jobs = [
        {"name": "driver", "template": {"spec": build.job_spec(1, CPU)}},
        {"name": "node", "replicas": replicas, "template": {"spec": build.job_spec(2, EIGHT, place)}},
    ]
    return make("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": jobs}, status=status, **metadata)


def jobset_children(parent, marks=None):
    made = []
    for part in parent["spec"]["replicatedJobs"]:
        body = part["template"]["spec"]
        for index in range(part.get("replicas", 1)):
            labels = {"jobset-name": "w", "replicatedjob-name": part["name"], "job-index": str(index)}
            labels = {JOBSET + key: value for key, value in labels.items()}
            name, count = f"w-{part['name']}-{index}", body["parallelism"]
            child = owned(
                build.job(name, count, body["template"]["spec"], marks, pod_labels=labels, labels=labels), parent
            )
            made += [child, *(build.job_pod(child, each) for each in range(count))]
    return made


def lws(replicas=1, size=3, leader=True, policy=None, place=None, **metadata):
    group = build.present(
        size=size,
        leaderTemplate=template(CPU) if leader else None,
        workerTemplate=template(EIGHT, place),
        subGroupPolicy=policy,
    )
    body = {"replicas": replicas, "leaderWorkerTemplate": group}
    return make("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", body, **metadata)


def lws_children(parent):
    def pod(name, index, pod_spec):
        return build.pod(name, pod_spec, labels=labels | {LWS + "worker-index": index}, annotations={LWS + "size": "3"})

    labels = {LWS + "name": "w", LWS + "group-index": "0"}
    leader_spec = parent["spec"]["leaderWorkerTemplate"].get("leaderTemplate", template(EIGHT))["spec"]
    leaders = owned(make("apps/v1", "StatefulSet", {"template": template(leader_spec)}), parent)
    leader = owned(pod("w-0", "0", leader_spec), leaders)
    body = {"replicas": 2, "ordinals": {"start": 1}, "template": template(EIGHT)}
    workers = owned(make("apps/v1", "StatefulSet", body, "w-0", labels=labels), leader)
    return [leaders, leader, workers, *(owned(pod(f"w-0-{index}", index, EIGHT), workers) for index in "12")]


def pytorch(**fields):
    roles = {"Worker": {"replicas": 2, "template": template(EIGHT)}, "Master": {"template": template(CPU)}}
    return make("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": roles, **fields})


def pytorch_children(parent):
    def pod(role, index, pod_spec):
        labels = {KUBEFLOW + "replica-type": role, KUBEFLOW + "replica-index": index}
        return owned(build.pod(f"w-{role}-{index}", pod_spec, labels=labels), parent)

    return [pod("master", "0", CPU), pod("worker", "0", EIGHT), pod("worker", "1", EIGHT)]


def mpi():
    roles = {"Launcher": {"template": template(CPU)}, "Worker": {"replicas": 2, "template": template(EIGHT)}}
    return make("kubeflow.org/v2beta1", "MPIJob", {"mpiReplicaSpecs": roles, "runLauncherAsWorker": True})


def mpi_children(parent):
    labels = {KUBEFLOW + "job-name": "w", KUBEFLOW + "job-role": "launcher"}
    launcher = owned(build.job("w-launcher", 1, CPU, pod_labels=labels), parent)
    workers = [build.pod(f"w-worker-{i}", EIGHT, labels={KUBEFLOW + "replica-index": str(i + 1)}) for i in range(2)]
    return [launcher, build.job_pod(launcher, 0), *(owned(pod, parent) for pod in workers)]


def ray_spec(group=None, **fields):
    workers = {"groupName": "gpu", "replicas": 1, "numOfHosts": 2, "template": template(EIGHT)} | (group or {})
    return {"headGroupSpec": {"template": template(CPU)}, "workerGroupSpecs": [workers], **fields}


def ray_pods(cluster):
    def pod(suffix, role, group, pod_spec):
        name = cluster["metadata"]["name"]
        labels = {"ray.io/cluster": name, "ray.io/node-type": role, "ray.io/group": group}
        return owned(build.pod(f"{name}-{suffix}", pod_spec, labels=labels), cluster)

    return [pod("head", "head", "headgroup", CPU), *(pod(f"gpu-worker-{x}", "worker", "gpu", EIGHT) for x in "ab")]


def ray_job(metadata=None, **fields):
    return make("ray.io/v1", "RayJob", {"rayClusterSpec": ray_spec(), **fields}, **metadata or {})


def ray_job_children(parent):
    cluster = owned(make("ray.io/v1", "RayCluster", ray_spec(), "w-x7k2p"), parent)
    return [cluster, *ray_pods(cluster)]


def apps(kind, metadata=None, pod_spec=EIGHT, **fields):
    return make("apps/v1", kind, {"replicas": 3, "template": template(pod_spec), **fields}, **metadata or {})


def statefulset_pods(parent):
    return [owned(build.pod(f"w-{index}", EIGHT), parent) for index in (5, 6, 7)]


def deployment_pods(parent):
    replica_set = owned(make("apps/v1", "ReplicaSet", {}, "w-5d9c"), parent)
    pods = [build.pod(f"w-5d9c-{suffix}", EIGHT, labels={"pod-template-hash": "5d9c"}) for suffix in "abc"]
    return [replica_set, *(owned(pod, replica_set) for pod in pods)]


def runtime(kind="ClusterTrainingRuntime", parts=("node",), **policy):
    jobs = [{"name": name, "template": {"spec": {"template": template(spec(1))}}} for name in parts]
    body = {"mlPolicy": {"numNodes": 2, **policy}, "template": {"spec": {"replicatedJobs": jobs}}}
    return make("trainer.kubeflow.org/v1alpha1", kind, body, "torch")


def train_job(status=None, **fields):
    return make("trainer.kubeflow.org/v1alpha1", "TrainJob", {"runtimeRef": {"name": "torch"}, **fields}, status=status)


class Sample(NamedTuple):
    workload: dict
    make_children: object
    placeholders: list[str]
    gang: str = "w"

    def children(self):
        return self.make_children(self.workload)


SAMPLES = {
    "JobSet": Sample(
        jobset(), jobset_children, ["w-driver-0-0", "w-node-0-0", "w-node-0-1", "w-node-1-0", "w-node-1-1"]
    ),
    "LeaderWorkerSet": Sample(lws(), lws_children, ["w-0", "w-0-1", "w-0-2"], "w-0"),
    "LeaderWorkerSet of one template": Sample(lws(leader=False), lws_children, ["w-0", "w-0-1", "w-0-2"], "w-0"),
    "PyTorchJob": Sample(pytorch(), pytorch_children, ["w-master-0", "w-worker-0", "w-worker-1"]),
    "MPIJob": Sample(mpi(), mpi_children, ["w-launcher", "w-worker-0", "w-worker-1"]),
    "RayCluster": Sample(
        make("ray.io/v1", "RayCluster", ray_spec()), ray_pods, ["w-head", "w-gpu-worker-0", "w-gpu-worker-1"]
    ),
    "RayJob": Sample(ray_job(), ray_job_children, ["w-head", "w-gpu-worker-0", "w-gpu-worker-1"]),
    "StatefulSet": Sample(apps("StatefulSet", ordinals={"start": 5}), statefulset_pods, ["w-5", "w-6", "w-7"]),
    "Deployment": Sample(apps("Deployment"), deployment_pods, ["w-0", "w-1", "w-2"]),
}
each_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


@each_sample
def test_children_and_pods_lead_to_the_workload(sample):
    gang, children = row(sample.workload), rows(*sample.children())
    reference, sets = f"{gang.kind}/{gang.name}", {each.name: each for each in gang.pod_sets}
    assert (gang.name, gang.problem) == (sample.gang, None)
    assert {child.owner for child in children if isinstance(child, Gang)} <= {reference}
    ranks = {name: [] for name in sets}
    for pod in (child for child in children if isinstance(child, Pod)):
        assert reference in pod.owners
        pods = sets[pod.pod_set or "main"]
        assert pod.shape is pods.shape
        own = len(ranks[pods.name]) if pod.index is None else pod.index - pods.first_index
        ranks[pods.name].append(pod.replica * pods.replica_size + own)
    assert ranks == {name: list(range(count)) for name, count in sizes(gang).items()}


def paths(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from paths(item, (*path, key))


@pytest.mark.seeds(3)
def test_no_damage_to_a_waiting_object_stops_the_reader(rng):
    manifests = [runtime(), train_job(trainer={"numNodes": 2}), jobset(annotations={EXCLUSIVE: RACK})]
    manifests += [lws(policy={"subGroupSize": 2}, annotations={LWS + "subgroup-exclusive-topology": RACK})]
    manifests += [each for sample in SAMPLES.values() for each in (sample.workload, *sample.children()[:2])]
    for manifest in manifests * 15:
        damaged = parent = deepcopy(manifest)
        *steps, last = rng.choice([path for path in paths(manifest) if path[0] in ("spec", "metadata")])
        for step in steps:
            parent = parent[step]
        parent[last] = rng.choice([None, "", "{x}", -1, 0, 1.5, 10**12, 10**30, True, [], [3], {}, {"a": []}])
        try:
            made = rows(damaged)
        except InputError as error:
            assert (*steps, last) in (("metadata",), ("metadata", "name"), ("metadata", "namespace")), error
        else:
            assert made or damaged["kind"] == "ReplicaSet"


def test_jobset_forgets_parts_that_have_succeeded():
    status = {"replicatedJobsStatus": [{"name": "driver", "succeeded": 1}, {"name": "node", "succeeded": 1}]}
    assert sizes(row(jobset(status=status))) == {"driver": 0, "node": 4}
    assert row(jobset(status={"terminalState": "Completed"})).finished


def test_jobset_exclusive_topology():
    made = jobset(annotations={EXCLUSIVE: RACK})
    gang = row(made)
    assert sizes(gang) == {"driver-0": 1, "node-0": 2, "node-1": 2}
    pods, key = gang.pod_sets[2], sha1(b"default/w-node-1").hexdigest()
    (term,) = pods.shape.anti_affinity
    assert (pods.locality, pods.labels[JOBSET + "job-key"]) == (Locality(RACK, tree="label"), key)
    assert (term.level, term.namespace_selector) == (RACK, ())
    assert term.selector == (
        Requirement(JOBSET + "job-key", "Exists"),
        Requirement(JOBSET + "job-key", "NotIn", (key,)),
    )
    pod = rows(*jobset_children(made, {EXCLUSIVE: RACK}))[-1]
    assert (pod.pod_set, pod.index, pod.replica) == ("node-1", 1, 0)


def test_jobset_exclusive_topology_keeps_the_templates_level():
    pods = row(jobset(place={build.REQUIRED: BLOCK}, annotations={EXCLUSIVE: RACK})).pod_sets[1]
    assert (pods.locality, [term.level for term in pods.shape.affinity]) == (Locality(BLOCK, group="node"), [RACK])


def test_jobset_exclusive_topology_by_node_selector():
    pods = row(jobset(annotations={EXCLUSIVE: RACK, "alpha.jobset.sigs.k8s.io/node-selector": "true"})).pod_sets[1]
    assert pods.shape.selector == (Requirement("alpha.jobset.sigs.k8s.io/namespaced-job", "In", ("default_w-node-0",)),)


def test_a_minimum_over_several_sets_keeps_the_leader():
    gang = row(jobset(annotations={build.MIN_COUNT: "3", build.STEP: "2"}))
    assert (gang.minimum, [(each.minimum, each.step) for each in gang.pod_sets]) == (3, [(None, 1), (0, 2)])


def test_leader_worker_set_makes_a_gang_per_replica():
    assert [(gang.name, gang.source, gang.finished) for gang in rows(lws(2))] == [
        ("w-0", "w", False),
        ("w-1", "w", False),
    ]
    assert row(lws(0)).finished
    assert [(gang.name, gang.problem.reason) for gang in rows(lws(2, size=0))] == [
        ("w-0", "Invalid"),
        ("w-1", "Invalid"),
    ]


def test_one_template_has_one_level_for_leader_and_workers():
    leader, worker = row(lws(leader=False, place={build.REQUIRED: RACK})).pod_sets
    assert leader.locality == worker.locality == Locality(RACK, group="worker")
    assert sizes(row(lws(leader=False, labels={build.QUEUE: "q"}))) == {"main": 3}


def test_pods_of_an_absent_leader_worker_set_still_form_its_gang():
    pod = rows(*lws_children(lws()))[-1]
    assert (pod.implied.name, pod.implied.minimum) == ("w-0", 3)


def test_leader_worker_set_exclusive_topology():
    gang = rows(lws(2, annotations={LWS + "exclusive-topology": RACK}))[1]
    assert gang.locality == Locality(RACK, tree="label")
    rival = Requirement(LWS + "group-key", "NotIn", (sha1(b"default/w-1").hexdigest(),))
    assert all(rival in each.shape.anti_affinity[0].selector for each in gang.pod_sets)


@pytest.mark.parametrize(
    ("size", "kind", "expected"),
    [
        (4, "LeaderWorker", [(0, 1, "subgroup-0"), (1, 1, "subgroup-0"), (2, 2, "subgroup-1")]),
        (5, "LeaderWorker", [(0, 1, "subgroup-0"), (1, 2, "subgroup-0"), (3, 2, "subgroup-1")]),
        (5, "LeaderExcluded", [(0, 1, None), (1, 2, "subgroup-0"), (3, 2, "subgroup-1")]),
    ],
)
def test_exclusive_subgroups(size, kind, expected):
    policy = {"subGroupSize": 2, "subGroupPolicyType": kind}
    sets = row(lws(size=size, policy=policy, annotations={LWS + "subgroup-exclusive-topology": RACK})).pod_sets
    assert [(each.first_index, each.count, each.locality and each.locality.group) for each in sets] == expected


def test_pytorch_policies():
    policy = {"activeDeadlineSeconds": 9, "schedulingPolicy": {"queue": "q", "priorityClass": "high"}}
    gang = row(pytorch(elasticPolicy={"minReplicas": 1}, runPolicy=policy))
    assert [(each.name, each.minimum) for each in gang.pod_sets] == [("master", None), ("worker", 1)]
    assert (gang.run_time, gang.queue) == (9, "Queue.scheduling.volcano.sh/q")
    assert gang.priority_class == "PriorityClass.scheduling.k8s.io/high"
    assert row(pytorch(runPolicy={"schedulingPolicy": {"minAvailable": 2}})).minimum == 2
    assert row(pytorch(runPolicy={"suspend": True})).problem.reason == "Held"


def test_an_autoscaled_ray_cluster_is_elastic_by_whole_replicas():
    group = {"replicas": 9, "minReplicas": 1, "maxReplicas": 3}
    head, workers = row(make("ray.io/v1", "RayCluster", ray_spec(group, enableInTreeAutoscaling=True))).pod_sets
    assert (workers.count, workers.minimum, workers.step) == (6, 2, 2)
    assert dict(head.shape.requests) == {"cpu": 1500, "memory": 512 * 2**20}


def test_a_ray_submitter_is_in_the_gang_only_under_kueue():
    assert sizes(row(ray_job({"labels": {build.QUEUE: "q"}}))) == {"head": 1, "gpu": 2, "submitter": 1}
    assert row(owned(build.job("w", 1, CPU), ray_job())).owner is None
    submitter = owned(build.job("w", 1, CPU, pod_labels={build.KUEUE + "podset": "submitter"}), ray_job())
    assert (row(submitter).owner, row(build.job_pod(submitter, 0)).pod_set) == ("RayJob.ray.io/w", "submitter")
    assert row(ray_job(clusterSelector={"ray.io/cluster": "c"})).finished


def test_when_serving_kinds_are_gangs():
    queued = {"labels": {build.QUEUE: "q"}}
    made = [apps("StatefulSet"), apps("StatefulSet", queued), apps("Deployment", queued)]
    assert [row(each).independent for each in made] == [True, False, True]
    marks = {"annotations": {"scheduling.volcano.sh/group-min-member": "2"}}
    gang = row(apps("Deployment", marks, spec(schedulerName="volcano")))
    assert (gang.independent, gang.minimum, gang.queue) == (False, 2, "Queue.scheduling.volcano.sh/default")


def test_which_controllers_make_pods_in_stages():
    def changed(manifest, **fields):
        return manifest | {"spec": manifest["spec"] | fields}

    dependent = jobset()
    dependent["spec"]["replicatedJobs"][1]["dependsOn"] = [{"name": "driver", "status": "Ready"}]
    tasks = [build.volcano_task("a", 1), build.volcano_task("b", 1, dependsOn={"name": ["a"]})]
    staged = [
        dependent,
        changed(jobset(), startupPolicy={"startupPolicyOrder": "InOrder"}),
        jobset(annotations={EXCLUSIVE: RACK}),
        changed(lws(), startupPolicy="LeaderReady"),
        lws(annotations={LWS + "exclusive-topology": RACK}),
        changed(mpi(), launcherCreationPolicy="WaitForWorkersReady"),
        ray_job({"labels": {build.QUEUE: "q"}}),
        apps("StatefulSet"),
        build.volcano_job("w", tasks),
    ]
    at_once = [jobset(), lws(), mpi(), ray_job(), apps("StatefulSet", podManagementPolicy="Parallel"), pytorch()]
    assert [rows(each)[0].staged for each in (*staged, *at_once)] == [True] * len(staged) + [False] * len(at_once)


def test_claim_templates_name_a_claim_for_each_pod():
    gang = row(apps("StatefulSet", volumeClaimTemplates=[{"metadata": {"name": "data"}}]))
    assert [each.claim for each in gang.pod_sets[0].shape.volume_templates] == ["data-{pod}"]
    assert (
        "volumeClaimTemplates[0].metadata.name" in row(apps("StatefulSet", volumeClaimTemplates=[{}])).problem.message
    )


def test_coscheduling():
    gang = row(make("scheduling.x-k8s.io/v1alpha1", "PodGroup", {"minMember": 3, "minResources": {GPU: 8}}))
    assert (gang.minimum, gang.minimum_resources, gang.policy) == (3, ((GPU, 8),), True)
    assert row(build.pod("p", labels={"scheduling.x-k8s.io/pod-group": "w"})).group == f"{gang.kind}/w"


def test_a_train_job_amends_its_runtime():
    base, gang = rows(runtime(), train_job(trainer={"numNodes": 4, "resourcesPerNode": {"limits": {GPU: 8}}}))
    assert (base.namespace, base.finished, base.problem, sizes(base)) == ("", True, None, {"node": 2})
    assert (gang.template, sizes(gang)) == (f"{base.kind}/torch", {"node": 4})
    assert gang.pod_sets[0].shape.requests == ((GPU, 8),)
    assert row(runtime("TrainingRuntime")).namespace == "default"
    assert sizes(row(runtime(parts=("launcher", "node"), mpi={"runLauncherAsNode": True}))) == {"node": 2}


def test_a_patched_train_job_waits_for_its_jobset():
    patches = [{"targetJobs": [{"name": "node"}], "spec": {"schedulingGates": [{"name": "wait"}]}}]
    assert row(train_job(podTemplateOverrides=patches)).problem.reason == "Unsupported"
    gang = row(train_job({"jobsStatus": [{"name": "node"}]}, podTemplateOverrides=patches))
    assert (gang.template, gang.pod_sets, gang.problem) == ("JobSet.jobset.x-k8s.io/w", (), None)


@pytest.mark.parametrize(
    "made",
    [
        jobset(10**6),
        jobset(10**5, annotations={EXCLUSIVE: RACK}),
        lws(10**5),
        lws(1, 10**6, policy={"subGroupSize": 1}, annotations={LWS + "subgroup-exclusive-topology": RACK}),
        apps("Deployment", replicas=2**31 - 1),
        make("ray.io/v1", "RayCluster", ray_spec({"replicas": 10**6})),
    ],
)
def test_counts_past_a_limit_are_refused(made):
    problem = row(made).problem
    assert problem.reason == "Invalid"
    assert "the limit of" in problem.message
