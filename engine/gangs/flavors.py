"""The flavors that each pod set may take, and what a pod is then charged."""

from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

from ..model.rows import Amounts, Gang, Labels, Shape
from ..model.selectors import matches, passes
from ..model.status import Status
from ..nodes.cards import as_asked, demand_of, is_fraction
from ..queues.admission import Admission, Group, Offer
from ..queues.quota import Column, QuotaNodes
from ..storage.store import name_in

MOST_OPTIONS = 256
#: For each resource group of the queue, the flavor taken, or null if nothing is asked of that group.
Picked = tuple[Offer | None, ...]


class Wants(NamedTuple):
    """What decides a pod set's flavors."""

    shapes: tuple[Shape, ...]
    names_levels: bool
    #: The flavors that its pods already have.
    fixed: Picked | None = None
    #: Those are only a nomination's or a reservation's, and have to stay allowed.
    is_promised: bool = False


def resources_of(shape: Shape, admission: Admission, gpu: str) -> list[str]:
    """Those that the queue may charge."""
    has_others = is_fraction(shape.cards) or ((demand := demand_of(shape)) and demand.more_gpus and not demand.gpus)
    requested = [*(name for name, _ in as_asked(shape, gpu)), *([gpu] if has_others else []), "pods"]
    return list(admission.accounting.resources(requested, shape, gpu))


def charge_for(quota_nodes: QuotaNodes, admission: Admission, picked: Picked, amounts: Amounts) -> int:
    """A resource that no group covers is charged to a quota node without quota, so that it blocks the gang."""
    if admission.queue is None:
        return -1
    columns: list[tuple[Column, int]] = []
    for resource, amount in amounts:
        offer = None
        for group, taken in zip(admission.groups, picked, strict=True):
            if resource in group.resources:
                offer = taken
                break
        if offer or not admission.lending or not (resource == "pods" or admission.accounting.ignore_undeclared):
            columns.append(((offer.reference if offer else None, resource), amount))
    return quota_nodes.charge(admission.queue, columns)


def flavors_of_running(
    admission: Admission, row: Gang, pod_set: str, remembered: tuple[str, ...], labels: Callable[[], Labels | None]
) -> Picked:
    """What a pod on a node is charged to: the flavors that another controller gave it, else one that its node is in.

    Of those, it is the one that a cycle gave it, or the first.
    """
    given = {each.flavor for each in row.assignments if each.pod_set == pod_set}
    picked = []
    for group in admission.groups:
        offer = next((each for each in group.offers if each.reference in given), None)
        offers = sorted(group.offers, key=lambda each: each.reference not in remembered) if remembered else group.offers
        if offer is None and len(offers) > 1:
            offer = next((each for each in offers if matches(each.selector, labels() or {})), None)
        picked.append(offer or next(iter(offers), None))
    return tuple(picked)


def _obstacle(offer: Offer, group: Group, wants: Wants, checks_passed: bool) -> Status | None:
    name = name_in(offer.reference)
    if offer.checks and not checks_passed:
        return Status("Held", f"flavor {name} needs admission check {', '.join(offer.checks)} to pass first")
    if not all(passes(shape.tolerations + offer.tolerations, offer.taints) for shape in wants.shapes):
        return Status("Constraints", f"its pods do not tolerate the taints of flavor {name}")
    mixed = len({each.levels is None for each in group.offers}) > 1
    if mixed and wants.names_levels == (offer.levels is None):
        has = "has no topology" if wants.names_levels else "is for pods that ask for a topology"
        return Status("Constraints", f"flavor {name} {has}")
    return None


def choices_for(admission: Admission, wants: Wants, checks_passed: bool, gpu: str) -> Iterator[Picked] | Status:
    """A pod set's combinations of flavors in order of preference, or why it has none."""
    if wants.fixed is not None:
        held = zip(wants.fixed, admission.groups, strict=True) if wants.is_promised else ()
        found = (_obstacle(offer, group, wants, checks_passed) for offer, group in held if offer)
        return next(filter(None, found), None) or iter((wants.fixed,))
    lists: list[list[Offer | None]] = []
    for group in admission.groups:
        if all(group.resources.isdisjoint(resources_of(shape, admission, gpu)) for shape in wants.shapes):
            lists.append([None])
            continue
        obstacles = [_obstacle(offer, group, wants, checks_passed) for offer in group.offers]
        if obstacles and all(obstacles):
            return next(each for each in obstacles if each)
        lists.append([offer for offer, obstacle in zip(group.offers, obstacles, strict=True) if not obstacle] or [None])
    return product(*lists)


def combinations(per_set: list[list[Picked]]) -> tuple[list[tuple[Picked, ...]], bool]:
    """Choices for all pod sets together, and whether there are more than these."""
    found = list(islice(product(*per_set), MOST_OPTIONS + 1))
    if len(found) <= MOST_OPTIONS:
        return found, False
    # Where not all can be tried, those that give every set the same flavors are the likeliest to work.
    alike = [tuple(each if each in own else own[0] for own in per_set) for each in max(per_set, key=len)]
    return list(dict.fromkeys(alike + found))[:MOST_OPTIONS], True
