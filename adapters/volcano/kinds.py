"""Volcano's kinds."""

from ..kind import Kind
from . import hypernode, job, podgroup, queues
from .marks import GROUP

_ALPHA, _BETA = ("v1alpha1",), ("v1beta1",)

KINDS = (
    Kind(GROUP, "PodGroup", "podgroups", _BETA, True, podgroup.convert, podgroup.salvage),
    Kind(GROUP, "Queue", "queues", _BETA, False, queues.convert_queue, queues.salvage),
    Kind(GROUP, "NamespaceQueue", "namespacequeues", _BETA, True, queues.convert_namespace_queue, queues.salvage),
    Kind("batch.volcano.sh", "Job", "jobs", _ALPHA, True, job.convert, job.salvage),
    Kind("topology.volcano.sh", "HyperNode", "hypernodes", _ALPHA, False, hypernode.convert, hypernode.salvage),
)
RECOGNIZERS = (job.member,)
