"""The filters that pods put to devices, and what each selects in the cluster's slices."""

from collections.abc import Container, KeysView, Mapping
from typing import NamedTuple

from ..model.rows import DeviceSlice
from ..storage.forking import Mutable
from .catalog import SLICES, Catalog
from .joins import uncovered
from .selection import Compared, Selection

#: What a request selects, what a constraint compares, or the attribute key that asks for a type of vGPU card.
Filter = Selection | Compared | str

#: A new filter rewrites every node that has devices, so this many are kept for their next user.
_MOST_UNUSED = 16


class Reach(NamedTuple):
    """What a selection finds. All but the last two are about devices that gangpack allocates."""

    gpus: bool = False
    others: bool = False
    #: Using one of them can take a GPU out of use.
    affects_cards: bool = False
    #: The most on one node. Counted only for a request for all.
    most: int = 0
    #: Why gangpack does not allocate some of them.
    uncovered: str | None = None
    #: A selector fails on some device.
    fails: bool = False


class Match(NamedTuple):
    """What a selection finds in one slice."""

    node: str | None
    #: The names of the devices that it selects.
    names: tuple[str, ...]
    reach: Reach


class _Matches(Mutable):
    """Owns, for one selection, what it finds in each slice, and the sum of that."""

    def __init__(self) -> None:
        self.by_slice: dict[str, Match] = {}
        self.reach = Reach()
        #: How many slices have each reach, and how many devices each node has.
        self._reaches: dict[Reach, int] = {}
        self._on_node: dict[str | None, int] = {}

    def update(self, selection: Selection, slices: Mapping[str, DeviceSlice | None]) -> None:
        for name, source in slices.items():
            if old := self.by_slice.pop(name, None):
                self._count(selection, old, -1)
            if source and (new := _match(selection, source)):
                self.by_slice[name] = new
                self._count(selection, new, 1)
        reaches = [each for each, count in self._reaches.items() if count]
        self.reach = Reach(
            gpus=any(each.gpus for each in reaches),
            others=any(each.others for each in reaches),
            affects_cards=any(each.affects_cards for each in reaches),
            most=max(self._on_node.values(), default=0),
            uncovered=min((each.uncovered for each in reaches if each.uncovered), default=None),
            fails=any(each.fails for each in reaches),
        )

    def _count(self, selection: Selection, match: Match, sign: int) -> None:
        self._reaches[match.reach] = self._reaches.get(match.reach, 0) + sign
        if selection.all and (count := self._on_node.pop(match.node, 0) + sign * len(match.names)):
            self._on_node[match.node] = count


def _match(selection: Selection, source: DeviceSlice) -> Match | None:
    results = [selection.selects(source.driver, offer) for offer in source.devices]
    offers = [offer for offer, result in zip(source.devices, results, strict=True) if result]
    if not offers and None not in results:
        return None
    causes = [uncovered(source, offer) for offer in offers]
    kinds = {(offer.type, bool(offer.consumes)) for offer, cause in zip(offers, causes, strict=True) if not cause}
    gpus = any(kind == "gpu" for kind, _ in kinds)
    reach = Reach(
        gpus=gpus,
        others=any(kind != "gpu" for kind, _ in kinds),
        affects_cards=gpus or ("gpu-part", True) in kinds,
        uncovered=min(filter(None, causes), default=None),
        fails=None in results,
    )
    return Match(source.node, tuple([offer.name for offer in offers]), reach)


class Filters(Mutable):
    """Owns the filters that are in use, and a few that were, each with the slices that it matches."""

    def __init__(self) -> None:
        self._matches: dict[Filter, _Matches] = {}

    def all(self) -> KeysView[Filter]:
        return self._matches.keys()

    def matches(self, selection: Selection) -> Mapping[str, Match]:
        """By the slice's name."""
        return self._matches[selection].by_slice

    def use(self, catalog: Catalog, wanted: Filter) -> Reach:
        """Registers a filter as a dependency."""
        if wanted not in self._matches:
            matches = self._matches[wanted] = _Matches()
            if isinstance(wanted, Selection):
                matches.update(wanted, {each.name: each for each in catalog.all(DeviceSlice, SLICES)})
                # The user depends on the filter's reach, which few changes of a slice alter.
                catalog.read.discard(SLICES)
        catalog.read.add(wanted)
        return self._matches[wanted].reach

    def update(self, slices: Mapping[str, DeviceSlice | None]) -> list[Filter]:
        """Takes in changed or deleted slices. Returns the filters for which `use` now has another result."""
        changed: list[Filter] = []
        for each, matches in self._matches.items():
            if isinstance(each, Selection):
                before = matches.reach
                matches.update(each, slices)
                if matches.reach != before:
                    changed.append(each)
        return changed

    def drop_unused(self, used: Container[Filter]) -> None:
        unused = [each for each in self._matches if each not in used]
        for age, each in enumerate(reversed(unused)):
            # Tolerations and extended resources change what a node offers, which must not outlast their user.
            if age >= _MOST_UNUSED or (isinstance(each, Selection) and (each.tolerations or each.resource)):
                del self._matches[each]
