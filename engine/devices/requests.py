"""Compiles the requests of one pod's claims into a Demand."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from ..model.rows import CARDS, MAX_INDEXES, Demand, DeviceClass, DeviceMatch, DeviceRequest, Problem
from . import encoding
from .catalog import Catalog, class_key
from .encoding import MOST_CONSTRAINTS, MOST_PER_CLAIM, MOST_REQUESTS
from .extended import IMPLICIT
from .filters import Filter, Reach
from .selection import Compared, Selection, fault_in


class Refusal(Exception):
    """Ends the resolution of a pod's claims, with the reason why it has to wait."""

    def __init__(self, reason: Literal["Invalid", "Unsupported", "Held"], message: str) -> None:
        self.problem = Problem(reason, message)


class Wanted(NamedTuple):
    """A claim that has yet to be allocated, without what differs between equal pods."""

    #: Its name in the pod. Null for the claim of its extended resources, whose requests are named after those.
    name: str | None
    requests: tuple[DeviceRequest, ...]
    matches: tuple[DeviceMatch, ...] = ()
    shared: bool = False


class Asked(NamedTuple):
    """All that a pod's claims come to."""

    #: Shared ones first.
    claims: tuple[Wanted, ...] = ()
    #: Names the shared ones.
    group: str = ""
    #: The devices that its other claims have already: a bit for each index, or for that plus MAX_INDEXES if shared.
    allocated: int = 0
    #: The requests of those claims, for quota.
    granted: tuple[DeviceRequest, ...] = ()
    #: A kind of link that its GPUs must have in common.
    link: str | None = None


class Compiled(NamedTuple):
    demand: Demand
    affects_cards: bool
    #: It can only get GPUs.
    only_gpus: bool
    warning: str | None


class _Alternative(NamedTuple):
    request: DeviceRequest
    selection: Selection
    reach: Reach

    @property
    def optional(self) -> bool:
        """A node's own device plugin may answer it."""
        return self.selection.resource is not None and not self.selection.resource.startswith(IMPLICIT)

    @property
    def most(self) -> int:
        return min(self.reach.most, MOST_PER_CLAIM) if self.request.all else self.request.count

    @property
    def least(self) -> int:
        return 1 if self.request.all else self.request.count

    @property
    def gpus(self) -> tuple[int, int]:
        """The least and the most that count as the GPU resource."""
        if self.optional or not self.reach.gpus:
            return 0, 0
        return 0 if self.reach.others else self.least, self.most


def _parent(request: DeviceRequest) -> str:
    return request.name.partition("/")[0]


