"""A reason to wait that is known before any node is looked at."""

from collections.abc import Iterable
from typing import NamedTuple

from .rows import Problem

_ORDER = ("Invalid", "Unsupported", "Held", "Incomplete", "Constraints", "Capacity")


class Status(NamedTuple):
    reason: str
    message: str


def status_of(problem: Problem | None) -> Status | None:
    return Status(problem.reason, problem.message) if problem else None


def first_status(statuses: Iterable[Status | None]) -> Status | None:
    found = [status for status in statuses if status]
    return min(found, key=lambda status: (_ORDER.index(status.reason), status.message)) if found else None


def first_problem(problem: Problem | None, other: Problem | None) -> Problem | None:
    """The problem whose reason a plan reports first."""
    if problem is None or other is None:
        return problem or other
    return other if _ORDER.index(other.reason) < _ORDER.index(problem.reason) else problem


#: The reasons for waiting that more nodes could cure.
NEEDS_NODES = ("Capacity", "Fragmentation", "Constraints", "Topology", "SearchLimit")
