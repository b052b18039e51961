"""Kueue's kinds."""

from ..kind import Kind
from . import flavors, priority, queues, workload
from .marks import GROUP

_BETA = ("v1beta2", "v1beta1")
_ALL = (*_BETA, "v1alpha1")

KINDS = (
    Kind(GROUP, "Topology", "topologies", _ALL, False, flavors.convert_topology, flavors.salvage_topology),
    Kind(GROUP, "ResourceFlavor", "resourceflavors", _BETA, False, flavors.convert_flavor, flavors.salvage_flavor),
    Kind(GROUP, "Cohort", "cohorts", _ALL, False, queues.convert_cohort, queues.salvage_queue),
    Kind(GROUP, "ClusterQueue", "clusterqueues", _BETA, False, queues.convert_cluster_queue, queues.salvage_queue),
    Kind(GROUP, "LocalQueue", "localqueues", _BETA, True, queues.convert_local_queue, queues.salvage_local_queue),
    Kind(GROUP, "WorkloadPriorityClass", "workloadpriorityclasses", _BETA, False, priority.convert, priority.salvage),
    Kind(GROUP, "Workload", "workloads", _BETA, True, workload.convert, workload.salvage),
)
