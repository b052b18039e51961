"""How many pods of some shapes fit in each domain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...engine.cache.cache import Cache
from ...engine.gangs.costs import Costs
from ...engine.model.rows import CORDON, Cards, Shape, Toleration
from ...engine.nodes.cluster import NodeRule
from ...engine.plan import schemas
from ...engine.plan.columns import gathered, numbers
from ...engine.plan.messages import quantity
from ...engine.storage.arrays import Array
from ...engine.storage.resources import LARGEST, with_pod
from ...kernels import what_if
from .domains import default_domains


class _Probe(NamedTuple):
    title: str
    shape: Shape
    mask: int


def _card_texts(cards: Cards) -> list[str]:
    asked = {
        "share": max(cards.milli, cards.memory_milli) / 1000,
        "memory": cards.memory and f"{cards.memory}Mi",
        "count": cards.count > 1 and cards.count,
        "group": cards.linked_by,
    }
    return [f"card-{name}={value}" for name, value in asked.items() if value]


def _title(shape: Shape, notes: list[str]) -> str:
    requests = [f"{name}={quantity(name, amount)}" for name, amount in shape.requests]
    requests += _card_texts(shape.cards) if shape.cards else []
    selector = [
        f"{each.key}={each.values[0]}" for each in shape.selector if each.operator == "In" and len(each.values) == 1
    ]
    return ",".join(requests or ["pods=1"]) + (f" on {','.join(selector + notes)}" if selector or notes else "")


def _given(cache: Cache, shapes: list[tuple[Shape, bool]]) -> Iterator[_Probe]:
    keys = {taint.key for taints in cache.cluster.nodes.taints.values for taint in taints}
    all_but_cordon = tuple(map(Toleration, sorted(keys - {CORDON})))
    for shape, is_bare in shapes:
        choices = () if shape.any_of is None else (shape.any_of,)
        rule = NodeRule(shape.selector, choices, all_but_cordon if is_bare else shape.tolerations)
        yield _Probe(_title(shape, []), shape, cache.cluster.mask(rule))


def _waiting(cache: Cache) -> Iterator[_Probe]:
    """Each waiting shape under each flavor that it may take."""
    seen: dict[tuple[object, ...], _Probe] = {}
    arrays = cache.arrays
    for index in cache.loader.waiting.gangs().tolist():
        gang_status, root = arrays.gang_statuses[index], arrays.gangs.rows["root"][index]
        for number, option in enumerate(gang_status.options.options if not gang_status.blocked_by else ()):
            first = arrays.options.rows["first_fit"][gang_status.options.first + number]
            offers = sorted({offer.reference.partition("/")[2] for each in option.picked for offer in each if offer})
            for place, (part, _) in enumerate(gang_status.parts):
                if part.shape and arrays.parts.rows["waiting"][root + place]:
                    mask = int(arrays.fits.rows["base_mask"][first + place])
                    if (key := (part.shape.requests, part.shape.cards, mask)) not in seen:
                        title = _title(part.shape, [f"flavor {name}" for name in offers])
                        seen[key] = _Probe(title, part.shape, mask)
    return iter(sorted(seen.values(), key=lambda probe: probe.title))


def _on_cards(cache: Cache, probe: _Probe) -> Array:
    """Per node. Amounts alone do not say how many pods a node's cards hold."""
    request = Costs(cache.resources, cache.cluster.cards, cache.references).request(probe.shape, set())
    room = what_if.room(cache.kernel, request, False).astype(np.int64)
    return np.where(cache.arrays.masks[probe.mask, : len(room)], room, 0)


def capacity_table(cache: Cache, shapes: list[tuple[Shape, bool]] | None) -> pa.Table:
    """`shapes` says of each whether it is bare resources, which tolerate taints. Null takes the waiting shapes."""
    from ...kernels.capacity import pods_per_domain

    cluster, arrays = cache.cluster, cache.arrays
    probes = list(_waiting(cache) if shapes is None else _given(cache, shapes))
    needs = [
        (row, cache.resources.index(name), amount)
        for row, probe in enumerate(probes)
        for name, amount in with_pod(probe.shape.requests)
    ]
    names, paths, order, bounds = default_domains(cache)
    requests = np.zeros((len(probes), len(arrays.free)), np.int64)
    for row, resource, amount in needs:
        requests[row, resource] = min(amount, LARGEST)
    size = len(cluster.nodes)
    masks = np.array([probe.mask for probe in probes], np.int32)
    free, allowed = np.ascontiguousarray(arrays.free[:, :size]), np.ascontiguousarray(arrays.masks[:, :size])
    pods = pods_per_domain(free, requests, allowed, masks, order, bounds[0], bounds[1])
    for row, probe in enumerate(probes):
        if probe.shape.cards:
            running = np.concatenate(([0], np.cumsum(_on_cards(cache, probe)[order])))
            pods[row] = running[bounds[1]] - running[bounds[0]]
    present = np.concatenate(([0], np.cumsum(cluster.nodes.present[order])))
    domains = np.tile(np.arange(len(names)), len(probes))
    columns = [
        gathered(
            np.array([*(probe.title for probe in probes), None], object), np.repeat(np.arange(len(probes)), len(names))
        ),
        gathered(np.array(names, object), domains),
        gathered(np.array(paths, object), domains),
        numbers((present[bounds[1]] - present[bounds[0]])[domains], pa.int32()),
        numbers(pods.ravel(), pa.int64()),
    ]
    return pa.Table.from_arrays(columns, schema=schemas.CAPACITY)
