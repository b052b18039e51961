"""Why a gang waits, in words, from the numbers that its turn recorded."""

from typing import NamedTuple

from ...kernels import records
from ..gangs.info import GangStatus
from ..gangs.structure import Part
from ..model.rows import short_kind
from ..model.status import Status
from ..storage.store import kind_in, name_in
from .snapshot import Snapshot

_BINARY = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


class Outcome(NamedTuple):
    have: float
    need: float
    expected_start: float
    each: float
    total: float
    largest: float
    scarce: int
    cycle: int
    clock: int
    placed: int
    running: int
    part: int
    subject: int
    lowest: int
    highest: int
    option: int
    reason: int
    never: int
    nominated: int
    listed: int


assert Outcome._fields == records.OUTCOME_DTYPE.names


def quantity(resource: str, amount: float) -> str:
    if resource == "cpu":
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, unit in _BINARY:
            if amount >= unit and (amount % unit == 0 or amount >= 10 * unit):
                return f"{amount / unit:.2f}".rstrip("0").rstrip(".") + suffix
    return f"{amount:.3f}".rstrip("0").rstrip(".")


def level_title(level: str) -> str:
    """A label or tier as people would call it."""
    if level.startswith("tier:"):
        return f"tier-{level.removeprefix('tier:')} domain"
    short = level.rpartition("/")[2].removeprefix("gce-topology-")
    return "node" if short in ("hostname", "metadata.name") else short


def _pods(count: float, part: Part, gang_status: GangStatus, more: bool = False) -> str:
    text = f"{count:.0f} {'more ' * more}pod" + "s" * (count != 1)
    return f"{text} of pod set {part.name}" if part.name and len(gang_status.parts) > 1 else text


def _quota(outcome: Outcome, gang_status: GangStatus, snapshot: Snapshot) -> str:
    if outcome.subject < 0:
        return f"queue {gang_status.admission.name} has too little quota for any {outcome.need:.0f} of its pods"
    queue, (flavor, resource) = snapshot.quota_nodes[outcome.subject]
    title = f"{short_kind(kind_in(queue[1]))} {name_in(queue[1])}"
    if queue != gang_status.admission.queue:
        title += f", which {gang_status.admission.name} is under,"
    if flavor is None and gang_status.admission.lending:
        return f"{title} has no quota for {resource}"
    where = f" in flavor {name_in(flavor)}" if flavor else ""
    need, have = quantity(resource, outcome.need), quantity(resource, outcome.have)
    return f"it needs {need} {resource}{where}, and {title} has {have} left"


def _topology(outcome: Outcome, part: Part, gang_status: GangStatus) -> str:
    pods = _pods(outcome.need, part, gang_status)
    levels = dict.fromkeys(
        each.locality.required for each, _ in gang_status.parts if each.locality and each.locality.required
    )
    level = part.locality.required if part.locality else None
    if level is None and part.locality and not part.slices and not gang_status.row.anti_affinity:
        level = part.locality.preferred  # it is held as required
    rules = [f"slices of {each.size} in one {level_title(each.level)}" for each in part.slices]
    if gang_status.row.anti_affinity or any(link.kind == records.AVOID_OTHER_GANGS for link in part.tagging.links):
        rules.append("its distance from other gangs")
    keeping = f" with {' and '.join(rules)}" if rules else ""
    if outcome.have < 0:
        within = f" within one {' and one '.join(map(level_title, levels))}" if levels else ""
        return f"its parts fit one by one, but not together{within}{keeping}"
    if level is None:
        return f"it needs {pods}{keeping}, and {outcome.have:.0f} fit"
    if outcome.subject < 0:
        return f"its running pods are not in one {level_title(level)} ({level})"
    if outcome.running and (outcome.part == 0 or outcome.subject > 0):
        home, pods = f"the {level_title(level)} of its running pods", _pods(outcome.need, part, gang_status, more=True)
        return f"it needs {pods} in {home}{keeping}, which has room for {outcome.have:.0f}"
    return f"it needs {pods} in one {level_title(level)}{keeping}, and the best has room for {outcome.have:.0f}"


def _room(outcome: Outcome, part: Part, gang_status: GangStatus, snapshot: Snapshot) -> tuple[str, str]:
    pods, have = _pods(outcome.need, part, gang_status), f"{outcome.have:.0f}"
    match outcome.reason:
        case records.SELECTORS:
            return (
                "Constraints",
                f"it needs {pods}, and the nodes that its selectors and tolerations allow hold {have} when empty",
            )
        case records.CAPACITY if outcome.subject < 0:
            return "Capacity", f"it needs {pods}, and the nodes that it may use hold {have} when empty"
        case records.CAPACITY:
            resource = snapshot.resources[outcome.subject]
            need, free = quantity(resource, outcome.need), quantity(resource, outcome.have)
            return "Capacity", f"it needs {need} {resource}, and the nodes that it may use have {free} free"
        case records.FRAGMENTATION if outcome.have < 0:
            return (
                "Fragmentation",
                f"enough is free in total, but not in pieces that hold its {outcome.need:.0f} pods together",
            )
        case records.FRAGMENTATION:
            return "Fragmentation", f"it needs {pods}; enough is free in total, but in pieces that hold {have}"
        case records.POD_RULES if outcome.have < 0:
            return (
                "Constraints",
                f"host ports or rules between pods leave no way to place its {outcome.need:.0f} pods together",
            )
        case records.POD_RULES:
            return "Constraints", f"it needs {pods}, and host ports or rules between pods leave room for {have}"
        case records.SEARCH_LIMIT if outcome.subject > 0:
            return "SearchLimit", f"it fits in none of the first {outcome.subject} combinations of flavors"
        case records.SEARCH_LIMIT:
            return (
                "SearchLimit",
                f"the search for a layout of its {outcome.need:.0f} pods reached its limit (search_limit)",
            )
    return "Topology", _topology(outcome, part, gang_status)


def explanation(outcome: Outcome, gang_status: GangStatus, snapshot: Snapshot, names: dict[int, str]) -> Status:
    """`names` has, by its index, the name of each gang in the plan that another is queued behind."""
    if gang_status.blocked_by:
        return gang_status.blocked_by
    if outcome.reason == records.QUEUED:
        other = names.get(outcome.subject, "another gang")
        text = (
            f"the room that it would take is reserved for {other}"
            if outcome.have
            else f"its queue is strict, and {other} is ahead of it"
        )
        return Status("Queued", text)
    if outcome.reason == records.OUT_OF_TIME:
        return Status("SearchLimit", "the cycle's time budget ran out before its turn")
    if outcome.reason == records.QUOTA:
        reason, message = "Quota", _quota(outcome, gang_status, snapshot)
    elif outcome.reason > records.QUOTA:
        reason, message = _room(outcome, gang_status.parts[outcome.part][0], gang_status, snapshot)
    elif outcome.reason == records.BLOCKED or not outcome.running:
        return Status("Capacity", "its pods, or the room held for them, went to a gang that may preempt it")
    else:
        return gang_status.partly or Status("Incomplete", "too few pods wait to make its next step in size")
    return Status(reason, f"{message}; it can never fit" if outcome.never and not outcome.running else message)
