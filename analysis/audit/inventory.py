"""Compares a cluster with a list of its nodes that people keep."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from ...engine.errors import InputError
from ...engine.model.rows import HOSTNAME
from ...engine.plan.messages import level_title
from .drift import GPUS, MODEL, Difference, drift_findings
from .findings import Finding, grouped
from .hardware import model_of, rdma_of
from .survey import Layout, Survey

#: What the cluster says about a node.
_Fact = Callable[[str], object]


class Inventory(NamedTuple):
    name: str
    headings: tuple[str, ...]
    #: By node, a cell for each heading. An empty one states nothing.
    rows: dict[str, tuple[str, ...]]


class Comparison(NamedTuple):
    findings: list[Finding]
    #: The headings that stand for nothing in the cluster.
    ignored: list[str]


def check_inventory(survey: Survey, inventory: Inventory) -> Comparison:
    known = _facts(survey)
    facts = {place: known[key] for place, each in enumerate(inventory.headings) if (key := _plain(each)) in known}
    ignored = [each for place, each in enumerate(inventory.headings) if place not in facts]
    if ignored and not facts:
        levels = dict.fromkeys(level_title(level) for layout in survey.layouts for level in layout.levels)
        choices = ", ".join((*(each for each in levels if each != "node"), "model", "gpus"))
        raise InputError(f"{inventory.name}: no column can be compared; name one {choices}, or after a node label")
    nodes = dict(_identified(survey, inventory))
    differences = (
        Difference(node, field, cell, fact(node))
        for listed, node in nodes.items()
        if node in survey.nodes
        for place, (field, fact) in facts.items()
        if (cell := inventory.rows[listed][place]) and not _agree(field, cell, fact(node))
    )
    return Comparison(list(drift_findings(survey, inventory.name, set(nodes.values()), differences)), ignored)


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _facts(survey: Survey) -> dict[str, tuple[str, _Fact]]:
    """By plain heading. Of several meanings the last counts."""
    nodes = survey.nodes

    def label(key: str) -> tuple[str, _Fact]:
        return key, lambda name: nodes[name].labels.get(key)

    def device(resource: str) -> tuple[str, _Fact]:
        return resource, lambda name: rdma_of(nodes[name]).get(resource, 0)

    def tier(layout: Layout, depth: int) -> tuple[str, _Fact]:
        return f"HyperNode at {layout.levels[depth]}", lambda name: (path := layout.paths.get(name)) and path[depth]

    keys = sorted(survey.engine.cache.cluster.nodes.label_keys)
    titled = grouped(keys, lambda key: _plain(level_title(key)))
    facts = {title: label(found[0]) for title, found in titled.items() if len(found) == 1}
    if tiers := survey.by_tiers:
        facts |= {_plain(level_title(level)): tier(tiers, depth) for depth, level in enumerate(tiers.levels)}
    levels = [level for layout in reversed(survey.by_labels) for level in layout.levels]
    facts |= {_plain(level_title(level)): label(level) for level in levels}
    facts |= {_plain(key): label(key) for key in (*keys, *levels)}
    facts |= {_plain(each): device(each) for each in {key for node in nodes.values() for key in rdma_of(node)}}
    facts |= dict.fromkeys(("model", "gpumodel", "gputype"), (MODEL, lambda name: model_of(nodes[name])))
    facts |= dict.fromkeys(("gpus", "gpucount", _plain(survey.engine.config.gpu_resource)), (GPUS, survey.gpus.get))
    return facts


def _identified(survey: Survey, inventory: Inventory) -> Iterator[tuple[str, str]]:
    """Each listed name, with the node that it stands for or else itself. Either side may add a DNS domain."""
    nodes = survey.nodes
    by_name, by_host = grouped(nodes, str.casefold), grouped(nodes, lambda name: nodes[name].labels.get(HOSTNAME))
    by_stem = grouped(nodes, lambda name: name.casefold().partition(".")[0])
    for listed in inventory.rows:
        name = listed.casefold()
        found = by_name.get(name) or by_host.get(name) or by_stem.get(name) or by_name.get(name.partition(".")[0], [])
        if found or name not in ("total", "totals", "grand total", "sum"):
            yield listed, found[0] if len(found) == 1 else listed


def _agree(field: str, cell: str, value: object) -> bool:
    """Spreadsheets change case, drop leading zeros and add decimals. People write H100 for NVIDIA-H100-80GB-HBM3."""
    if value is None:
        return False
    if field == MODEL:
        words, known = (set(re.findall(r"[^\W_]+", each.casefold())) - {"nvidia"} for each in (cell, str(value)))
        return words <= known
    if isinstance(value, int) and re.fullmatch(r"\d+([.,]\d+)?[eE][-+]?\d{1,2}", cell):
        return float(cell.replace(",", ".")) == value
    return _canonical(cell) == _canonical(str(value))


def _canonical(text: str) -> object:
    number = re.fullmatch(r"(\d+)(?:[.,]00?)?", text)
    return Decimal(number[1]) if number else text.casefold()
