"""Short ways to write a trace, replay it and read the results."""

import gangpack
import pyarrow as pa

HOUR = 3600


def job(name, submit, duration, gpus, **columns):
    return {"job": name, "submit": submit, "duration": duration, "gpus": gpus, **columns}


def table(jobs):
    return pa.table({name: [each.get(name) for each in jobs] for name in {key: 0 for each in jobs for key in each}})


def even(nodes, per_rack=2, racks_per_block=2):
    return {"nodes": nodes, "nodes_per_rack": per_rack, "racks_per_block": racks_per_block}


class Outcome:
    """The tables of a study of one policy."""

    def __init__(self, tables):
        self.tables = tables
        [self.summary] = tables["summary"].to_pylist()
        self.jobs = self.by("jobs", "job")
        self.notes = "\n".join(tables["notes"]["note"].to_pylist())

    def by(self, name, key):
        return {row[key]: row for row in self.tables[name].to_pylist()}

    @property
    def times(self):
        return {name: (row["start"], row["finish"]) for name, row in self.jobs.items()}

    @property
    def reasons(self):
        """Seconds waited."""
        return {
            name: round(row["hours"] * HOUR, 6) for name, row in self.by("reasons", "reason").items() if row["hours"]
        }

    def gpu_seconds(self, name):
        return round(self.summary[f"{name}_gpu_hours"] * HOUR, 6)


def replay(trace, nodes=None, policy=None, *, manifests=None, jobs=None, **study):
    """Unless it is told otherwise, nothing communicates and estimates are exact."""
    study |= {"jobs": {"communication": 0, "estimate_factor": 1} | (jobs or {}), "policies": {"only": policy or {}}}
    if nodes:
        study["cluster"] = even(nodes)
    return Outcome(gangpack.simulate(table(trace), study=study, cluster=manifests))
