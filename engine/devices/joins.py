"""What takes several lookups in the catalog: a node's devices, and a claim's users."""

import re
from collections.abc import Callable, Collection, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from ..model.rows import MAX_DEVICES, MAX_INDEXES, Claim, DeviceId, DeviceSlice, Gang, Key, Offer, Pod, Row
from .catalog import Catalog, IndexKey
from .counters import PoolCounters, fault_in_counters, least_contended_first
from .kinds import TEMPLATE

Result = TypeVar("Result")
_NUMBERS = re.compile(r"([0-9]{1,18})")
_MOST_OTHERS = MAX_INDEXES - MAX_DEVICES


class Listed(NamedTuple):
    """A device that a node's slices offer."""

    identity: DeviceId
    offer: Offer
    #: gangpack allocates such devices, and nothing is wrong with its pool.
    usable: bool


class Listing(NamedTuple):
    """A node's devices. Its GPUs have the indexes from 0 on, and the others those from MAX_DEVICES on."""

    devices: dict[int, Listed]
    indexes: dict[DeviceId, int]
    gpus: list[Listed]
    slices: list[DeviceSlice]
    counters: list[PoolCounters]
    #: Why some devices are left out or unusable.
    warnings: list[str]

    def bits(self, identities: Collection[DeviceId]) -> int:
        return sum({1 << self.indexes[each] for each in identities if each in self.indexes})


class Users(NamedTuple):
    pods: list[Pod]
    workloads: list[Gang]
    #: More than one pod uses the claim, or will.
    are_several: bool


def uncovered(source: DeviceSlice, offer: Offer) -> str | None:
    """Why gangpack does not allocate a device, as the end of "devices that"."""
    if offer.uncovered is None and source.node is None:
        return "belong to no one node"
    return offer.uncovered or ("allow several allocations" if offer.shareable else None)


