"""Each gang's outcome as one cycle left it. A cycle copies only those that it wrote, and shares the rest."""

from typing import NamedTuple

import numpy as np

from ...kernels import records
from ..storage.arrays import Array, Arrays

#: Taking records as plain bytes is many times faster.
_BYTES = np.dtype((np.void, records.OUTCOME_DTYPE.itemsize))
#: What a page counts for beside its gangs, which keeps chains short.
_PAGE_WEIGHT = 256


class Page(NamedTuple):
    gangs: Array
    outcomes: Array
    gang_statuses: Array
    cycle: int
    #: Holds the gangs that this one lacks.
    earlier: "Page | None" = None
    weight: int = 0


def whole_page(arrays: Arrays, gangs: Array) -> Page:
    cycle = int(arrays.header["cycle"][0])
    return Page(gangs, arrays.outcomes.view(_BYTES).take(gangs), arrays.gang_statuses.take(gangs), cycle)


def next_page(arrays: Arrays, listed: Array, tried: Array, earlier: Page | None) -> Page:
    """`listed` are the gangs of a plan. Those that are not `tried` are as the cycle before left them."""
    weight = _PAGE_WEIGHT + len(tried) + (earlier.weight if earlier else 0)
    if earlier is None or weight > len(listed) or earlier.cycle + 1 != arrays.header["cycle"][0]:
        return whole_page(arrays, listed)
    return whole_page(arrays, tried)._replace(earlier=earlier, weight=weight)


def look_up(last: Page, gangs: Array) -> tuple[Array, Array]:
    """The outcomes and statuses of a plan's gangs."""
    if last.earlier is None:
        return last.outcomes.view(records.OUTCOME_DTYPE), last.gang_statuses
    pages = [last]
    while earlier := pages[-1].earlier:
        pages.append(earlier)
    known, newest = np.unique(np.concatenate([page.gangs for page in pages]), return_index=True)
    rows = newest[np.searchsorted(known, gangs)]
    outcomes = np.concatenate([page.outcomes for page in pages])[rows]
    return outcomes.view(records.OUTCOME_DTYPE), np.concatenate([page.gang_statuses for page in pages])[rows]
