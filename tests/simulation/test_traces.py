"""Traces, weights and studies as people write them."""

import re
from datetime import UTC, datetime, timedelta

import gangpack
import pyarrow as pa
import pytest
from gangpack.analysis.simulation.trace import SCHEMA
from gangpack.analysis.simulation.traces.jobs import read_trace, read_weights
from gangpack.analysis.simulation.traces.study import read_study
from pyarrow import parquet

from ..reference import build as b
from .replays import job, replay, table

PLAIN = "job,submit,duration,gpus\na,0,1500.5,8\nb,60,3600,16\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="trace.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def jobs(*sources, columns=("job", "submit", "duration", "gpus")):
    return [tuple(row.values()) for row in read_trace(sources).select(columns).to_pylist()]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "Jobs in March;;;\n\nJob;Submit;Duration;GPUs\na;0;1.500,5;8\n;;;\nb;60;3600;16,0\n",
        'gpus, duration, submit, job, remark\n8, "1,500.5", 0, a, "x, y"\n# lunch\n16, 1:00:00, 0:01:00, b\n',
        "job_id,submission_time,duration,num_gpu\na,0,1500.5,8\nb,60,3600,16",
        "job,submit,duration,gpus\na,1970-01-01,1500.5,8\nb,1970-01-01T01:01:00+01:00,3600,16\n",
    ],
    ids=["plain", "windows", "utf-16", "spreadsheet", "typed", "itp", "dates"],
)
def test_every_spelling_gives_the_same_jobs(saved, content):
    assert jobs(saved(content)) == [("a", 0, 1500.5, 8), ("b", 60, 3600, 16)]


def test_philly_has_tenants_and_unsorted_dates(saved):
    header = "timestamp,duration,num_gpus,gpu_time,cluster\n"
    path = saved(header + "2017-10-09 07:01:55,66.0,1,66.0,007\n2017-10-09 07:00:00,10.0,2,20.0,6214e9\n")
    rows = gangpack.simulate(path)["jobs"].select(["job", "tenant", "submit", "finish"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [("job-2", "6214e9", 0, 10), ("job-1", "007", 115, 181)]


def test_parquet_may_have_times_and_durations(tmp_path):
    columns = {
        "submit": pa.array([datetime(1970, 1, 2, tzinfo=UTC)], pa.timestamp("ns", "Asia/Tokyo")),
        "duration": [timedelta(minutes=2)],
        "gpus": pa.array([4], pa.uint8()),
    }
    parquet.write_table(pa.table(columns), tmp_path / "trace.parquet")
    assert jobs(tmp_path / "trace.parquet") == [("job-1", 86400, 120, 4)]


def test_each_of_several_files_is_a_tenant(saved):
    found = jobs(saved(PLAIN, "red.csv"), saved(PLAIN, "blue.csv"), columns=["tenant"])
    assert found == [("red",)] * 2 + [("blue",)] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "trace.csv: is empty"),
        ("submit,duration,gpus\n", "trace.csv: has no jobs"),
        ("submit,duration\n0,1\n", "trace.csv:1: no column named gpus"),
        ("submit,duration,gpus,gpus\n0,1,1,2\n", "two columns are named gpus"),
        ("submit,duration,gpus,requierd\n0,1,1,rack\n", "did you mean required"),
        ("submit,duration,gpus\n0,1,1\n0,,1\n", "trace.csv:3: duration: has no value"),
        ("submit,duration,gpus\n0,-1,1\n", "trace.csv:2: duration: '-1' is not from 0"),
        ("submit,duration,gpus\n0,1e999,1\n", "trace.csv:2: duration"),
        ("submit,duration,gpus\n0,1,1.5\n", "gpus: '1.5' is not a whole number"),
        ("submit,duration,gpus\n0,1,1,9\n", "has 4 cells, and the header has 3"),
        ("submit;duration;gpus\n0;1.500;1\n", "could be a fraction or thousands"),
        ("submit,duration,gpus\n01/02/2024,1,1\n", "is not a time like"),
        ("submit,duration,gpus\n45352.41,1,1\n45365.47,1,1\n", "a spreadsheet's day numbers"),
        ("submit,duration,gpus,min_gpus\n0,1,8,16\n", "min_gpus: 16 is more than its 8"),
        ("submit,duration,gpus,gpus_per_pod\n0,1,8,3\n", "gpus_per_pod: 3 does not divide"),
        ("job,submit,duration,gpus,required\nx,0,1,16,row\n", "job x: required: the cluster has no level 'row'"),
        (b"PAR1 and no more", "damaged Parquet data"),
        (b"PK\x03\x04", "save it as CSV"),
    ],
)
def test_a_bad_trace_is_refused_with_its_place(saved, content, message):
    with pytest.raises(gangpack.InputError, match=message):
        gangpack.simulate(saved(content))


