"""What Kueue's labels and annotations say about a job, a pod template or a pod.

A bad value raises InputError, which names the label or annotation.
"""

import json
from itertools import pairwise

from msgspec import Struct

from ...engine.errors import InputError
from ...engine.model.rows import MAX_PODS_PER_GANG, Gang, Locality, Problem, Slice
from ..mark_values import INT32_MAX, Marks, flag, number

GROUP = "kueue.x-k8s.io"
TOPOLOGY = f"Topology.{GROUP}"
FLAVOR = f"ResourceFlavor.{GROUP}"
COHORT = f"Cohort.{GROUP}"
CLUSTER_QUEUE = f"ClusterQueue.{GROUP}"
LOCAL_QUEUE = f"LocalQueue.{GROUP}"
PRIORITY_CLASS = f"WorkloadPriorityClass.{GROUP}"
WORKLOAD = f"Workload.{GROUP}"
#: A pod group has no object of its own, so this kind exists only in references.
POD_GROUP = f"PodGroup.{GROUP}"

#: Scheduling gates that stand for Kueue's own decision, which an offline plan takes in its place.
GATES = frozenset((f"{GROUP}/admission", f"{GROUP}/topology", f"{GROUP}/elastic-job"))

QUEUE_NAME = f"{GROUP}/queue-name"
JOB_UID = f"{GROUP}/job-uid"
IS_GROUP_WORKLOAD = f"{GROUP}/is-group-workload"
_PRIORITY_CLASS = f"{GROUP}/priority-class"
_MAX_EXEC_TIME = f"{GROUP}/max-exec-time-seconds"
_PREBUILT = f"{GROUP}/prebuilt-workload-name"
_WORKLOAD = f"{GROUP}/workload"
_GATED_BY = f"{GROUP}/admission-gated-by"
MIN_PARALLELISM = f"{GROUP}/job-min-parallelism"
_REQUIRED = f"{GROUP}/podset-required-topology"
_PREFERRED = f"{GROUP}/podset-preferred-topology"
_UNCONSTRAINED = f"{GROUP}/podset-unconstrained-topology"
_SLICE_LEVEL = f"{GROUP}/podset-slice-required-topology"
_SLICE_SIZE = f"{GROUP}/podset-slice-size"
_SLICE_LAYERS = f"{GROUP}/podset-slice-required-topology-constraints"
_SET_GROUP = f"{GROUP}/podset-group-name"
_GROUP_NAME = f"{GROUP}/pod-group-name"
_GROUP_COUNT = f"{GROUP}/pod-group-total-count"
_GROUP_INDEX = f"{GROUP}/pod-group-pod-index"
_GROUP_INDEX_LABEL = f"{GROUP}/pod-group-pod-index-label"
_GROUP_SERVING = f"{GROUP}/pod-group-serving"
_ROLE_HASH = f"{GROUP}/role-hash"
_POD_SET = f"{GROUP}/podset"

_TOPOLOGY_KEYS = frozenset(
    (_REQUIRED, _PREFERRED, _UNCONSTRAINED, _SLICE_LEVEL, _SLICE_SIZE, _SLICE_LAYERS, _SET_GROUP)
)
_MAX_LAYERS = 3


class Member(Struct, frozen=True, gc=False):
    """The fields of a Pod row that membership of a pod group decides."""

    group: str
    implied: Gang
    pod_set: str | None
    index: int | None
    locality: Locality | None


def queue(labels: Marks) -> str | None:
    name = labels.get(QUEUE_NAME)
    return f"{LOCAL_QUEUE}/{name}" if name else None


def priority_class(labels: Marks) -> str | None:
    name = labels.get(_PRIORITY_CLASS)
    return f"{PRIORITY_CLASS}/{name}" if name else None


def prebuilt_workload(labels: Marks, annotations: Marks) -> str | None:
    """The Workload that was made for a job by hand. Kueue gives it the job as its owner only later."""
    name = labels.get(_PREBUILT) or annotations.get(_PREBUILT)
    return f"{WORKLOAD}/{name}" if name else None


def pod_workload(labels: Marks, annotations: Marks) -> tuple[str, str | None] | None:
    """The Workload and pod set that Kueue has marked a pod with, which place it when its owner is absent."""
    name = annotations.get(_WORKLOAD)
    return (f"{WORKLOAD}/{name}", labels.get(_POD_SET) or None) if name else None


def run_time(labels: Marks) -> float | None:
    seconds = number(labels, _MAX_EXEC_TIME, 1)
    return None if seconds is None else float(seconds)


def hold(annotations: Marks) -> Problem | None:
    """Why another controller keeps the job from being admitted, if one does."""
    gates = annotations.get(_GATED_BY)
    return Problem("Held", f"{_GATED_BY}: admission is gated by {gates}") if gates else None


def min_parallelism(annotations: Marks, count: int) -> int | None:
    """The fewest pods that a Job of `count` accepts. Kueue lowers an admitted Job's count, perhaps to this."""
    minimum = number(annotations, MIN_PARALLELISM, 1)
    if minimum is not None and minimum > count:
        raise InputError(f"{MIN_PARALLELISM}: {minimum} is more than the parallelism of {count}")
    return minimum


