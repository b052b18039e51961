"""Puts a page together. Users' text passes through `html_text` or `chart_text`, and so stays text."""

import base64
import hashlib
import html
from collections.abc import Iterable

from plotly import colors, graph_objects, offline

from ...engine.plan.words import printable
from ..simulation.comparison import Section

#: Told apart with any common colour blindness.
PALETTE: list[str] = [*colors.qualitative.Safe]
MOST_ROWS = 500

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2127; background: #fff; max-width: 1280px; margin: auto;
  padding: 16px 24px 64px }
h2 { font-size: 1.15em; margin: 1.8em 0 .4em }
p, li { color: #4a525c; overflow-wrap: anywhere }
.lead { border-left: 4px solid #1b4f8a; padding-left: 14px }
.lead p { color: inherit; font-size: 1.1em; margin: .3em 0 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 14px 3px 0; border-bottom: 1px solid #e3e6ea; text-align: left; vertical-align: top;
  overflow-wrap: break-word; max-width: 36em }
.figures td + td, .figures th + th { text-align: right; padding-left: 14px }
"""
# A chart is drawn as it comes into view, so that a page with several large maps opens at once.
_DRAW = """
// Plotly's own toolbar has a button that uploads the chart.
const tools = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
const seen = new IntersectionObserver(entries => entries.filter(entry => entry.isIntersecting).forEach(({target}) => {
  seen.unobserve(target);
  const figure = JSON.parse(target.nextElementSibling.textContent);
  Plotly.newPlot(target, figure.data, figure.layout, {responsive: true, displaylogo: false, modeBarButtons: tools});
}), {rootMargin: "4000px"});
document.querySelectorAll(".chart").forEach(chart => seen.observe(chart));
"""


def html_text(text: object) -> str:
    return html.escape(printable(str(text)))


def chart_text(text: str, longest: int = 200) -> str:
    """Plotly reads tags, `%{...}` and `$...$` in labels, and decodes entities."""
    text = printable(text)
    text = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def heading(title: str, remark: str = "") -> str:
    return f"<h2>{html_text(title)}</h2>" + (f"<p>{html_text(remark)}</p>" if remark else "")


def bullets(lines: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{html_text(line)}</li>' for line in lines)}</ul>"


def lead(lines: Iterable[str]) -> str:
    return f'<div class="lead">{"".join(f"<p>{html_text(line)}</p>" for line in lines)}</div>'


def table(section: Section, figures: bool = True) -> str:
    def row(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html_text(cell)}</{tag}>' for cell in cells)}</tr>"

    count = len(section.rows)
    remark = f"The first {MOST_ROWS} of {count:,} rows. All are in -o json." if count > MOST_ROWS else ""
    body = row(section.header, "th") + "".join(row(cells, "td") for cells in section.rows[:MOST_ROWS])
    kind = ' class="figures"' if figures else ""
    return f'{heading(section.title, remark)}<div class="scroll"><table{kind}>{body}</table></div>'


def chart(figure: graph_objects.Figure, height: int = 320) -> str:
    figure.update_layout(
        template="none",
        height=height,
        colorway=PALETTE,
        font={"family": "system-ui, sans-serif", "size": 13},
        margin={"l": 10, "r": 10, "t": 36, "b": 10},
    )
    figure.update_xaxes(automargin=True).update_yaxes(automargin=True)
    data = figure.to_json(engine="json").replace("<", "\\u003c")
    return f'<div class="chart" style="height:{height}px"></div><script type="application/json">{data}</script>'


def page(title: str, parts: Iterable[str]) -> str:
    """The browser is told to run these two scripts only, and to fetch nothing."""
    scripts = [offline.get_plotlyjs().replace("\r\n", "\n"), _DRAW]
    hashes = " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(js.encode()).digest()).decode()}'" for js in scripts)
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; script-src {hashes}"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style></head>\n<body><h1>{title}</h1>\n"
        + "\n".join(parts)
        + "".join(f"\n<script>{script}</script>" for script in scripts)
        + "</body></html>\n"
    )
