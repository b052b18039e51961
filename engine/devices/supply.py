"""Rewrites nodes: the devices of their slices become an inventory, and the GPUs among those also become cards."""

from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from ..errors import InputError
from ..model.quantity import millis
from ..model.rows import (
    ACCELERATOR,
    LINKS,
    MAX_DEVICES,
    Attribute,
    Claim,
    Device,
    DeviceClass,
    DeviceTaint,
    Inventory,
    Node,
    Notice,
    Offer,
    Row,
    Taint,
)
from ..model.selectors import passes
from . import encoding, marks, mechanisms
from .accelerators import node_with_gpus
from .catalog import TAINTS, class_key
from .counters import numbered, rival_gpus
from .extended import answering, is_usable
from .filters import Filters
from .joins import Joins, Listed, Listing, is_only_for_pods
from .mechanisms import served, with_amount, with_attributes
from .selection import Compared, Selection, fault_in, has_type
from .zones import node_in_zones, zones_of

#: On a card that does not answer requests for the GPU resource.
CLAIMS_ONLY = "claims only"

#: Attribute names, without their domain and in lower case, that drivers use for what the model knows.
_MEANINGS = {
    "pcieroot": "pcie-root",
    "numanode": "numa",
    "numa": "numa",
    "productname": marks.MODEL,
    "model": marks.MODEL,
}


