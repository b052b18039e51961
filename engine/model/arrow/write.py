"""Rows to Arrow."""

from collections.abc import Sequence
from operator import attrgetter

import msgspec
import pyarrow as pa

from ..pins import with_node_named
from ..rows import Pod, Row
from .schema import schema_of


def table_of_rows(row_type: type[Row], rows: Sequence[Row]) -> pa.Table:
    schema = schema_of(row_type)
    rows = [with_node_named(row) if isinstance(row, Pod) else row for row in rows]
    columns = [pa.array(msgspec.to_builtins(list(map(attrgetter(field.name), rows))), field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)
