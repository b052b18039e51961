"""On GKE, the hosts of a TPU slice are one node pool, and a replica has to lie in one slice."""

import math
import re
from collections.abc import Sequence

from ...engine.model.rows import NODE_POOL, Locality, PodSet, Selector, Shape, Slice

_RESOURCE = "google.com/tpu"
_TOPOLOGY = "cloud.google.com/gke-tpu-topology"


def _selected(selector: Selector) -> str | None:
    return next((x.values[0] for x in selector if (x.key, x.operator, len(x.values)) == (_TOPOLOGY, "In", 1)), None)


def hosts_of(shape: Shape) -> int:
    """The pods in a slice of the topology that a shape selects, such as `2x2x4`. 0 unless there are several."""
    if not (chips := dict(shape.requests).get(_RESOURCE)):
        return 0
    alternatives = set(map(_selected, shape.any_of or ()))
    topology = _selected(shape.selector) or (alternatives.pop() if len(alternatives) == 1 else None)
    if not topology or not re.fullmatch(r"[0-9]{1,4}(x[0-9]{1,4}){1,2}", topology):
        return 0
    hosts = min(math.prod(map(int, topology.split("x"))) // chips, 2**20)
    return hosts if hosts > 1 else 0


def locality(hosts: int, count: int | None) -> Locality | None:
    """For so many pods of a shape, if their number is known."""
    if not hosts:
        return None
    if count is not None and count < hosts:  # such as a leader, which shares its slice with the workers
        return Locality(NODE_POOL, tree="label", group=f"tpu-{hosts}")
    return Locality(tree="label", slices=(Slice(NODE_POOL, hosts),))


def share_slices_unevenly(pod_sets: Sequence[PodSet]) -> bool:
    """Whether some slice would have to take pods of two sets, beside other slices."""
    counts: dict[int, list[int]] = {}
    for each in pod_sets:
        if each.locality and (hosts := hosts_of(each.shape)) and each.locality == locality(hosts, each.count):
            counts.setdefault(hosts, []).append(each.count % hosts + hosts * (each.count > hosts))
    partial = {hosts: [count for count in found if count % hosts] for hosts, found in counts.items()}
    return any(len(found) > 1 and sum(found) > hosts for hosts, found in partial.items())
