"""Manifests as dicts. Times are seconds after EPOCH."""

from copy import deepcopy
from datetime import UTC, datetime

EPOCH = 1_767_225_600
GPU = "nvidia.com/gpu"
BLOCK, RACK, HOST = LEVELS = ("example.com/block", "example.com/rack", "kubernetes.io/hostname")
KUEUE = "kueue.x-k8s.io/"
QUEUE = KUEUE + "queue-name"
REQUIRED = KUEUE + "podset-required-topology"
PREFERRED = KUEUE + "podset-preferred-topology"
UNCONSTRAINED = KUEUE + "podset-unconstrained-topology"
SLICE_LEVEL = KUEUE + "podset-slice-required-topology"
SLICE_SIZE = KUEUE + "podset-slice-size"
SLICE_LAYERS = KUEUE + "podset-slice-required-topology-constraints"
MIN_PARALLELISM = KUEUE + "job-min-parallelism"
GANG_REQUIRED = "gangpack.io/required-topology"
GANG_PREFERRED = "gangpack.io/preferred-topology"
BALANCED = "gangpack.io/balanced"
MIN_COUNT = "gangpack.io/min-count"
STEP = "gangpack.io/step"
INDEX = "batch.kubernetes.io/job-completion-index"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
HARD = "requiredDuringSchedulingIgnoredDuringExecution"
SOFT = "preferredDuringSchedulingIgnoredDuringExecution"