def locality(annotations: Marks, count: int | None = None) -> Locality | None:
    """The topology request of a pod template. With the pod set's `count`, slice sizes are checked against it."""
    if _TOPOLOGY_KEYS.isdisjoint(annotations):
        return None
    modes = [key for key in (_REQUIRED, _PREFERRED, _UNCONSTRAINED) if key in annotations]
    if len(modes) > 1:
        raise InputError(f"{modes[0]}: cannot be combined with {modes[1]}")
    for key in (_REQUIRED, _PREFERRED, _SLICE_LEVEL, _SET_GROUP):
        if annotations.get(key) == "":
            raise InputError(f"{key}: is empty")
    required, preferred = annotations.get(_REQUIRED), annotations.get(_PREFERRED)
    slices = _slices(annotations, count)
    if flag(annotations, _UNCONSTRAINED) is False and not slices:
        raise InputError(f"{_UNCONSTRAINED}: is false, but no topology level is named")
    group = annotations.get(_SET_GROUP)
    if group is not None:
        if group.isdigit():
            raise InputError(f"{_SET_GROUP}: {group!r} must not be a number")
        if slices:
            raise InputError(f"{_SET_GROUP}: cannot be combined with slices")
        if not (required or preferred):
            raise InputError(f"{_SET_GROUP}: needs a required or a preferred level")
    return Locality(required, preferred, slices=slices, group=group, needs_topology=not (required or preferred))


def checked_slices(layers: object, count: int | None, field: str) -> tuple[Slice, ...]:
    """Slices from a decoded list of `{topology, size}`, widest first."""
    if not isinstance(layers, list) or not 1 <= len(layers) <= _MAX_LAYERS:
        raise InputError(f"{field}: expected a list of 1 to {_MAX_LAYERS} layers")
    slices = []
    for layer in layers:
        level, size = (layer.get("topology"), layer.get("size")) if isinstance(layer, dict) else (None, None)
        if not level or not isinstance(level, str) or type(size) is not int or not 1 <= size <= INT32_MAX:
            raise InputError(f"{field}: a slice needs a topology level and a size of at least 1")
        slices.append(Slice(level, size))
    if len({layer.level for layer in slices}) < len(slices):
        raise InputError(f"{field}: a level is named twice")
    for outer, inner in pairwise(slices):
        if outer.size % inner.size:
            raise InputError(f"{field}: size {inner.size} does not divide {outer.size}")
    if count and slices[0].size > count:
        raise InputError(f"{field}: a slice of {slices[0].size} is larger than the pod set of {count}")
    return tuple(slices)


def _slices(annotations: Marks, count: int | None) -> tuple[Slice, ...]:
    level, size = annotations.get(_SLICE_LEVEL), number(annotations, _SLICE_SIZE, 1)
    text = annotations.get(_SLICE_LAYERS)
    if text is not None:
        if level is not None or size is not None:
            raise InputError(f"{_SLICE_LAYERS}: cannot be combined with {_SLICE_LEVEL} or {_SLICE_SIZE}")
        try:
            layers = json.loads(text)
        except (ValueError, RecursionError):
            raise InputError(f"{_SLICE_LAYERS}: is not JSON") from None
        return checked_slices(layers, count, _SLICE_LAYERS)
    if level is None and size is None:
        return ()
    if level is None or size is None:
        raise InputError(f"{_SLICE_LEVEL} and {_SLICE_SIZE}: one is set without the other")
    return checked_slices([{"topology": level, "size": size}], count, _SLICE_SIZE)


def pod_group(labels: Marks, annotations: Marks) -> str | None:
    """A reference to the pod's group. It never raises, so a pod with other bad marks still holds its group back."""
    name = labels.get(_GROUP_NAME) or annotations.get(_GROUP_NAME)
    return f"{POD_GROUP}/{name}" if name else None


def member(namespace: str, labels: Marks, annotations: Marks) -> Member | None:
    """A pod's place in its pod group. All members imply an equal gang, which takes its age from its pods."""
    group = pod_group(labels, annotations)
    if group is None:
        return None
    total = number(annotations, _GROUP_COUNT, 1, MAX_PODS_PER_GANG)
    if total is None:
        raise InputError(f"{_GROUP_COUNT}: is missing, but the pod is in a group")
    serving = annotations.get(_GROUP_SERVING) == "true"
    implied = _implied(POD_GROUP, namespace, group.partition("/")[2], labels, annotations, total, not serving)
    index = number(labels, annotations.get(_GROUP_INDEX_LABEL) or _GROUP_INDEX)
    wanted = locality(annotations, total)
    if wanted and wanted.group is None and not wanted.slices and not wanted.needs_topology:
        # Members of different shapes that ask for the same level mean the same domain.
        wanted = Locality(wanted.required, wanted.preferred, group=f"{wanted.required or ''}|{wanted.preferred or ''}")
    return Member(group, implied, annotations.get(_ROLE_HASH) or labels.get(_POD_SET) or None, index, wanted)


def lone_gang(namespace: str, name: str, labels: Marks, annotations: Marks) -> Gang | None:
    """The gang of one that a queued pod forms when it has neither a group nor an owner."""
    if not labels.get(QUEUE_NAME):
        return None
    return _implied("Pod", namespace, name, labels, annotations, 1, True)


def _implied(
    kind: str, namespace: str, name: str, labels: Marks, annotations: Marks, minimum: int, counts_succeeded: bool
) -> Gang:
    return Gang(
        kind=kind,
        namespace=namespace,
        name=name,
        queue=queue(labels),
        priority_class=priority_class(labels),
        minimum=minimum,
        counts_succeeded=counts_succeeded,
        disruption="gang",
        run_time=run_time(labels),
        problem=hold(annotations),
    )
