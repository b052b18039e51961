"""The HTML pages: what they hold, and where Chromium is installed, what it makes of them."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from gangpack.analysis.html.tiling import tiling

from ..reference import build as b

MARKUP = "</script><img src=x onerror=alert(1)><b>$x$%{y}&amp;"


def figures(page):
    return [json.loads(each) for each in re.findall(r'<script type="application/json">(.*?)</script>', page)]


def body(page):
    return page.partition("\n<script>")[0]


@pytest.fixture
def simulation(cli, tmp_path):
    (tmp_path / "trace.csv").write_text(f"job,submit,duration,gpus,tenant\n{MARKUP},0,9,16,{MARKUP}\nb,0,9,1,plain\n")
    (tmp_path / "study.json").write_text(json.dumps({"policies": {MARKUP: {}}, "sweep": {"communication": [0, 1]}}))
    flags = ["--study", tmp_path / "study.json", "--nodes", 4, "--workers", 1, "--report", tmp_path / "page.html"]
    assert cli("simulate", tmp_path / "trace.csv", *flags).status == 0
    return tmp_path / "page.html"


def test_names_stay_text_and_nothing_is_fetched(simulation):
    page = body(simulation.read_text())
    assert f"<td>{html.escape(MARKUP)}</td>" in page
    assert "default-src 'none'" in page
    assert not re.search(r"<(img|b|link|iframe)\b|<script src", page)
    drawn = json.dumps(figures(page))
    assert "&lt;img" in drawn
    assert [mark for mark in ("<img", "<b>", "$x$", "%{y}") if mark in drawn] == []
    assert "modelled" in page


needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")


def in_a_browser(page):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom virtual-time-budget=5000 window-size=1400,9000" + " no-sandbox" * (
        os.geteuid() == 0
    )
    command = ["chromium", *(f"--{each}" for each in flags.split()), f"--user-data-dir={page.parent / 'profile'}"]
    # Chromium hangs under the sanitizer that `make test-checked` preloads.
    plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    shown = body(subprocess.check_output([*command, page.as_uri()], text=True, timeout=300, env=plain))
    assert shown.count('class="chart js-plotly-plot"') == len(figures(body(page.read_text()))) > 2
    return shown


@needs_browser
def test_a_browser_draws_every_chart_and_shows_names_as_typed(simulation):
    shown = in_a_browser(simulation)
    assert f">{html.escape(MARKUP[:20], quote=False)}" in "".join(re.findall(r'class="legendtext".*?</text>', shown))
    assert re.search(r"</h1>\s*<div class=.lead.><p>The mean completion time", shown)


@needs_browser
@pytest.mark.parametrize("size", [12, 10_000])
def test_a_browser_shows_racks_cordons_quotas_and_the_forecast(cli, manifests, tmp_path, size):
    nodes = [b.node(f"n{at}", block=f"b{at // 256}", rack=f"r{at // 4}", unschedulable=at == 5) for at in range(size)]
    jobs = [b.job(name, 2, b.spec(8, activeDeadlineSeconds=600), queue="main") for name in ("first", "second")]
    cluster = manifests(*nodes, b.topology(), b.flavor(), *b.queue("main", 16), *jobs)
    assert cli("schedule", cluster, "--now", b.EPOCH, "--report", tmp_path / "page.html").status == 0
    texts = set(re.findall(r">([^<>]+)</text>", in_a_browser(tmp_path / "page.html")))
    assert {"r2" if size == 12 else "b39", "cordoned or not ready", "main (1 waiting)", "default/second"} <= texts


def test_the_map_of_a_plan_tells_each_nodes_use_and_gangs(cli, manifests, tmp_path):
    gang = b.job("train", 2, b.spec(8), {b.KUEUE + "podset-required-topology": b.RACK}, queue="main")
    cluster = manifests(*b.racks([8, 8], [8, 8]), *b.fabric(), b.pod("old", b.spec(2), on="a1"), gang)
    result = cli("schedule", cluster, "--report", tmp_path / "page.html")
    assert result == cli("schedule", cluster)
    cells = figures(body((tmp_path / "page.html").read_text()))[0]["data"][1]["text"]
    assert sorted(cell for row in cells for cell in row if cell) == [
        "block1 / a / a1<br>2 of 8 GPUs in use<br>default/old",
        "block1 / a / a2<br>0 of 8 GPUs in use",
        "block1 / b / b1<br>8 of 8 GPUs in use<br>default/train",
        "block1 / b / b2<br>8 of 8 GPUs in use<br>default/train",
    ]


def test_a_plan_without_nodes_has_a_page_too(cli, manifests, tmp_path):
    assert cli("schedule", manifests(b.pod("lonely")), "--report", tmp_path / "page.html").status == 0
    assert "There are no nodes" in body((tmp_path / "page.html").read_text())


@pytest.mark.parametrize("sizes", [(), (1,), (8,), (256, 16), (32, 8), (2048, 256, 16), (5000, 7)], ids=str)
def test_ten_thousand_nodes_get_a_cell_each_of_at_least_three_pixels(sizes):
    tile = tiling([[f"{node // size}" for size in sizes] for node in range(10_000)])
    assert sorted(node for node, _, _ in tile.cells) == list(range(10_000))
    assert len({(x, y) for _, x, y in tile.cells if x < tile.width and y < tile.height}) == 10_000
    assert min(1200 / tile.width, 1000 / tile.height) >= 3
