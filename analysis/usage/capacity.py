"""How many pods of some shapes fit in each domain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...engine.cache.cache import Cache
from ...engine.errors import InputError
from ...engine.gangs.costs import Costs
from ...engine.model.quantity import quantity
from ...engine.model.rows import ACCELERATOR, CORDON, Cards, Shape, Toleration
from ...engine.nodes.cards import as_asked
from ...engine.nodes.cluster import NodeRule
from ...engine.plan import schemas
from ...engine.plan.columns import numbers, strings, table_of
from ...engine.storage.arrays import Array
from ...kernels import what_if
from .domains import default_domains

#: Each shape with whether it is bare resources, which tolerate taints. Null stands for the waiting shapes.
Shapes = list[tuple[Shape, bool]] | None
#: About the most that the `shape` column takes, however many rows it has.
_TITLE_BYTES = 1 << 24
_SHORTEST_CHUNK = 256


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
    claimed = [f"class/{name}={count}" for name, count in cards.demand.classes] if cards.demand else []
    return [f"card-{name}={value}" for name, value in asked.items() if value] + claimed


def _title(shape: Shape, gpu: str, notes: list[str]) -> str:
    requests = [f"{name}={quantity(name, amount)}" for name, amount in as_asked(shape, gpu)]
    requests += _card_texts(shape.cards) if shape.cards else []
    selector = [
        f"{each.key}={each.values[0]}"
        for each in shape.selector
        if each.operator == "In" and len(each.values) == 1 and each.key != ACCELERATOR
    ]
    return ",".join(requests or ["pods=1"]) + (f" on {','.join(selector + notes)}" if selector or notes else "")


def _given(cache: Cache, shapes: list[tuple[Shape, bool]]) -> Iterator[_Probe]:
    keys = {taint.key for taints in cache.cluster.nodes.taints.values for taint in taints}
    all_but_cordon = tuple(map(Toleration, sorted(keys - {CORDON})))
    for shape, is_bare in shapes:
        rule = NodeRule.of(shape)._replace(tolerations=all_but_cordon if is_bare else shape.tolerations)
        yield _Probe(_title(shape, cache.resources.names[0], []), shape, cache.cluster.mask(rule))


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
                        title = _title(part.shape, cache.resources.names[0], [f"flavor {name}" for name in offers])
                        seen[key] = _Probe(title, part.shape, mask)
    return iter(sorted(seen.values(), key=lambda probe: probe.title))


class _Counts:
    """Owns the shapes that were asked about and the domains, and counts one shape at a time."""

    def __init__(self, cache: Cache, shapes: Shapes) -> None:
        self._cache = cache
        self._probes = list(_waiting(cache) if shapes is None else _given(cache, shapes))
        costs = Costs(cache.resources, cache.cluster.cards, cache.references)
        self._requests = [costs.request(probe.shape, set()) for probe in self._probes]
        self.titles = [probe.title for probe in self._probes]
        self.domains = default_domains(cache)

    def per_node(self) -> Iterator[Array]:
        for probe, request in zip(self._probes, self._requests, strict=True):
            yield what_if.room(self._cache.kernel, request, False, probe.mask)


def _repeated(title: str, rows: int, chunk_rows: int) -> list[pa.Array]:
    """A column of one text, as chunks that share their buffers."""
    chunk = strings([title], np.zeros(min(rows, chunk_rows), np.int32))
    whole, rest = divmod(rows, len(chunk))
    return [chunk] * whole + ([chunk.slice(0, rest)] if rest else [])


def capacity_table(cache: Cache, shapes: Shapes, level: str | None = None) -> pa.Table:
    """A row per shape and domain. Shapes share the chunks that describe the domains, and equal counts."""
    counts = _Counts(cache, shapes)
    titles, domains = counts.titles, counts.domains
    if not titles:
        return table_of(schemas.CAPACITY, [])
    if level is not None:
        if level not in domains.levels:
            raise InputError(f"level: {level!r} is not one of {', '.join(dict.fromkeys(domains.levels))}")
        domains = domains.at(level)
    known: dict[bytes, pa.Array] = {}
    pods = []
    for room in counts.per_node():
        if (key := room.tobytes()) not in known:
            known[key] = numbers(domains.sums(room), pa.int64())
        pods.append(known[key])
    chunk_rows = max(_SHORTEST_CHUNK, _TITLE_BYTES // sum(len(title) + 4 for title in titles))
    columns = [
        [chunk for title in titles for chunk in _repeated(title, len(domains.paths), chunk_rows)],
        [strings(domains.levels)] * len(titles),
        [strings(domains.paths)] * len(titles),
        [numbers(domains.sums(cache.cluster.nodes.present), pa.int32())] * len(titles),
        pods,
    ]
    return pa.Table.from_arrays(list(map(pa.chunked_array, columns)), schema=schemas.CAPACITY)


def summary_table(cache: Cache, shapes: Shapes) -> pa.Table:
    """A row per shape and level. Shapes that differ only in what their title leaves out count together."""
    counts = _Counts(cache, shapes)
    domains = counts.domains
    levels = list(dict.fromkeys(domains.levels))
    starts = [domains.levels.index(level) for level in levels]
    sizes = np.diff([*starts, len(domains.levels)]).tolist()
    lines: dict[tuple[str, str], tuple[int, int, int]] = {}
    for title, room in zip(counts.titles, counts.per_node(), strict=True):
        pods = domains.sums(room)
        figures = np.add.reduceat(pods > 0, starts).tolist(), np.maximum.reduceat(pods, starts).tolist()
        for level, size, with_room, most in zip(levels, sizes, *figures, strict=True):
            before = lines.get((title, level), (0, 0, 0))
            lines[title, level] = before[0] + size, before[1] + with_room, max(before[2], most)
    return table_of(schemas.CAPACITY_SUMMARY, [(*key, *figures) for key, figures in lines.items()])
