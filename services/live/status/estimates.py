"""When the waiting gangs are expected to start. A thread works that out on a copy of the cluster, now and then."""

import asyncio
import time

from gangpack import Scheduler

from ....engine.model.rows import Key
from ....engine.plan.columns import rows
from ....engine.plan.words import moment
from ..options import Options
from .statuses import Statuses

#: Forecasts take at most about one part in this of the time.
_SHARE = 20


async def keep_estimates(scheduler: Scheduler, statuses: Statuses, options: Options) -> None:
    while True:
        await asyncio.sleep(options.report_interval)
        if not statuses.has_waiting():
            continue
        began, now = time.monotonic(), time.time()
        found = await asyncio.to_thread(scheduler.forecast, now)
        starts = rows(found.gangs, "kind", "namespace", "name", "expected_start")
        # To the minute, so that a message is not written again for every forecast.
        statuses.set_estimates(
            {Key(*gang): moment(start // 60 * 60 + 60) for *gang, start in starts if start and start > now}
        )
        await asyncio.sleep(max(options.forecast_interval, (time.monotonic() - began) * _SHARE))