def stamp(seconds):
    return datetime.fromtimestamp(EPOCH + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def present(**fields):
    return {key: value for key, value in fields.items() if value is not None}


def manifest(api_version, kind, name, body, namespace=None, labels=None, annotations=None, created=None, uid=None):
    metadata = present(name=name, namespace=namespace, labels=labels or None, annotations=annotations or None)
    metadata["uid"] = uid or f"uid-{kind.lower()}-{namespace or ''}-{name}"
    if created is not None:
        metadata["creationTimestamp"] = stamp(created)
    return deepcopy({"apiVersion": api_version, "kind": kind, "metadata": metadata, **body})


# Nodes


def node(name, gpus=8, cpu=64, memory="512Gi", *, block=None, rack=None, pods=110, labels=None, ready=True, **spec):
    labels = {HOST: name, "pool": "gpu", **present(**{BLOCK: block, RACK: rack}), **(labels or {})}
    allocatable = {"cpu": str(cpu), "memory": memory, "pods": str(pods), **({GPU: str(gpus)} if gpus else {})}
    status = {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return manifest("v1", "Node", name, {"spec": spec, "status": status}, labels=labels)


def blocks(*layout, **options):
    """Blocks of racks of GPUs per node. Racks are a, b, ... throughout; their nodes are a1, a2, ..."""
    letters = iter("abcdefghijklmnopqrstuvwxyz")
    return [
        node(f"{rack}{position}", gpus, block=f"block{number}", rack=rack, **options)
        for number, block in enumerate(layout, 1)
        for sizes, rack in zip(block, letters, strict=False)
        for position, gpus in enumerate(sizes, 1)
    ]


def racks(*layout, **options):
    return blocks(layout, **options)


def taint(key, effect="NoSchedule", value="yes"):
    return {"key": key, "value": value, "effect": effect}


# Pods


def spec(gpus=1, cpu=None, memory=None, *, port=None, **fields):
    requests = {name: str(amount) for name, amount in {GPU: gpus, "cpu": cpu, "memory": memory}.items() if amount}
    container = {"name": "main", "image": "pause", "resources": {"requests": requests}}
    if gpus:
        container["resources"]["limits"] = {GPU: str(gpus)}
    if port:
        container["ports"] = [port if isinstance(port, dict) else {"containerPort": port, "hostPort": port}]
    return {"restartPolicy": "Never", "containers": [container], **present(**fields)}


def term(level, labels, **fields):
    return {"topologyKey": level, "labelSelector": {"matchLabels": labels}, **fields}


def near(*terms):
    return {"podAffinity": {HARD: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {HARD: list(terms)}}


def spread(level, labels, skew=1, **fields):
    return {**term(level, labels), "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", **fields}


def node_terms(key, operator, *values):
    expression = present(key=key, operator=operator, values=list(values) or None)
    return {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}


def pod(name, pod_spec=None, *, on=None, started=0, namespace="default", **metadata):
    body = {"spec": pod_spec or spec(), "status": {"phase": "Pending"}}
    made = manifest("v1", "Pod", name, body, namespace, **metadata)
    return bound(made, on, started) if on else made


def bound(waiting, node_name, started=0):
    running = deepcopy(waiting)
    running["spec"]["nodeName"] = node_name
    running["status"] = {"phase": "Running", "startTime": stamp(started)}
    return running


def terminating(running, since=0):
    ending = deepcopy(running)
    ending["metadata"]["deletionTimestamp"] = stamp(since)
    return ending


def owned(child, owner):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    reference |= {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return {**child, "metadata": {**child["metadata"], "ownerReferences": [reference]}}


# Workloads


def template(pod_spec=None, annotations=None, labels=None):
    return {"metadata": present(annotations=annotations, labels=labels), "spec": pod_spec or spec()}


def job_spec(count, pod_spec=None, place=None, pod_labels=None):
    pods = template(pod_spec, place, pod_labels)
    return {"parallelism": count, "completions": count, "completionMode": "Indexed", "template": pods}


def queued(queue, labels=None):
    return {**(labels or {}), **({QUEUE: queue} if queue else {})}


def job(name, count, pod_spec=None, place=None, *, queue=None, pod_labels=None, labels=None, **metadata):
    """An Indexed Job. `place` is the annotations of its pod template."""
    body = {"spec": job_spec(count, pod_spec, place, pod_labels)}
    return manifest("batch/v1", "Job", name, body, labels=queued(queue, labels), **{"namespace": "default"} | metadata)


def job_pod(owner, index, *, on=None, started=0, suffix="abcde"):
    """The pod that the Job controller would make."""
    name, pods = owner["metadata"]["name"], owner["spec"]["template"]
    made = pod(
        f"{name}-{index}-{suffix}",
        pods["spec"],
        on=on,
        started=started,
        namespace=owner["metadata"]["namespace"],
        labels={**pods["metadata"].get("labels", {}), INDEX: str(index), "batch.kubernetes.io/job-name": name},
        annotations={**pods["metadata"].get("annotations", {}), INDEX: str(index)},
    )
    return owned(made, owner)


def running_job(name, nodes, pod_spec=None, place=None, *, started=0, **options):
    owner = job(name, len(nodes), pod_spec, place, **options)
    return [owner, *(job_pod(owner, index, on=on, started=started) for index, on in enumerate(nodes))]


def job_set(name, roles, *, queue=None, namespace="default", **metadata):
    """`roles` maps names to results of `job_spec`."""
    jobs = [{"name": role, "replicas": 1, "template": {"spec": body}} for role, body in roles.items()]
    body = {"spec": {"replicatedJobs": jobs}}
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", name, body, namespace, queued(queue), **metadata)


def members(name, pods, pod_spec, started=0, **metadata):
    """`pods` is a count, or a list with each pod's node (None if it waits)."""
    nodes = [None] * pods if isinstance(pods, int) else pods
    return [pod(f"{name}-{index}", pod_spec, on=on, started=started, **metadata) for index, on in enumerate(nodes)]


def pod_group(name, pods, pod_spec=None, *, minimum=None, key=None, priority=None, mode=None, started=0, **metadata):
    """A Kubernetes PodGroup, followed by its pods. `priority` names a class."""
    metadata = {"namespace": "default"} | metadata
    pod_spec = (pod_spec or spec()) | present(schedulingGroup={"podGroupName": name}, priorityClassName=priority)
    made = members(name, pods, pod_spec, started, **metadata)
    body = present(
        schedulingPolicy={"gang": {"minCount": minimum or len(made)}},
        schedulingConstraints=key and {"topology": [{"key": key}]},
        priorityClassName=priority,
        disruptionMode=mode,
    )
    return [manifest("scheduling.k8s.io/v1alpha2", "PodGroup", name, {"spec": body}, **metadata), *made]


def composite(name, groups, needed=None, **fields):
    """A CompositePodGroup, followed by the results of `pod_group` as its children."""
    policy = {"gang": {"minGroupCount": needed or len(groups)}}
    body = {"spec": {"workloadRef": {"workloadName": name}, "schedulingPolicy": policy, **fields}}
    children = deepcopy(groups)
    for child, *_ in children:
        child["apiVersion"], child["spec"]["parentCompositePodGroupName"] = "scheduling.k8s.io/v1beta1", name
    return [manifest("scheduling.k8s.io/v1alpha3", "CompositePodGroup", name, body, "default"), *children]


def deployment(name, count, pod_spec=None, *, queue=None):
    body = {"spec": {"replicas": count, "template": template(pod_spec)}}
    return manifest("apps/v1", "Deployment", name, body, "default", queued(queue))


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, {"value": value, **fields})


PRIORITIES = {"low": 10, "mid": 50, "high": 100}


def priority_classes():
    return [priority_class(name, value) for name, value in PRIORITIES.items()]


def budget(name, labels, allowed):
    body = {"spec": {"selector": {"matchLabels": labels}}, "status": {"disruptionsAllowed": allowed}}
    return manifest("policy/v1", "PodDisruptionBudget", name, body, "default")


def namespace(name, labels=None):
    return manifest("v1", "Namespace", name, {}, labels={"kubernetes.io/metadata.name": name, **(labels or {})})


def volume(name, terms):
    """A claim and the volume that is bound to it. Pods mount it with `volumes=mount(name)`."""
    claim = {"spec": {"volumeName": f"pv-{name}", "accessModes": ["ReadWriteMany"]}, "status": {"phase": "Bound"}}
    return [
        manifest("v1", "PersistentVolumeClaim", name, claim, "default"),
        manifest("v1", "PersistentVolume", f"pv-{name}", {"spec": {"nodeAffinity": {"required": terms}}}),
    ]


def mount(*claims):
    return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]


# Kueue


def kueue(kind, name, body, namespace=None):
    return manifest("kueue.x-k8s.io/v1beta2", kind, name, {"spec": body}, namespace)


def topology(levels=LEVELS):
    return kueue("Topology", "fabric", {"levels": [{"nodeLabel": level} for level in levels]})


def flavor(name="gpu", topology="fabric", **fields):
    """The nodes whose `pool` label is the flavor's name."""
    return kueue("ResourceFlavor", name, present(nodeLabels={"pool": name}, topologyName=topology, **fields))


def quota(nominal, borrow=None, lend=None):
    return present(nominalQuota=nominal, borrowingLimit=borrow, lendingLimit=lend)


def resource_group(flavors, others=()):
    """`flavors` maps names to GPUs, as a number or a `quota`. The other resources get more than is ever needed."""
    listed = []
    for name, gpus in flavors.items():
        resources = [{"name": GPU, **(gpus if isinstance(gpus, dict) else quota(gpus))}]
        listed.append({"name": name, "resources": resources + [{"name": other, **quota("1P")} for other in others]})
    return {"coveredResources": [GPU, *others], "flavors": listed}


def cluster_queue(name, flavors, *, cohort=None, others=(), **fields):
    """`flavors` is as for `resource_group`, or the quota of the one flavor `gpu`."""
    if not isinstance(flavors, dict) or "nominalQuota" in flavors:
        flavors = {"gpu": flavors}
    body = {"namespaceSelector": {}, "resourceGroups": [resource_group(flavors, others)], "cohortName": cohort}
    return kueue("ClusterQueue", name, present(**body | fields))


def local_queue(name, namespace="default", **fields):
    return kueue("LocalQueue", name, {"clusterQueue": name, **fields}, namespace)


def queue(name, flavors, *, namespaces=("default",), **options):
    """A ClusterQueue, followed by LocalQueues of the same name."""
    return [cluster_queue(name, flavors, **options), *(local_queue(name, each) for each in namespaces)]


def cohort(name, flavors=None, parent=None):
    return kueue("Cohort", name, present(parentName=parent, resourceGroups=flavors and [resource_group(flavors)]))


def fabric(levels=LEVELS, **options):
    """A topology and a queue `main` whose quota never binds."""
    return [topology(levels), flavor(), *queue("main", 10**6, others=("cpu", "memory"), **options)]


# Volcano


def hard_tier(tier):
    return {"mode": "hard", "highestTierAllowed": tier}


def hyper_node(name, tier, *, nodes=(), children=(), pattern=None, labels=None):
    listed = [{"type": "Node", "selector": {"exactMatch": {"name": each}}} for each in nodes]
    listed += [{"type": "HyperNode", "selector": {"exactMatch": {"name": each}}} for each in children]
    if pattern:
        listed.append({"type": "Node", "selector": {"regexMatch": {"pattern": pattern}}})
    if labels:
        listed.append({"type": "Node", "selector": {"labelMatch": {"matchLabels": labels}}})
    return manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, {"spec": {"tier": tier, "members": listed}})


def volcano_queue(name, *, capability=None, deserved=None, guarantee=None, namespace=None, **fields):
    """Amounts are GPUs. With a namespace it is a NamespaceQueue."""
    amounts = {key: {GPU: gpus} for key, gpus in present(capability=capability, deserved=deserved).items()}
    if guarantee:
        amounts["guarantee"] = {"resource": {GPU: guarantee}}
    kind = "NamespaceQueue" if namespace else "Queue"
    return manifest("scheduling.volcano.sh/v1beta1", kind, name, {"spec": amounts | present(**fields)}, namespace)


def volcano_group(
    name, pods, pod_spec=None, *, minimum=None, queue=None, tier=None, priority=None, fields=None, **metadata
):
    """A Volcano PodGroup, followed by its pods. `fields` are added to its spec."""
    metadata = {"namespace": "default"} | metadata
    pod_spec = (pod_spec or spec()) | present(schedulerName="volcano", priorityClassName=priority)
    made = members(name, pods, pod_spec, **metadata | {"annotations": {VOLCANO_GROUP: name}})
    body = present(
        minMember=len(made) if minimum is None else minimum,
        queue=queue,
        networkTopology=tier and hard_tier(tier),
        priorityClassName=priority,
    )
    body = {"spec": body | (fields or {})}
    return [manifest("scheduling.volcano.sh/v1beta1", "PodGroup", name, body, **metadata), *made]


def volcano_task(name, replicas, pod_spec=None, **fields):
    return {"name": name, "replicas": replicas, "template": template(pod_spec), **fields}


def volcano_job(name, tasks, *, tier=None, priority=None, created=None, **fields):
    body = present(networkTopology=tier and hard_tier(tier), priorityClassName=priority) | fields
    body = {"spec": {"schedulerName": "volcano", "tasks": tasks, **body}}
    return manifest("batch.volcano.sh/v1alpha1", "Job", name, body, "default", created=created)


def volcano_config(actions, *plugins, namespace="volcano-system", name="volcano-scheduler-configmap"):
    names = ", ".join(f"{{name: {plugin}}}" for plugin in plugins)
    data = {"volcano-scheduler.conf": f'actions: "{actions}"\ntiers:\n- plugins: [{names}]\n'}
    return manifest("v1", "ConfigMap", name, {"data": data}, namespace)
