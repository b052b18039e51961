"""Carries out one request, with the Scheduler."""

import gangpack
import pyarrow as pa

from ...engine.model.rows import TABLES
from .wire import MANIFESTS, PLAN_TABLES, Command, check_columns, manifests_in, packed, table_in

_PLANNED_PODS = ("bindings", "nominations", "evictions")


def perform(scheduler: gangpack.Scheduler, command: Command, stream: pa.Table) -> pa.Table | None:
    if command.call == "schedule":
        if command.rows:
            scheduler.apply(*_sources(stream))
        plan = scheduler.schedule(command.now, budget=command.budget)
        return packed({name: getattr(plan, name) for name in command.tables or PLAN_TABLES})
    if command.call == "forget":
        check_columns(stream, PLAN_TABLES)
        tables = [table_in(stream, name) for name in _PLANNED_PODS if name in stream.column_names]
        if not tables:
            raise gangpack.InputError(f"forget needs a column {' or '.join(_PLANNED_PODS)}")
        scheduler.forget(tables)
        return None
    change = {"apply": scheduler.apply, "delete": scheduler.delete, "replace": scheduler.replace}[command.call]
    change(*_sources(stream))
    return None


def _sources(stream: pa.Table) -> list[object]:
    check_columns(stream, (MANIFESTS, *TABLES))
    batch = {name: table_in(stream, name) for name in stream.column_names if name != MANIFESTS}
    return [*manifests_in(stream), *([gangpack.Batch(**batch)] if batch else [])]
