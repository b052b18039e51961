"""What a policy row, such as a PodGroup or a Workload, sets for the workload that owns it."""

from msgspec.structs import replace

from ..model.rows import DEFAULT_QUEUE, Gang

#: Fields that a policy sets for its owner, where it states them.
_OVERRIDES = (
    "minimum", "set_minimums", "minimum_resources", "locality", "anti_affinity", "preferences", "assignments", "sites",
    "updates",
)  # fmt: skip
_FILLERS = ("disruption", "run_time", "started", "created")


def is_workload(row: Gang) -> bool:
    """Whether it asks for quota on behalf of its owner."""
    return row.policy and bool(row.pod_sets)


def size_of(row: Gang) -> int:
    return sum(each.count for each in row.pod_sets)


def in_force(workloads: list[Gang]) -> list[Gang]:
    """A job gets a new one each time it grows. The last that was admitted counts, and then the last of all."""
    ordered = sorted(workloads, key=lambda row: (not row.finished, row.created or 0, size_of(row), row.name))
    admitted = [row for row in ordered[:-1] if row.admitted and not row.finished]
    return [*([] if ordered[-1].admitted else admitted[-1:]), ordered[-1]]


def _admits(policy: Gang, row: Gang) -> bool:
    """An admission does not cover pods that were added since, and ends with its policy."""
    return policy.admitted and not policy.finished and (size_of(policy) >= size_of(row) or not policy.pod_sets)


def ruled_by(row: Gang, policy: Gang) -> Gang:
    changes = {name: value for name in _OVERRIDES if (value := getattr(policy, name))}
    if policy.minimum == 1 and row.pod_sets and not (row.independent or row.group):
        # Controllers give such a policy to any owner that has none. It must not break up a gang.
        del changes["minimum"]
    changes |= {name: getattr(policy, name) for name in _FILLERS if getattr(row, name) is None}
    if policy.queue and (row.queue in (None, DEFAULT_QUEUE) or policy.admitted):
        changes["queue"] = policy.queue
    if policy.priority is not None or policy.priority_class:
        changes |= {"priority": policy.priority, "priority_class": policy.priority_class}
    if policy.subgroups and not any(each.locality and each.locality.slices for each in row.pod_sets):
        changes["subgroups"] = policy.subgroups
    if policy.minimum_groups is not None:
        changes["minimum_groups"] = policy.minimum_groups
    if policy.disruption == "gang":
        changes["disruption"] = "gang"
    if "minimum" in changes:
        changes["no_minimum"] = policy.no_minimum
    if policy.minimum or policy.independent:
        changes["independent"] = policy.independent
    return replace(
        row,
        labels=row.labels | policy.labels,
        may_preempt=row.may_preempt and policy.may_preempt,
        preemptable=row.preemptable and policy.preemptable,
        counts_succeeded=row.counts_succeeded or policy.counts_succeeded,
        admitted=row.admitted or _admits(policy, row),
        checks_passed=row.checks_passed or policy.checks_passed,
        **changes,
    )


def has_hard_topology(row: Gang) -> bool:
    return bool(row.anti_affinity or (row.locality and row.locality.required))
