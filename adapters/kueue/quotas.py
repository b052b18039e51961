"""The `resourceGroups` of a ClusterQueue or Cohort."""

from collections.abc import Sequence
from typing import Any

from ...engine.errors import InputError
from ...engine.model.rows import Quota, ResourceGroup
from ..kubernetes.metadata import Fields
from ..queue_fields import quota_amount
from .marks import FLAVOR


class _Resource(Fields):
    name: str = ""
    nominal_quota: Any = None
    borrowing_limit: Any = None
    lending_limit: Any = None


class _FlavorQuotas(Fields):
    name: str = ""
    resources: tuple[_Resource, ...] = ()


class GroupFields(Fields):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[_FlavorQuotas, ...] = ()


def read_groups(groups: Sequence[GroupFields], is_leaf: bool) -> tuple[tuple[ResourceGroup, ...], tuple[Quota, ...]]:
    result, quotas = [], []
    resources: set[str] = set()
    flavors: set[str] = set()
    for position, group in enumerate(groups):
        path = f"spec.resourceGroups[{position}]"
        names = [flavor.name for flavor in group.flavors]
        _claim(group.covered_resources, resources, f"{path}.coveredResources")
        _claim(names, flavors, f"{path}.flavors")
        references = tuple(f"{FLAVOR}/{name}" for name in names)
        result.append(ResourceGroup(group.covered_resources, references))
        for index, (flavor, reference) in enumerate(zip(group.flavors, references, strict=True)):
            field = f"{path}.flavors[{index}].resources"
            if sorted(resource.name for resource in flavor.resources) != sorted(group.covered_resources):
                raise InputError(f"{field}: must list exactly {', '.join(group.covered_resources)}")
            quotas += [_quota(each, reference, is_leaf, f"{field}[{each.name}]") for each in flavor.resources]
    return tuple(result), tuple(quotas)


def _claim(names: Sequence[str], taken: set[str], field: str) -> None:
    if not names or not all(names):
        raise InputError(f"{field}: is empty or lacks a name")
    for name in names:
        if name in taken:
            raise InputError(f"{field}: {name} is listed twice")
        taken.add(name)


def _quota(resource: _Resource, flavor: str, is_leaf: bool, field: str) -> Quota:
    def read(value: object, name: str) -> int | None:
        return None if value is None else quota_amount(resource.name, value, f"{field}.{name}")

    nominal, lending = read(resource.nominal_quota, "nominalQuota"), read(resource.lending_limit, "lendingLimit")
    if nominal is None:
        raise InputError(f"{field}.nominalQuota: is missing")
    # A cohort also lends what its children lend to it.
    if is_leaf and lending is not None and lending > nominal:
        raise InputError(
            f"{field}.lendingLimit: {resource.lending_limit} is more than the nominalQuota of {resource.nominal_quota}"
        )
    return Quota(resource.name, flavor, nominal, read(resource.borrowing_limit, "borrowingLimit"), lending)
