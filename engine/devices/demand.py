"""Rewrites pods and gangs, so that their claims become whole GPUs and a choice of cards."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..model.rows import (
    MAX_DEVICES,
    NODE_NAME,
    Cards,
    Claim,
    ClaimUse,
    DeviceClass,
    Gang,
    Key,
    Node,
    Notice,
    Pod,
    Problem,
    Requirement,
    Row,
    Shape,
    short_kind,
)
from ..model.status import first_problem
from ..nodes.cards import is_fraction
from . import mechanisms
from .catalog import Catalog, class_key, is_over
from .kinds import TEMPLATE
from .mechanisms import confined, with_amount
from .selection import HELD, TYPE_FILTER, Selection, attribute_of, fault_in
from .supply import CLAIMS_ONLY, RESERVED, CardFilter, reservation

_HIGHEST_PRIORITY = 2**31 - 1


class Restrictions(NamedTuple):
    """What a plain request for the GPU resource has to be kept away from."""

    #: Some node cannot answer such a request.
    nodes: bool
    #: Some node has cards that only answer claims.
    cards: bool


def names_mechanisms(shape: Shape) -> bool:
    return any(each.key == mechanisms.LABEL for each in shape.selector)


def restricted(shape: Shape, gpu: str, restrictions: Restrictions) -> Shape:
    """Keeps a request for the GPU resource off the nodes and cards that cannot answer it."""
    if not any(restrictions) or names_mechanisms(shape):
        return shape
    if gpu not in dict(shape.requests) and not is_fraction(shape.cards):
        return shape
    if restrictions.nodes:
        shape = confined(shape, mechanisms.FOR_RESOURCE)
    if restrictions.cards:
        cards = shape.cards or Cards()
        selector = (*cards.selector, Requirement(CLAIMS_ONLY, "DoesNotExist"))
        shape = replace(shape, cards=replace(cards, selector=selector))
    return _interned(shape)


def stand_in_key(claim: Key) -> Key:
    """No real pod can have this name."""
    return Key("Pod", claim.namespace, f"claim:{claim.name}")


def _class_of(claims: Sequence[Claim]) -> str | None:
    return next((request.device_class for claim in claims for request in claim.requests), None)


class _Refusal(Exception):
    """Ends the resolution of a pod's claims, with the reason why it has to wait."""

    def __init__(self, reason: Literal["Invalid", "Unsupported", "Held"], message: str) -> None:
        self.problem = Problem(reason, message)


