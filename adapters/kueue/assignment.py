"""Reads the domains that Kueue has given to an admitted pod set, in either version's form."""

from collections.abc import Iterator

from ...engine.errors import InputError
from ...engine.model.rows import Requirement, Selector
from ..kubernetes.metadata import Fields


class _Domain(Fields):
    values: tuple[str, ...] = ()


class _Individual(Fields):
    prefix: str = ""
    suffix: str = ""
    roots: tuple[str, ...] = ()


class _Values(Fields):
    universal: str | None = None
    individual: _Individual | None = None


class _Slice(Fields):
    values_per_level: tuple[_Values, ...] = ()


class TopologyAssignment(Fields):
    levels: tuple[str, ...] = ()
    domains: tuple[_Domain, ...] = ()
    slices: tuple[_Slice, ...] = ()


def _paths(run: _Slice, field: str) -> Iterator[tuple[str, ...]]:
    sizes = {len(each.individual.roots) for each in run.values_per_level if each.individual} or {1}
    if len(sizes) > 1:
        raise InputError(f"{field}.slices: the levels of a slice list different numbers of domains")
    for place in range(sizes.pop()):
        yield tuple(
            listed.prefix + listed.roots[place] + listed.suffix if (listed := each.individual) else each.universal or ""
            for each in run.values_per_level
        )


def selectors(assignment: TopologyAssignment, field: str) -> tuple[Selector, ...]:
    """A node lies in the assignment if it matches one of these."""
    paths = [each.values for each in assignment.domains]
    paths += [path for run in assignment.slices for path in _paths(run, field)]
    siblings: dict[tuple[str, ...], list[str]] = {}
    for path in paths:
        if not path or len(path) != len(assignment.levels):
            raise InputError(f"{field}: a domain has {len(path)} values for {len(assignment.levels)} levels")
        siblings.setdefault(path[:-1], []).append(path[-1])
    return tuple(
        tuple(
            Requirement(level, "In", values)
            for level, values in zip(assignment.levels, (*((each,) for each in parent), tuple(last)), strict=True)
        )
        for parent, last in siblings.items()
    )
