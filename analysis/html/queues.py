"""Queues against their quotas, and the forecast for their gangs."""

import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from plotly import graph_objects

from ...engine.plan.columns import values
from ...engine.plan.words import counted, moment, qualified
from . import page

_MOST_BARS = 30
_OWN, _BORROWED, _QUOTA = "#1b4f8a", "#e8590c", "#d5d9df"


def _names(labels: list[str]) -> dict[str, Any]:
    """An axis with a row for each, the first on top."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [page.chart_text(each, 44) for each in labels]}
    return ticks | {"autorange": "reversed", "showgrid": False, "zeroline": False, "ticklabelstandoff": 6}


def quota_chart(queues: pa.Table, gpu: str) -> Iterator[str]:
    """Of those that take gangs, the ones with the most waiting come first."""
    parents = set(values(queues, "parent"))
    totals: dict[str, list[int]] = {}
    for row in queues.to_pylist():
        if row["resource"] == gpu and row["name"] not in parents:
            sums = totals.setdefault(qualified(row["namespace"], row["name"]), [row["waiting"], 0, 0, 0])
            for at, amount in enumerate((row["used"] - row["borrowed"], row["borrowed"], row["quota"]), 1):
                sums[at] += amount or 0
    if not totals:
        return
    shown = sorted(totals.items(), key=lambda each: each[1], reverse=True)[:_MOST_BARS]
    waiting, own, borrowed, quotas = zip(*(sums for _, sums in shown), strict=True)
    bars = {"y": list(range(len(shown))), "orientation": "h"}
    figure = graph_objects.Figure()
    figure.add_bar(x=quotas, name="quota", marker_color=_QUOTA, width=0.8, **bars)
    figure.add_bar(x=own, name="in use", marker_color=_OWN, width=0.45, **bars)
    figure.add_bar(x=borrowed, base=own, name="borrowed", marker_color=_BORROWED, width=0.45, **bars)
    labels = [name + f" ({count:,} waiting)" * bool(count) for (name, _), count in zip(shown, waiting, strict=True)]
    figure.update_layout(barmode="overlay", yaxis=_names(labels), xaxis_title="GPUs")
    remark = f"The {_MOST_BARS} of {len(totals):,} with the most gangs waiting." * (len(totals) > _MOST_BARS)
    yield page.heading("Queues against their quotas", remark)
    yield page.chart(figure, 110 + 26 * len(shown))


def timeline(gangs: pa.Table, notes: pa.Table) -> Iterator[str]:
    if not len(gangs):
        return
    known = [row for row in gangs.to_pylist() if row["expected_start"] is not None]
    unknown = f"There is no estimate for {counted(len(gangs) - len(known), 'gang')}. " * (len(known) < len(gangs))
    step = math.ceil(len(known) / _MOST_BARS)
    sampled = f"The bars show one gang in {step:,}. " * (step > 1)
    yield page.heading("When the waiting gangs will start", unknown + sampled + " ".join(values(notes, "note")))
    if not known:
        return
    starts, shown = [moment(row["expected_start"]) for row in known], known[::step]
    ends = [row["expected_end"] or row["expected_start"] for row in shown]
    notes_on_bars = [page.chart_text(f"behind {', '.join(row['behind']) or 'nobody'}") for row in shown]
    rows = {"y": list(range(len(shown))), "hovertext": notes_on_bars, "hoverinfo": "text"}
    lengths = [1000 * (end - row["expected_start"]) for row, end in zip(shown, ends, strict=True)]
    figure = graph_objects.Figure()
    figure.add_bar(base=starts[::step], x=lengths, orientation="h", marker_color=_OWN, width=0.5, name="runs", **rows)
    figure.add_scatter(x=starts[::step], mode="markers", marker={"color": _BORROWED, "size": 9}, name="starts", **rows)
    labels = [qualified(row["namespace"], row["name"]) for row in shown]
    figure.update_layout(xaxis={"type": "date", "title": "UTC"}, yaxis=_names(labels))
    yield page.chart(figure, 120 + 24 * len(shown))
    if len(known) > len(shown):
        left = list(range(len(gangs) - 1, len(gangs) - len(known) - 1, -1))
        line = graph_objects.Scatter(x=starts, y=left, line={"shape": "hv", "color": _OWN})
        axis = {"title": "gangs still waiting", "rangemode": "tozero"}
        yield page.chart(graph_objects.Figure(line, {"xaxis": {"type": "date", "title": "UTC"}, "yaxis": axis}), 260)
