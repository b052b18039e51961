from types import SimpleNamespace

import pytest
from gangpack.services.live import pace


@pytest.mark.parametrize(
    ("runs", "pause"),
    [
        pytest.param([(0.5, 0.5)], 1, id="first import"),
        pytest.param([(0.01, 0.01), (0.5, 0.5)], 1, id="one collection"),
        pytest.param([(0.01, 0.9), (0.01, 0.9)], 1, id="busy machine"),
        pytest.param([(0.5, 0.5), (0.5, 0.5)], 10, id="large cluster"),
    ],
)
def test_only_a_lasting_cost_postpones_reports(monkeypatch, runs, pause):
    clock = SimpleNamespace(wall=0.0, cpu=0.0, monotonic=lambda: clock.wall, thread_time=lambda: clock.cpu)
    monkeypatch.setattr(pace, "time", clock)
    reports = pace.Pace(1)
    for cpu, wall in runs:
        began = clock.wall
        with reports.run():
            clock.cpu, clock.wall = clock.cpu + cpu, clock.wall + wall
    clock.wall = began + pause - 0.01
    assert not reports.is_due()
    clock.wall += 0.02
    assert reports.is_due()
