"""Rewrites nodes, so that the GPUs of their slices become devices with an attribute per filter that they pass."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from ..errors import InputError
from ..model.quantity import millis
from ..model.rows import MAX_DEVICES, Claim, Device, DeviceClass, DeviceTaint, Node, Notice, Offer, Pod, Row, Taint
from ..model.selectors import passes
from . import marks, mechanisms
from .catalog import EXTENDED_CLASSES, TAINTS, Catalog, Listed, class_key
from .mechanisms import served, with_attributes
from .selection import Selection, attribute_of, fault_in, has_type

#: A claim's selection, or the attribute key that asks for a type of vGPU card.
CardFilter = Selection | str

#: On a card that does not answer requests for the GPU resource.
CLAIMS_ONLY = "claims only"
#: On a card that is allocated to the claim of a pod that still waits.
RESERVED = "allocated to"

#: Attribute names, without their domain and in lower case, that drivers use for what the model knows.
_MEANINGS = {
    "pcieroot": "pcie-root",
    "numanode": "numa",
    "numa": "numa",
    "productname": marks.MODEL,
    "model": marks.MODEL,
}


def reservation(claim: Claim) -> str:
    return f"{claim.namespace}/{claim.name}"


def extended_class(catalog: Catalog, gpu: str) -> DeviceClass | None:
    """The class that answers requests for the GPU resource: the newest, and of those the first by name."""
    classes = [each for each in catalog.all(DeviceClass, EXTENDED_CLASSES) if each.resource == gpu]
    newest = max(classes, key=lambda each: each.created or 0.0, default=None)
    return None if newest is None or newest.problem or fault_in(newest.selectors) else newest


class NodeRewriter:
    """Gives nodes the devices of their slices, for one state of the catalog and one set of filters."""

    def __init__(self, catalog: Catalog, gpu: str, filters: Iterable[CardFilter]) -> None:
        self._catalog, self._gpu = catalog, gpu
        filters = list(filters)
        self._types = [each for each in filters if isinstance(each, str)]
        self._selections = {attribute_of(each): each for each in filters if isinstance(each, Selection)}

    def rows(self, node: Node) -> list[Row]:
        if node.labels.get(mechanisms.LABEL) in (mechanisms.VGPU, mechanisms.HAMI):
            typed = (
                with_attributes(each, {key: "" for key in self._types if has_type(each, key)}) for each in node.devices
            )
            return [replace(node, devices=tuple(typed))]
        gpus = self._catalog.gpus(node.name)
        if not gpus:
            return [node]
        node, warnings = self._with_slices(node, gpus)
        return [node, Notice(kind=node.kind, name=node.name, message="; ".join(warnings))] if warnings else [node]

    def _with_slices(self, node: Node, gpus: list[Listed]) -> tuple[Node, list[str]]:
        listed, gpus = len(gpus), gpus[:MAX_DEVICES]
        devices, warnings = marks.marked(tuple([_described(each.offer) for each in gpus]), node.labels)
        if listed > MAX_DEVICES:
            warnings.append(f"its slices have {listed} GPUs, of which gangpack uses the first {MAX_DEVICES}")
        if incomplete := [each.identity.pool for each in gpus if not each.complete]:
            warnings.append(f"pool {incomplete[0]} lacks a slice or lists a device twice, so its GPUs are not used")
        plain = None
        if self._gpu in dict(node.allocatable):
            mechanism = mechanisms.DRA_AND_PLUGIN
            warnings.append("a device plugin and slices both offer its GPUs, so the kubelet may give out a claimed one")
            devices = tuple(map(_with_plugin_state, devices, (*node.devices, *devices[len(node.devices) :])))
        elif source := extended_class(self._catalog, self._gpu):
            mechanism, plain = mechanisms.DRA_EXTENDED, Selection(source.name, source.selectors)
        else:
            mechanism = mechanisms.DRA
        holders, rules = self._catalog.holders(gpus), list(self._taint_rules())
        filtered = []
        for index, (gpu, device) in enumerate(zip(gpus, devices, strict=True)):
            device = self._filtered(gpu, device, _taints(gpu, rules), holders.get(gpu.identity, []), plain, node.name)
            if mechanism == mechanisms.DRA_AND_PLUGIN and index >= (
                len(node.devices) or dict(node.allocatable)[self._gpu]
            ):
                device = with_attributes(device, {CLAIMS_ONLY: ""})
            filtered.append(device)
        return served(node, mechanism, _shared(tuple(filtered)), self._gpu), warnings

    def _taint_rules(self) -> Iterator[DeviceTaint]:
        """With the selectors of their classes. One that cannot be evaluated may have meant any device."""
        for rule in self._catalog.all(DeviceTaint, TAINTS):
            source = self._catalog.get(DeviceClass, class_key(rule.device_class)) if rule.device_class else None
            selectors = rule.selectors + (source.selectors if source else ())
            if source or not rule.device_class:
                yield replace(rule, selectors=() if selectors and fault_in(selectors) else selectors)

    def _filtered(
        self,
        gpu: Listed,
        device: Device,
        taints: tuple[Taint, ...],
        holders: list[Claim],
        plain: Selection | None,
        node: str,
    ) -> Device:
        driver, offer = gpu.identity.driver, gpu.offer
        if not gpu.complete or len(holders) > 1:
            return replace(device, healthy=False)
        if holders:
            user = self._catalog.sole_user(holders[0])
            if user is None and self._catalog.left_behind(holders[0]) is None:
                return replace(device, healthy=False)
            if type(user) is Pod and user.node not in (None, node):
                return replace(device, healthy=False)
            if user is not None and (type(user) is not Pod or user.node is None):
                return with_attributes(device, {RESERVED: reservation(holders[0]), CLAIMS_ONLY: ""})
        elif taints and not any(passes(each.tolerations, taints) for each in self._selections.values()):
            return replace(device, healthy=False)
        links = dict(device.attributes)
        values = {key: each.value(driver, offer, taints, links) for key, each in self._selections.items()}
        if taints or (plain and not plain.selects(driver, offer)):
            values[CLAIMS_ONLY] = ""
        return with_attributes(device, {key: value for key, value in values.items() if value is not None})


def _described(offer: Offer) -> Device:
    attributes = {}
    for each in offer.attributes:
        if meaning := _MEANINGS.get(each.name.partition("/")[2].lower()):
            attributes[meaning] = each.value
    memory = 0
    for each in offer.capacity:
        if each.name.endswith("/memory"):
            with suppress(InputError):
                memory = min(millis(each.value) // (1000 << 20), 2**31 - 1)
    return Device(offer.name, memory, attributes=tuple(sorted(attributes.items())))


def _with_plugin_state(device: Device, known: Device) -> Device:
    return replace(with_attributes(device, dict(known.attributes)), healthy=device.healthy and known.healthy)


def _taints(gpu: Listed, rules: list[DeviceTaint]) -> tuple[Taint, ...]:
    taints, own = gpu.offer.taints, gpu.identity
    for rule in rules:
        is_named = (
            rule.driver in (None, own.driver) and rule.pool in (None, own.pool) and rule.device in (None, own.device)
        )
        if is_named and Selection("", rule.selectors).selects(own.driver, gpu.offer):
            taints += rule.taints
    return taints


@lru_cache(maxsize=1024)
def _shared(devices: tuple[Device, ...]) -> tuple[Device, ...]:
    """Equal nodes share one tuple."""
    return devices
