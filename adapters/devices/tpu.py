"""On GKE, the hosts of a TPU slice are one node pool, and a replica has to lie in one slice."""

import math
import re

from ...engine.model.rows import NODE_POOL, Locality, Shape, Slice

RESOURCE = "google.com/tpu"
TOPOLOGY = "cloud.google.com/gke-tpu-topology"


def locality(topology: str, shape: Shape, count: int) -> Locality | None:
    """For a pod set that selects a slice topology such as `2x2x4`. Null if a replica is one pod."""
    chips = dict(shape.requests).get(RESOURCE)
    if not chips or not re.fullmatch(r"[0-9]{1,4}(x[0-9]{1,4}){1,2}", topology):
        return None
    hosts = min(math.prod(map(int, topology.split("x"))) // chips, 2**20)
    if hosts < 2:
        return None
    if count < hosts:  # such as a leader, which shares its slice with the workers
        return Locality(NODE_POOL, tree="label", group=f"tpu-{topology}")
    return Locality(tree="label", slices=(Slice(NODE_POOL, hosts),))
