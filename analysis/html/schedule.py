"""The page of `gangpack schedule`."""

from collections import Counter
from collections.abc import Iterator, Mapping

import pyarrow as pa
from plotly import graph_objects

from ...engine.plan.columns import rows, values
from ...engine.plan.words import counted
from ..simulation.comparison import Section
from . import page
from .cluster_map import REMARK, cluster_map
from .queues import quota_chart, timeline

_LISTS = {
    "gangs": ("namespace", "name", "queue", "state", "placed", "desired", "spans", "reason", "message"),
    "evictions": ("namespace", "pod", "node", "preemptor", "reason"),
    "warnings": ("kind", "namespace", "name", "message"),
}


def _parts(plan: Mapping[str, pa.Table], gpu: str) -> Iterator[str]:
    nodes = plan["nodes"]
    used, gpus = sum(values(nodes, "used")), sum(values(nodes, "gpus"))
    waiting = sum(state != "Scheduled" for state in values(plan["gangs"], "state"))
    yield page.lead(
        [
            f"The plan binds {counted(len(plan['bindings']), 'pod')} and evicts {len(plan['evictions']):,}, "
            f"and leaves {counted(waiting, 'gang')} waiting.",
            f"Pods then hold {used:,} of {counted(gpus, 'GPU')} on {counted(len(nodes), 'node')}.",
        ]
    )
    yield page.heading("The cluster with this plan", REMARK)
    yield cluster_map(nodes)
    yield from quota_chart(plan["queues"], gpu)
    yield from timeline(plan["forecast"], plan["notes"])
    if outcomes := Counter(reason or state for state, reason in rows(plan["gangs"], "state", "reason")).most_common():
        names, counts = zip(*outcomes, strict=True)
        yield page.heading("Gangs by outcome")
        bars = graph_objects.Bar(x=counts, y=names, text=counts, orientation="h")
        yield page.chart(graph_objects.Figure(bars, {"yaxis": {"autorange": "reversed"}}), 90 + 32 * len(names))
    for name, columns in _LISTS.items():
        lines = [["" if cell is None else str(cell) for cell in row] for row in rows(plan[name], *columns)]
        if name == "gangs":
            lines.sort(key=lambda line: line[columns.index("state")] == "Scheduled")
        if lines:
            yield page.table(Section(name.capitalize(), list(columns), lines), figures=False)


def schedule_page(plan: Mapping[str, pa.Table], gpu: str) -> str:
    return page.page("gangpack plan", _parts(plan, gpu))
