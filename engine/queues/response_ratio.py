"""Highest response ratio next: short jobs go first, and every job's turn comes nearer as it waits."""

import numpy as np

from ...kernels import records
from ..storage.arrays import Array, Arrays

#: Shorter run times count as this many seconds, so that a tiny one buys no more than that.
_SHORTEST = 60.0


def by_response_ratio(arrays: Arrays, waiting: Array, bands: Array, now: float) -> Array:
    """`waiting` is in the order of age, and each gang stays in its band. No run time counts as the longest there is."""
    gangs = arrays.gangs.rows
    run_times, queues = gangs["run_time"][waiting], gangs["queue"][waiting]
    waits = np.nan_to_num(np.maximum(now - gangs["waiting_since"][waiting], 0))
    longest = run_times.max(where=np.isfinite(run_times), initial=_SHORTEST)
    ratios = waits / np.clip(run_times, _SHORTEST, longest)
    holds = gangs["promised"][waiting] == records.RESERVED
    lacks_room = (arrays.parts.rows["have"][gangs["root"][waiting]] == 0) & (gangs["blocked"][waiting] == 0)
    may_reserve = lacks_room & (waits >= gangs["reserve_after"][waiting]) & (arrays.outcomes["never"][waiting] == 0)
    # The oldest gang of each queue that could reserve goes first, so that the next reservation is its own.
    seniors = np.flatnonzero(may_reserve)
    _, firsts = np.unique(bands[seniors].astype(np.int64) << 32 | queues[seniors] + 1, return_index=True)
    goes_by_age = holds | np.append(arrays.queues.rows["strict"][: arrays.queues.size], 0)[queues].astype(np.bool_)
    goes_by_age[seniors[firsts]] = True
    ordered: Array = waiting[np.lexsort((np.where(goes_by_age, -np.inf, -ratios), bands))]
    return ordered