class PodRewriter:
    """Resolves the claims of pods and gangs, for one state of the catalog.

    `use` registers each filter that cards must be checked against. If gangpack can allocate none of the devices that
    the filter selects, it returns the cause.
    """

    def __init__(
        self, catalog: Catalog, gpu: str, use: Callable[[CardFilter], str | None], restrictions: Restrictions
    ) -> None:
        self._catalog, self._gpu, self._use, self._restrictions = catalog, gpu, use, restrictions

    def rows(self, row: Pod | Gang) -> list[Row]:
        if isinstance(row, Pod):
            if row.node and not is_over(row):
                return self._bound(row, row.node)
            shape, problem = self._waiting(row, row.shape)
            return [
                row if shape is row.shape else replace(row, shape=shape, problem=first_problem(row.problem, problem))
            ]
        sets, problem = [], row.problem
        for each in row.pod_sets:
            shape, found = self._waiting(row, each.shape)
            sets.append(each if shape is each.shape else replace(each, shape=shape))
            problem = first_problem(problem, found if each.count else None)
        return [replace(row, pod_sets=tuple(sets), problem=problem)]

    def stand_in(self, key: Key, claim: Claim) -> list[Row]:
        """A claim that outlives its pod becomes a pod on its way out, so that a nominee waits and evicts no more.

        Its priority keeps new nominations from counting on it, as the real pod may only be missing from an export.
        """
        if (location := self._catalog.left_behind(claim)) is None:
            return []
        node, indexes = location
        shape = Shape(((self._gpu, len(indexes)),), selector=(mechanisms.FOR_CLAIMS,))
        pod = Pod(namespace=key.namespace, name=stand_in_key(key).name, shape=shape, node=node, devices=indexes)
        return [replace(pod, state="terminating", priority=_HIGHEST_PRIORITY, preemptable=False)]

    def _waiting(self, row: Pod | Gang, shape: Shape) -> tuple[Shape, Problem | None]:
        if is_over(row):
            return (replace(shape, claims=()) if shape.claims else shape), None
        if not shape.claims:
            return self._unclaimed(shape), None
        try:
            return _interned(self._claimed(row, shape)), None
        except _Refusal as refusal:
            where = f"{short_kind(row.kind)} {row.namespace}/{row.name}: resourceClaims"
            return replace(shape, claims=()), Problem(refusal.problem.reason, f"{where}: {refusal.problem.message}")

    def _unclaimed(self, shape: Shape) -> Shape:
        for each in shape.cards.selector if shape.cards else ():
            if each.key.startswith(TYPE_FILTER):
                self._use(each.key)
        return restricted(shape, self._gpu, self._restrictions)

    def _find(self, namespace: str, use: ClaimUse) -> Claim | None:
        """A template stands in for a claim that has not been made, or not been seen, yet."""
        claim = self._catalog.claim(namespace, use.claim) if use.claim else None
        if claim is None and use.template:
            return self._catalog.get(Claim, Key(TEMPLATE, namespace, use.template))
        return claim

    def _claimed(self, row: Pod | Gang, shape: Shape) -> Shape:
        claims: list[Claim] = []
        uses = [use for use in shape.claims if not use.extended]
        for use in shape.claims:
            claim = self._find(row.namespace, use)
            if use.extended and (claim is None or claim.allocation is None or claim.problem):
                continue
            if claim is None:
                what = f"ResourceClaim {use.claim}" if use.claim else f"ResourceClaimTemplate {use.template}"
                raise _Refusal("Invalid", f"{what} is missing")
            if claim.problem:
                raise _Refusal(claim.problem.reason, claim.problem.message)
            if claim.kind == TEMPLATE or claim not in claims:
                claims.append(claim)
            if claim.kind != TEMPLATE and self._catalog.sole_user(claim) is None:
                raise _Refusal(
                    "Unsupported", f"ResourceClaim {claim.name} is shared, and gangpack gives each to one pod"
                )
        shape, claims = replace(shape, claims=()), [each for each in claims if each.requests or each.allocation]
        if not claims:
            return self._unclaimed(shape)
        if uses and (is_fraction(shape.cards) or self._gpu in dict(shape.requests)):
            raise _Refusal("Unsupported", "gangpack does not combine claims with other requests for GPUs")
        if any(each.allocation is not None for each in claims):
            return self._allocated(shape, claims)
        return self._unallocated(shape, claims)

    def _unallocated(self, shape: Shape, claims: Sequence[Claim]) -> Shape:
        requests = [request for claim in claims for request in claim.requests]
        count, wanted = sum(each.count for each in requests), requests[0]
        if len({(each.device_class, each.selectors, each.tolerations) for each in requests}) > 1:
            raise _Refusal(
                "Unsupported", "gangpack needs one class, selectors and tolerations in all requests of a pod"
            )
        if count > MAX_DEVICES:
            raise _Refusal("Invalid", f"{count} devices are more than the limit of {MAX_DEVICES}")
        same = {shape.cards.linked_by} if shape.cards and shape.cards.linked_by and count > 1 else set()
        for claim in claims:
            for match in claim.matches:
                if len(set(match.requests) or claim.requests) < len(requests):
                    raise _Refusal("Unsupported", f"matchAttribute {match.attribute} covers only some of the requests")
                same.add(match.attribute)
        source = self._catalog.get(DeviceClass, class_key(wanted.device_class))
        if source is None:
            raise _Refusal("Invalid", f"DeviceClass {wanted.device_class} is missing")
        if source.problem:
            raise _Refusal(source.problem.reason, source.problem.message)
        selection = Selection(source.name, source.selectors + wanted.selectors, wanted.tolerations, tuple(sorted(same)))
        if fault := fault_in(selection.expressions):
            raise _Refusal("Unsupported", fault)
        if cause := self._use(selection):
            raise _Refusal("Unsupported", f"class {source.name} selects only devices that {cause}")
        key = attribute_of(selection)
        cards = Cards(selector=(Requirement(key, "Exists"),), linked_by=key if same and count > 1 else None)
        shape = replace(shape, requests=with_amount(shape.requests, self._gpu, count), cards=cards)
        return confined(replace(shape, device_class=source.name), mechanisms.FOR_CLAIMS)

    def _allocated(self, shape: Shape, claims: Sequence[Claim]) -> Shape:
        """A pod whose claims have their devices runs on exactly those."""
        if any(each.allocation is None for each in claims):
            raise _Refusal("Unsupported", "only some of its claims are allocated")
        held = {identity for claim in claims for identity in claim.allocation or ()}
        if (location := self._catalog.location(held)) is None:
            raise _Refusal("Unsupported", "its claims are allocated, but not to GPUs in the slices of one node")
        cards = Cards(selector=(Requirement(RESERVED, "In", tuple(map(reservation, claims))),))
        shape = replace(shape, requests=with_amount(shape.requests, self._gpu, len(held)), cards=cards)
        shape = replace(shape, device_class=_class_of(claims))
        return confined(shape, mechanisms.FOR_CLAIMS, Requirement(NODE_NAME, "In", location[:1]))

    def _bound(self, pod: Pod, node: str) -> list[Row]:
        shape = pod.shape
        if not shape.claims:
            pod = self._on_registered_cards(pod, node)
            return [pod if (shape := self._unclaimed(pod.shape)) is pod.shape else replace(pod, shape=shape)]
        gpus = self._catalog.gpus(node)
        indexes = {each.identity: index for index, each in enumerate(gpus[:MAX_DEVICES])}
        held: set[int] = set()
        unlocated, warnings = 0, []
        for use in shape.claims:
            claim = self._find(pod.namespace, use)
            if claim is None and not use.extended:
                warnings.append(f"spec.resourceClaims: {use.claim or use.template} is missing")
            elif claim is not None and claim.allocation is None:
                unlocated += 0 if use.extended else self._gpus_asked(claim, node)
            elif claim is not None and self._catalog.sole_user(claim) is not None:
                held.update(indexes[each] for each in claim.allocation or () if each in indexes)
        plain = dict(shape.requests).get(self._gpu, 0)
        count = len(held) + unlocated
        count = max(count, plain) if any(use.extended for use in shape.claims) else count + plain
        if warnings and gpus:
            # Claims that have been seen hold their own devices, whoever uses them.
            count = max(count, len(pod.devices))
        shape = _interned(self._movable(pod, node, count))
        devices = tuple(sorted(held)) or (pod.devices if len(pod.devices) == count else ())
        rows: list[Row] = [replace(pod, shape=shape, devices=devices)]
        if warnings and gpus:
            message = f"{warnings[0]}, so GPUs that the pod holds may look free; export resourceclaims too"
            rows.append(Notice(kind=pod.kind, namespace=pod.namespace, name=pod.name, message=message))
        return rows

    def _movable(self, pod: Pod, node: str, count: int) -> Shape:
        """A bound pod's shape, with the rules that its claims would set elsewhere. Failing that, it stays put."""
        shape = pod.shape
        requests = with_amount(shape.requests, self._gpu, count)
        claims = [self._find(pod.namespace, use) for use in shape.claims if not use.extended]
        usable = [claim for claim in claims if claim and claim.requests and not claim.problem]
        if not claims:
            return self._unclaimed(replace(shape, claims=(), requests=requests))
        if len(usable) == len(claims) and not is_fraction(shape.cards):
            with suppress(_Refusal):
                if (free := self._unallocated(replace(shape, claims=()), usable)).requests == requests:
                    return free
        cards = shape.cards if is_fraction(shape.cards) else None
        shape = replace(shape, claims=(), cards=cards, requests=requests, device_class=_class_of(usable))
        return confined(shape, Requirement(NODE_NAME, "In", (node,)))

    def _gpus_asked(self, claim: Claim, node: str) -> int:
        """For a bound pod whose claim's allocation has not been seen."""
        count, gpus = 0, self._catalog.gpus(node)
        for request in claim.requests if gpus else ():
            source = self._catalog.get(DeviceClass, class_key(request.device_class))
            selection = Selection("", source.selectors if source and not fault_in(source.selectors) else ())
            if any(selection.selects(each.identity.driver, each.offer) for each in gpus):
                count += request.count
        return count

    def _on_registered_cards(self, pod: Pod, node: str) -> Pod:
        """A vGPU pod names its cards by uuid."""
        cards = pod.shape.cards
        if cards is None or not cards.selector or cards.selector[0].key != HELD:
            return pod
        row = self._catalog.get(Node, Key("Node", "", node))
        uuids = cards.selector[0].values
        found = tuple(index for index, each in enumerate(row.devices if row else ()) if each.name in uuids)
        cards = replace(cards, selector=cards.selector[1:])
        return replace(pod, shape=_interned(replace(pod.shape, cards=cards)), devices=found)


@lru_cache(maxsize=4096)
def _interned(shape: Shape) -> Shape:
    """Equal pods share one shape."""
    return shape
