"""The kinds of Dynamic Resource Allocation that joins look up by key."""

from typing import Final

GROUP = "resource.k8s.io"
CLAIM: Final = "ResourceClaim.resource.k8s.io"
COMPUTE_DOMAIN: Final = "ComputeDomain.resource.nvidia.com"
ZONES: Final = "NodeResourceTopology.topology.node.k8s.io"
TEMPLATE: Final = "ResourceClaimTemplate.resource.k8s.io"
