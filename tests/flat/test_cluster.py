"""The loop of a program that has only flat tables."""

import pickle
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import gangpack
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

NODES = [{"name": f"n{at}", "gpus": 8, "block": "b", "rack": f"r{at // 2}"} for at in range(4)]
FORMS = {
    "dicts": list,
    "arrow": pa.Table.from_pylist,
    "polars": pl.DataFrame,
    "categories": lambda rows: pl.DataFrame(rows).with_columns(pl.col(pl.String).cast(pl.Categorical)),
    "pandas": pd.DataFrame,
    "filtered pandas": lambda rows: pd.DataFrame([rows[0], *rows]).query("index > 0"),
}


def cluster(quotas=None, **options):
    return gangpack.Cluster(NODES, ["block", "rack"], quotas, **options)


def job(name, pods=1, gpus=8, **more):
    return {"name": name, "pods": pods, "gpus": gpus} | more


def counts(table):
    return Counter(table["gang"].to_pylist())


def status(plan, name):
    [row] = [row for row in plan.gangs.to_pylist() if row["name"] == name]
    return row["reason"], row["message"]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_table_with_integer_ids_is_served_in_its_order(form):
    nodes = [each | {"name": at, "rack": at // 2} for at, each in enumerate(NODES)]
    it = gangpack.Cluster(form(nodes), levels=["block", "rack"])
    it.submit(form([job(30, 2, required="rack"), job(20, 2, required=None), job(10, 2, required="rack")]))
    plan = it.schedule()
    assert counts(plan.bindings) == counts(it.allocations()) == {"30": 2, "20": 2}
    assert it.allocations().schema == plan.bindings.schema
    it.finish(30)
    assert counts(it.schedule().bindings) == {"10": 2}


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([job("a") | {"priorty": 1}], "no such column as 'priorty'; did you mean 'priority'?"),
        (
            [job("a", required="rak")],
            "row 0 ('a'): column required: the nodes have no column 'rak'; did you mean 'rack'?",
        ),
        ([job("a", queue="visoin")], "did you mean 'vision'?"),
        ([job("a"), job("a")], "row 1 ('a'): column name: row 0 has the same name"),
        ([job("a"), job("b", 0)], "row 1 ('b'): column pods"),
        ([job("a", gpus=1.5)], "neither whole GPUs nor a fraction"),
        ([job("a", 2, min_pods=3)], "must be at most pods"),
    ],
)
def test_bad_jobs_are_refused_whole(jobs, message):
    it = cluster({"vision": 8})
    with pytest.raises(gangpack.InputError) as caught:
        it.submit(jobs)
    assert message in str(caught.value)
    assert not it.schedule().gangs.num_rows


@pytest.mark.parametrize(
    "column", ["cpu", "num_cpus", "cpu_count", "vcpus", "ram_gb", "memoryGiB", "memroy_gib", "CPU cores"]
)
@pytest.mark.parametrize("amount", [64, "64", "64Gi", "500m", "1.5 TB"])
def test_a_misspelt_amount_does_not_become_a_label(column, amount):
    with pytest.raises(gangpack.InputError, match=r"did you mean '(cpus|memory_gib)'"):
        gangpack.Cluster([{"name": "a", "gpus": 8, column: amount}])


@pytest.mark.parametrize("column", ["vram", "gpu_memory_gb", "cpu_model", "campus", "example.com/cpu-model.family"])
@pytest.mark.parametrize("value", [80, "80", "80GB", ""])
def test_a_label_that_only_resembles_an_amount_is_a_label(column, value):
    it = gangpack.Cluster([{"name": "a", "gpus": 8, column: value}])
    it.submit([job("j", selector={column: value or None})])
    assert counts(it.schedule().bindings) == {"j": 1}


def test_a_misspelt_level_is_told_the_column():
    with pytest.raises(gangpack.InputError, match="levels: the nodes have no column 'rak'; did you mean 'rack'"):
        gangpack.Cluster(NODES, ["rak"])


@pytest.mark.parametrize("unit", ["ns", "us", "s"])
def test_a_numpy_duration_keeps_its_unit(unit):
    it = cluster()
    it.submit([job("a", 4, run_time=np.timedelta64(1, "m").astype(f"m8[{unit}]")), job("b", 4)])
    assert it.forecast(0).gangs["expected_start"].to_pylist() == [0, 60]


@pytest.mark.parametrize("missing", [pd.NA, pd.NaT, np.timedelta64("NaT", "s")], ids=repr)
def test_what_pandas_calls_missing_is_missing_in_a_dict_too(missing):
    it = gangpack.Cluster([{"name": "a", "gpus": 8, "note": missing}])
    it.submit([job("j", queue=missing, run_time=missing)])
    assert counts(it.schedule().bindings) == {"j": 1}


def test_a_selector_in_text_finds_numbers_and_flags_as_they_were_written():
    it = gangpack.Cluster([{"name": "a", "gpus": 8, "cc": 8.0, "ib": True, "driver": "1.1"}])
    it.submit([job("fits", 1, 1, selector="cc=8.0,ib=True"), job("other", 1, 1, selector="driver=1.10")])
    assert counts(it.schedule().bindings) == {"fits": 1}


