"""A plan's decisions as Kueue v1beta2 Workloads with `status.admission`."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from ...engine.errors import InputError
from ...engine.model.rows import HOSTNAME, Amounts
from ...engine.plan.admitted import Admitted, AdmittedSet
from ...engine.plan.words import moment
from . import marks

Json = dict[str, Any]

# The limits of Kueue's CRD.
MAX_POD_SETS = 18
_MAX_DOMAINS_PER_SLICE = 100_000
_MAX_NAME = 253
_MAX_SET_NAME = 63
_HASH_LENGTH = 5


def admissions(gangs: Iterable[Admitted]) -> list[Json]:
    return [workload_of(gang) for gang in gangs if gang.pod_sets]


def workload_of(gang: Admitted) -> Json:
    if len(gang.pod_sets) > MAX_POD_SETS:
        raise InputError(
            f"{gang.namespace}/{gang.name}: has {len(gang.pod_sets)} pod sets, but a Workload holds {MAX_POD_SETS}"
        )
    sets = list(zip(_set_names(gang.pod_sets), gang.pod_sets, strict=True))
    metadata: Json = {"name": gang.workload or workload_name(gang), "namespace": gang.namespace}
    spec: Json = {"podSets": [_pod_set(name, pod_set) for name, pod_set in sets]}
    admission: Json = {"podSetAssignments": [_assignment(name, pod_set) for name, pod_set in sets]}
    status: Json = {"admission": admission}
    if gang.uid and gang.kind != marks.WORKLOAD:
        metadata["labels"] = {marks.JOB_UID: gang.uid}
    if gang.local_queue:
        spec["queueName"] = gang.local_queue
    if gang.cluster_queue:
        admission["clusterQueue"] = gang.cluster_queue
    if gang.time is not None:
        time = moment(gang.time)
        status["conditions"] = [
            {"type": kind, "status": "True", "reason": kind, "message": "By gangpack", "lastTransitionTime": time}
            for kind in ("QuotaReserved", "Admitted")
        ]
    header = {"apiVersion": f"{marks.GROUP}/v1beta2", "kind": "Workload"}
    return {**header, "metadata": metadata, "spec": spec, "status": status}


def workload_name(gang: Admitted) -> str:
    if gang.kind in (marks.WORKLOAD, marks.POD_GROUP):
        return gang.name
    kind, _, group = gang.kind.partition(".")
    identity = "\n".join((kind, group, gang.name, gang.uid or ""))
    digest = hashlib.sha1(identity.encode(), usedforsecurity=False).hexdigest()[:_HASH_LENGTH]
    stem = f"{kind.lower()}-{gang.name}"[: _MAX_NAME - _HASH_LENGTH - 1].rstrip(".")
    return f"{stem}-{digest}"


def _set_names(pod_sets: Sequence[AdmittedSet]) -> list[str]:
    """Kueue wants distinct DNS labels, which the roles of other dialects need not be."""
    names: list[str] = []
    for pod_set in pod_sets:
        name = stem = re.sub("[^a-z0-9-]", "-", pod_set.name.lower())[:_MAX_SET_NAME].strip("-") or "main"
        repeat = 1
        while name in names:
            repeat += 1
            name = f"{stem[: _MAX_SET_NAME - 3]}-{repeat}"
        names.append(name)
    return names


def _pod_set(name: str, pod_set: AdmittedSet) -> Json:
    container = {"name": "main", "resources": {"requests": _quantities(pod_set.requests, 1)}}
    return {"name": name, "count": pod_set.count, "template": {"spec": {"containers": [container]}}}


def _assignment(name: str, pod_set: AdmittedSet) -> Json:
    usage = pod_set.requests if pod_set.usage is None else pod_set.usage
    charged = (*usage, ("pods", 1)) if "pods" in pod_set.flavors else usage
    assignment: Json = {"name": name, "count": pod_set.count, "resourceUsage": _quantities(charged, pod_set.count)}
    if pod_set.flavors:
        assignment["flavors"] = dict(pod_set.flavors)
    if pod_set.levels and pod_set.paths:
        assignment["topologyAssignment"] = _topology_assignment(pod_set.levels, pod_set.paths)
    return assignment


def _topology_assignment(levels: Sequence[str], paths: Sequence[tuple[str, ...]]) -> Json:
    """Kueue gives ranks to domains in the order written, so the order is kept rather than sorted."""
    first = len(levels) - 1 if levels[-1] == HOSTNAME else 0
    counts: dict[tuple[str, ...], int] = {}
    for path, pods in groupby(paths):
        # Kueue keys its books by domain, so one that comes back later is counted where it first stood.
        counts[path[first:]] = counts.get(path[first:], 0) + len(list(pods))
    domains = list(counts.items())
    chunks = (
        domains[start : start + _MAX_DOMAINS_PER_SLICE] for start in range(0, len(domains), _MAX_DOMAINS_PER_SLICE)
    )
    return {"levels": list(levels[first:]), "slices": [_slice(chunk) for chunk in chunks]}


def _slice(domains: Sequence[tuple[tuple[str, ...], int]]) -> Json:
    counts = [count for _, count in domains]
    return {
        "domainCount": len(domains),
        "valuesPerLevel": [
            {"universal": values[0]} if len(set(values)) == 1 else {"individual": {"roots": list(values)}}
            for values in zip(*(path for path, _ in domains), strict=True)
        ],
        "podCounts": {"universal": counts[0]} if len(set(counts)) == 1 else {"individual": counts},
    }


def _quantities(amounts: Amounts, times: int) -> dict[str, str]:
    return {resource: _quantity(resource, amount * times) for resource, amount in amounts}


def _quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        for suffix, unit in (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)):
            if amount % unit == 0:
                return f"{amount // unit}{suffix}"
    return str(amount)
