"""What keeps a well-formed pod from being planned: rules that gangpack cannot evaluate, and gates."""

from ...engine.model.rows import Amounts, Problem
from ..devices import hami, vgpu
from ..kueue.marks import GATES
from .annotations import GATE
from .podspec import Container, PodSpec

_OLD_GPU_SHARE = "volcano.sh/gpu-memory"


def obstacle(spec: PodSpec, requests: Amounts) -> Problem | None:
    if spec.workload_ref is not None and spec.workload_ref.pod_group_replica_key:
        message = "gangpack does not make one gang per replica key; give each replica a group of its own"
        return Problem("Unsupported", f"spec.workloadRef.podGroupReplicaKey: {message}")
    for resource, _ in requests:
        if resource == _OLD_GPU_SHARE:
            return Problem("Unsupported", f"spec.containers: {resource}: ask for {vgpu.MEMORY} instead")
        if _is_share(resource) and (
            sum(map(_has_share, spec.containers)) > 1 or any(map(_has_share, spec.init_containers))
        ):
            message = "gangpack gives vGPUs to one container of a pod, and to no init container"
            return Problem("Unsupported", f"spec.containers: {resource}: {message}")
    for position, volume in enumerate(spec.volumes):
        disks = (volume.aws_elastic_block_store, volume.azure_disk, volume.gce_persistent_disk)
        if any(disks) or volume.iscsi or volume.rbd:
            message = "gangpack cannot tell where an inline disk can attach; mount it through a claim"
            return Problem("Unsupported", f"spec.volumes[{position}]: {message}")
    if gates := [gate.name for gate in spec.scheduling_gates if gate.name not in (*GATES, GATE)]:
        return Problem("Held", f"spec.schedulingGates: held by {', '.join(gates)}")
    return None


def _is_share(resource: str) -> bool:
    return resource.startswith(vgpu.PREFIX) or resource in hami.RESOURCES


def _has_share(container: Container) -> bool:
    resources = container.resources
    names = (*(resources.limits or ()), *(resources.requests or ())) if resources else ()
    return any(map(_is_share, names))
