"""Quotas in GPUs as queue rows."""

from collections.abc import Mapping

from ...engine.errors import InputError
from ...engine.model.rows import Queue, Quota
from ...engine.storage.resources import LARGEST
from .table import BadCell, text, whole

KIND = "Queue"
_COHORT = "Cohort/cluster"
_MOST = 2**40


def queue_rows(quotas: object, gpu: str, borrowing: bool) -> list[Queue]:
    """A quota of None is no limit."""
    if not isinstance(quotas, Mapping):
        raise InputError(f"quotas: expected a dict of GPUs by queue, got {type(quotas).__name__}")
    rows = []
    for name, gpus in quotas.items():
        try:
            limit = _MOST if gpus is None else whole(gpus.item() if hasattr(gpus, "item") else gpus, 0, _MOST)
            nominal = {gpu: limit, "cpu": LARGEST, "memory": LARGEST}
            # What has no limit would lend without limit.
            shares = borrowing and gpus is not None
            rows.append(
                Queue(
                    kind=KIND,
                    name=text(name),
                    parent=_COHORT if shares else None,
                    quotas=tuple(Quota(resource, nominal=amount) for resource, amount in nominal.items()),
                    preempt_within="lower",
                    reclaim="any" if shares else "never",
                )
            )
        except BadCell as error:
            raise InputError(f"quotas: {name!r}: {error}") from None
    return rows
