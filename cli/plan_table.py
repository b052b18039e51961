"""A plan, for people to read."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import gangpack

from ..engine.plan.columns import rows, values
from ..engine.plan.words import counted, qualified
from .output import write_table
from .tables import records


def write_plan(plan: gangpack.Plan) -> None:
    gangs = records(plan.gangs)
    if not gangs and not plan.evictions.num_rows:
        print("No gangs are waiting.")
        return
    if gangs:
        write_table(("GANG", "QUEUE", "STATE", "PODS", "WHERE OR WHY"), map(gang_line, gangs))
        print()
    if plan.evictions.num_rows:
        evictions = rows(plan.evictions, "namespace", "pod", "node", "reason", "preemptor")
        write_table(("EVICT", "NODE", "REASON", "FOR"), ((qualified(*row[:2]), *row[2:]) for row in evictions))
        print()
    print(summary(plan))


def gang_line(gang: Any) -> tuple[str | None, ...]:
    pods = f"{gang.placed + gang.running}/{gang.desired}"
    return qualified(gang.namespace, gang.name), gang.queue, gang.state, pods, where_or_why(gang)


def where_or_why(gang: Any) -> str:
    where = " in ".join(filter(None, (gang.spans, gang.domain)))
    why = ": ".join(filter(None, (gang.reason, gang.message)))
    start = "" if gang.expected_start is None else f"expected to start at {time_text(gang.expected_start)}"
    return "; ".join(filter(None, (where, why, start)))


def time_text(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (OverflowError, ValueError, OSError):
        return f"{seconds:.0f} (Unix time)"


def summary(plan: gangpack.Plan) -> str:
    gangs = list(rows(plan.gangs, "state", "reason"))
    states = Counter(state for state, _ in gangs)
    reasons = Counter(reason for state, reason in gangs if state == "Pending")
    pods, nodes = plan.bindings.num_rows, len(set(values(plan.bindings, "node")))
    parts = [f"{counted(states['Scheduled'], 'gang')} scheduled ({counted(pods, 'pod')} on {counted(nodes, 'node')})"]
    if states["Preempting"]:
        parts.append(f"{states['Preempting']:,} preempting")
    if reasons:
        why = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        parts.append(f"{states['Pending']:,} pending ({why})")
    if plan.evictions.num_rows:
        parts.append(f"{counted(plan.evictions.num_rows, 'pod')} to evict")
    return ", ".join(parts) + "."
