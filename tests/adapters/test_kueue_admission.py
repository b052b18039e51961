import os
from pathlib import Path

import pytest
from gangpack.adapters.kueue.admission import admissions
from gangpack.engine.errors import InputError
from gangpack.engine.model.rows import HOSTNAME
from gangpack.engine.plan.admitted import Admitted, AdmittedSet

GPU = "nvidia.com/gpu"


def admitted(*pod_sets, **fields):
    defaults = {"kind": "Job.batch", "namespace": "team", "name": "train", "local_queue": "q", "cluster_queue": "cq"}
    return Admitted(pod_sets=pod_sets or (AdmittedSet(count=1),), **defaults | fields)


def placed(levels, *paths):
    return AdmittedSet(count=len(paths), levels=levels, paths=paths)


def assignment(pod_set):
    return admissions([admitted(pod_set)])[0]["status"]["admission"]["podSetAssignments"][0]


WORKERS = AdmittedSet(
    name="worker",
    count=3,
    requests=(("cpu", 1500), ("memory", 2**30), (GPU, 4)),
    flavors={"cpu": "h100", "memory": "h100", GPU: "h100", "pods": "h100"},
    levels=("rack", HOSTNAME),
    paths=(("r1", "n2"), ("r1", "n2"), ("r1", "n10")),
)
RACKS = placed(("block", "rack"), ("b1", "r1"), ("b1", "r2"))
ODD_NAMES = [AdmittedSet(name=name, count=1) for name in ("Worker", "worker", "a_b", "", "x" * 70, "x" * 80)]


def test_an_admission_has_usage_flavors_and_hosts_in_rank_order():
    (workload,) = admissions([admitted(WORKERS, workload="job-train-1", uid="u1")])
    assert workload["metadata"] == {
        "name": "job-train-1",
        "namespace": "team",
        "labels": {"kueue.x-k8s.io/job-uid": "u1"},
    }
    assert workload["spec"]["queueName"] == "q"
    assert workload["status"]["admission"]["clusterQueue"] == "cq"
    assert assignment(WORKERS) == {
        "name": "worker",
        "count": 3,
        "flavors": WORKERS.flavors,
        "resourceUsage": {"cpu": "4500m", "memory": "3Gi", GPU: "12", "pods": "3"},
        "topologyAssignment": {
            "levels": [HOSTNAME],
            "slices": [
                {
                    "domainCount": 2,
                    "valuesPerLevel": [{"individual": {"roots": ["n2", "n10"]}}],
                    "podCounts": {"individual": [2, 1]},
                }
            ],
        },
    }


def test_a_topology_without_hosts_lists_every_level():
    values = [{"universal": "b1"}, {"individual": {"roots": ["r1", "r2"]}}]
    assert assignment(RACKS)["topologyAssignment"] == {
        "levels": ["block", "rack"],
        "slices": [{"domainCount": 2, "valuesPerLevel": values, "podCounts": {"universal": 1}}],
    }


def test_no_topology_means_no_assignment():
    assert "topologyAssignment" not in assignment(AdmittedSet(count=2))


def test_a_domain_is_listed_once():
    (chunk,) = assignment(placed((HOSTNAME,), ("a",), ("b",), ("a",)))["topologyAssignment"]["slices"]
    assert (chunk["domainCount"], chunk["podCounts"]) == (2, {"individual": [2, 1]})


def test_a_huge_assignment_is_split():
    found = assignment(placed((HOSTNAME,), *((f"n{index}",) for index in range(100_001))))["topologyAssignment"]
    assert [chunk["domainCount"] for chunk in found["slices"]] == [100_000, 1]
    assert found["slices"][1]["valuesPerLevel"] == [{"universal": "n100000"}]


def test_new_workloads_get_distinct_valid_names():
    gangs = [admitted(), admitted(uid="u"), admitted(kind="Job.batch.volcano.sh"), admitted(name="x" * 253)]
    names = [workload["metadata"]["name"] for workload in admissions(gangs)]
    assert len(set(names)) == 4 and names[0].startswith("job-train-") and len(names[3]) == 253
    assert admissions([admitted(kind="PodGroup.kueue.x-k8s.io")])[0]["metadata"]["name"] == "train"


def test_pod_set_names_become_distinct_dns_labels():
    names = [pod_set["name"] for pod_set in admissions([admitted(*ODD_NAMES)])[0]["spec"]["podSets"]]
    assert names == ["worker", "worker-2", "a-b", "main", "x" * 63, "x" * 60 + "-2"]


def test_conditions_need_a_time():
    untimed, timed = (workload["status"] for workload in admissions([admitted(), admitted(time=60)]))
    assert "conditions" not in untimed
    assert [(condition["type"], condition["lastTransitionTime"]) for condition in timed["conditions"]] == [
        ("QuotaReserved", "1970-01-01T00:01:00Z"),
        ("Admitted", "1970-01-01T00:01:00Z"),
    ]


def test_too_many_pod_sets_are_refused_by_name():
    with pytest.raises(InputError, match="team/train: has 19 pod sets"):
        admissions([admitted(*[WORKERS] * 19)])


@pytest.mark.skipif("KUEUE_CRDS" not in os.environ, reason="KUEUE_CRDS does not name a folder of Kueue's CRDs")
def test_workloads_are_valid_against_the_crd():
    jsonschema, yaml = pytest.importorskip("jsonschema"), pytest.importorskip("yaml")
    crd = yaml.safe_load((Path(os.environ["KUEUE_CRDS"]) / "kueue.x-k8s.io_workloads.yaml").read_bytes())
    (version,) = (version for version in crd["spec"]["versions"] if version["name"] == "v1beta2")
    validator = jsonschema.Draft4Validator(closed(version["schema"]["openAPIV3Schema"]))
    gangs = [admitted(WORKERS, RACKS, time=0, uid="u"), admitted(*ODD_NAMES, local_queue=None, cluster_queue=None)]
    for workload in admissions(gangs):
        assert [error.message for error in validator.iter_errors(workload)] == []
    assert not validator.is_valid({"status": {"admission": {"podSetAssignment": []}}})


def closed(schema):
    """The API server drops unknown fields, so they count as errors here."""
    if "items" in schema:
        return schema | {"items": closed(schema["items"])}
    if "properties" in schema:
        fields = {name: closed(field) for name, field in schema["properties"].items()}
        return schema | {"properties": fields, "additionalProperties": False}
    return schema