class Compiler:
    """Owns the demand that it is building. `use` registers each filter that nodes must be checked against."""

    def __init__(self, catalog: Catalog, use: Callable[[Filter], Reach]) -> None:
        self._catalog, self._use = catalog, use
        self._requests: list[encoding.Request] = []
        self._constraints: list[encoding.Constraint] = []
        self._names: list[tuple[str | None, str]] = []
        self._choices: list[list[_Alternative]] = []

    def compile(self, asked: Asked) -> Compiled:
        for place, claim in enumerate(asked.claims):
            self._add_claim(place, claim)
        flat = [each for choice in self._choices for each in choice]
        shared = sum(len(claim.requests) for claim in asked.claims if claim.shared)
        least = most = start = 0
        for choice in self._choices:
            least += min(each.gpus[0] for each in choice) if start >= shared else 0
            most += max(each.gpus[1] for each in choice)
            start += len(choice)
        if asked.link and most > 1:
            self._link(asked.link, flat)
        if len(self._requests) > MOST_REQUESTS or len(self._constraints) > MOST_CONSTRAINTS:
            raise Refusal(
                "Unsupported", f"they exceed the limit of {MOST_REQUESTS} requests or {MOST_CONSTRAINTS} constraints"
            )
        own = (asked.allocated & CARDS).bit_count()
        affects_cards = bool(asked.allocated) or any(each.reach.affects_cards for each in flat)
        words = encoding.demand(
            self._requests,
            self._constraints,
            group=asked.group,
            allocated=asked.allocated,
            gpus=least + own,
            affects_cards=affects_cards,
            is_fixed=least == most and not own and len(flat) == len(self._choices),
            shared_requests=shared,
        )
        demand = Demand(
            words,
            requests=tuple(self._names),
            gpus=least + own,
            more_gpus=most - least + (asked.allocated >> MAX_INDEXES & CARDS).bit_count(),
            classes=self._classes(asked.granted),
            group=asked.group,
            shared_requests=shared,
            allocated=asked.allocated,
        )
        failing = next((each.request.name for each in flat if each.reach.fails), None)
        return Compiled(
            demand,
            affects_cards=any(each.reach.affects_cards for each in flat),
            only_gpus=least == most and not any(each.reach.others for each in flat),
            warning=failing and f"a selector of request {failing} fails on some devices, which therefore do not match",
        )

    def _add_claim(self, place: int, claim: Wanted) -> None:
        first, least = len(self._constraints), 0
        for match in claim.matches:
            self._use(compared := Compared(match.attribute))
            self._constraints.append(encoding.Constraint(encoding.key_of(compared), match.distinct))
        extended = claim.name is None
        for _, requests in groupby(claim.requests, lambda each: each.name if extended else _parent(each)):
            choice = [self._alternative(each, extended) for each in requests]
            _check_reach(choice)
            end = len(self._requests) + len(choice)
            for each in choice:
                names = {each.request.name, _parent(each.request)}
                applying = (not match.requests or not names.isdisjoint(match.requests) for match in claim.matches)
                bits = sum(applies << at for at, applies in enumerate(applying, first))
                count, key = 0 if each.request.all else each.request.count, encoding.key_of(each.selection)
                self._requests.append(encoding.Request(key, count, end, place, bits, each.optional))
                self._names.append((claim.name, each.request.name))
            self._choices.append(choice)
            least += min(0 if each.optional else each.least for each in choice)
        if least > MOST_PER_CLAIM:
            raise Refusal("Invalid", f"{least} devices are more than the limit of {MOST_PER_CLAIM} for one claim")

    def _alternative(self, request: DeviceRequest, extended: bool) -> _Alternative:
        source = self._catalog.get(DeviceClass, class_key(request.device_class))
        if source is None:
            raise Refusal("Invalid", f"DeviceClass {request.device_class} is missing")
        if source.problem:
            raise Refusal(source.problem.reason, source.problem.message)
        expressions = source.selectors + request.selectors
        if fault := fault_in(expressions):
            raise Refusal("Unsupported", fault)
        selection = Selection(expressions, request.tolerations, request.all, request.name if extended else None)
        return _Alternative(request, selection, self._use(selection))

    def _link(self, link: str, flat: Sequence[_Alternative]) -> None:
        bit = 1 << len(self._constraints)
        self._constraints.append(encoding.Constraint(encoding.key_of(link), False))
        for place, each in enumerate(flat):
            if each.reach.gpus:
                request = self._requests[place]
                self._requests[place] = request._replace(constraints=request.constraints | bit)

    def _classes(self, granted: Sequence[DeviceRequest]) -> tuple[tuple[str, int], ...]:
        """The most devices of each class that the pod may get."""
        total: Counter[str] = Counter()
        choices = [
            [(x.request.device_class, x.most) for x in each if not x.selection.resource] for each in self._choices
        ]
        choices += [[(x.device_class, x.count) for x in each] for _, each in groupby(granted, _parent)]
        for choice in choices:
            total.update(dict(sorted(choice)))
        return tuple(sorted((+total).items()))


def _check_reach(choice: Sequence[_Alternative]) -> None:
    """Refuses a request that only devices which gangpack does not allocate could serve."""
    is_served = any(each.reach.gpus or each.reach.others or each.optional for each in choice)
    for each in choice:
        if each.reach.uncovered and (each.request.all or not is_served):
            which = "" if is_served else "only "
            raise Refusal(
                "Unsupported", f"class {each.request.device_class} selects {which}devices that {each.reach.uncovered}"
            )
