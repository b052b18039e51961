"""`gangpack simulate`, from flags to files."""

import io
import json
import sys

import pytest
from gangpack.cli.commands import simulate
from pyarrow import parquet

CONTEST = "job,submit,duration,gpus\nfirst,0,100,8\nwide,10,50,16\nshort,20,30,8\nlong,60,200,8\n"


@pytest.fixture
def contest(tmp_path):
    (tmp_path / "trace.csv").write_text(CONTEST)
    return ["simulate", tmp_path / "trace.csv", "--nodes", 2, "--policy", "best-effort", "--policy", "fifo"]


def test_policies_stand_side_by_side(cli, contest):
    result = cli(*contest, "--workers", 1)
    assert (result.status, result.err) == (0, "")
    assert result.line("wait, 99th") == "wait, 99th percentile 4 min 2 min"
    assert result.line("9-32") == "9-32 4 min / 4 min 90 s / 90 s"
    assert "estimates were synthesised" in result.out


def test_each_config_is_a_column(cli, contest, tmp_path):
    (tmp_path / "patient.yaml").write_text("reserve_after: {queue/default: 0}")
    jobs = cli(*contest, "--config", tmp_path / "patient.yaml", "--workers", 1, "-o", "json").json["jobs"]
    starts = {row["policy"]: row["start"] for row in jobs if row["job"] == "wide"}
    assert starts == {"best-effort": 260, "fifo": 100, "patient": 100}


def test_generated_jobs_go_to_the_clusters_own_queues(cli, demo, tmp_path):
    (tmp_path / "study.yaml").write_text("generator: {jobs: 30}")
    tables = cli("simulate", "--study", tmp_path / "study.yaml", "--cluster", demo, "-o", "json").json
    assert {row["tenant"] for row in tables["tenants"]} == {"product", "research"}
    assert tables["summary"][0]["finished"] == 30


def test_parquet_holds_what_json_does(cli, contest, tmp_path):
    tables = cli(*contest, "--workers", 1, "--sweep", "-o", "json", "--parquet", tmp_path / "out").json
    assert tables.pop("version") == 1
    assert {path.stem: parquet.read_table(path).to_pylist() for path in (tmp_path / "out").iterdir()} == tables
    metadata = parquet.read_schema(tmp_path / "out" / "summary.parquet").metadata
    assert (metadata[b"version"], b"modelled" in metadata[b"notes"]) == (b"1", True)


def test_processes_give_the_same_result(cli, contest):
    assert cli(*contest, "--workers", 2, "-o", "json").json == cli(*contest, "--workers", 1, "-o", "json").json


def test_dask_gives_the_same_result_and_passes_errors_on(cli, contest):
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", **local) as cluster:
        dask = ["--dask", cluster.scheduler_address]
        tables = cli(*contest, "--sweep", *dask, "-o", "json").json
        assert cluster.scheduler.n_tasks == 2 + 4 * 6
        expected = cli(*contest, "--sweep", "--workers", 1, "-o", "json").json
        contest[1].write_text("job,submit,duration,gpus,required\nx,0,1,16,row\n")
        failed = cli(*contest, *dask)
    assert tables == expected
    assert (failed.status, "job x: required" in failed.err) == (2, True)


def test_a_terminal_sees_a_progress_bar(cli, contest, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(simulate, "BAR_DELAY", 0)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        result = cli(*contest, "--workers", 1, "-o", "json")
    assert " jobs" in terminal.getvalue()
    assert json.loads(result.out)["version"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy", "fastest"], "no policy is named 'fastest'"),
        (["--seed", "-1"], "is not a whole number"),
        (["--report", "missing/report.html"], "is not a file in a folder that exists"),
        (["--quotas", "missing.csv"], "missing.csv: No such file"),
    ],
)
def test_bad_flags(cli, contest, flags, message):
    result = cli(*contest, *flags)
    assert (result.status, result.out, message in result.err) == (2, "", True)
