"""Volumes that exist already, and the claims that they suit."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from ..model.rows import HOSTNAME, Labels, Volume, VolumeSpec
from ..model.selectors import matches
from ..storage.forking import Mutable

Item = TypeVar("Item")
#: Each size takes a column over all nodes. Beyond this, claims are rounded up and volumes down to fewer sizes.
_MOST_SIZES = 16


class PoolName(NamedTuple):
    """What a claim and its volume must have exactly in common."""

    storage_class: str
    block: bool
    attributes_class: str

    @staticmethod
    def of(spec: VolumeSpec) -> "PoolName":
        return PoolName(spec.storage_class or "", spec.block, spec.attributes_class)


class Profile(NamedTuple):
    """What stays true of a pool while its volumes are bound and freed."""

    #: Those by which its local volumes are counted, smallest first.
    sizes: tuple[int, ...] = ()
    #: Those that all its volumes have.
    access_modes: frozenset[str] = frozenset()
    is_local: bool = True


def host_of(volume: Volume) -> str | None:
    """The host name of the one node that reaches a local volume."""
    hosts = {
        next((each.values for each in term if each.key == HOSTNAME and each.operator == "In"), ())
        for term in volume.any_of or ()
    }
    values = hosts.pop() if len(hosts) == 1 else ()
    return values[0] if len(values) == 1 else None


def reaches(volume: Volume, labels: Labels) -> bool:
    return volume.any_of is None or any(matches(term, labels) for term in volume.any_of)


def size_of(volume: Volume) -> int:
    return volume.spec.storage if volume.spec else 0


def suits(volume: Volume, wanted: VolumeSpec) -> bool:
    """For a volume of the claim's pool."""
    return (
        volume.spec is not None
        and volume.spec.storage >= wanted.storage
        and set(wanted.access_modes).issubset(volume.spec.access_modes)
        and matches(wanted.selector, volume.labels)
    )


def smallest(volumes: Iterable[Volume]) -> Volume | None:
    return min(volumes, key=lambda volume: (size_of(volume), volume.name), default=None)


def count(counter: Counter[Item], key: Item, present: bool) -> None:
    """Keeps no zeros."""
    counter[key] += 1 if present else -1
    if not counter[key]:
        del counter[key]


class Pool(Mutable):
    """Owns the free volumes of one PoolName by host, and a tally of all its volumes, free or not."""

    def __init__(self) -> None:
        #: Null has those that are not local.
        self.free: dict[str | None, dict[str, Volume]] = {}
        self._local_sizes: Counter[int] = Counter()
        self._access_modes: Counter[tuple[str, ...]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._access_modes)

    def put(self, volume: Volume, spec: VolumeSpec, present: bool) -> None:
        host = host_of(volume)
        count(self._access_modes, spec.access_modes, present)
        if host is not None:
            count(self._local_sizes, spec.storage, present)
        if volume.free and present:
            self.free.setdefault(host, {})[volume.name] = volume
        elif volume.free:
            del self.free[host][volume.name]
            if not self.free[host]:
                del self.free[host]

    def profile(self) -> Profile:
        sizes = sorted(self._local_sizes)
        if len(sizes) > _MOST_SIZES:
            sizes = [sizes[place * (len(sizes) - 1) // (_MOST_SIZES - 1)] for place in range(_MOST_SIZES)]
        modes = [frozenset(each) for each in self._access_modes] or [frozenset()]
        return Profile(tuple(sizes), frozenset.intersection(*modes), None not in self.free)

    def within_reach(self, labels: Labels) -> Iterator[Volume]:
        """The free volumes that a node with these labels can mount."""
        for host in {None, labels.get(HOSTNAME)}:
            yield from (each for each in self.free.get(host, {}).values() if reaches(each, labels))
