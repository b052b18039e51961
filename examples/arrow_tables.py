"""Plans a gang from Arrow tables, with no manifests. Columns and fields that are left out take their defaults."""

import gangpack
import pyarrow as pa

LABELS = pa.map_(pa.string(), pa.string())
AMOUNTS = pa.map_(pa.string(), pa.int64())

racks = {"n1": "r1", "n2": "r2", "n3": "r2"}
nodes = pa.table(
    {
        "name": list(racks),
        "labels": pa.array([{"rack": rack} for rack in racks.values()], LABELS),
        # CPU is in millicores. A node without `pods` holds nothing.
        "allocatable": pa.array([{"cpu": 96_000, "nvidia.com/gpu": 8, "pods": 110}] * len(racks), AMOUNTS),
    }
)

pod_set = pa.struct({"name": pa.string(), "count": pa.int64(), "shape": pa.struct({"requests": AMOUNTS})})
workers = {"name": "worker", "count": 2, "shape": {"requests": {"cpu": 64_000, "nvidia.com/gpu": 8}}}
gangs = pa.table(
    {
        "name": ["train"],
        "pod_sets": pa.array([[workers]], pa.list_(pod_set)),
        "locality": [{"required": "rack"}],
    }
)

plan = gangpack.schedule(gangpack.Batch(nodes=nodes, gangs=gangs), config=gangpack.Config(levels=("rack",)))
for row in plan.bindings.to_pylist():
    print(row["gang"], row["rank"], row["node"])
