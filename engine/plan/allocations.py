"""Who holds what now: the pods that run, that a plan has bound, or that are still ending."""

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ...kernels import node_ops, records
from ..cache.cache import Cache
from ..model.rows import Pod
from ..storage.arrays import Array
from ..storage.store import Id, name_in
from .snapshot import placed


def _table(cache: Cache, pods: Array) -> pa.Table:
    """The cards of a running pod that names none are only guessed, so they are left out."""
    rows = cache.arrays.pods.rows
    pods = pods[(rows["state"][pods] >= records.LEAVING) & (rows["state"][pods] <= records.ASSUMED)]
    is_known = (rows["state"][pods] == records.ASSUMED) | (rows["flags"][pods] & records.PINNED != 0)
    return placed(cache, pods, is_known).table


def allocations(cache: Cache) -> pa.Table:
    """Sorted, as the order of the records depends on history."""
    table = _table(cache, np.arange(cache.arrays.pods.size, dtype=np.int32))
    return table.sort_by([(name, "ascending") for name in ("namespace", "gang", "pod_set", "rank", "pod")])


def on_node(cache: Cache, name: str) -> pa.Table:
    return _table(cache, np.array(node_ops.pods_on(cache.kernel, cache.cluster.nodes.slots[name]), np.int32))


def placeholder_of(cache: Cache, pod: Pod) -> Pod | None:
    """The pod as a member of the gang that has a placeholder of its name on its node."""
    arrays, slot = cache.arrays, cache.cluster.nodes.slots.get(pod.node or "")
    texts = arrays.texts
    for index in [] if slot is None else node_ops.pods_on(cache.kernel, slot):
        record, name = arrays.pods.rows[index], texts.name_of(index)
        if record["flags"] & records.PLACEHOLDER and (texts.namespace[index], name) == (pod.namespace, pod.name):
            return _as_member(cache, pod, arrays.gang_statuses[record["gang"]].id, texts.pod_set[index])
    return None


def _as_member(cache: Cache, pod: Pod, root: Id, pod_set: str) -> Pod | None:
    """In a group, the name of a pod set starts with that of its workload."""
    part, _, own_name = pod_set.rpartition("/")
    owners = [each for _, each in cache.loader.loaded[root].gangs if name_in(each) == part] if part else [root[1]]
    return replace(pod, owners=tuple(sorted(owners)), pod_set=own_name) if owners else None


def of_gang(cache: Cache, root: Id) -> pa.Table:
    info = cache.loader.loaded[root]
    return _table(cache, np.arange(info.first_pod, info.first_pod + info.pod_count, dtype=np.int32))