class _State:
    """Owns what is found out about one node's devices. Each set of them is an int, with a bit for each index."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.warnings = list(listing.warnings)
        #: Never to be allocated.
        self.unusable = sum(1 << index for index, each in listing.devices.items() if not each.usable)
        #: Allocated to a claim, and those of them that no pod on the node accounts for.
        self.allocated = self.taken = 0
        self.taints: dict[int, tuple[Taint, ...]] = {}
        self.counters = encoding.Counters()

    def not_tolerated(self, selection: Selection) -> int:
        return sum(1 << index for index, each in self.taints.items() if not passes(selection.tolerations, each))


class NodeRewriter:
    """Gives nodes the devices of their slices, for one state of the catalog and one set of filters."""

    def __init__(self, joins: Joins, gpu: str, filters: Filters, accelerators: frozenset[str], has_zones: bool) -> None:
        self._joins, self._gpu, self._accelerators, self._has_zones = joins, gpu, accelerators, has_zones
        self._types = [each for each in filters.all() if isinstance(each, str)]
        self._compared = {each.attribute: encoding.key_of(each) for each in filters.all() if isinstance(each, Compared)}
        self._selections = {each: filters.matches(each) for each in filters.all() if isinstance(each, Selection)}

    def rows(self, node: Node) -> list[Row]:
        listing = self._joins.listing(node.name)
        if self._accelerators:
            node = node_with_gpus(node, self._gpu, self._accelerators)
        if self._has_zones and not listing.gpus and (zones := zones_of(self._joins.catalog, node.name)):
            node = node_in_zones(node, zones, node.labels.get(ACCELERATOR, self._gpu))
        is_vgpu = node.labels.get(mechanisms.LABEL) in (mechanisms.VGPU, mechanisms.HAMI)
        if is_vgpu:
            typed = (with_attributes(x, {key: "" for key in self._types if has_type(x, key)}) for x in node.devices)
            node = replace(node, devices=tuple(typed))
        if not listing.slices:
            return [node]
        state = _State(listing)
        self._find_holders(state, node.name)
        self._find_taints(state)
        _find_counters(state)
        if is_vgpu:
            state.unusable |= (1 << len(listing.gpus)) - 1
        elif listing.gpus:
            node = self._with_cards(node, state)
        node, message = self._with_inventory(node, state), "; ".join(state.warnings)
        return [node, Notice(kind=node.kind, name=node.name, message=message)] if message else [node]

    def _find_holders(self, state: _State, node: str) -> None:
        for index, claims in self._joins.holders(state.listing).items():
            is_here, is_awaited = self._users(claims[0], node) if len(claims) == 1 else (False, False)
            state.allocated |= 1 << index
            state.taken |= (is_awaited or not is_here) << index
            state.unusable |= (not is_awaited and not is_here) << index

    def _users(self, claim: Claim, node: str) -> tuple[bool, bool]:
        """Whether a pod on the node holds a claim's devices, and whether they are kept for another user."""
        if self._joins.left_behind(claim):
            return True, False
        users = self._joins.users(claim)
        nodes = {each.node for each in users.pods}
        if node in nodes:
            return True, None in nodes or not is_only_for_pods(claim)
        return False, None in nodes or (not nodes and bool(users.workloads))

    def _find_taints(self, state: _State) -> None:
        rules = self._joins.once(TAINTS, self._rules)
        state.warnings += [warning for _, _, warning in rules if warning]
        for index, (identity, offer, _) in state.listing.devices.items():
            taints = offer.taints
            for rule, selection, _ in rules:
                pairs = (rule.driver, identity.driver), (rule.pool, identity.pool), (rule.device, identity.device)
                if all(wanted in (None, own) for wanted, own in pairs) and selection.selects(identity.driver, offer):
                    taints += rule.taints
            if taints:
                state.taints[index] = taints

    def _rules(self) -> list[tuple[DeviceTaint, Selection, str | None]]:
        """A rule whose class is missing taints nothing. One that cannot be evaluated may have meant any device."""
        found: list[tuple[DeviceTaint, Selection, str | None]] = []
        for rule in self._joins.catalog.all(DeviceTaint, TAINTS):
            source = DeviceClass(name="")
            if rule.device_class:
                if (named := self._joins.catalog.get(DeviceClass, class_key(rule.device_class))) is None:
                    continue
                source = named
            expressions = source.selectors + rule.selectors
            if fault := source.problem.message if source.problem else fault_in(expressions):
                found.append((rule, Selection(), f"DeviceTaintRule {rule.name} is read without selectors: {fault}"))
            else:
                found.append((rule, Selection(expressions), None))
        return found

    def _with_cards(self, node: Node, state: _State) -> Node:
        gpus = state.listing.gpus
        cards, warnings = marks.marked(tuple([_described(each.offer) for each in gpus]), node.labels)
        state.warnings += warnings
        mechanism, plain, served_plainly = mechanisms.DRA, Selection(), len(gpus)
        if count := dict(node.allocatable).get(self._gpu):
            mechanism, served_plainly = mechanisms.DRA_AND_PLUGIN, len(node.devices) or count
            state.warnings.append(
                "a device plugin and slices both offer its GPUs, so the kubelet may give out a claimed one"
            )
            cards = tuple(map(_with_plugin_state, cards, (*node.devices, *cards[len(node.devices) :])))
        elif source := self._joins.once("GPU class", self._gpu_class):
            mechanism, plain = mechanisms.DRA_EXTENDED, Selection(source.selectors)
        rivals, result = rival_gpus(state.counters), []
        for index, (gpu, card) in enumerate(zip(gpus, cards, strict=True)):
            taints = state.taints.get(index)
            is_idle = taints and not state.allocated >> index & 1 and not self._is_tolerated(taints)
            if not card.healthy or state.unusable >> index & 1 or is_idle:
                state.unusable |= 1 << index
                card = replace(card, healthy=False)
            elif (
                taints
                or state.taken >> index & 1
                or index >= served_plainly
                or index in rivals
                or not plain.selects(gpu.identity.driver, gpu.offer)
            ):
                card = with_attributes(card, {CLAIMS_ONLY: ""})
            result.append(card)
        return served(node, mechanism, _shared(tuple(result)), self._gpu)

    def _gpu_class(self) -> DeviceClass | None:
        source = answering(self._joins.catalog).get(self._gpu)
        return source if source and is_usable(source) else None

    def _is_tolerated(self, taints: tuple[Taint, ...]) -> bool:
        return any(passes(each.tolerations, taints) for each in self._selections)

    def _with_inventory(self, node: Node, state: _State) -> Node:
        listing, allocatable = state.listing, node.allocatable
        entries = [*self._values(listing), *(_links(node.devices) if listing.gpus else ())]
        by_name: dict[tuple[str, str], dict[str, int]] = {}
        for each, index in listing.indexes.items():
            by_name.setdefault((each.driver, each.pool), {})[each.device] = 1 << index
        for selection, matches in self._selections.items():
            selected, fails = 0, False
            for source in listing.slices:
                if match := matches.get(source.name):
                    bits = by_name.get((source.driver, source.pool), {})
                    for name in match.names:
                        selected |= bits.get(name, 0)
                    fails |= match.reach.fails
            allowed = selected and selected & ~state.unusable & ~state.not_tolerated(selection)
            if not allowed or (selection.all and (allowed != selected or fails or listing.warnings)):
                continue
            if selection.resource:
                if selection.resource in dict(node.allocatable):
                    continue
                allocatable = with_amount(allocatable, selection.resource, allowed.bit_count())
            entries.append((encoding.key_of(selection), allowed))
        inventory = Inventory(
            encoding.inventory(tuple(entries), state.taken, state.counters),
            tuple([each.identity for each in listing.gpus]),
            tuple([each.identity for index, each in listing.devices.items() if index >= MAX_DEVICES]),
        )
        return replace(node, allocatable=allocatable, inventory=inventory)

    def _values(self, listing: Listing) -> list[tuple[int, int]]:
        """The devices that have each value of each compared attribute. The values themselves do not matter."""
        groups: dict[Attribute, int] = {}
        for index, device in listing.devices.items() if self._compared else ():
            for each in device.offer.attributes:
                if each.name in self._compared:
                    groups[each] = groups.get(each, 0) | 1 << index
        return [(self._compared[each.name], devices) for each, devices in groups.items()]


