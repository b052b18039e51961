"""Finds the marks of scheduling projects that gangpack does not follow, so that none is lost unseen."""

import re
from functools import lru_cache

from ...engine.model.rows import Problem
from ..mark_values import Marks
from . import marks

#: For each project's domain, the names that gangpack follows, or that say nothing about where or when a pod runs.
_UNDERSTOOD = {
    "kueue.x-k8s.io": (
        "admission-gated-by|(cluster-|local-)?queue-name|component-workload-index|elastic-job|is-group-workload|job-.*"
        "|managed|max-exec-time-seconds|multikueue.*|pod-group-.*|pod-index-offset|pod-suspending-parent|podset"
        "|podset-(group-name|(preferred|required|unconstrained)-topology|topology-spreading)"
        "|podset-slice-(size|required-topology(-constraints)?)|prebuilt-workload-name|priority-class|raycluster-.*"
        "|retriable-in-group|role-hash|safe-to-forcefully-delete|stopping|tas|trainjob-override-idx|workload"
        "|workload-slice-.*"
    ),
    "volcano.sh": (
        "bind-.*|createdBy.*|cronjob-.*|devices-to-allocate|gpu-index|group-min-member|job-.*|network-topology-.*"
        "|partition-id|predicate-time|preemptable|queue-name|task-index|task-spec|template-uid|topology-decision"
        "|vgpu-(ids-new|node|time|mode|podgroup-policy|(no)?use-gpu(type|uuid))|numa-topology-policy"
    ),
    "kai.scheduler": "accounting|last-.*|numa-placement-.*|skip-podgrouper|stale-.*|top-owner-metadata|topology",
    "koordinator.sh": "bind-gang-.*|device-allocated|mode|resource-status|timeout|total-number|waiting-time",
    "yunikorn.apache.org": "schedulingPolicyParameters|user.info|username",
    "grove.io": "base-podgang|pod-template-hash|podclique.*|scheduler-name",
}
_NUMA_POLICY = "volcano.sh/numa-topology-policy"
#: Those of the rest that limit where a pod may run.
_HARD = re.compile(
    r"kueue\.x-k8s\.io/podset-.*|kai\.scheduler/node-pool"
    r"|scheduling\.koordinator\.sh/reservation-affinity"
)


@lru_cache(maxsize=4096)
def _is_unread(key: str) -> bool:
    domain, _, name = key.rpartition("/")
    names = (pattern for project, pattern in _UNDERSTOOD.items() if f".{domain}".endswith(f".{project}"))
    return key not in marks.KEYS and any(not re.fullmatch(pattern, name) for pattern in names)


def unread_marks(labels: Marks, annotations: Marks) -> tuple[Problem | None, str | None]:
    """A hard rule that is not followed, and a warning about the other marks. Both start with `metadata`."""
    keys = sorted(filter(_is_unread, (*labels, *annotations)))
    rule = None if marks.KEYS.isdisjoint(annotations) else marks.unfollowed(annotations)
    if annotations.get(_NUMA_POLICY) in ("restricted", "single-numa-node"):
        rule = f"{_NUMA_POLICY}: gangpack does not place pods on NUMA nodes"
    if not (keys or rule):
        return None, None
    hard = [key for key in keys if _HARD.fullmatch(key)]
    rule = rule or (f"{hard[0]}: gangpack cannot evaluate this rule" if hard else None)
    others = ", ".join(key for key in keys if key not in hard)
    return (
        Problem("Unsupported", f"metadata: {rule}") if rule else None,
        f"metadata: gangpack does not follow {others}" if others else None,
    )
