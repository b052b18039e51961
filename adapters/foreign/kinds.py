"""The kinds of other schedulers that define gangs and levels."""

from ..kind import Kind
from . import groups, topologies

KINDS = (
    Kind("scheduling.run.ai", "PodGroup", "podgroups", ("v2alpha2",), True, groups.convert_kai, groups.salvage),
    Kind("scheduler.grove.io", "PodGang", "podgangs", ("v1alpha1",), True, groups.convert_grove, groups.salvage),
    Kind(
        "scheduling.sigs.k8s.io",
        "PodGroup",
        "podgroups",
        ("v1alpha1",),
        True,
        groups.convert_koordinator,
        groups.salvage,
    ),
    Kind("kai.scheduler", "Topology", "topologies", ("v1alpha1",), False, topologies.convert, topologies.salvage),
    Kind(
        "scheduling.koordinator.sh",
        "ClusterNetworkTopology",
        "clusternetworktopologies",
        ("v1alpha1",),
        False,
        topologies.convert,
        topologies.salvage,
    ),
)
