"""The topology as a picture: a cell per node, coloured by its use or by its gang."""

import numpy as np
import pyarrow as pa
from plotly import colors, graph_objects

from ...engine.plan.columns import values
from . import page
from .tiling import Tile, tiling

REMARK = (
    "Each cell is a node, and each rack has its name on its left. Point at a cell for its name and gangs. "
    "Drag to zoom, which shows the names that are too small."
)
_FREE = "#e3e6ea"
_SMALL = "#8f98a3"
_CLOSED = "#b3122b"
_GANGS: list[str] = [each for each in colors.qualitative.Dark24 if each != "#222A2A"]
_USE = [[0, _FREE], [0.001, _FREE], [0.001, "#fdd49e"], [0.999, "#e8590c"], [0.999, "#1b4f8a"], [1, "#1b4f8a"]]
_WIDTH, _TALLEST, _LARGEST_CELL = 1200, 1000, 36
#: Pixels between the buttons and the first row, which holds names.
_HEADROOM = 30
_GANGS_NAMED = 4


def _hover(nodes: pa.Table) -> list[str]:
    texts = []
    for name, path, gpus, used, gangs, schedulable in zip(
        *(values(nodes, each) for each in nodes.column_names), strict=True
    ):
        more = [f"and {len(gangs) - _GANGS_NAMED} more"] if len(gangs) > _GANGS_NAMED else []
        lines = [" / ".join([*filter(None, path), name]), f"{used} of {gpus} GPUs in use", *gangs[:_GANGS_NAMED], *more]
        lines[1] += "" if schedulable else ", cordoned or not ready"
        texts.append("<br>".join(map(page.chart_text, lines)))
    return texts


def _gang_shades(gangs: list[list[str]]) -> list[int]:
    """0 is a free node, and 1 one whose largest gang is on no other. Colours go round, so neighbours differ."""
    spread: dict[str, int] = {}
    for name in (name for names in gangs for name in names):
        spread[name] = spread.get(name, 0) + 1
    wide = (name for name, count in spread.items() if count > 1)
    shades = {name: 2 + place % len(_GANGS) for place, name in enumerate(wide)}
    return [next((shades[name] for name in names if name in shades), int(bool(names))) for names in gangs]


def _name_racks(figure: graph_objects.Figure, tile: Tile) -> None:
    """As the text of unseen bars, which Plotly fits to their size at each zoom, and hides where it cannot be read."""
    if not tile.racks:
        return
    names, columns, rows, heights = zip(*tile.racks, strict=True)
    figure.add_bar(
        x=columns,
        y=heights,
        base=np.array(rows) - 0.5,
        width=1,
        text=[page.chart_text(name, 24) for name in names],
        textposition="inside",
        insidetextanchor="middle",
        textangle=-90,
        textfont={"size": 12, "color": "#1c2127"},
        marker={"color": "rgba(0,0,0,0)"},
        hoverinfo="skip",
        showlegend=False,
    )
    figure.update_layout(uniformtext={"minsize": 9, "mode": "hide"}, barmode="overlay")


def cluster_map(nodes: pa.Table) -> str:
    if not len(nodes):
        return "<p>There are no nodes.</p>"
    nodes = nodes.select(["node", "path", "gpus", "used", "gangs", "schedulable"])
    tile = tiling(values(nodes, "path"))
    numbers, columns, rows = np.array(tile.cells).T
    cell = min(_WIDTH / tile.width, _TALLEST / tile.height, _LARGEST_CELL)

    def grid(per_node: object, gap: object = np.nan, kind: type = np.float32) -> np.ndarray:
        cells: np.ndarray = np.full((tile.height, tile.width), gap, kind)
        cells[rows, columns] = np.asarray(per_node, kind)[numbers]
        return cells

    use = np.minimum(nodes["used"].to_numpy() / np.maximum(nodes["gpus"].to_numpy(), 1), 1)
    shades = [_FREE, _SMALL, *_GANGS]
    steps = [[(place + end) / len(shades), shade] for place, shade in enumerate(shades) for end in (0, 1)]
    seam = int(cell >= 6)
    common = {"hoverongaps": False, "xgap": seam, "ygap": seam, "showscale": False, "zmin": 0, "showlegend": False}
    by_gang = grid(_gang_shades(values(nodes, "gangs"))) + 0.5
    figure = graph_objects.Figure(
        [
            graph_objects.Heatmap(z=by_gang, colorscale=steps, zmax=len(shades), hoverinfo="skip", opacity=0, **common),
            graph_objects.Heatmap(
                z=grid(use), colorscale=_USE, zmax=1, text=grid(_hover(nodes), "", object), hoverinfo="text", **common
            ),
        ]
    )
    keys = [("free", _FREE), ("partly used", "#f39a55"), ("full", "#1b4f8a")]
    keys += [("free", _FREE), ("only gangs of one node", _SMALL), ("a colour per wider gang", _GANGS[0])]
    for place, (name, colour) in enumerate(keys):
        marker = {"color": colour, "symbol": "square", "size": 12}
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, name=name, visible=place < 3)
    closed = np.where(values(nodes, "schedulable"), np.nan, 1)
    if not np.isnan(closed).all():
        figure.add_heatmap(z=grid(closed), colorscale=[[0, _CLOSED], [1, _CLOSED]], hoverinfo="skip", **common)
        marker = {"color": _CLOSED, "symbol": "square", "size": 12}
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, name="cordoned or not ready")
    _name_racks(figure, tile)
    # The layer with the names stays on top, unseen, when the other is shown.
    buttons = [
        {
            "label": label,
            "method": "restyle",
            "args": [
                {"opacity": [1 - on, on] + [1] * 6, "visible": [True] * 2 + [on == 1] * 3 + [on == 0] * 3},
                list(range(8)),
            ],
        }
        for label, on in (("by use", 1), ("by gang", 0))
    ]
    label = {"showarrow": False, "xanchor": "left", "yanchor": "bottom", "font": {"size": 11}, "borderpad": 0}
    figure.update_layout(
        xaxis={"visible": False, "range": [-0.5, _WIDTH / cell - 0.5], "constrain": "domain"},
        yaxis={
            "visible": False,
            "range": [tile.height, -0.5 - _HEADROOM / cell],
            "scaleanchor": "x",
            "constrain": "domain",
        },
        updatemenus=[
            {"type": "buttons", "direction": "right", "buttons": buttons, "x": 0, "y": 1}
            | {"xanchor": "left", "yanchor": "bottom"}
        ],
        legend={"orientation": "h", "x": 0.18, "y": 1, "yanchor": "bottom", "itemclick": False},
        annotations=[
            {"text": page.chart_text(name, int((width + 1) * cell / 6.5)), "x": x - 0.5, "y": y - 0.5, **label}
            for name, x, y, width in tile.labels
            if name and (width + 1) * cell >= 40
        ],
    )
    return page.chart(figure, round(tile.height * cell) + _HEADROOM + 50)
