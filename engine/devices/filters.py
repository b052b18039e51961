"""The filters that pods put to cards, and whether each selects any device that gangpack can allocate."""

from collections.abc import Container, KeysView, Mapping

from ..model.rows import DeviceSlice
from ..storage.forking import Mutable
from .catalog import SLICES, Catalog, uncovered
from .selection import Selection
from .supply import CardFilter

#: A new filter rewrites every node, so this many are kept for their next user.
_MOST_UNUSED = 16


class _Matches(Mutable):
    """Owns, for one filter, the names of the slices in which it selects a device."""

    def __init__(self) -> None:
        self._allocatable: set[str] = set()
        #: The slices in which it selects only devices that gangpack does not allocate, and why not.
        self._uncovered: dict[str, str] = {}

    def update(self, selection: Selection, name: str, source: DeviceSlice | None) -> None:
        self._allocatable.discard(name)
        self._uncovered.pop(name, None)
        if source is None:
            return
        for offer in source.devices:
            if selection.selects(source.driver, offer):
                if (cause := uncovered(source, offer)) is None:
                    self._allocatable.add(name)
                    return
                self._uncovered.setdefault(name, cause)

    def why_unsupported(self) -> str | None:
        return None if self._allocatable else min(self._uncovered.values(), default=None)


class CardFilters(Mutable):
    """Owns the filters that are in use, and a few that were, each with the slices that it matches."""

    def __init__(self) -> None:
        self._matches: dict[CardFilter, _Matches] = {}

    def all(self) -> KeysView[CardFilter]:
        return self._matches.keys()

    def use(self, catalog: Catalog, card_filter: CardFilter) -> str | None:
        """Registers a filter as a dependency. Returns why none of the devices that it selects can be allocated."""
        if card_filter not in self._matches:
            matches = self._matches[card_filter] = _Matches()
            if isinstance(card_filter, Selection):
                for each in catalog.all(DeviceSlice, SLICES):
                    matches.update(card_filter, each.name, each)
                # The user depends on the filter's result, which few changes of a slice alter.
                catalog.read.discard(SLICES)
        catalog.read.add(card_filter)
        return self._matches[card_filter].why_unsupported()

    def update(self, slices: Mapping[str, DeviceSlice | None]) -> list[CardFilter]:
        """Takes in changed or deleted slices. Returns the filters for which `use` now has another result."""
        changed: list[CardFilter] = []
        for card_filter, matches in self._matches.items():
            if isinstance(card_filter, Selection):
                before = matches.why_unsupported()
                for name, source in slices.items():
                    matches.update(card_filter, name, source)
                if matches.why_unsupported() != before:
                    changed.append(card_filter)
        return changed

    def drop_unused(self, used: Container[CardFilter]) -> None:
        unused = [each for each in self._matches if each not in used]
        for age, card_filter in enumerate(reversed(unused)):
            # Tolerations make tainted cards count, which must not outlast their user.
            if age >= _MOST_UNUSED or (isinstance(card_filter, Selection) and card_filter.tolerations):
                del self._matches[card_filter]
