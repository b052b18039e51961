"""What a `lending` queue charges for a pod's requests, where the settings say that it is something else."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from ..model.rows import Amounts, Settings, Shape, Transformation
from ..nodes.cards import demand_of


def _claims_gpus(shape: Shape) -> bool:
    return (demand := demand_of(shape)) is not None and demand.gpus + demand.more_gpus > 0


class Accounting(NamedTuple):
    excluded_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[tuple[str, str], ...] = ()
    ignore_undeclared: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "Accounting":
        return cls(
            settings.excluded_prefixes or (),
            settings.transformations or (),
            settings.device_class_mappings or (),
            bool(settings.ignore_undeclared),
        )

    def _counts(self, resource: str) -> bool:
        return resource == "pods" or not resource.startswith(self.excluded_prefixes)

    def _transformation(self, resource: str) -> Transformation | None:
        return next((each for each in self.transformations if each.input == resource != "pods"), None)

    def _mapped(self, shape: Shape) -> Counter[str]:
        """What is charged for the devices of its claims, in place of the GPUs among them."""
        demand, resources, found = demand_of(shape), dict(self.device_class_mappings), Counter[str]()
        for name, count in demand.classes if demand else ():
            if name in resources:
                found[resources[name]] += count
        return found

    def resources(self, requested: Iterable[str], shape: Shape, gpu: str) -> Iterator[str]:
        """Those that may be charged for what a shape requests."""
        yield from (mapped := self._mapped(shape))
        for resource in requested:
            if self._counts(resource) and not (resource == gpu and mapped and _claims_gpus(shape)):
                rule = self._transformation(resource)
                if rule is None or rule.retain:
                    yield resource
                yield from (name for name, _ in rule.outputs) if rule else ()

    def charged(self, amounts: Amounts, shape: Shape, gpu: str, per_gpu: int) -> Amounts:
        """`per_gpu` is what one GPU counts for, in the shape's amounts and in the result."""
        if not (self.excluded_prefixes or self.transformations or self.device_class_mappings):
            return amounts
        units = {"cpu": 1000, gpu: per_gpu}
        asked = {name: Fraction(amount, units.get(name, 1)) for name, amount in amounts}
        kept, made = dict[str, Fraction](), dict[str, Fraction]()
        if mapped := self._mapped(shape):
            kept.update({name: Fraction(count) for name, count in mapped.items()})
            asked = {name: amount for name, amount in asked.items() if name != gpu or not _claims_gpus(shape)}
        asked = {name: amount for name, amount in asked.items() if self._counts(name)}
        for resource, amount in asked.items():
            rule = self._transformation(resource)
            if rule is None or rule.retain:
                kept[resource] = kept.get(resource, 0) + amount
            for name, factor in rule.outputs if rule else ():
                assert rule
                made[name] = made.get(name, 0) + amount * asked.get(rule.multiply_by or "", 1) * Fraction(str(factor))
        total = Counter[str]()
        # Outputs cancel each other, but never a request.
        for name, amount in (*kept.items(), *made.items()):
            total[name] += max(0, math.ceil(amount * units.get(name, 1)))
        return tuple(sorted((+total).items()))


AS_REQUESTED = Accounting()
