"""Who holds each node's GPUs: the table behind the map."""

import math
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ...engine.engine import Engine
from ...engine.model.rows import Topology
from ...kernels import records
from .layout import Layout, is_schedulable, layout_of


def node_table(layout: Layout, pods: Iterable[tuple[int, str, float]]) -> pa.Table:
    """Each pod is a node's number, a gang and its GPUs. A node's gangs are listed largest first.

    Fractions are added up, and rounded up.
    """
    holders: list[dict[str, float]] = [{} for _ in layout.nodes]
    for node, gang, gpus in pods:
        holders[node][gang] = holders[node].get(gang, 0) + gpus
    texts = pa.list_(pa.string())
    return pa.table(
        {
            "node": pa.array([node.name for node in layout.nodes], pa.string()),
            "path": pa.array(layout.paths, texts),
            "gpus": layout.gpus,
            "used": pa.array([math.ceil(sum(each.values()) - 1e-6) for each in holders], pa.int64()),
            "gangs": pa.array([sorted(each, key=each.__getitem__, reverse=True) for each in holders], texts),
            "schedulable": pa.array(list(map(is_schedulable, layout.nodes)), pa.bool_()),
        }
    )


def occupancy(engine: Engine) -> pa.Table:
    """The GPUs of the pods that run, or that a plan has bound."""
    arrays = engine.cache.arrays
    layout, slots = layout_of(engine.cache, engine.config.levels, list(engine.store.all(Topology)))
    numbers = np.full(len(engine.cache.cluster.nodes) + 1, -1)
    numbers[slots] = np.arange(len(slots))
    pods = arrays.pods.rows[: arrays.pods.size]
    nodes, gpus = numbers[pods["node"]], arrays.requests.rows["thousandths"][pods["request"]] / 1000
    holding = (pods["state"] >= records.LEAVING) & (pods["state"] <= records.ASSUMED)
    chosen = np.flatnonzero(holding & (nodes >= 0) & (gpus > 0))
    names = map("{}/{}".format, arrays.texts.namespace[chosen], arrays.texts.gang[chosen])
    return node_table(layout, zip(nodes[chosen].tolist(), names, gpus[chosen].tolist(), strict=True))
