"""A gang as a tree of parts: groups with levels and minimums, over leaves of interchangeable pods."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from ...kernels import records
from ..model.rows import Gang, Locality, Shape, Slice, Subgroups
from ..model.selectors import matches
from .members import Member, PodSetMembers, is_unsure, singly
from .tags import UNTAGGED, Tagging

Tagger = Callable[[Member], Tagging]


@dataclass(slots=True)
class Part:
    minimum: int = 0
    children: list["Part"] = field(default_factory=list)
    #: Null is all of them.
    min_parts: int | None = None
    #: Only its required and preferred levels and their tree count.
    locality: Locality | None = None
    # The rest is for leaves.
    pod_set: PodSetMembers | None = None
    name: str = ""
    members: list[Member] = field(default_factory=list)
    #: Of its pods that are not bound. Null if all are.
    shape: Shape | None = None
    tagging: Tagging = UNTAGGED
    step: int = 1
    slices: tuple[Slice, ...] = ()

    def size(self) -> int:
        if self.children:
            return sum(child.size() for child in self.children)
        return _size(self.members)

    def own_size(self) -> int:
        return 0 if self.children else _size(self.members)

    def held(self) -> int:
        return sum(child.held() for child in self.children) + len([each for each in self.members if each.node])

    def needed_parts(self) -> int:
        return len(self.children) if self.min_parts is None else self.min_parts

    def is_met(self, count: Callable[["Part"], int]) -> bool:
        """Whether it has its minimum, when each part has that many pods."""
        met = sum(child.is_met(count) for child in self.children)
        return count(self) >= self.minimum and met >= self.needed_parts()

    def least(self) -> int:
        """The fewest pods that it can run with."""
        smallest = sorted(child.least() for child in self.children)[: self.needed_parts()]
        return max(self.minimum, sum(smallest))

    def walk(self, depth: int = 1) -> Iterator[tuple["Part", int]]:
        yield self, depth
        for child in self.children:
            yield from child.walk(depth + 1)


def _size(members: list[Member]) -> int:
    return len(members[0].ranks) if len(members) == 1 else sum([len(member.ranks) for member in members])


def _tenure(member: Member) -> int:
    """Equal for members that keep or lose their room together, short of an eviction."""
    is_told = member.state == records.ASSUMED and member.pod is not None and not is_unsure(member)
    return records.BOUND if is_told else member.state


def are_countable(layers: tuple[Slice, ...]) -> bool:
    """Whether one leaf can hold many such slices. Otherwise each is a part of its own."""
    return len(layers) <= records.MAX_SLICES and all(each.required for each in layers)


def _whole_slices(member: Member, size: int) -> range:
    """Where a run of placeholders holds whole slices."""
    ranks = member.ranks
    if len(ranks) == 1:
        return range(0)
    start = -ranks[0] % size
    return range(start, start + (len(ranks) - start) // size * size)


def _slices(members: list[Member], size: int) -> Iterator[list[Member]]:
    """The members of each slice. A run of placeholders stands alone for all the slices that it fills."""

    def pieces() -> Iterator[Member]:
        for member in members:
            if whole := _whole_slices(member, size):
                ranks = member.ranks
                yield from singly([replace(member, ranks=ranks[: whole.start])])
                yield replace(member, ranks=ranks[whole.start : whole.stop])
                yield from singly([replace(member, ranks=ranks[whole.stop :])])
            else:
                yield from singly([member])

    return (list(found) for _, found in groupby(pieces(), key=lambda member: member.ranks[0] // size))


def _one_by_one(found: list[Member], size: int) -> list[list[Member]]:
    ranks = found[0].ranks
    if len(ranks) <= size:
        return [found]
    return [[replace(found[0], ranks=ranks[start : start + size])] for start in range(0, len(ranks), size)]


def _levels(locality: Locality | None) -> Locality | None:
    return locality if locality and (locality.required or locality.preferred) else None


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


class Builder:
    """Arranges members in parts. It owns nothing."""

    def __init__(self, tagger: Tagger, gpu: str) -> None:
        self._tagger = tagger
        self._gpu = gpu

    def subgroup(self, row: Gang, pod_sets: list[PodSetMembers], inner_parts: list[Part], ruled: bool) -> Part:
        """`ruled` says that an enclosing row states the minimum, so that pod sets have only those they state."""
        flexible = ruled or row.independent or row.minimum is not None
        rest = [pod_set.members for pod_set in pod_sets]
        children = [self._subgroups(policy, pod_sets, rest) for policy in row.subgroups]
        together: dict[str, list[Part]] = {}
        for pod_set, members in zip(pod_sets, rest, strict=True):
            minimum = self._minimum_of(row, pod_set, flexible)
            if row.subgroups:
                minimum = max(0, minimum - _size(pod_set.members) + _size(members))
            if not members and not minimum:
                continue
            group = pod_set.locality.group if pod_set.locality else None
            part = self._pod_set(pod_set, members, minimum, None if group else _levels(pod_set.locality))
            (together.setdefault(group, []) if group else children).append(part)
        for parts in together.values():
            first = next(leaf.pod_set for leaf, _ in parts[0].walk() if leaf.pod_set)
            children.append(self._group(parts, 0, _levels(first.locality)))
        if row.minimum_groups is not None or (row.independent and inner_parts and not ruled and not pod_sets):
            wanted = 1 if row.minimum_groups is None else row.minimum_groups
            children.append(self._group(inner_parts, 0, None, wanted))
        else:
            children += inner_parts
        minimum = self._gang_minimum(row, pod_sets, ruled)
        if row.subgroups:
            minimum = max(minimum, sum(self._minimum_of(row, pod_set, flexible) for pod_set in pod_sets))
        return self._group(children, minimum, _levels(row.locality))

    @staticmethod
    def _gang_minimum(row: Gang, pod_sets: list[PodSetMembers], ruled: bool) -> int:
        if row.independent:
            return 0 if ruled else 1
        if row.minimum is None:
            return 0
        stated = sum(pod_set.template.count - pod_set.discounted for pod_set in pod_sets if pod_set.template)
        succeeded = sum(pod_set.succeeded for pod_set in pod_sets)
        if any(pod_set.template and pod_set.template.done for pod_set in pod_sets):
            # Completed ranks will not come back, whatever the policy says.
            return min(row.minimum, stated)
        return max(
            0, row.minimum - (succeeded if row.counts_succeeded else sum(pod_set.discounted for pod_set in pod_sets))
        )

    @staticmethod
    def _minimum_of(row: Gang, pod_set: PodSetMembers, flexible: bool) -> int:
        template = pod_set.template
        if row.independent:
            return 0
        stated = next((count for name, count in row.set_minimums if name == pod_set.name), None)
        if stated is not None:
            return max(0, stated - (pod_set.succeeded if row.counts_succeeded else 0))
        if template and template.minimum is not None:
            return max(0, template.minimum - pod_set.discounted)
        if flexible:
            return 0
        return template.count - pod_set.discounted if template else _size(pod_set.members) + len(pod_set.unusable)

    def _subgroups(self, policy: Subgroups, pod_sets: list[PodSetMembers], rest: list[list[Member]]) -> Part:
        """Takes the members that a policy selects out of `rest`."""
        found: dict[tuple[str, ...], dict[int, list[Member]]] = {}
        for place, members in enumerate(rest):
            others = []
            for member in members:
                values = tuple(member.labels.get(key, "") for key in policy.keys)
                if all(values) and matches(policy.selector, member.labels):
                    found.setdefault(values, {}).setdefault(place, []).append(member)
                else:
                    others.append(member)
            rest[place] = others
        groups = [
            self._group(
                [self._pod_set(pod_sets[place], members, 0, None) for place, members in found[values].items()],
                policy.size,
                _levels(policy.locality),
            )
            for values in sorted(found, key=lambda each: [(len(value), value) for value in each])
        ]
        return self._group(groups, 0, None, policy.minimum)

    def _pod_set(self, pod_set: PodSetMembers, members: list[Member], minimum: int, locality: Locality | None) -> Part:
        step = pod_set.template.step if pod_set.template else 1
        if pod_set.locality and pod_set.locality.slices and members:
            return self._sliced(pod_set, members, pod_set.locality.slices, minimum, step, locality)
        return self._group(self._leaves(pod_set, members, step), _round_up(minimum, step), locality)

    def _leaves(self, pod_set: PodSetMembers, members: list[Member], step: int = 1) -> list[Part]:
        """One leaf for each kind of pod that is not bound. Bound pods join the leaf of their shape, or the first."""
        kinds: dict[tuple[Shape, Tagging], list[Member]] = {}
        bound: list[Member] = []
        for member in members:
            if member.state == records.BOUND:
                bound.append(member)
            else:
                kinds.setdefault((member.shape, self._tagger(member)), []).append(member)
        leaves = [
            Part(pod_set=pod_set, name=pod_set.name, members=found, shape=shape, tagging=tagging)
            for (shape, tagging), found in kinds.items()
        ] or [Part(pod_set=pod_set, name=pod_set.name)]
        if bound:
            by_shape = {leaf.shape: place for place, leaf in enumerate(leaves)}
            bound.sort(key=lambda member: by_shape.get(member.shape, 0))
            for place, found in groupby(bound, key=lambda member: by_shape.get(member.shape, 0)):
                leaves[place].members[:0] = found
        if len(leaves) == 1:
            leaves[0].step = step
        elif pod_set.template is None:
            for place, leaf in enumerate(leaves[1:], 2):
                leaf.name = f"{pod_set.name}-{place}"
        return leaves

    def _sliced(
        self,
        pod_set: PodSetMembers,
        members: list[Member],
        layers: tuple[Slice, ...],
        minimum: int,
        step: int,
        locality: Locality | None,
    ) -> Part:
        """Whole slices of one shape stay in one leaf, which kernels count in slices. Any other is a group."""
        assert pod_set.locality
        layer, rigid = layers[0], minimum >= _size(members)
        countable = are_countable(layers)
        level = Locality(
            layer.level if layer.required else None, None if layer.required else layer.level, pod_set.locality.tree
        )
        bulk: list[Member] = []
        needed: list[Part] = []
        optional: list[Part] = []
        kind = None
        for found in _slices(members, layer.size):
            held = sum(member.node is not None for member in found)
            kinds = {(each.shape, self._tagger(each)) for each in found if each.state != records.BOUND}
            is_whole = _size(found) >= layer.size and (not held or len(set(map(_tenure, found))) == 1)
            if countable and is_whole and len(kinds | {kind} - {None}) <= 1:
                kind = next(iter(kinds), kind)
                bulk += found
                continue
            (needed if rigid or held else optional).extend(
                self._sliced(pod_set, each, layers[1:], _size(each), 1, level)
                if len(layers) > 1
                else self._group(self._leaves(pod_set, each), _size(each), level)
                for each in _one_by_one(found, layer.size)
            )
        if bulk:
            (leaf,) = self._leaves(pod_set, bulk, layer.size if needed or optional else math.lcm(step, layer.size))
            leaf.slices = layers
            needed.insert(0, leaf)
        if optional:
            needed.append(self._group(optional, 0, None, 0))
        return self._group(needed, minimum, locality)

    def _group(
        self, children: list[Part], minimum: int, locality: Locality | None, min_parts: int | None = None
    ) -> Part:
        if min_parts == len(children):
            min_parts = None
        if len(children) == 1 and min_parts is None and not (locality and children[0].locality):
            (part,) = children
            part.minimum, part.locality = max(part.minimum, minimum), part.locality or locality
        else:
            part = Part(minimum, sorted(children, key=self._ease), min_parts, locality)
        if part.minimum and part.children and part.minimum >= part.size():
            _insist_on_all(part)
        part.minimum = _round_up(part.minimum, part.step)
        return part

    def _ease(self, part: Part) -> tuple[int, ...]:
        """Hard parts are placed first, and parts with affinity to another last."""
        shapes = [leaf.shape for leaf, _ in part.walk() if leaf.shape]
        requests = [dict(shape.requests) for shape in shapes]
        largest = (max((each.get(name, 0) for each in requests), default=0) for name in (self._gpu, "cpu", "memory"))
        gpus, *others = (-amount for amount in largest)
        asks = [shape.cards for shape in shapes if shape.cards]
        cards = (
            (bool(each.linked_by), max(each.milli, each.memory_milli), each.memory, bool(each.selector or each.demand))
            for each in asks
        )
        on_cards = (-amount for amount in max(cards, default=(0, 0, 0, 0)))
        return (any(shape.affinity for shape in shapes), not part.held(), gpus, *on_cards, *others)


def _insist_on_all(group: Part) -> None:
    for part, _ in group.walk():
        part.minimum = max(part.minimum, part.size())
        if part.min_parts is not None and part.min_parts < len(part.children):
            part.min_parts = None