def test_other_columns_may_hold_anything_and_names_may_be_a_column_of_a_plan():
    more = {"note": "", "bought": datetime(2026, 1, 1), "gpu_memory": 80}
    it = gangpack.Cluster([each | more for each in NODES], ["rack", "node"])
    it.submit([job("a", 2, 4, required="node", cpus=Decimal("NaN"))])
    bindings = it.schedule().bindings
    assert len(set(bindings["node"].to_pylist())) == 1
    it.finish(bindings["gang"])
    assert not it.allocations().num_rows


def test_no_job_is_adopted_on_a_failed_node():
    it = cluster()
    it.fail_node("n1")
    with pytest.raises(gangpack.InputError, match="node 'n1' has failed"):
        it.adopt([job("old", 2, nodes=["n0", "n1"], started=datetime(2026, 1, 1, tzinfo=UTC))])


def test_a_quota_counts_gpus_and_can_be_raised():
    it = cluster({"vision": 16})
    it.submit([job("a", 2, queue="vision", cpus=90), job("b", queue="vision")])
    assert status(it.schedule(), "b") == ("Quota", "it needs 8 nvidia.com/gpu, and Queue vision has 0 left")
    it.set_quotas({"vision": 24})
    assert counts(it.schedule().bindings) == {"b": 1}


def test_a_rigid_job_is_preempted_whole_and_comes_back():
    it = cluster()
    it.submit([job("low", 4)])
    it.schedule()
    it.submit([job("high", priority=5)])
    assert counts(it.schedule().evictions) == {"low": 4}
    assert counts(it.schedule().bindings) == counts(it.allocations()) == {"high": 1}
    it.finish("high")
    assert counts(it.schedule().bindings) == {"low": 4}


def test_a_job_that_loses_a_node_keeps_its_place():
    it = cluster()
    it.submit([job("z", 3), job("a", 3)])
    node = it.schedule().bindings["node"][0].as_py()
    assert it.fail_node(node) == ["z"]
    assert not it.allocations().num_rows
    plan = it.schedule()
    assert counts(plan.bindings) == {"z": 3}
    assert node not in plan.bindings["node"].to_pylist()


def test_an_elastic_job_goes_on_without_the_node_and_grows_back():
    it = cluster()
    it.submit([job("a", 4, min_pods=2)])
    it.schedule()
    assert it.fail_node("n1") == ["a"]
    assert counts(it.allocations()) == {"a": 3}
    it.restore_node("n1")
    assert it.schedule().bindings["node"].to_pylist() == ["n1"]


def test_adopted_jobs_hold_their_nodes_and_drained_nodes_take_no_more():
    it = cluster()
    it.adopt([job("old", 2, 4, nodes=["n0", "n1"])])
    assert it.drain_node(["n1", "n2", "n3"]) == ["old"]
    it.submit([job("half", gpus=4), job("whole")])
    assert it.schedule().bindings.select(["gang", "node"]).to_pylist() == [{"gang": "half", "node": "n0"}]
    it.add_nodes([NODES[0] | {"name": "new"}])
    assert it.schedule().bindings["node"].to_pylist() == ["new"]
    assert it.remove_node("n0") == ["old", "half"]
    it.cancel(["old", "half"])
    assert counts(it.allocations()) == {"whole": 1}


def test_a_selector_keeps_a_job_to_its_nodes():
    it = cluster()
    it.submit([job("a", selector={"rack": "r1"}), job("b", selector="name=n0")])
    first, second = it.schedule().bindings["node"].to_pylist()
    assert (first in ("n2", "n3"), second) == (True, "n0")


@pytest.mark.parametrize("name", ["a{index}", "{replica}", "{"])
def test_braces_in_a_name_stay_text(name):
    it = cluster()
    it.submit([job(name, 2)])
    assert it.schedule().bindings["pod"].to_pylist() == [f"{name}-main-0", f"{name}-main-1"]


def test_a_saved_cluster_remembers_which_jobs_can_never_fit():
    config = gangpack.Config(reserve_after={"*": 0}, order="response-ratio")
    it = gangpack.Cluster(NODES[:1], quotas={"q": None}, config=config)
    it.submit([job("huge", 5, queue="q")])
    it.schedule(0)
    it.submit([job("first", queue="q"), job("second")])
    assert counts(pickle.loads(pickle.dumps(it)).schedule(60).bindings) == counts(it.schedule(60).bindings)


def test_a_nomination_that_loses_a_node_holds_its_other_nodes_no_longer():
    it = gangpack.Cluster(NODES[:2], quotas={"q": None, "r": None})
    it.submit([job("low", 2, queue="q")])
    it.schedule()
    it.submit([job("small", queue="r", priority=1), job("high", 2, queue="q", priority=1)])
    assert counts(it.schedule().nominations) == {"high": 2}
    it.fail_node("n1")
    copy = pickle.loads(pickle.dumps(it))
    assert counts(it.schedule().bindings) == counts(copy.schedule().bindings) == {"small": 1}
