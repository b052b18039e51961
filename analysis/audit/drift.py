"""Compares a cluster with an earlier one."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ...engine.plan.words import counted, some
from .findings import Finding, grouped
from .hardware import model_of, rdma_of
from .survey import Layout, Survey

MODEL, GPUS = "GPU model", "GPUs"


class Difference(NamedTuple):
    node: str
    field: str
    expected: object
    actual: object


def drift_findings(
    survey: Survey, source: str, listed: Collection[str], differences: Iterable[Difference]
) -> Iterator[Finding]:
    """`source` is what the cluster was compared with, and `listed` is its nodes."""
    for (field, expected, actual), alike in grouped(differences, lambda each: each[1:]).items():
        message = f"it is {_shown(actual)} on {counted(len(alike), 'node')}, and {_shown(expected)} in {source}"
        yield Finding("drift", field, message, [each.node for each in alike])
    if absent := sorted(name for name in listed if name not in survey.nodes):
        yield Finding("absent", source, f"the cluster lacks {counted(len(absent), 'node')}: {some(absent)}")
    if new := [name for name in survey.nodes if survey.gpus[name] and name not in listed]:
        yield Finding("unlisted", source, f"it lacks {counted(len(new), 'GPU node')}: {some(new)}")


def _shown(value: object) -> str:
    return "missing" if value is None or value == "" else str(value)


def check_since(survey: Survey, earlier: Survey) -> Iterator[Finding]:
    placed = {name for layout in earlier.layouts for name in layout.paths}
    listed = {name for name in earlier.nodes if earlier.gpus[name] or name in placed or name in survey.nodes}
    return drift_findings(survey, "the snapshot", listed, _differences(survey, earlier))


def _differences(survey: Survey, earlier: Survey) -> Iterator[Difference]:
    levels = dict.fromkeys(level for layout in (*survey.by_labels, *earlier.by_labels) for level in layout.levels)
    common = [name for name in survey.nodes if name in earlier.nodes]
    for name in common:
        old, new = earlier.nodes[name], survey.nodes[name]
        pairs: list[tuple[str, object, object]] = [(key, old.labels.get(key), new.labels.get(key)) for key in levels]
        pairs += [(MODEL, model_of(old), model_of(new))]
        pairs += [(GPUS, earlier.gpus[name] or None, survey.gpus[name] or None)]
        pairs += [(resource, amount, rdma_of(new).get(resource)) for resource, amount in rdma_of(old).items()]
        # A fact that has been added contradicts nothing.
        yield from (Difference(name, *each) for each in pairs if each[1] not in (None, each[2]))
    if survey.by_tiers and earlier.by_tiers:
        yield from _rehomed(survey.by_tiers, earlier.by_tiers, common)


def _rehomed(now: Layout, before: Layout, nodes: list[str]) -> Iterator[Difference]:
    """Discovery gives HyperNodes random names, so one that has gone lives on in that which has most of its nodes."""
    for level in (each for each in before.levels if each in now.levels):
        old, new = (
            {name: path[each.levels.index(level)] for name, path in each.paths.items()} for each in (before, now)
        )
        existing, former = set(new.values()), set(old.values())
        for home, names in grouped(nodes, old.get).items():
            adopters = Counter(each for each in map(new.get, names) if each and each not in former)
            heir = home if home in existing else max(adopters, key=adopters.__getitem__, default=home)
            yield from (
                Difference(name, f"HyperNode at {level}", home, new.get(name))
                for name in names
                if new.get(name) != heir
            )
