"""Plausible inputs that invite work in the square of their size. Each builder takes that size and a random state."""

from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import Any, NamedTuple

from gangpack import Config

from .objects import GPU, HOSTNAME, Object, indexed, kueue
from .production.cluster import COMPLETION_INDEX
from .production.manifests import ZONE, timestamp

BLOCK, RACK = LEVELS = ("example.com/block", "example.com/rack")
PREFERS_A_RACK = {"gangpack.io/preferred-topology": RACK}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def nodes(count: int) -> Iterator[Object]:
    allocatable = {"cpu": "128", "memory": "1024Gi", "pods": "110", GPU: "8"}
    for i in range(count):
        labels = {HOSTNAME: f"n{i}", BLOCK: f"b{i // 256}", RACK: f"r{i // 16}", ZONE: f"z{i // 16 % 3}"}
        metadata = {"name": f"n{i}", "labels": labels}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": allocatable}}


def _spec(limits: Object, **fields: Any) -> Object:
    return {"containers": [{"name": "main", "resources": {"limits": limits}}], **fields}


def _pod(name: str, limits: Object, **fields: Any) -> Object:
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": _spec(limits, **fields)}


def job(name: str, pods: int, limits: Object, marks: Object | None = None, **fields: Any) -> Object:
    """`marks` are the annotations of its pods."""
    template = {"metadata": {"labels": {"app": name}, "annotations": marks or {}}, "spec": _spec(limits, **fields)}
    spec = indexed(pods) | {"template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def job_pod(owner: Object, index: int, **fields: Any) -> Object:
    name, template, rank = owner["metadata"]["name"], owner["spec"]["template"], {COMPLETION_INDEX: str(index)}
    metadata = {key: each | rank for key, each in template["metadata"].items()}
    metadata["name"] = f"{name}-{index}-x"
    metadata["ownerReferences"] = [{"apiVersion": "batch/v1", "kind": "Job", "name": name, "controller": True}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"] | fields}


def _deployment(name: str, replicas: int, limits: Object, **fields: Any) -> Object:
    template = {"metadata": {"labels": {"app": name}}, "spec": _spec(limits, **fields)}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def _job_set(name: str, annotations: Object, roles: Iterable[tuple[int, int, Object]]) -> Object:
    """A role is a number of Jobs, the pods of each, and their limits."""
    jobs = [
        {
            "name": f"r{i}",
            "replicas": count,
            "template": {"spec": indexed(pods) | {"template": {"spec": _spec(limits)}}},
        }
        for i, (count, pods, limits) in enumerate(roles)
    ]
    metadata, spec = {"name": name, "annotations": annotations}, {"replicatedJobs": jobs}
    return {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": metadata, "spec": spec}


def _term(app: str, key: str) -> Object:
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def _one_to_a_node(app: str) -> Object:
    return {"podAntiAffinity": {_REQUIRED: [_term(app, HOSTNAME)]}}


def _spread(app: str, *keys: str) -> list[Object]:
    return [_term(app, key) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} for key in keys]


def _partly_busy(count: int, rng: Random, share: float = 0.3) -> Iterator[Object]:
    yield from nodes(count)
    for i in range(count):
        if rng.random() < share:
            yield _pod(f"busy-{i}", {GPU: rng.choice([1, 2, 4]), "cpu": rng.choice([8, 16, 32])}, nodeName=f"n{i}")


def _full(count: int, rng: Random) -> Iterator[Object]:
    yield from nodes(count)
    for i in range(2 * count):
        yield _pod(f"busy-{i}", {GPU: 4}, nodeName=f"n{i // 2}", priority=rng.randrange(3))


def large_gang(size: int, rng: Random) -> list[Object]:
    return [*_partly_busy(size // 2, rng), job("large", size, {GPU: 2}, PREFERS_A_RACK)]


def sliced_gang(size: int, rng: Random) -> list[Object]:
    slices = {"kueue.x-k8s.io/podset-slice-required-topology": RACK, "kueue.x-k8s.io/podset-slice-size": "16"}
    return [*_partly_busy(size // 2, rng), job("large", size, {GPU: 2}, slices)]


def gang_with_anti_affinity(size: int, rng: Random) -> list[Object]:
    return [*nodes(size + 100), job("large", size, {GPU: 2}, PREFERS_A_RACK, affinity=_one_to_a_node("large"))]


def spread_gang(size: int, rng: Random) -> list[Object]:
    """Its zones are of one size, so it fits."""
    rules = _spread("large", ZONE, HOSTNAME)
    return [*nodes(48 * (size // 96 + 1)), job("large", size, {GPU: 2}, topologySpreadConstraints=rules)]


def preempting_gang(size: int, rng: Random) -> list[Object]:
    return [*_full(size + size // 4, rng), job("large", size, {GPU: 8}, PREFERS_A_RACK, priority=10)]


def elastic_gang(size: int, rng: Random) -> list[Object]:
    large = job("large", size, {GPU: 2}, PREFERS_A_RACK)
    large["metadata"]["annotations"] = {"gangpack.io/min-count": "8", "gangpack.io/step": "8"}
    return [*_partly_busy(size // 4, rng), large]


def gang_of_fractions(size: int, rng: Random) -> list[Object]:
    return [*nodes(size // 8), job("large", size, {"cpu": 1}, PREFERS_A_RACK | {"gpu-fraction": "0.3"})]


def many_roles(size: int, rng: Random) -> list[Object]:
    def role() -> tuple[int, int, Object]:
        return 1, rng.randint(1, 3), {GPU: rng.randint(1, 4), "cpu": rng.randint(8, 70)}

    in_one_rack = {"gangpack.io/required-topology": RACK}
    job_sets = [_job_set(f"set-{i}", in_one_rack, [role() for _ in range(20)]) for i in range(20)]
    return [*_partly_busy(size, rng, 0.8), *job_sets]


def distinct_pods(size: int, rng: Random) -> list[Object]:
    sizes = ({"cpu": f"{rng.randint(100, 30_000)}m", "memory": f"{rng.randint(100, 200_000)}Mi"} for _ in range(size))
    return [*nodes(size // 5), *(_pod(f"p{i}", limits) for i, limits in enumerate(sizes))]


def preempting_pods(size: int, rng: Random) -> list[Object]:
    urgent = (_pod(f"p{i}", {GPU: 4, "cpu": f"{1000 + i}m"}, priority=10) for i in range(size))
    return [*_full(2 * size, rng), *urgent]


def spread_deployments(size: int, rng: Random) -> list[Object]:
    def deployment(name: str) -> Object:
        rules = {"topologySpreadConstraints": _spread(name, ZONE), "affinity": _one_to_a_node(name)}
        return _deployment(name, 20, {"cpu": 1}, **rules)

    return [*nodes(max(48, size // 2)), *(deployment(f"d{i}") for i in range(size // 20))]


def preempting_replicas(size: int, rng: Random) -> list[Object]:
    return [*_full(2 * size, rng), _deployment("urgent", size, {GPU: 4}, priority=10)]


def pinned_pods(size: int, rng: Random) -> list[Object]:
    """As a DaemonSet makes them."""

    def pinned(node: str) -> Object:
        terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
        return _pod(f"on-{node}", {"cpu": "100m"}, affinity={"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}})

    return [*nodes(size), *(pinned(f"n{i}") for i in range(size))]


def exclusive_jobs(size: int, rng: Random) -> list[Object]:
    a_rack_each = {"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}
    return [*nodes(size + size // 4), _job_set("set", a_rack_each, [(size // 16, 16, {GPU: 8})])]


def nested_queues(size: int, rng: Random) -> Iterator[Object]:
    """A binary tree of cohorts with a queue at each, and quota for half of 1,000 gangs."""
    yield from nodes(500)
    yield kueue("ResourceFlavor", "any")
    flavors = [{"name": "any", "resources": [{"name": GPU, "nominalQuota": 4000 // size}]}]
    spec = {
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
    }
    for i in range(size):
        yield kueue("Cohort", f"c{i}", parentName=f"c{(i - 1) // 2}" if i else "root")
        yield kueue("ClusterQueue", f"q{i}", cohortName=f"c{i}", **spec)
        yield kueue("LocalQueue", f"q{i}", clusterQueue=f"q{i}")
    for i in range(1000):
        queued = job(f"j{i}", 2, {GPU: 4})
        queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": f"q{rng.randrange(size)}"}
        yield queued


def reservations(size: int, rng: Random) -> Iterator[Object]:
    """Gangs that wait for running pods with deadlines, which they may not evict."""
    yield {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "waits"}, "value": 0}
    yield from nodes(size)
    for i in range(2 * size):
        deadline = rng.randint(1000, 90_000)
        running = _pod(f"busy-{i}", {GPU: 4}, nodeName=f"n{i // 2}", priority=10, activeDeadlineSeconds=deadline)
        yield running | {"status": {"phase": "Running", "startTime": timestamp(0)}}
    for i in range(size // 5):
        pods, limits = rng.choice([4, 16, 64]), {GPU: 8, "cpu": rng.randint(8, 99)}
        fields = {"priorityClassName": "waits", "activeDeadlineSeconds": rng.randint(100, 9000)}
        yield job(f"j{i}", pods, limits, {"gangpack.io/required-topology": BLOCK}, **fields)


class Awkward(NamedTuple):
    build: Callable[[int, Random], Iterable[Object]]
    #: The smaller of the two sizes that are compared.
    size: int
    #: Whether a plan must bind or nominate exactly as many pods as the size.
    places_all: bool = True
    config: Config = Config(levels=LEVELS)


AWKWARD = {
    each.build.__name__: each
    for each in (
        Awkward(large_gang, 1600),
        Awkward(sliced_gang, 1600),
        Awkward(gang_with_anti_affinity, 800),
        Awkward(spread_gang, 400),
        Awkward(preempting_gang, 400),
        Awkward(elastic_gang, 1600, places_all=False),
        Awkward(gang_of_fractions, 1600),
        Awkward(many_roles, 800, places_all=False),
        Awkward(distinct_pods, 5000),
        Awkward(preempting_pods, 320),
        Awkward(spread_deployments, 1600),
        Awkward(preempting_replicas, 320),
        Awkward(pinned_pods, 800),
        Awkward(exclusive_jobs, 800),
        Awkward(nested_queues, 80, False, Config(levels=LEVELS, fair_sharing=True)),
        Awkward(reservations, 480, False, Config(levels=LEVELS, reserve_after={"priority-class/waits": 0})),
    )
}
