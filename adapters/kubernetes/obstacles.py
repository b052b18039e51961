"""What keeps a well-formed pod from being planned: rules that gangpack cannot evaluate, and gates."""

from collections.abc import Mapping

from ...engine.model import Amounts, Problem
from ..kueue.marks import GATES
from .podspec import PodSpec

FRACTION_ANNOTATIONS = ("gpu-fraction", "gpu-memory")
#: How many cards a pod takes its fraction of.
FRACTION_CARDS = "gpu-fraction-num-devices"

_GPU_MILLI = "alibabacloud.com/gpu-milli"
_FRACTION_RESOURCES = ("volcano.sh/vgpu-", "volcano.sh/gpu-memory", _GPU_MILLI)
_ORDER = {"Invalid": 0, "Unsupported": 1, "Held": 2}


def first(problem: Problem | None, other: Problem | None) -> Problem | None:
    """The problem whose reason a plan reports first."""
    if problem is None or other is None:
        return problem or other
    return other if _ORDER[other.reason] < _ORDER[problem.reason] else problem


def obstacle(spec: PodSpec, requests: Amounts) -> Problem | None:
    if spec.resource_claims:
        return Problem("Unsupported", "spec.resourceClaims: gangpack does not allocate devices through claims")
    if spec.workload_ref is not None and spec.workload_ref.pod_group_replica_key:
        message = "gangpack does not make one gang per replica key; give each replica a group of its own"
        return Problem("Unsupported", f"spec.workloadRef.podGroupReplicaKey: {message}")
    for resource, _ in requests:
        if resource.startswith(_FRACTION_RESOURCES):
            return Problem("Unsupported", f"spec.containers: {resource}: gangpack does not place parts of a GPU")
    for position, volume in enumerate(spec.volumes):
        if volume.ephemeral:
            return Problem("Unsupported", f"spec.volumes[{position}].ephemeral: gangpack does not provision volumes")
        disks = (volume.aws_elastic_block_store, volume.azure_disk, volume.gce_persistent_disk)
        if any(disks) or volume.iscsi or volume.rbd:
            message = "gangpack cannot tell where an inline disk can attach; mount it through a claim"
            return Problem("Unsupported", f"spec.volumes[{position}]: {message}")
    if gates := [gate.name for gate in spec.scheduling_gates if gate.name not in GATES]:
        return Problem("Held", f"spec.schedulingGates: held by {', '.join(gates)}")
    return None


def fraction_annotation(annotations: Mapping[str, str]) -> str | None:
    """The annotation by which a pod asks for a part of a GPU."""
    for key in FRACTION_ANNOTATIONS:
        if key in annotations:
            return key
    # The Alibaba traces write 1000 for whole cards, which the pod also requests as a resource.
    return _GPU_MILLI if annotations.get(_GPU_MILLI, "0") not in ("0", "1000") else None


def annotation_obstacle(annotations: Mapping[str, str]) -> Problem | None:
    key = fraction_annotation(annotations)
    if key is None:
        return None
    return Problem("Unsupported", f"metadata.annotations[{key}]: gangpack does not place parts of a GPU")