class Joins:
    """Owns the results of joins for one state of the catalog, each with the lookups that it depends on."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._known: dict[Hashable, tuple[Any, set[IndexKey]]] = {}

    def once(self, key: Hashable, join: Callable[[], Result]) -> Result:
        catalog = self.catalog
        if (known := self._known.get(key)) is None:
            outer, catalog.read = catalog.read, set()
            try:
                known = self._known[key] = join(), catalog.read
            finally:
                outer |= catalog.read
                catalog.read = outer
        catalog.read |= known[1]
        result: Result = known[0]
        return result

    def listing(self, node: str) -> Listing:
        return self.once(("devices of", node), lambda: self._listing(node))

    def users(self, claim: Claim) -> Users:
        return self.once(("users of", claim.namespace, claim.name), lambda: self._users(claim))

    def template(self, namespace: str, name: str) -> Claim | None:
        """The template itself or, until it has been made, the object that asks for it."""
        found = self.catalog.get(Claim, Key(TEMPLATE, namespace, name))
        return found or next(iter(self.catalog.all(Claim, ("makers of", namespace, name))), None)

    def holders(self, listing: Listing) -> dict[int, list[Claim]]:
        """The claims whose allocations list each device."""
        found: dict[int, list[Claim]] = {}
        for pool in {(each.driver, each.pool) for each in listing.slices}:
            for claim in self.catalog.all(Claim, ("claims on", *pool)):
                for each in set(claim.allocation or ()):
                    if (each.driver, each.pool) == pool and each in listing.indexes:
                        found.setdefault(listing.indexes[each], []).append(claim)
        return found

    def node_of(self, held: Collection[DeviceId]) -> str | None:
        """Null unless they all have an index on one node."""
        some = min(held, key=str, default=None)
        for each in self.catalog.pool(some.driver, some.pool) if some else ():
            if some and each.node and any(offer.name == some.device for offer in each.devices):
                return each.node if self.listing(each.node).indexes.keys() >= set(held) else None
        return None

    def left_behind(self, claim: Claim) -> str | None:
        """The node of a claim whose pods have ended, which Kubernetes is about to release."""
        if not claim.reserved_for or not is_only_for_pods(claim) or self.users(claim).pods:
            return None
        return self.node_of(claim.allocation or ())

    def is_ending(self, claim: Claim) -> bool:
        """Whether every pod that it is reserved for has ended or is terminating."""
        if not claim.reserved_for or not is_only_for_pods(claim):
            return False
        staying = (f"pods/{pod.name}" for pod in self.users(claim).pods if pod.state == "active")
        return set(claim.reserved_for).isdisjoint(staying)

    def _users(self, claim: Claim) -> Users:
        users = self.catalog.all(Row, ("users of", claim.namespace, claim.name))
        pods = [row for row in users if type(row) is Pod]
        workloads = [row for row in users if type(row) is Gang and not row.policy]
        # An owned row repeats the templates of its owner.
        workloads = [row for row in workloads if row.owner is None] or workloads
        wanted = sum(
            each.count
            for row in workloads
            for each in row.pod_sets
            if any(use.claim == claim.name for use in each.shape.claims)
        )
        are_several = (
            len(pods) > 1
            or wanted > 1
            or bool(wanted and pods and not (pods[0].owners or pods[0].group))
            or any(not pods or each != f"pods/{pods[0].name}" for each in claim.reserved_for)
        )
        return Users(pods, workloads, are_several)

    def _listing(self, node: str) -> Listing:
        gpus: list[Listed] = []
        others: list[list[Listed]] = []
        listing = Listing({}, {}, gpus, [], [], [])
        for driver, pool in sorted({(x.driver, x.pool) for x in self.catalog.all(DeviceSlice, ("slices of", node))}):
            slices = self.catalog.pool(driver, pool)
            own = [each for each in slices if each.node == node]
            if not own:
                continue
            if fault := _fault_in(slices, own):
                listing.warnings.append(f"pool {pool} of {driver} {fault}, so its devices are not used")
            elif counters := tuple([counter for each in slices for counter in each.counters]):
                listing.counters.append(PoolCounters(driver, pool, counters))
            listing.slices.extend(own)
            others.append([])
            for offer in _in_order([offer for each in own for offer in each.devices]):
                is_covered = uncovered(own[0], offer) is None
                listed = Listed(DeviceId(driver, pool, offer.name), offer, is_covered and not fault)
                (gpus if is_covered and offer.type == "gpu" else others[-1]).append(listed)
        # Small pools go first, so that a large one cannot crowd them out.
        rest = [each for pool_devices in sorted(others, key=len) for each in pool_devices]
        if left_out := gpus[MAX_DEVICES:] + rest[_MOST_OTHERS:]:
            listing.warnings.append(
                f"its slices have {len(gpus)} GPUs and {len(rest)} other devices, "
                f"of which gangpack uses at most {MAX_DEVICES} and {_MOST_OTHERS}"
            )
            del gpus[MAX_DEVICES:], rest[_MOST_OTHERS:]
            if any(each.offer.consumes for each in left_out):
                # What is left of the counters is unknown.
                for devices in (gpus, rest):
                    devices[:] = [each._replace(usable=False) if each.offer.consumes else each for each in devices]
        listing.devices.update(enumerate(gpus))
        listing.devices.update(enumerate(rest, MAX_DEVICES))
        listing.indexes.update({each.identity: index for index, each in listing.devices.items()})
        return listing


def is_only_for_pods(claim: Claim) -> bool:
    return all(each.startswith("pods/") for each in claim.reserved_for)


def _fault_in(slices: list[DeviceSlice], own: list[DeviceSlice]) -> str | None:
    names = [offer.name for each in slices for offer in each.devices]
    if any(each.slices != len(slices) for each in slices) or len(set(names)) < len(names):
        return "lacks a slice or lists a device twice"
    return fault_in_counters(slices, own)


def _in_order(offers: list[Offer]) -> list[Offer]:
    """By name. A GPU's partitions go by how few others they rule out, since a request gets the first that suits it."""
    offers.sort(key=lambda offer: _parts(offer.name))
    parts = [offer for offer in offers if offer.consumes and offer.type != "gpu"]
    if not parts:
        return offers
    ordered = map(parts.__getitem__, least_contended_first(tuple([each.consumes for each in parts])))
    return [next(ordered) if offer.consumes and offer.type != "gpu" else offer for offer in offers]


@lru_cache(maxsize=4096)
def _parts(name: str) -> tuple[object, ...]:
    return [int(part) if place % 2 else part for place, part in enumerate(_NUMBERS.split(name))], name
