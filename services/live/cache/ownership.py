"""Which pods and gangs belong to which, so that a change to one finds the others without a scan."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from typing import TypeVar

from ....adapters.kind import Kind
from ....engine.model.rows import Gang, Key, Pod, source_key
from ..apiserver.objects import Details

#: A namespace and a name. Plans name gangs without their API group, so look-ups leave the kind to the caller.
Name = tuple[str, str]
_Group = TypeVar("_Group")


def key_of(row: Pod | Gang) -> Key:
    return Key(row.kind, row.namespace, row.name)


class Ownership:
    """Owns the index of all gangs, and of the active pods that name this scheduler."""

    def __init__(self) -> None:
        self.gangs: dict[Key, Gang] = {}
        self.pods: dict[Key, Pod] = {}
        #: Each row under its `_names`.
        self._pods_under: dict[Name, set[Key]] = {}
        self._gangs_under: dict[Name, set[Key]] = {}
        #: For each owner or group: its active pods, those of them that are bound, and those that `has_begun` counts.
        self.active: Counter[Key] = Counter()
        self.running: Counter[Key] = Counter()
        self.made: Counter[Key] = Counter()
        #: The `_names` of the rows that came, changed or went. The reporter empties it.
        self.changed: set[Name] = set()

    def add(self, row: Pod | Gang) -> None:
        key = key_of(row)
        if isinstance(row, Pod):
            self.pods[key], index = row, self._pods_under
        else:
            self.remove(row)  # Two objects may each make a gang of this name.
            self.gangs[key], index = row, self._gangs_under
        for name in _names(row):
            self.changed.add(name)
            index.setdefault(name, set()).add(key)

    def remove(self, row: Pod | Gang) -> None:
        key = key_of(row)
        rows, index = (self.pods, self._pods_under) if isinstance(row, Pod) else (self.gangs, self._gangs_under)
        if (indexed := rows.pop(key, None)) is not None:
            for name in _names(indexed):
                self.changed.add(name)
                _discard(index, name, key)

    def ancestry(self, row: Pod | Gang) -> Iterator[Key]:
        """The row, and every gang that it may be planned as a part of, nearest first."""
        queue = [key_of(row)]
        for key in queue:
            yield key
            if found := row if key is queue[0] else self.gangs.get(key):
                queue += (parent for parent in _parents(found) if parent not in queue)

    def gangs_above(self, row: Pod | Gang) -> list[Gang]:
        """The rows of its `ancestry` that exist."""
        return list(filter(None, map(self.gangs.get, self.ancestry(row))))

    def gangs_under(self, name: Name) -> Collection[Key]:
        """The gangs of this name, and their descendants."""
        found = list(self._gangs_under.get(name, ()))
        known = set(found)
        for key in found:
            children = self._gangs_under.get(key[1:], set()) - known
            found += children
            known |= children
        return known

    def knows(self, name: Name) -> bool:
        return name in self._gangs_under or name in self._pods_under

    def named(self, name: Name) -> list[Gang]:
        """The rows that a plan's gang of this name may stand for."""
        return [self.gangs[key] for key in self._gangs_under.get(name, ()) if key[1:] == name]

    def children(self, parent: Key) -> Iterator[Gang]:
        rows = map(self.gangs.__getitem__, self._gangs_under.get(parent[1:], ()))
        return (row for row in rows if parent in _parents(row))

    def owner(self, row: Gang) -> Gang | None:
        return self.gangs.get(referred(row.owner, row.namespace)) if row.owner else None

    def whole(self, row: Gang) -> Gang:
        """The row of its object, if it is only a part of that."""
        return (self.gangs.get(source_key(row)) if row.source and row.group else None) or row

    def template(self, row: Gang) -> Gang:
        """The row that has its pod sets."""
        key = referred(row.template or "", row.namespace)
        return self.gangs.get(key) or self.gangs.get(key._replace(namespace="")) or row

    def members(self, gang: Key) -> list[Pod]:
        return [pod for pod in self.pods_under(gang[1:]) if gang in self.ancestry(pod)]

    def pods_under(self, name: Name) -> list[Pod]:
        """The waiting pod of this name, and the pods of `gangs_under`."""
        names = {name, *(key[1:] for key in self.gangs_under(name))}
        return [self.pods[key] for key in {key for each in names for key in self._pods_under.get(each, ())}]

    def has_begun(self, gang: Key) -> bool:
        """Whether it has made a pod that nothing but this scheduler holds back."""
        return gang in self.made

    def count(self, pod: Pod, details: Details | None, change: int) -> list[Key]:
        """Counts a pod in or out. Returns the owners and groups whose first or last it is in some count."""
        counts = [self.active, self.running][: 1 + bool(pod.node)] if pod.state == "active" else []
        if pod.state in ("active", "succeeded") and not (details and details.spec.scheduling_gates):
            counts.append(self.made)
        changed = []
        for parent in set(_parents(pod)):
            for count in counts:
                count[parent] += change
                if count[parent] == max(change, 0):
                    changed.append(parent)
                if not count[parent]:
                    del count[parent]
        return changed


class Orphans:
    """Owns the record of objects that came before their controller, as watches do not keep pace with each other."""

    def __init__(self, seen: Container[Key], kinds: Iterable[Kind]) -> None:
        #: The kinds that may rule the objects that they control, by API version and kind.
        self._kinds = {
            (f"{kind.group}/{version}", kind.kind): kind.name
            for kind in kinds
            for version in kind.versions
            if kind.group and kind.namespaced
        }
        self._seen = seen
        self._controllers: dict[Key, Key] = {}
        self._by_controller: dict[Key, set[Key]] = {}

    def unseen_controller(self, key: Key, details: Details) -> Key | None:
        """Without its Job, a pod would be planned as a gang of one."""
        self.forget(key)
        for owner in details.metadata.owner_references or ():
            kind = self._kinds.get((owner.api_version, owner.kind)) if owner.controller else None
            if kind and (controller := Key(kind, key.namespace, owner.name)) not in self._seen:
                self._controllers[key] = controller
                self._by_controller.setdefault(controller, set()).add(key)
                return controller
        return None

    def of(self, controller: Key) -> Collection[Key]:
        return self._by_controller.get(controller, ())

    def forget(self, key: Key) -> None:
        if controller := self._controllers.pop(key, None):
            _discard(self._by_controller, controller, key)


def _parents(row: Pod | Gang) -> list[Key]:
    references = (row.group, *row.owners) if isinstance(row, Pod) else (row.group, row.owner)
    parents = [referred(reference, row.namespace) for reference in references if reference]
    if isinstance(row, Pod) and row.implied:
        parents.append(Key(row.implied.kind, row.namespace, row.implied.name))
    return parents


def _names(row: Pod | Gang) -> list[Name]:
    """Its parents', and its own unless it is a bound pod, which cannot be a gang that waits."""
    names = [parent[1:] for parent in _parents(row)]
    return names if isinstance(row, Pod) and row.node else [*names, (row.namespace, row.name)]


def referred(reference: str, namespace: str) -> Key:
    kind, _, name = reference.partition("/")
    return Key(kind, namespace, name)


def _discard(index: dict[_Group, set[Key]], group: _Group, key: Key) -> None:
    if group in index:
        index[group].discard(key)
        if not index[group]:
            del index[group]
