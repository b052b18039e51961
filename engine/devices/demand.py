"""Rewrites pods and gangs, so that their claims become a demand for devices, and their GPUs a request."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ..model.rows import (
    CARDS,
    MAX_INDEXES,
    NODE_NAME,
    ZONE,
    Cards,
    Claim,
    ClaimUse,
    DeviceRequest,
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
    source_key,
)
from ..model.status import first_problem
from ..nodes.cards import is_fraction
from . import mechanisms
from .accelerators import shape_with_gpus
from .catalog import is_over, shapes_of
from .extended import answering
from .filters import Filter, Reach
from .joins import Joins
from .kinds import CLAIM
from .mechanisms import confined, with_amount
from .requests import Asked, Compiled, Compiler, Refusal, Wanted
from .selection import HELD, TYPE_FILTER
from .supply import CLAIMS_ONLY
from .zones import in_one_zone, on_cards_in_use, zones_of

_HIGHEST_PRIORITY = 2**31 - 1


class Restrictions(NamedTuple):
    """What the cluster's nodes mean for plain requests for GPUs."""

    #: Some node cannot answer such a request.
    nodes: bool
    #: Some node has cards that only answer claims.
    cards: bool
    #: The other resources that count as GPUs.
    accelerators: frozenset[str]
    #: Some node admits a pod only within one NUMA zone.
    zones: bool


def names_mechanisms(shape: Shape) -> bool:
    return any(each.key == mechanisms.LABEL for each in shape.selector)


def restricted(shape: Shape, gpu: str, restrictions: Restrictions) -> Shape:
    """Keeps a request for the GPU resource off the nodes and cards that cannot answer it."""
    if not any(restrictions) or names_mechanisms(shape):
        return shape
    if restrictions.accelerators and (other := shape_with_gpus(shape, gpu, restrictions.accelerators)) is not shape:
        return _interned(in_one_zone(other) if restrictions.zones else other)
    if gpu not in dict(shape.requests) and not is_fraction(shape.cards):
        return shape
    if restrictions.zones and not is_fraction(shape.cards):
        shape = in_one_zone(shape)
    if restrictions.nodes:
        shape = confined(shape, mechanisms.FOR_RESOURCE)
    if restrictions.cards:
        cards = shape.cards or Cards()
        selector = (*cards.selector, Requirement(CLAIMS_ONLY, "DoesNotExist"))
        shape = replace(shape, cards=replace(cards, selector=selector))
    return _interned(shape)


def asks_for(shape: Shape, resources: frozenset[str]) -> bool:
    return bool(resources) and any(name in resources for name, _ in shape.requests)


def stand_in_key(claim: Key) -> Key:
    """No real pod can have this name."""
    return Key("Pod", claim.namespace, f"claim:{claim.name}")


def entry_name(use: ClaimUse, place: int) -> str | None:
    """What plans call one of a pod's claims. Null for the one that stands for its extended resources."""
    return None if use.extended else use.name or str(place)


class _Used(NamedTuple):
    """One of a pod's claims, or the template that stands in for it."""

    name: str | None
    claim: Claim
    shared: bool

    def wanted(self) -> Wanted:
        return Wanted(self.name, self.claim.requests, self.claim.matches, self.shared)


