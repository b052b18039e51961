"""A set of rows, held as Arrow tables or as model objects. Each form is made from the other on first use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, overload

from ..errors import InputError
from .rows import TABLES, Row

if TYPE_CHECKING:
    import pyarrow as pa


class _Table:
    """A Batch attribute that gives the table of its own name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, batch: None, owner: type) -> Self: ...
    @overload
    def __get__(self, batch: Batch, owner: type) -> pa.Table: ...
    def __get__(self, batch: Batch | None, owner: type) -> Any:
        return self if batch is None else batch._table(self._name)


class Batch:
    """Cluster state, or a change to it, as one Arrow table per kind of row.

    Each argument is a `pyarrow.Table` or anything with `__arrow_c_stream__`. Streams are read at once and checked
    on first use. The attributes give every table in its full schema, with defaults filled in.
    """

    __slots__ = ("_given", "_rows", "_tables")

    nodes = _Table()
    pods = _Table()
    gangs = _Table()
    namespaces = _Table()
    priority_classes = _Table()
    topologies = _Table()
    domains = _Table()
    flavors = _Table()
    queues = _Table()
    routes = _Table()
    volumes = _Table()
    device_slices = _Table()
    device_classes = _Table()
    node_zones = _Table()
    device_taints = _Table()
    claims = _Table()
    budgets = _Table()
    settings = _Table()
    notices = _Table()
    limit_ranges = _Table()
    resource_quotas = _Table()
    runtime_classes = _Table()
    storage_classes = _Table()
    volume_drivers = _Table()
    storage_capacities = _Table()
    attach_limits = _Table()

    def __init__(self, **tables: object) -> None:
        self._given: Mapping[str, pa.Table] = {}
        self._rows: list[Row] | None = None
        self._tables: dict[str, pa.Table] = {}
        if tables:
            if unknown := sorted(tables.keys() - TABLES.keys()):
                raise InputError(f"{name}: no such table; a Batch has {', '.join(TABLES)}" for name in unknown)
            from .arrow.read import import_table

            self._given = {name: import_table(name, table) for name, table in tables.items() if table is not None}

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> Self:
        """Wraps rows that an adapter made. They are trusted, not checked."""
        batch = cls()
        batch._rows = list(rows)
        return batch

    def rows(self) -> list[Row]:
        """Every row, in a list that the caller must not change. Raises InputError if the tables are bad."""
        if self._rows is None:
            from .arrow.read import rows_of_tables

            self._rows = rows_of_tables(self._given)
        return self._rows

    def _table(self, name: str) -> pa.Table:
        if name not in self._tables:
            from .arrow.write import table_of_rows

            row_type = TABLES[name]
            self._tables[name] = table_of_rows(row_type, [row for row in self.rows() if type(row) is row_type])
        return self._tables[name]

    def __repr__(self) -> str:
        if self._rows is None:
            sizes = {name: table.num_rows for name, table in self._given.items()}
        else:
            types = list(map(type, self._rows))
            sizes = {name: types.count(row_type) for name, row_type in TABLES.items()}
        return f"Batch({', '.join(f'{name}=<{size} rows>' for name, size in sizes.items() if size)})"
