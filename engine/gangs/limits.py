"""Bounds the placeholders of large workloads. A line of a manifest can ask for a million, and each takes a record."""

from collections import Counter
from collections.abc import Sequence

from ..model.rows import MAX_PODS_PER_GANG, Gang, PodSet, source_key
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
_PODS_PER_SLICE = 100
#: These take about as much memory as the rest of a placeholder.
_RULES_PER_POD, _CHARACTERS_PER_POD = 4, 128


def _weight_of_set(pod_set: PodSet) -> int:
    shape, slices = pod_set.shape, pod_set.locality.slices if pod_set.locality else ()
    terms = (shape.affinity, shape.anti_affinity, shape.spread, shape.pod_preferences)
    rules = len(shape.ports) + len(shape.volumes) + len(shape.volume_templates) + sum(map(len, terms))
    weight = pod_set.count * (1 + rules // _RULES_PER_POD + len(pod_set.pod_name or "") // _CHARACTERS_PER_POD)
    if not are_countable(slices):
        weight += _PODS_PER_SLICE * (pod_set.count // min(each.size for each in slices))
    return weight


def weight_of(pod_sets: Sequence[PodSet], placeholders: int) -> int:
    """How many plain placeholders that many of these pod sets' count as."""
    pods = sum([each.count for each in pod_sets])
    return sum(map(_weight_of_set, pod_sets)) * placeholders // pods if pods else 0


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
        pod_sets = [pod_set for each in subgroups for pod_set in each.row.pod_sets]
        wanted = sum([each.count for each in pod_sets]) - sum([len(each.pods) for each in subgroups])
        if wanted <= 0:
            return
        root, weight = objects.id, weight_of(pod_sets, wanted)
        if scope := self.take(root, objects.root.row, weight):
            self._refused[root] = weight
            for subgroup in subgroups:
                subgroup.stands_in = False
            extra = f", which count as {weight:,} for their slices, rules or names" if weight > wanted else ""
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