class PodRewriter:
    """Resolves the claims of pods and gangs, for one state of the catalog. It owns the warnings about the current row.

    `use` registers each filter that devices must be checked against. `resources` are the extended resources, other
    than the GPU resource, that some class answers.
    """

    def __init__(
        self,
        joins: Joins,
        gpu: str,
        use: Callable[[Filter], Reach],
        restrictions: Restrictions,
        resources: frozenset[str],
    ) -> None:
        self._joins, self._catalog, self._gpu, self._use = joins, joins.catalog, gpu, use
        self._restrictions, self._resources = restrictions, resources
        self._warnings: list[str] = []

    def rows(self, row: Pod | Gang) -> list[Row]:
        self._warnings = []
        made = self._pod(row) if isinstance(row, Pod) else self._gang(row)
        if not self._warnings:
            return [made]
        return [made, Notice(**source_key(row)._asdict(), message=f"resourceClaims: {self._warnings[0]}")]

    def stand_in(self, key: Key, claim: Claim) -> list[Row]:
        """A claim that outlives its pod becomes a pod on its way out, so that a nominee waits and evicts no more.

        Its priority keeps new nominations from counting on it, as the real pod may only be missing from an export.
        """
        if (node := self._joins.left_behind(claim)) is None:
            return []
        held = self._joins.listing(node).bits(claim.allocation or ())
        shape = self._with_demand(Shape(), self._compiled(Asked(allocated=held)), 0)
        pod = Pod(namespace=key.namespace, name=stand_in_key(key).name, shape=shape, node=node, devices=_indexes(held))
        return [replace(pod, state="terminating", priority=_HIGHEST_PRIORITY, preemptable=False)]

    def _pod(self, pod: Pod) -> Pod:
        if pod.node and not is_over(pod):
            return self._bound(pod, pod.node)
        shape, problem = self._waiting(pod, pod.shape)
        return pod if shape is pod.shape else replace(pod, shape=shape, problem=first_problem(pod.problem, problem))

    def _gang(self, gang: Gang) -> Gang:
        sets, problem = [], gang.problem
        for each in gang.pod_sets:
            shape, found = self._waiting(gang, each.shape)
            sets.append(each if shape is each.shape else replace(each, shape=shape))
            problem = first_problem(problem, found if each.count else None)
        return replace(gang, pod_sets=tuple(sets), problem=problem)

    def _waiting(self, row: Pod | Gang, shape: Shape) -> tuple[Shape, Problem | None]:
        if is_over(row):
            return (replace(shape, claims=()) if shape.claims else shape), None
        if not shape.claims and not asks_for(shape, self._resources):
            return self._unclaimed(shape), None
        try:
            if isinstance(row, Gang) and row.suspended:
                self._wait_for_ending_claims(row.namespace, shape)
            return self._claimed(row.namespace, shape), None
        except Refusal as refusal:
            where = f"{short_kind(row.kind)} {row.namespace}/{row.name}: resourceClaims"
            return replace(shape, claims=()), Problem(refusal.problem.reason, f"{where}: {refusal.problem.message}")

    def _wait_for_ending_claims(self, namespace: str, shape: Shape) -> None:
        """A victim that is resumed would keep its claim allocated, and so take the devices back from its preemptor."""
        for name in (use.claim for use in shape.claims if use.claim):
            if (claim := self._catalog.claim(namespace, name)) and self._joins.is_ending(claim):
                raise Refusal("Held", f"ResourceClaim {name} is still allocated to pods that are ending")

    def _unclaimed(self, shape: Shape) -> Shape:
        for each in shape.cards.selector if shape.cards else ():
            if each.key.startswith(TYPE_FILTER):
                self._use(each.key)
        return restricted(shape, self._gpu, self._restrictions)

    def _look_up(self, namespace: str, shape: Shape) -> tuple[list[_Used], list[str]]:
        """A pod's claims, and what is missing. A template stands in for a claim that has not been seen yet."""
        found: list[_Used] = []
        missing, seen = [], set()
        for place, use in enumerate(shape.claims):
            name, claim = entry_name(use, place), self._catalog.claim(namespace, use.claim) if use.claim else None
            if claim is not None:
                if claim.name not in seen and not (use.extended and claim.allocation is None):
                    found.append(_Used(name, claim, self._joins.users(claim).are_several))
                seen.add(claim.name)
            elif use.template and (template := self._joins.template(namespace, use.template)):
                found.append(_Used(name, template, False))
            elif not use.extended:
                missing.append(f"ResourceClaim {use.claim}" if use.claim else f"ResourceClaimTemplate {use.template}")
        return found, missing

    def _claimed(self, namespace: str, shape: Shape) -> Shape:
        claims, missing = self._look_up(namespace, shape)
        if missing:
            raise Refusal("Invalid", f"{missing[0]} is missing")
        for each in claims:
            if each.claim.problem:
                raise Refusal(each.claim.problem.reason, each.claim.problem.message)
        # A pod whose claims have their devices runs on exactly those.
        node, held = None, 0
        if devices := {identity for each in claims for identity in each.claim.allocation or ()}:
            if (node := self._joins.node_of(devices)) is None:
                raise Refusal("Unsupported", "its claims are allocated, but not to devices in the slices of one node")
            held = self._held(claims, node)
        shape, asked = replace(shape, claims=()), self._asked(namespace, shape, claims, held)
        if not asked.claims and not held:
            return _interned(self._unclaimed(shape))
        compiled, plain = self._compiled(asked), self._plain_gpus(shape, claims)
        if (plain or is_fraction(shape.cards)) and (compiled.affects_cards or _has_cards(held)):
            raise Refusal("Unsupported", "gangpack does not combine claims for GPUs with other requests for GPUs")
        if compiled.warning:
            self._warnings.append(compiled.warning)
        return self._with_demand(shape, compiled, plain, node)

    def _held(self, claims: Sequence[_Used], node: str) -> int:
        listing, held = self._joins.listing(node), 0
        for each in claims:
            held |= listing.bits(each.claim.allocation or ()) << MAX_INDEXES * each.shared
        return held

    def _plain_gpus(self, shape: Shape, claims: Sequence[_Used]) -> int:
        """Those that it requests as a resource, unless a claim has been allocated for them."""
        plain = dict(shape.requests).get(self._gpu, 0)
        for name, claim, _ in claims:
            if plain and name is None and (node := self._joins.node_of(claim.allocation or ())):
                plain -= (self._joins.listing(node).bits(claim.allocation or ()) & CARDS).bit_count()
        return max(0, plain)

    def _asked(self, namespace: str, shape: Shape, claims: Sequence[_Used], held: int) -> Asked:
        wanted = [each for each in claims if each.claim.allocation is None and each.claim.requests]
        shared = sorted((each for each in wanted if each.shared), key=lambda each: each.claim.name)
        for each in shared:
            if held >> MAX_INDEXES or not self._is_shared_alike(each.claim):
                raise Refusal(
                    "Unsupported",
                    f"the pods of ResourceClaim {each.claim.name} differ in the other claims that they share, "
                    "or only some of those are allocated",
                )
        parts = [each.wanted() for each in (*shared, *(each for each in wanted if not each.shared))]
        if asks_for(shape, self._resources) and all(each.name is not None for each in claims):
            parts.append(self._extended(shape))
        return Asked(
            tuple(parts),
            group="/".join((namespace, *(each.claim.name for each in shared))) if shared else "",
            allocated=held,
            granted=tuple([x for name, claim, _ in claims if name and claim.allocation for x in claim.requests]),
            link=shape.cards.linked_by if shape.cards else None,
        )

    def _extended(self, shape: Shape) -> Wanted:
        classes = self._joins.once("classes by resource", lambda: answering(self._catalog))
        amounts = (pair for pair in shape.requests if pair[0] in self._resources)
        return Wanted(None, tuple(DeviceRequest(name, classes[name].name, count) for name, count in amounts))

    def _is_shared_alike(self, claim: Claim) -> bool:
        """Whether all its users share the same claims, which can then be allocated as one."""

        def shared_by(shape: Shape) -> frozenset[str]:
            claims = self._look_up(claim.namespace, shape)[0]
            return frozenset(x.claim.name for x in claims if x.shared and x.claim.allocation is None)

        def join() -> bool:
            users = self._joins.users(claim)
            shapes = {shape for row in (*users.pods, *users.workloads) for shape in shapes_of(row)}
            return len({names for names in map(shared_by, shapes) if claim.name in names}) <= 1

        return self._joins.once(("shared alike", Key(CLAIM, claim.namespace, claim.name)), join)

    def _compiled(self, asked: Asked) -> Compiled:
        return self._joins.once(asked, lambda: Compiler(self._catalog, self._use).compile(asked))

    def _with_demand(self, shape: Shape, compiled: Compiled, plain: int, node: str | None = None) -> Shape:
        """`plain` is the GPUs that do not come from its claims."""
        demand = compiled.demand
        cards = shape.cards if shape.cards and (plain or is_fraction(shape.cards)) else Cards()
        requests = with_amount(shape.requests, self._gpu, plain + demand.gpus)
        shape = replace(shape, claims=(), requests=requests, cards=replace(cards, demand=demand))
        shape = confined(shape, mechanisms.FOR_CLAIMS) if demand.gpus else self._unclaimed(shape)
        return _interned(confined(shape, Requirement(NODE_NAME, "In", (node,))) if node else shape)

    def _bound(self, pod: Pod, node: str) -> Pod:
        """Its shape has the rules that its claims would set elsewhere. Failing that, it stays put."""
        pod = self._on_registered_cards(pod, node)
        shape = pod.shape
        if not shape.claims and not asks_for(shape, self._resources):
            shape = self._unclaimed(shape)
            if shape.cards and shape.cards.linked_by == ZONE and not pod.devices and zones_of(self._catalog, node):
                shape = _interned(on_cards_in_use(shape))
            return pod if shape is pod.shape else replace(pod, shape=shape)
        claims, missing = self._look_up(pod.namespace, shape)
        held, plain = self._held(claims, node), self._plain_gpus(shape, claims)
        is_fraction_or_plain = bool(plain) or is_fraction(shape.cards)
        if missing and self._joins.listing(node).slices:
            self._warnings.append(
                f"{missing[0]} is missing, so devices that the pod holds may look free; export resourceclaims too"
            )
        compiled, is_seen = None, all(each.claim.allocation is not None for each in claims)
        with suppress(Refusal):
            if not missing and not any(each.claim.problem for each in claims if each.claim.allocation is None):
                compiled = self._compiled(self._asked(pod.namespace, shape, claims, held))
        annotated = sum(1 << index for index in pod.devices)
        if compiled is None:
            # Its annotation is all that is known of the rest.
            held |= 0 if is_fraction_or_plain or not self._joins.listing(node).gpus else annotated
            compiled = self._compiled(Asked(allocated=held))
        if compiled.demand.requests:
            # Some claim has not been seen allocated, so it keeps what a plan gave it, or the kernel guesses.
            is_told = is_fraction_or_plain or (
                compiled.only_gpus and not held and len(pod.devices) == compiled.demand.gpus
            )
            shape = self._with_demand(shape, compiled, plain, node if held else None)
            return replace(pod, shape=shape, devices=pod.devices if is_told else ())
        devices = _indexes(held | (annotated if is_fraction_or_plain else 0))
        if is_seen and not missing and (movable := self._movable(pod, claims, held)):
            return replace(pod, shape=movable, devices=devices)
        return replace(pod, shape=self._with_demand(shape, compiled, plain, node), devices=devices)

    def _movable(self, pod: Pod, claims: Sequence[_Used], held: int) -> Shape | None:
        """The shape that a bound pod had while it waited, unless that says less about what it holds."""
        if any(each.shared or each.claim.problem for each in claims):
            return None
        unallocated = [x._replace(claim=replace(x.claim, allocation=None)) for x in claims if x.name is not None]
        asked, gpus = self._asked(pod.namespace, pod.shape, unallocated, 0), (held & CARDS).bit_count()
        if not asked.claims:
            return None if held & ~CARDS else _interned(self._unclaimed(replace(pod.shape, claims=())))
        with suppress(Refusal):
            compiled, plain = self._compiled(asked), dict(pod.shape.requests).get(self._gpu, 0)
            by_claims = gpus - (plain - self._plain_gpus(pod.shape, claims))
            if held and not compiled.demand.more_gpus and compiled.demand.gpus == by_claims:
                return self._with_demand(pod.shape, compiled, plain)
        return None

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


def _has_cards(held: int) -> bool:
    return bool((held | held >> MAX_INDEXES) & CARDS)


@lru_cache(maxsize=4096)
def _indexes(devices: int) -> tuple[int, ...]:
    return tuple(index for index in range(devices.bit_length()) if devices >> index & 1)


@lru_cache(maxsize=4096)
def _interned(shape: Shape) -> Shape:
    """Equal pods share one shape."""
    return shape
