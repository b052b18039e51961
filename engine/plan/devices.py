"""The devices that a plan gives to the claims of the pods that it binds."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from ..cache.cache import Cache
from ..model.rows import MAX_DEVICES, Demand
from ..nodes.holdings import by_request
from ..storage.arrays import Array
from . import schemas

_NO_DEVICES = pa.Table.from_batches([], schemas.DEVICES)


class Held(NamedTuple):
    """For each binding: its ask, its node's Inventory, its cards and its other devices."""

    demands: dict[int, Demand | None]
    asks: Array
    inventories: Array
    cards: Array
    others: Array


def held_by(cache: Cache, pods: Array) -> Held | None:
    """Null where nothing has claims."""
    arrays = cache.arrays
    if not (len(pods) and len(arrays.pods.holdings)):
        return None
    records = arrays.pods.rows
    asks = arrays.requests.rows["ask"][records["request"][pods]]
    demands = {ask: cache.cluster.cards.demand_of(ask) for ask in set(asks.tolist())}
    inventories = arrays.inventories[records["node"][pods]]
    return Held(demands, asks, inventories, records["cards"][pods], arrays.pods.holdings[pods])


def _rows(held: Held, bindings: pa.Table) -> Iterator[tuple[str | None, ...]]:
    pods = zip(*(bindings[name].to_pylist() for name in ("namespace", "pod", "gang", "node")), strict=True)
    columns = (held.asks.tolist(), held.inventories, held.cards.tolist(), held.others)
    for pod, ask, inventory, cards, others in zip(pods, *columns, strict=True):
        if inventory is None or (demand := held.demands[ask]) is None:
            continue
        devices = cards | int.from_bytes(others.tobytes(), "little")
        found = by_request(inventory.words, demand.words, devices) or ()
        for names, indexes in zip(demand.requests, found, strict=False):
            for index in indexes:
                each = inventory.gpus[index] if index < MAX_DEVICES else inventory.others[index - MAX_DEVICES]
                yield *pod, *names, each.driver, each.pool, each.device


def device_table(held: Held | None, bindings: pa.Table) -> pa.Table:
    rows = list(_rows(held, bindings)) if held else []
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=schemas.DEVICES) if rows else _NO_DEVICES
