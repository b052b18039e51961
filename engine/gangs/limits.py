"""Bounds the placeholders of large workloads. A line of a manifest can ask for a million, and each takes a record."""

from collections import Counter
from collections.abc import Iterable

from ..model.rows import MAX_PODS_PER_GANG, Gang, source_key
from ..model.status import Status
from ..storage.forking import Mutable
from ..storage.store import Id, Store
from .objects import GangObjects
from .structure import are_countable

#: Only workloads with more placeholders than this count, and only their gangs are ever refused.
LARGE = 4096
PER_NAMESPACE = MAX_PODS_PER_GANG
IN_ALL = 3 * PER_NAMESPACE
#: A slice that is a part of its own takes about as long to load as this many placeholders.
PODS_PER_SLICE = 100


def _separate_slices(rows: Iterable[Gang]) -> int:
    return sum(
        pod_set.count // min(layer.size for layer in pod_set.locality.slices)
        for row in rows
        for pod_set in row.pod_sets
        if pod_set.locality and not are_countable(pod_set.locality.slices)
    )


def weight_of(row: Gang, placeholders: int) -> int:
    """What a gang of one row counts as."""
    return placeholders + PODS_PER_SLICE * _separate_slices([row])


class PlaceholderLimit(Mutable):
    """Owns the count of large workloads' placeholders by gang, and knows which gangs were refused."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._granted: dict[Id, int] = {}
        self._refused: dict[Id, int] = {}
        self._by_namespace: Counter[str] = Counter()
        self._in_all = 0
        self._has_released = False

    def admit(self, objects: GangObjects) -> None:
        """Count a gang in, or take its placeholders away and say why."""
        subgroups = [each for each in objects.subgroups() if each.has_placeholders()]
        wanted = sum(sum(pod_set.count for pod_set in each.row.pod_sets) - len(each.pods) for each in subgroups)
        if wanted <= 0:
            return
        slices = min(wanted, _separate_slices(each.row for each in subgroups))
        root, weight = objects.id, wanted + PODS_PER_SLICE * slices
        if scope := self.take(root, objects.root.row, weight):
            self._refused[root] = weight
            for subgroup in subgroups:
                subgroup.stands_in = False
            extra = f" and {slices:,} slices that count as {PODS_PER_SLICE} each" if slices else ""
            size = f"{wanted:,} pods{extra}"
            message = f"with its {size}, workloads of over {LARGE:,} pods would pass the limit of {scope}"
            objects.status = objects.status or Status("Unsupported", message)

    def take(self, root: Id, row: Gang, weight: int) -> str | None:
        """Count placeholders in, or name the limit that they would pass. A workload may make many like gangs."""
        replicas = len(self._store.objects.get(source_key(row), ())) if row.source else 1
        if weight * replicas <= LARGE:
            return None
        if not (scope := self._exceeded(root[0], weight)):
            self._granted[root] = weight
            self._by_namespace[root[0]] += weight
            self._in_all += weight
        return scope

    def _exceeded(self, namespace: str, weight: int) -> str | None:
        if self._by_namespace[namespace] + weight > PER_NAMESPACE:
            return f"{PER_NAMESPACE:,} pods that do not exist yet in one namespace"
        if self._in_all + weight > IN_ALL:
            return f"{IN_ALL:,} pods that do not exist yet in the cluster"
        return None

    def release(self, root: Id) -> None:
        self._refused.pop(root, None)
        if weight := self._granted.pop(root, 0):
            self._by_namespace -= Counter({root[0]: weight})
            self._in_all -= weight
            self._has_released = True

    def now_within(self) -> list[Id]:
        """The refused gangs for each of which there is room now."""
        refused = self._refused if self._has_released else {}
        self._has_released = False
        return [root for root, weight in refused.items() if not self._exceeded(root[0], weight)]
