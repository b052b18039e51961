"""What the cache keeps about owners: which have begun to make pods, and which it has yet to see."""

from collections import Counter
from collections.abc import Container, Iterator

from ....adapters.registry import KINDS
from ....engine.model.rows import Key, Pod
from ..apiserver.objects import Details

#: The kinds that may rule the objects that they control, by API version and kind.
_CONTROLLERS = {
    (f"{kind.group}/{version}", kind.kind): kind.name
    for kind in KINDS
    for version in kind.versions
    if kind.group and kind.namespaced
}


class Ownership:
    def __init__(self, seen: Container[Key]) -> None:
        self._seen = seen
        #: For each owner, its pods that wait for this scheduler alone, run or have succeeded.
        self._made: Counter[Key] = Counter()
        self._orphans: dict[Key, Key] = {}

    def has_begun(self, gang: Key) -> bool:
        return gang in self._made

    def count(self, pod: Pod, details: Details | None, change: int) -> list[Key]:
        """Counts a pod in or out. Returns the owners whose first or last it is."""
        if pod.state not in ("active", "succeeded") or (details and details.spec.scheduling_gates):
            return []
        changed = []
        for reference in pod.owners:
            kind, _, name = reference.partition("/")
            owner = Key(kind, pod.namespace, name)
            self._made[owner] += change
            if self._made[owner] == max(change, 0):
                changed.append(owner)
            if not self._made[owner]:
                del self._made[owner]
        return changed

    def unseen_controller(self, key: Key, details: Details) -> Key | None:
        """Watches do not keep pace with each other, and without its Job a pod would be planned as a gang of one."""
        self.forget(key)
        for owner in details.metadata.owner_references or ():
            kind = _CONTROLLERS.get((owner.api_version, owner.kind)) if owner.controller else None
            if kind and (controller := Key(kind, key.namespace, owner.name)) not in self._seen:
                self._orphans[key] = controller
        return self._orphans.get(key)

    def adopted(self) -> Iterator[Key]:
        """The objects whose controller has since been seen."""
        return (key for key, controller in self._orphans.items() if controller in self._seen)

    def forget(self, key: Key) -> None:
        self._orphans.pop(key, None)