def _find_counters(state: _State) -> None:
    listing = state.listing
    if not listing.counters:
        return
    pools = {(each.driver, each.pool): place for place, each in enumerate(listing.counters)}

    def pool_of(device: Listed) -> int:
        return pools.get((device.identity.driver, device.identity.pool), -1)

    consumers = [(index, pool_of(x), x.offer.consumes) for index, x in listing.devices.items() if x.offer.consumes]
    if counters := numbered(tuple([each.counters for each in listing.counters]), tuple(consumers)):
        state.counters = counters
    else:
        state.unusable |= sum(1 << index for index, _, _ in consumers)
        state.warnings.append(
            f"its devices consume more than {encoding.MOST_COUNTERS} counters, or too large ones, so they are not used"
        )


@lru_cache(maxsize=1024)
def _links(cards: tuple[Device, ...]) -> tuple[tuple[int, int], ...]:
    groups: dict[tuple[str, str], int] = {}
    for index, card in enumerate(cards):
        for pair in card.attributes:
            if pair[0] in LINKS:
                groups[pair] = groups.get(pair, 0) | 1 << index
    return tuple((encoding.key_of(link), devices) for (link, _), devices in groups.items())


@lru_cache(maxsize=1024)
def _meaning(name: str) -> str | None:
    return _MEANINGS.get(name.partition("/")[2].lower())


def _described(offer: Offer) -> Device:
    known = tuple([(meaning, each.value) for each in offer.attributes if (meaning := _meaning(each.name))])
    return _card(offer.name, known, offer.capacity)


@lru_cache(maxsize=1024)
def _card(name: str, attributes: tuple[tuple[str, str], ...], capacity: tuple[Attribute, ...]) -> Device:
    memory = 0
    for each in capacity:
        if each.name.endswith("/memory"):
            with suppress(InputError):
                memory = min(millis(each.value) // (1000 << 20), 2**31 - 1)
    return Device(name, memory, attributes=tuple(sorted(dict(attributes).items())))


def _with_plugin_state(device: Device, known: Device) -> Device:
    return replace(with_attributes(device, dict(known.attributes)), healthy=device.healthy and known.healthy)


@lru_cache(maxsize=1024)
def _shared(devices: tuple[Device, ...]) -> tuple[Device, ...]:
    """Equal nodes share one tuple."""
    return devices
