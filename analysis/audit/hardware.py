"""Checks that nodes which a gang would take together are alike."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial

from ...engine.model.rows import Node
from ...engine.nodes.levels import ZONES
from ...engine.plan.messages import level_title
from ...engine.plan.words import counted
from ...engine.scoring.mix import MODEL_LABEL
from .findings import Finding, grouped, outvoted, tally
from .survey import Layout, Survey

_MODEL_LABELS = (
    MODEL_LABEL,
    "amd.com/gpu.product-name",
    "alibabacloud.com/gpu-card-model",
    "cloud.google.com/gke-accelerator",
)
_RDMA = re.compile(r"rdma|roce(?![a-z])|infiniband|mlnx|hostdev|(?<![a-z])(ib|efa)(?![a-z])", re.IGNORECASE)
_MACHINE = re.compile(r"node|host|.*\.host_id")


def model_of(node: Node) -> str | None:
    """NVIDIA's device plugin adds a suffix where cards are time-sliced."""
    return next((node.labels[key].removesuffix("-SHARED") for key in _MODEL_LABELS if node.labels.get(key)), None)


def rdma_of(node: Node) -> dict[str, int]:
    return {name: amount for name, amount in node.allocatable if _is_rdma(name)}


@cache
def _is_rdma(resource: str) -> bool:
    return _RDMA.search(resource) is not None


def check_hardware(survey: Survey) -> Iterator[Finding]:
    nodes = {name: node for name, node in survey.nodes.items() if survey.gpus[name]}
    models = {name: model_of(node) or "" for name, node in nodes.items()}
    # What a node that is down last reported says nothing about it now.
    devices = {name: rdma_of(node) for name, node in nodes.items() if node.ready}
    usual = {
        model: {resource: amount for (resource, amount), count in _counts(names, devices) if 2 * count > len(names)}
        for model, names in grouped(devices, models.get).items()
    }
    seen: set[tuple[str, ...]] = set()
    for subject, names in (each for layout in survey.layouts for each in _neighbourhoods(layout, nodes)):
        if tuple(names) in seen:
            continue
        seen.add(tuple(names))
        if len(kinds := grouped(names, lambda name: models[name] or None)) > 1:
            yield Finding("mixed-models", subject, f"it has {tally(kinds)}", outvoted(kinds))
        for model, peers in grouped(filter(devices.__contains__, names), models.get).items():
            expected = usual[model] | dict(pair for pair, _ in _counts(peers, devices))
            for resource, amount in sorted(expected.items()):
                if short := [name for name in peers if devices[name].get(resource, 0) < amount]:
                    message = f"{resource} is under the usual {amount} on {counted(len(short), 'node')}"
                    yield Finding("missing-rdma", subject, message, short)


def _counts(names: Iterable[str], devices: dict[str, dict[str, int]]) -> list[tuple[tuple[str, int], int]]:
    """How many nodes have each amount of each resource. The commonest come last, and of those the largest."""
    counts = Counter(pair for name in names for pair in devices[name].items())
    return sorted(counts.items(), key=lambda each: (each[1], each[0]))


def _neighbourhoods(layout: Layout, nodes: dict[str, Node]) -> list[tuple[str, list[str]]]:
    """The GPU nodes of each domain, at the narrowest level that joins several machines."""
    for depth, level in reversed(list(enumerate(layout.levels))):
        if level not in ZONES and not _MACHINE.fullmatch(level_title(level)):
            domains = grouped(nodes, partial(layout.domain, depth=depth))
            if any(len(names) > 1 for names in domains.values()):
                return [(f"{level_title(level)} {path}", names) for path, names in sorted(domains.items())]
    return []
