"""A reason to wait that is known before any node is looked at."""

from collections.abc import Iterable
from typing import NamedTuple

from .rows import Problem

_ORDER = ("Invalid", "Unsupported", "Held", "Incomplete", "Constraints")


class Verdict(NamedTuple):
    reason: str
    message: str


def verdict_of(problem: Problem | None) -> Verdict | None:
    return Verdict(problem.reason, problem.message) if problem else None


def first_verdict(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    found = [verdict for verdict in verdicts if verdict]
    return min(found, key=lambda verdict: (_ORDER.index(verdict.reason), verdict.message)) if found else None
