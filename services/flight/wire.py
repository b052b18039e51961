"""What travels. A Flight stream has one schema, so each table is a column whose cells are lists of its rows."""

from collections.abc import Collection
from typing import Annotated, Literal, get_args

import msgspec
import pyarrow as pa
from gangpack import InputError
from msgspec import Meta

from ...engine.model.arrow.read import is_text
from ...engine.plan.columns import numbers

PlanTable = Literal["bindings", "nominations", "evictions", "gangs", "warnings", "devices"]
PLAN_TABLES: tuple[PlanTable, ...] = get_args(PlanTable)
MANIFESTS = "manifests"


class Command(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    #: The version of this protocol.
    version: Literal[1] = 1
    call: Literal["apply", "delete", "replace", "schedule", "forget"]
    #: A name that the caller makes up each time that it starts, such as a UUID.
    client: Annotated[str, Meta(min_length=1, max_length=128)]
    #: 1 for the client's first request, and higher for each new one.
    sequence: Annotated[int, Meta(ge=1)]
    #: The rows of the stream that follows. If any other number arrives, nothing is done.
    rows: Annotated[int, Meta(ge=0)] = 0
    #: For `schedule`: the time in Unix seconds. Without it, time stands still.
    now: float | None = None
    #: For `schedule`: the seconds after which no more gangs are tried.
    budget: float | None = None
    #: For `schedule`: the tables to reply with. Null is all. Leaving out `gangs` saves building its messages.
    tables: Annotated[tuple[PlanTable, ...], Meta(min_length=1)] | None = None


def read_command(data: bytes | None) -> Command:
    try:
        command = msgspec.json.decode(data or b"", type=Command)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"the descriptor's command is not a valid request in JSON: {error}") from None
    if command.budget is not None and command.budget < 0:  # Here, as `schedule` may apply its rows first.
        raise InputError(f"budget: {command.budget} is not a number of seconds")
    if command.call != "schedule" and not command.rows:
        raise InputError(f"rows: {command.call} needs the number of rows that its stream has, which is at least 1")
    if command.call != "schedule" and (command.now, command.budget, command.tables) != (None, None, None):
        raise InputError(f"now, budget and tables are for schedule, not for {command.call}")
    return command


def packed(tables: dict[str, pa.Table]) -> pa.Table:
    """One row that holds them all."""
    columns = {}
    for name, table in tables.items():
        rows = pa.StructArray.from_arrays([each.combine_chunks() for each in table.columns], fields=list(table.schema))
        columns[name] = pa.ListArray.from_arrays(numbers([0, len(rows)], pa.int32()), rows)
    return pa.table(columns)


def check_columns(stream: pa.Table, known: Collection[str]) -> None:
    names = stream.column_names
    if wrong := [name for name in names if name not in known or names.count(name) > 1]:
        raise InputError(f"column {wrong[0]}: is unknown or repeated; this call takes {', '.join(known)}")
    if not names:
        raise InputError(f"the stream has no column; this call takes {', '.join(known)}")


def table_in(stream: pa.Table, name: str) -> pa.Table:
    """The rows of all the column's cells. A null cell has none."""
    column, kind = stream[name], stream[name].type
    if not ((pa.types.is_list(kind) or pa.types.is_large_list(kind)) and pa.types.is_struct(kind.value_type)):
        if pa.types.is_null(getattr(kind, "value_type", kind)):
            return pa.table({})
        raise InputError(f"column {name}: must be a list of structs, not {kind}")
    rows = column.combine_chunks().flatten()
    if rows.null_count:
        raise InputError(f"column {name}: one of its rows is null")
    return pa.Table.from_struct_array(rows).replace_schema_metadata(stream.schema.metadata)


def manifests_in(stream: pa.Table) -> list[bytes]:
    """Always as bytes: a Scheduler would take text for the path of a file on this machine."""
    if MANIFESTS not in stream.column_names:
        return []
    if not is_text(stream[MANIFESTS].type, binary=True):
        raise InputError(f"column {MANIFESTS}: must be text or binary, not {stream[MANIFESTS].type}")
    cells = stream[MANIFESTS].to_pylist()
    return [cell.encode() if isinstance(cell, str) else cell for cell in cells if cell is not None]
