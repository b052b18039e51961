"""Keeps each pod's GPUs in one NUMA zone, on the nodes whose kubelet admits no other pod."""

from msgspec.structs import replace

from ..model.rows import LINKS, MAX_DEVICES, ZONE, Cards, Device, Key, Node, NodeZones, Requirement, Shape
from .catalog import Catalog
from .kinds import ZONES
from .mechanisms import with_attributes

#: On as many cards of a zone as are in use. Running pods that do not name their cards are taken to hold these.
_IN_USE = "in use"


def zones_of(catalog: Catalog, node: str) -> NodeZones | None:
    found = catalog.get(NodeZones, Key(ZONES, "", node))
    return found if found and len(found.zones) > 1 else None


def node_in_zones(node: Node, zones: NodeZones, resource: str) -> Node:
    """Its healthy cards are dealt out to the zones in order. Any that are left over are in none."""
    marks: list[dict[str, str]] = []
    for place, zone in enumerate(zones.zones):
        size = min(dict(zone.capacity).get(resource, 0), MAX_DEVICES)
        used = size - dict(zone.available).get(resource, 0)
        marks += [{ZONE: str(place)} | ({_IN_USE: ""} if card < used else {}) for card in range(size)]
    if not marks or (count := dict(node.allocatable).get(resource, 0)) > MAX_DEVICES:
        return node
    left = iter(marks)
    cards = node.devices or tuple(Device(str(index)) for index in range(count))
    return replace(node, devices=tuple(_in_zone(x, next(left, {ZONE: ""})) if x.healthy else x for x in cards))


def _in_zone(card: Device, marks: dict[str, str]) -> Device:
    """Groups of linked cards end at the zone's edge, so that a pod that asks for a link stays in one zone too."""
    links = {key: marks[ZONE] and f"{value}/{marks[ZONE]}" for key, value in card.attributes if key in LINKS}
    return with_attributes(card, marks | links)


def in_one_zone(shape: Shape) -> Shape:
    """For a shape with whole GPUs from a device plugin."""
    cards = shape.cards or Cards()
    return shape if cards.linked_by else replace(shape, cards=replace(cards, linked_by=ZONE))


def on_cards_in_use(shape: Shape) -> Shape:
    cards = shape.cards or Cards()
    return replace(shape, cards=replace(cards, selector=(*cards.selector, Requirement(_IN_USE, "Exists"))))
