"""The group objects that a pod or a template can name."""

from collections.abc import Mapping

from ..foreign import marks as foreign
from ..volcano import marks as volcano
from .podspec import PodSpec

POD_GROUP = "PodGroup.scheduling.k8s.io"
COMPOSITE = "CompositePodGroup.scheduling.k8s.io"
WORKLOAD = "Workload.scheduling.k8s.io"
COSCHEDULING = "PodGroup.scheduling.x-k8s.io"
COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"


def workload_part(workload: str, group: str) -> str:
    """The name of the row for one of a v1alpha1 Workload's `podGroups`. No object's name holds a colon."""
    return f"{workload}:{group}"


def named_group(spec: PodSpec, labels: Mapping[str, str], annotations: Mapping[str, str]) -> str | None:
    if spec.scheduling_group is not None and spec.scheduling_group.pod_group_name:
        return f"{POD_GROUP}/{spec.scheduling_group.pod_group_name}"
    if spec.workload_ref is not None:
        return f"{WORKLOAD}/{workload_part(spec.workload_ref.name, spec.workload_ref.pod_group)}"
    if name := labels.get(COSCHEDULING_LABEL):
        return f"{COSCHEDULING}/{name}"
    return volcano.pod_group(annotations) or foreign.named_group(labels, annotations)
