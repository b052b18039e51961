"""The page of `gangpack simulate`."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from plotly import graph_objects

from ...engine.plan.columns import values
from ...engine.plan.words import duration
from ..simulation.comparison import Tables, conclusion, pivot, sections
from . import page
from .cluster_map import REMARK, cluster_map

_MOST_TENANTS = 20
_HOUR = 3600


def _split(table: pa.Table, by: str = "policy") -> Iterator[tuple[str, pa.Table]]:
    for name in dict.fromkeys(values(table, by)):
        yield name, table.filter(pc.field(by) == name)


def _scaled(table: pa.Table, column: str, unit: float) -> list[float | None]:
    return [None if value is None else value / unit for value in values(table, column)]


def _bars(table: pa.Table, key: str, column: str, title: str, unit: float = 1) -> str:
    figure = graph_objects.Figure()
    labels: list[str] = []
    for name, rows in _split(table):
        labels = values(rows, key)
        figure.add_bar(x=list(range(len(rows))), y=_scaled(rows, column, unit), name=page.chart_text(name, 40))
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [page.chart_text(label, 24) for label in labels]}
    figure.update_layout(xaxis=ticks, yaxis={"title": title, "rangemode": "tozero"}, showlegend=True)
    return page.chart(figure, 280)


def _lines(table: pa.Table, by: str, x: tuple[str, str, float], y: tuple[str, str, float], mode: str = "lines") -> str:
    """Each axis is a column, a title and a unit."""
    figure = graph_objects.Figure()
    for name, rows in _split(table, by):
        points = {"x": _scaled(rows, x[0], x[2]), "y": _scaled(rows, y[0], y[2])}
        figure.add_scatter(**points, name=page.chart_text(name, 40), mode=mode, line={"width": 1.6})
    figure.update_layout(xaxis_title=x[1], yaxis={"title": y[1], "rangemode": "tozero"}, showlegend=True)
    return page.chart(figure, 300)


def _only(table: pa.Table, key: str, column: str, most: int) -> pa.Table:
    """The rows of the keys that have the most of something."""
    totals = {name: sum(row[column] or 0 for row in rows) for name, rows in pivot(table, key).items()}
    kept = sorted(filter(totals.__getitem__, totals), key=totals.__getitem__, reverse=True)[:most]
    return table.filter(pc.is_in(table[key], pa.array(kept, pa.string())))


def _parts(tables: Tables) -> Iterator[str]:
    summary, timeline, sizes = tables["summary"], tables["timeline"], tables["sizes"]
    jobs, gpus = values(summary, "jobs")[0], values(summary, "gpus")
    yield page.lead(conclusion(tables))
    yield page.bullets(
        [
            f"{jobs:,} jobs on {' or '.join(f'{x:,}' for x in dict.fromkeys(gpus))} GPUs.",
            *values(tables["notes"], "note"),
        ]
    )
    tenants = _only(tables["tenants"], "tenant", "used_gpu_hours", _MOST_TENANTS)
    for section in sections(tables):
        yield page.table(section)
        if section.header[0] == "GPUs":
            yield _bars(sizes, "size", "wait_p99", "hours of wait, 99th percentile", _HOUR)
        elif section.header[0] == "reason":
            yield _bars(_only(tables["reasons"], "reason", "hours", 10), "reason", "hours", "hours waited")
        elif section.title.startswith("Wait by tenant"):
            yield _bars(tenants, "tenant", "wait_p99", "hours of wait, 99th percentile", _HOUR)
        elif section.header[0] == "tenant" and len(tenants) > len(summary):
            yield _bars(tenants, "tenant", "share", "% of GPU time", 0.01)
            yield _bars(tenants, "tenant", "locality", "% of gang time packed tightly", 0.01)
        elif section.header[0] == "communication":
            axes = ("communication", "communication share", 1.0), ("completion_mean", "hours", _HOUR)
            yield _lines(tables["sweep"], "level", *axes, "lines+markers")
    if len(timeline):
        hours = ("time", "hours since the first submission", _HOUR)
        yield page.heading("Over time")
        yield _lines(timeline, "policy", hours, ("used", "GPUs in use", 1))
        yield _lines(timeline, "policy", hours, ("waiting", "jobs waiting", 1))
    for name, nodes in _split(tables["nodes"]):
        when = f"After {duration(nodes['time'][0].as_py())}, when half of the jobs had arrived. "
        yield page.heading(f"The cluster under {name}", when + REMARK)
        yield cluster_map(nodes)


def simulation_page(tables: Tables) -> str:
    return page.page("gangpack simulation", _parts(tables))
