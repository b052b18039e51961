"""Kubernetes' own kinds."""

from collections.abc import Iterable

from ..kind import Kind
from . import budget, job, namespace, node, podgroup, priority, storage, volumes
from .builder import invalid_gang
from .membership import Recognizer
from .pod import PodReader
from .pod_outline import OUTLINE

_SCHEDULING = "scheduling.k8s.io"
_GROUP_VERSIONS = ("v1beta1", "v1alpha3", "v1alpha2")

KINDS = (
    Kind("", "Node", "nodes", ("v1",), False, node.convert, decoder=node.DECODER),
    Kind("", "Namespace", "namespaces", ("v1",), False, namespace.convert, namespace.salvage),
    Kind("", "PersistentVolume", "persistentvolumes", ("v1",), False, volumes.convert_volume, volumes.salvage),
    Kind("", "PersistentVolumeClaim", "persistentvolumeclaims", ("v1",), True, volumes.convert_claim, volumes.salvage),
    *storage.KINDS,
    Kind("policy", "PodDisruptionBudget", "poddisruptionbudgets", ("v1",), True, budget.convert, budget.salvage),
    Kind("batch", "Job", "jobs", ("v1",), True, job.convert, invalid_gang, job.DECODER, "spec.suspend"),
    Kind(_SCHEDULING, "PriorityClass", "priorityclasses", ("v1",), False, priority.convert, priority.salvage),
    Kind(_SCHEDULING, "PodGroup", "podgroups", _GROUP_VERSIONS, True, podgroup.convert_group, podgroup.salvage_group),
    Kind(
        _SCHEDULING,
        "CompositePodGroup",
        "compositepodgroups",
        ("v1alpha3",),
        True,
        podgroup.convert_composite,
        podgroup.salvage_group,
    ),
    Kind(
        _SCHEDULING,
        "Workload",
        "workloads",
        (*_GROUP_VERSIONS, "v1alpha1"),
        True,
        podgroup.convert_workload,
        podgroup.salvage_workload,
    ),
)


def pod_kind(recognizers: Iterable[Recognizer]) -> Kind:
    """Pod, knowing the pods of workloads."""
    reader = PodReader(recognizers)
    return Kind("", "Pod", "pods", ("v1",), True, reader.convert, reader.salvage, OUTLINE)
