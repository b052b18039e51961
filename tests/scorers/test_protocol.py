"""The arithmetic of FGD's experiment."""

import numpy as np
import pytest

from bench.fgd import protocol, rivals
from bench.fgd.__main__ import main
from bench.fgd.protocol import Machine, Task, Trial

MACHINES = [Machine(1000, 1, 10, "T4")] * 10
HALF = Task(1, 1, 1, 500, ())


@pytest.mark.parametrize("count", [5, 1000])
def test_demand_is_brought_to_the_overload(count):
    assert len(protocol.draw(MACHINES, [HALF] * count, 0).tasks) == 260


def test_dropped_pods_count_as_arrived():
    trial = Trial(MACHINES, [HALF._replace(milli=1000)] * 130)
    nodes = [0 if place % 4 else None for place in range(130)]
    assert protocol.allocation(trial, nodes, 100) == 75


def test_lists_are_read_with_and_without_models(tmp_path):
    path = tmp_path / "pods.csv"
    path.write_text("cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n1,2,1,300,T4|A10|T4\n")
    assert protocol.read_tasks(path) == [Task(1, 2, 1, 300, ("A10", "T4"))]
    path.write_text("cpu_milli,memory_mib,num_gpu,gpu_milli\n1,2,8,1000\n")
    assert protocol.read_tasks(path) == [Task(1, 2, 8, 1000, ())]


def run(folder, pods):
    (folder / protocol.NODE_LIST).write_text("sn,cpu_milli,memory_mib,gpu,model\n" + "n,8000,1024,2,T4\n" * 50)
    protocol.pod_list(folder, "own").write_text(f"\ufeffcpu_milli,memory_mib,num_gpu,gpu_milli\n{pods}\n", "utf-8")
    return main([str(folder), "--lists", "own", "--policies", "pack", "--seeds", "2"])


def test_the_command_reports_the_share_allocated(tmp_path, capsys):
    assert run(tmp_path, "1,1,1,400") == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:6] == ["own", "pack", "325", "80.00", "80.00", "80.00"]


@pytest.mark.parametrize(
    ("pods", "words"), [("1,-1,1,400", "line 2: memory_mib"), ("1,1,2,400", "gpu_milli"), ("1,1,0,0", "no pod")]
)
def test_a_bad_list_is_refused(tmp_path, capsys, pods, words):
    with pytest.raises(SystemExit):
        run(tmp_path, pods)
    assert f"openb_pod_list_own.csv: {words}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("count", "milli", "cpu", "allowed", "lost"),
    [(1, 400, 4, 1, 300), (1, 1000, 4, 1, 800), (2, 1000, 4, 1, 1800), (1, 400, 9, 1, 1800), (1, 400, 4, 0, 1800)],
)
def test_fgd_counts_what_a_typical_pod_could_not_use(count, milli, cpu, allowed, lost):
    typical = np.array([[count, milli, cpu, 1.0, allowed]])
    assert rivals.fragments.py_func(typical, 0, 8, np.array([300, 500, 1000, -1])) == lost