def test_weights(saved):
    assert read_weights(saved("vc,node num\n6214e9,64\n007,32\nTotal,96\n")) == {"6214e9": 64, "007": 32}
    with pytest.raises(gangpack.InputError, match="'a' is listed twice"):
        read_weights(saved("tenant,weight\na,1\na,2\n"))


def test_tenants_without_quota_borrow_and_are_mentioned():
    outcome = replay([job("x", 0, 10, 8, tenant="guest")], 1, quotas={"owner": 1})
    assert outcome.times == {"x": (0, 10)}
    assert "1 of the 1 tenants had no quota" in outcome.notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version: 2", "study.yaml: version"),
        ("cluster: {node: 4}", "study.yaml: cluster: .* unknown field `node`"),
        ("jobs: {communication: 20}", "study.yaml: jobs: communication"),
        ("failures: {interval: .nan}", "study.yaml.*interval"),
        ("failures: {interval: 1e-6}", "failures: interval: gives"),
        ("quotas: {a: 0}", "every weight is 0"),
        ("policies: [fastest]", "no policy is named 'fastest'"),
        ("policies: {mine: {config: {cash: true}}}", "policies: mine: config: .* `cash`"),
        ("policies: {mine: {level: row}}", "policies: mine: level: the cluster has no level 'row'"),
        ("policies: {a: {config: {levels: [x]}}, b: {config: {levels: [z]}}}", "levels: must be the same"),
    ],
)
def test_a_bad_study_is_refused_with_its_key(saved, content, message):
    with pytest.raises(gangpack.InputError, match=message):
        gangpack.simulate(saved(PLAIN), study=saved(content, "study.yaml"))


def test_one_policys_levels_serve_all():
    study = {"policies": {"fifo": None, "mine": {"config": {"levels": [b.RACK]}}}}
    tables = gangpack.simulate(table([job("x", 0, 1, 16)]), study=study, cluster=b.racks([8], [8, 8]))
    assert [row["path"] for row in tables["nodes"].to_pylist() if row["used"]] == [["b"]] * 4


def test_a_tenant_needs_one_of_the_manifests_queues():
    with pytest.raises(gangpack.InputError, match="no queue named other; it has main"):
        replay([job("x", 0, 1, 1, tenant="other")], manifests=[*b.racks([8]), *b.fabric()])


def test_the_manual_names_every_column(pytestconfig):
    page = (pytestconfig.rootpath / "docs/simulate.md").read_text()
    tables = gangpack.simulate(table([job("x", 0, 1, 1)]), study={"cluster": {"nodes": 1}, "sweep": {}})
    names = {*tables, *SCHEMA.names, *(name for each in tables.values() for name in each.column_names)}
    assert [name for name in names if f"`{re.sub('_(mean|p50|p99|max|gpu_hours)$', '', name)}`" not in page] == []


def test_the_example_studies_are_valid(pytestconfig):
    studies = map(read_study, (pytestconfig.rootpath / "examples/studies").iterdir())
    assert sorted(len(study.policies) for study in studies) == [3, 5]


@pytest.mark.parametrize("first", ["job", "tenant"])
@pytest.mark.parametrize(("last", "gpus"), [("Total,10,150,24", [8, 16]), ("total,10,150,4", [8, 16, 4])])
def test_a_row_of_totals_is_no_job(first, last, gpus, tmp_path):
    (tmp_path / "jobs.csv").write_text(f"{first},submit,duration,gpus\na,0,100,8\nb,10,50,16\n{last}\n")
    assert read_trace([tmp_path / "jobs.csv"])["gpus"].to_pylist() == gpus
