"""A team's own history, and its own cluster at several sizes."""

import json

import gangpack
import pytest

from ..cli.conftest import cli, manifests
from ..reference import build as b

__all__ = ["cli", "manifests"]

SACCT = """JobIDRaw|Account|Submit|Start|End|TimelimitRaw|NNodes|AllocTRES|NodeList|State
1|vision|2026-01-01T00:00:00|2026-01-01T00:10:00|2026-01-01T01:10:00|120|2|cpu=64,gres/gpu:h100=16,gres/gpu=16,mem=1T,node=2|n[1-2]|COMPLETED
1.batch|vision|2026-01-01T00:00:00|2026-01-01T00:10:00|2026-01-01T01:10:00||1|cpu=32,gres/gpu=8,node=1|n1|COMPLETED
2|speech|2026-01-01T00:01:00|2026-01-01T00:02:00|2026-01-01T00:12:00|UNLIMITED|1|cpu=60,gres/gpu:a10=1,node=1|n3|FAILED
3|speech|2026-01-01T00:01:00|2026-01-01T00:02:00|2026-01-01T00:12:00|10|1|cpu=8,gres/mps=50,node=1|n3|COMPLETED
4|speech|2026-01-01T00:02:00|None|2026-01-01T00:03:00|10|1||None assigned|CANCELLED by 7
5|speech|2026-01-01T00:02:00|2026-01-01T00:02:00|2026-01-01T00:03:00|10|1|cpu=1,node=1|n4|COMPLETED
"""


def model(name):
    return {"nvidia.com/gpu.product": name}


def by_job(tables, *columns):
    return {row["job"]: tuple(row[each] for each in columns) for row in tables["jobs"].to_pylist()}


def test_slurms_accounting_is_replayed_with_models_cpus_and_fractions(tmp_path):
    (path := tmp_path / "sacct.txt").write_text(SACCT)
    cluster = [b.node(f"h{at}", labels=model("NVIDIA-H100-80GB-HBM3")) for at in range(2)]
    cluster += [b.node("a", 2, labels=model("NVIDIA-A10")), b.node("b", 0, cpu=1, labels=model("NVIDIA-A100"))]
    tables = gangpack.simulate(path, cluster=cluster)
    # The H100s are taken, and the A10 has CPUs for only one of the others.
    assert by_job(tables, "gpus", "start", "finish") == {"1": (16, 0, 3600), "2": (1, 60, 660), "3": (0.5, 660, 1260)}
    assert sum("left out" in each for each in tables["notes"]["note"].to_pylist()) == 3
    assert any("state no GPU models" in each for each in gangpack.simulate(path)["notes"]["note"].to_pylist())


def test_a_bad_cell_of_the_accounting_is_named(tmp_path):
    (path := tmp_path / "sacct.txt").write_text(SACCT.replace("gres/gpu=16", "gres/gpu=many"))
    with pytest.raises(gangpack.InputError, match=r"sacct.txt:2: alloctres: 'many' is not a number"):
        gangpack.simulate(path)


def finished(name, count, start, end, ending="Complete", **options):
    job = b.job(name, count, b.spec(8, 4), created=start - 10, **options)
    condition = {"type": ending, "status": "True", "lastTransitionTime": b.stamp(end)}
    return job | {"status": {"startTime": b.stamp(start), "succeeded": count, "conditions": [condition]}}


def test_finished_jobs_and_workloads_count_once(tmp_path):
    queued = finished("queued", 2, 30, 90, queue="local")
    spec = {"queueName": "local", "podSets": [{"count": 2, "template": queued["spec"]["template"]}]}
    times = [
        {"type": x, "status": "True", "lastTransitionTime": b.stamp(at)}
        for x, at in (("Admitted", 30), ("Finished", 80))
    ]
    body = {"spec": spec, "status": {"conditions": times, "admission": {"clusterQueue": "main"}}}
    workload = b.owned(
        b.manifest("kueue.x-k8s.io/v1beta2", "Workload", "job-queued", body, "default", created=20), queued
    )
    items = [finished("plain", 3, 10, 110, "Failed"), queued, workload, b.job("waiting", 1, b.spec(8)), b.node("n")]
    (path := tmp_path / "jobs.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    assert by_job(gangpack.simulate(path), "tenant", "gpus", "submit", "finish") == {
        "default/plain": ("default", 24, 0, 100),
        "default/job-queued": ("main", 16, 20, 70),
    }


@pytest.mark.parametrize("is_own", [False, True])
def test_sizes_are_compared_in_one_run(cli, manifests, tmp_path, is_own):
    (tmp_path / "t.csv").write_text("submit,duration,gpus,tenant\n" + "0,100,16,main\n" * 4)
    own = ["--cluster", manifests(*b.racks([8, 8], [8, 8]), b.topology(), b.flavor(), *b.queue("main", 32))] * is_own
    result = json.loads(
        cli("simulate", tmp_path / "t.csv", *own, "--nodes", "2,4", "--nodes", 8, "--workers", 1, "-o", "json").out
    )
    found = [(row["policy"], row["nodes"], row["makespan"]) for row in result["summary"]]
    assert found == [(f"best-effort, {size} nodes", size, 800 / size) for size in (2, 4, 8)]


def accounting(path, names, time=b.EPOCH, quote=""):
    rows = [["JobID", "JobName", "Submit", "Start", "End", "AllocTRES"]]
    rows += [[at, name, time, time, time + 60, "gres/gpu=1"] for at, name in enumerate(names)]
    path.write_text("\n".join("|".join(f"{quote}{cell}{quote}" for cell in row) for row in rows))
    return path


@pytest.mark.parametrize(("names", "quote"), [(['"a', "b", 'c"'], ""), ("abc", '"')])
def test_quotation_marks_in_the_accounting_swallow_no_job(tmp_path, names, quote):
    path = accounting(tmp_path / "sacct.txt", names, quote=quote)
    assert gangpack.simulate(path)["jobs"]["job"].to_pylist() == ["0", "1", "2"]


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(tmp_path):
    with pytest.raises(gangpack.InputError, match=r"sacct.txt:2: submit"):
        gangpack.simulate(accounting(tmp_path / "sacct.txt", "a", 46023.5))


def test_a_size_that_rejects_jobs_does_not_win(cli, tmp_path):
    (path := tmp_path / "jobs.csv").write_text("submit,duration,gpus\n0,10,8\n0,1000,16\n")
    out = cli("simulate", path, "--nodes", "1,2,3", "--workers", 1).out
    assert "Fewer jobs finish under best-effort, 1 nodes" in out
    assert "The longest wait is shortest under best-effort, 3 nodes" in out
