"""Bounds the placeholders of large gangs. A line of a manifest can ask for a million, and each takes a record."""

from collections import Counter

from ..model.rows import MAX_PODS_PER_GANG
from ..model.status import Status
from ..storage.forking import Mutable
from ..storage.store import Id
from .objects import GangObjects

#: Only gangs with more placeholders than this count, and only they are ever refused.
LARGE = 4096
PER_NAMESPACE = MAX_PODS_PER_GANG
IN_ALL = 3 * PER_NAMESPACE


class PlaceholderLimit(Mutable):
    """Owns the count of each large gang's placeholders, and knows which gangs were refused."""

    def __init__(self) -> None:
        self._granted: dict[Id, int] = {}
        self._refused: dict[Id, int] = {}
        self._by_namespace: Counter[str] = Counter()

    def admit(self, objects: GangObjects) -> None:
        """Count a gang in, or take its placeholders away and say why."""
        subgroups = [each for each in objects.subgroups() if each.has_placeholders()]
        wanted = sum(sum(pod_set.count for pod_set in each.row.pod_sets) - len(each.pods) for each in subgroups)
        if wanted <= LARGE:
            return
        root = objects.id
        if scope := self._exceeded(root[0], wanted):
            self._refused[root] = wanted
            for subgroup in subgroups:
                subgroup.stands_in = False
            message = f"with its {wanted:,} pods, gangs of over {LARGE:,} pods would pass the limit of {scope}"
            objects.status = objects.status or Status("Unsupported", message)
        else:
            self._granted[root] = wanted
            self._by_namespace[root[0]] += wanted

    def _exceeded(self, namespace: str, wanted: int) -> str | None:
        if self._by_namespace[namespace] + wanted > PER_NAMESPACE:
            return f"{PER_NAMESPACE:,} pods that do not exist yet in one namespace"
        if self._by_namespace.total() + wanted > IN_ALL:
            return f"{IN_ALL:,} pods that do not exist yet in the cluster"
        return None

    def release(self, root: Id) -> None:
        self._refused.pop(root, None)
        if wanted := self._granted.pop(root, 0):
            self._by_namespace -= Counter({root[0]: wanted})

    def now_within(self) -> list[Id]:
        """The refused gangs for each of which there is room now."""
        return [root for root, wanted in self._refused.items() if not self._exceeded(root[0], wanted)]
