"""Writes a gang's options: its layout, with the requests and quota charges. Equal gangs share the records."""

from typing import NamedTuple

from ..model.rows import Amounts
from ..model.status import Status
from ..queues.admission import Admission
from ..queues.quota import QuotaNodes
from ..storage.arrays import Array, Arrays
from ..storage.forking import Mutable
from ..storage.memo import Dependencies
from ..storage.resources import Resources
from ..storage.runs import Interned, Sweep
from .costs import Costs
from .flavors import charge_for
from .layouts import Layout, Layouts, Option
from .outline import Outline, PartSpec


class Options(NamedTuple):
    first: int
    options: tuple[Option, ...]
    traits: int
    asked: Dependencies


class OptionWriter(Mutable):
    """Owns the option and fit records, which all gangs that ask the same share."""

    def __init__(
        self, arrays: Arrays, resources: Resources, costs: Costs, quota_nodes: QuotaNodes, layouts: Layouts
    ) -> None:
        self._arrays = arrays
        self._resources = resources
        self._costs = costs
        self._quota_nodes = quota_nodes
        self._layouts = layouts
        self._options: Interned[tuple[int, ...]] = Interned(arrays.options)
        self._fits: Interned[tuple[bytes, tuple[int, ...], tuple[int, ...]]] = Interned(arrays.fits)
        #: For gangs that have nothing to place.
        self.idle = Options(arrays.options.take(), (Option(0, (), ()),), 0, set())

    def footprint(self) -> int:
        return self._layouts.footprint() + len(self._options) + len(self._fits)

    def sweep(self, sweep: Sweep, first_options: Array) -> tuple[Array, Array, Array]:
        """Free all but these options and what they refer to. Returns the options, fits and rules that are left."""
        arrays = self._arrays
        self._options.sweep(sweep, first_options)
        options = arrays.options.rows.take(self._options.indexes())
        self._fits.sweep(sweep, options["first_fit"])
        fits = arrays.fits.rows.take(self._fits.indexes())
        return options, fits, self._layouts.sweep(sweep, fits)

    def options(self, admission: Admission, outline: Outline, asked: Dependencies) -> Options | Status:
        layout = self._layouts.layout(admission, outline, asked)
        if isinstance(layout, Status):
            return layout
        mine = set(layout.asked)
        first = self._first_option(layout, self._first_fit(layout, admission, outline.specs, mine))
        asked |= mine
        return Options(first, layout.options, layout.traits, mine)

    def _first_fit(self, layout: Layout, admission: Admission, specs: tuple[PartSpec, ...], asked: Dependencies) -> int:
        costs = self._costs
        requests = [
            costs.request(spec.shape, asked) if spec.shape else self._resources.pod_request(least or ())
            for spec, least in zip(specs, _least_requests(specs), strict=True)
        ]
        amounts = [
            costs.charged(spec.shape, admission.accounting, asked) if spec.shape and admission.queue else None
            for spec in specs
        ]
        charges = [
            -1 if each is None else charge_for(self._quota_nodes, admission, option.picked[spec.wants], each)
            for option in layout.options
            for spec, each in zip(specs, amounts, strict=True)
        ]
        key = (layout.signature, tuple(requests), tuple(charges))
        if (first := self._fits.first.get(key)) is None:
            first = self._fits.add(key, len(charges))
            fits = self._arrays.fits.rows[first : first + len(charges)]
            fits[:] = layout.fits
            fits["request"], fits["charge"] = requests * len(layout.options), charges
        return first

    def _first_option(self, layout: Layout, first_fit: int) -> int:
        key = (first_fit, *[option.tree for option in layout.options])
        if (first := self._options.first.get(key)) is None:
            first, table = self._options.add(key, len(layout.options)), self._arrays.options
            for place, option in enumerate(layout.options):
                record = table.record(tree=option.tree, first_fit=first_fit + place * len(option.masks))
                table.rows[first + place] = record
        return first


def _least_requests(specs: tuple[PartSpec, ...]) -> list[Amounts | None]:
    """For each part, what every pod in it asks at least, so that room for that bounds the room for them all."""
    least = [spec.shape.requests if spec.shape else None for spec in specs]
    for index in range(len(specs) - 1, 0, -1):
        parent = specs[index].parent
        if (mine := least[index]) is not None:
            others = dict(mine if (known := least[parent]) is None else known)
            least[parent] = tuple((name, min(amount, others[name])) for name, amount in mine if name in others)
    return least
