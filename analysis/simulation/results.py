"""The tables that describe one replay."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np
import pyarrow as pa

from ...engine.storage.arrays import Array
from .driver import REASONS
from .occupancy import node_table
from .replay import SERIES, Replay

HOUR = 3600.0
#: The fewest and the most GPUs of each class of gangs. `over 8` and `all` overlap the others.
SIZES = {
    "1": (0, 1),
    "2-8": (2, 8),
    "9-32": (9, 32),
    "33-128": (33, 128),
    "over 128": (129, np.inf),
    "over 8": (9, np.inf),
    "all": (1, np.inf),
}
_BUCKETS = 400
Figure = float | int | str | None


def _quantile(values: Array, share: float) -> float | None:
    """The smallest value that at least this share of them do not exceed."""
    return float(np.quantile(values, share, method="inverted_cdf")) if len(values) else None


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _spread(name: str, values: Array) -> dict[str, Figure]:
    return {
        f"{name}_mean": _ratio(values.sum(), len(values)),
        f"{name}_p50": _quantile(values, 0.5),
        f"{name}_p99": _quantile(values, 0.99),
        f"{name}_max": _quantile(values, 1),
    }


def _table(rows: list[dict[str, Figure]]) -> pa.Table:
    """A figure that is null throughout is still a number."""
    table = pa.Table.from_pylist(rows)
    return table.cast(
        pa.schema([each.with_type(pa.float64()) if each.type == pa.null() else each for each in table.schema])
    )


class Results:
    """Owns the columns that it has gathered from a finished replay, from which it makes each table."""

    def __init__(self, replay: Replay, quotas: dict[str, int]) -> None:
        self._replay, self._quotas = replay, quotas
        self._columns: dict[str, Array] = {}
        self._gpus = self._column("job.ask.pods") * self._column("job.ask.gpus_per_pod")
        self._finished = ~np.isnan(self._column("finish"))
        self._rejected = np.array([run.job.ask in replay.impossible for run in replay.runs])
        self._tenants = np.array([run.job.ask.tenant for run in replay.runs], object)
        self._series = dict(zip(SERIES, np.frombuffer(replay.timeline).reshape(-1, len(SERIES)).T, strict=True))
        self._end = float(self._series["time"][-1])
        self._window = min(replay.window, self._end)

    def _column(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = np.fromiter(map(attrgetter(name), self._replay.runs), np.float64)
        return self._columns[name]

    def _integral(self, values: Array, until: float | Array) -> Array:
        times = self._series["time"]
        totals = np.concatenate(([0], np.cumsum(values[:-1] * np.diff(times))))
        return np.asarray(np.interp(until, times, totals))

    def _times(self, chosen: Array) -> dict[str, Figure]:
        done, submit = chosen & self._finished, self._column("job.submit")
        return {
            **_spread("wait", self._column("waited")[chosen & ~self._rejected]),
            **_spread("admission", (self._column("start") - submit)[chosen & ~np.isnan(self._column("start"))]),
            **_spread("completion", (self._column("finish") - submit)[done]),
        }

    def _locality(self, chosen: Array) -> dict[str, Figure]:
        held, slowed, restarting, tightly = (
            self._column(name)[chosen & (self._column("job.ask.pods") > 1)].sum()
            for name in ("held_as_gang", "slowed", "restarting", "held_tightly")
        )
        return {"locality": _ratio(tightly, held), "stretch": _ratio(held - restarting, held - restarting - slowed)}

    def summary(self) -> pa.Table:
        series, total, everyone = self._series, self._replay.layout.total, np.ones(len(self._gpus), np.bool_)
        idle = total - series["used"] - series["down"]
        over_time = {
            "used": series["used"],
            "idle": idle,
            "down": series["down"],
            "reserved": series["reserved"],
            "idle_with_queue": idle * (series["waiting"] > 0),
        }
        row: dict[str, Figure] = {
            "jobs": len(everyone),
            "finished": int(self._finished.sum()),
            "rejected": int(self._rejected.sum()),
            "gpus": total,
            "nodes": len(self._replay.layout.nodes),
            "makespan": self._end,
            "utilisation": _ratio(float(self._integral(series["used"], self._window)), total * self._window),
            **self._times(everyone),
            **self._locality(everyone),
            "work_gpu_hours": float((self._column("done") * self._gpus).sum() / HOUR),
            **{
                f"{name}_gpu_hours": float(self._column(name).sum() / HOUR) for name in ("slowed", "restarting", "lost")
            },
            **{f"{name}_gpu_hours": float(self._integral(each, self._end) / HOUR) for name, each in over_time.items()},
            "communication_hours": float(self._column("communicated").sum() / HOUR),
            "cross_rack_bytes": float(self._column("cross_rack_bytes").sum()),
            "preemptions": int(self._column("preemptions").sum()),
            "requeues": int(self._column("requeues").sum()),
        }
        return _table([row])

    def sizes(self) -> pa.Table:
        classes = {name: (self._gpus >= low) & (self._gpus <= high) for name, (low, high) in SIZES.items()}
        return _table(
            [
                {"size": name, "jobs": int(chosen.sum()), **self._times(chosen), **self._locality(chosen)}
                for name, chosen in classes.items()
                if chosen.any()
            ]
        )

    def reasons(self) -> pa.Table:
        hours = dict.fromkeys(REASONS.values(), 0.0)
        for code, name in REASONS.items():
            hours[name] += float(self._replay.waited[code] / HOUR)
        return pa.table({"reason": list(hours), "hours": list(hours.values())})

    def tenants(self) -> pa.Table:
        names, codes = np.unique(self._tenants, return_inverse=True)
        in_window, total = self._column("held_in_window"), self._replay.layout.total
        rows = []
        for code, name in enumerate(names.tolist()):
            chosen = codes == code
            row: dict[str, Figure] = {
                "tenant": name,
                "jobs": int(chosen.sum()),
                "quota_share": self._quotas.get(name, 0) / total if self._quotas else None,
                "share": _ratio(in_window[chosen].sum(), in_window.sum()),
                "used_gpu_hours": float(self._column("held")[chosen].sum() / HOUR),
            }
            rows.append(row | self._times(chosen) | self._locality(chosen))
        return _table(rows)

    def jobs(self) -> pa.Table:
        replay = self._replay
        return pa.table(
            {
                "job": pa.array([run.job.name for run in replay.runs], pa.string()),
                "tenant": pa.array(self._tenants, pa.string()),
                "gpus": self._gpus if (self._gpus % 1).any() else self._gpus.astype(np.int64),
                "submit": self._column("job.submit"),
                **{
                    name: pa.array(self._column(name), mask=np.isnan(self._column(name)))
                    for name in ("start", "finish")
                },
                "wait": self._column("waited"),
                "communication": self._column("communicated"),
                "cross_rack_bytes": self._column("cross_rack_bytes"),
                "used_gpu_hours": self._column("held") / HOUR,
                **{name: self._column(name).astype(np.int64) for name in ("preemptions", "requeues")},
                "rejected": pa.array([replay.impossible.get(run.job.ask) for run in replay.runs], pa.string()),
            }
        )

    def timeline(self) -> pa.Table:
        """Means over equal parts of the window."""
        edges = np.linspace(0, self._window, _BUCKETS + 1 if self._window else 1)
        means = {name: np.diff(self._integral(self._series[name], edges)) / np.diff(edges) for name in SERIES[1:]}
        return pa.table({"time": edges[:-1], **means})

    def nodes(self) -> pa.Table:
        replay = self._replay
        pods = [(node, replay.runs[number].job) for number, nodes in replay.snapshot.items() for node in nodes]
        table = node_table(replay.layout, ((node, job.name, job.ask.gpus_per_pod) for node, job in pods))
        return table.append_column("time", pa.array(np.full(len(table), replay.snapshot_time)))


TABLES: dict[str, Callable[[Results], pa.Table]] = {
    "summary": Results.summary,
    "sizes": Results.sizes,
    "reasons": Results.reasons,
    "tenants": Results.tenants,
    "jobs": Results.jobs,
    "timeline": Results.timeline,
    "nodes": Results.nodes,
}
