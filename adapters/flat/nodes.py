"""A flat table of nodes as rows."""

import re
from collections.abc import Collection
from functools import cache, partial

from ...engine.errors import InputError
from ...engine.model.rows import HOSTNAME, Amounts, Node
from .table import Table, is_number, label, number, plain, suggestion, whole

COLUMNS = ("name", "gpus", "cpus", "memory_gib")
MOST_GPUS, MOST_CPUS, MOST_GIB = 2**20, 2**22, 2**16
_PODS = 2**20
_AMOUNT = re.compile(r" *[0-9]+(\.[0-9]+)? ?(m|[kKMGT]i?B?)? *")
#: Words for each amount, and those that may stand beside them in a column's name.
_NOUNS = {"cpus": {"cpu", "cpus", "vcpu", "vcpus", "core", "cores"}, "memory_gib": {"mem", "memory", "ram"}}
_QUALIFIERS = {
    "n",
    "num",
    "number",
    "of",
    "count",
    "total",
    "size",
    "in",
    "gb",
    "gib",
    "gi",
    "mb",
    "mib",
    "tb",
    "bytes",
}


def _meant(name: str, absent: list[str]) -> str | None:
    """The column for which a name is another spelling, or a slip."""
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())) - _QUALIFIERS
    for column in absent:
        is_slip = abs(len(name) - len(column)) <= 1 and suggestion(name, [column], 0.72) and "gpu" not in name.lower()
        if is_slip or (words and words <= _NOUNS.get(column, set())):
            return column
    return None


def _are_amounts(cells: list[object]) -> bool:
    """Also as text, as a CSV file or a Kubernetes quantity has them."""
    stated = [each for each in map(plain, cells) if each not in (None, "")]
    return bool(stated) and all(_AMOUNT.fullmatch(x) if isinstance(x, str) else is_number(x) for x in stated)


def _refuse_misspellings(table: Table, levels: Collection[str]) -> None:
    """Any other column is a label, so only one of amounts can be told from a misspelt one."""
    absent = [name for name in COLUMNS if name not in table.columns]
    for name, cells in table.columns.items():
        if name not in COLUMNS and name not in levels and (meant := _meant(name, absent)) and _are_amounts(cells):
            raise InputError(f"{table.title}: column {name!r} would be a label; did you mean {meant!r}?")


def node_rows(source: object, levels: Collection[str], gpu: str, taken: Collection[str]) -> list[Node]:
    """A node that states no CPUs or memory sets no limit on them."""
    table = Table("nodes", source)
    table.require("name", "gpus")
    for level in levels if table.size else ():
        if level != HOSTNAME and level not in table.columns:
            raise InputError(f"levels: the nodes have no column {level!r}{suggestion(level, table.columns)}")
    _refuse_misspellings(table, levels)
    names = table.names(taken, "node")
    sizes = zip(
        table.column("gpus", partial(whole, least=0, most=MOST_GPUS), required=True),
        table.column("cpus", partial(number, least=0, most=MOST_CPUS)),
        table.column("memory_gib", partial(number, least=0, most=MOST_GIB)),
        strict=True,
    )
    labels = {key: table.column(key, label) for key in table.columns if key not in COLUMNS}
    table.check()

    @cache
    def allocatable(gpus: int, cpus: float | None, gib: float | None) -> Amounts:
        cpu, memory = MOST_CPUS if cpus is None else cpus, MOST_GIB if gib is None else gib
        amounts = {gpu: gpus, "cpu": round(cpu * 1000), "memory": round(memory * 2**30), "pods": _PODS}
        return tuple(sorted(pair for pair in amounts.items() if pair[1]))

    all_labels = [{HOSTNAME: name} for name in names]
    for key, column in labels.items():
        for own, value in zip(all_labels, column, strict=True):
            if value is not None:
                own[key] = value
    return [
        Node(name=name, labels=own, allocatable=allocatable(*size))
        for name, own, size in zip(names, all_labels, sizes, strict=True)
    ]
