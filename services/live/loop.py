"""The scheduling loop: flush the cache, run a cycle, act on the plan, report."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from gangpack import Config, Plan, Scheduler

from . import logs
from .actions.binder import Binder
from .actions.checks import AdmissionCheck
from .actions.devices import Devices
from .actions.evictor import Evictor
from .actions.jobs import Jobs
from .actions.provisioning import Provisioning
from .actions.repairs import Repairs
from .actions.stopping import Stopper
from .actions.taints import Taints
from .apiserver.client import Client
from .cache.cache import InformerCache
from .cache.informers import Informers
from .cache.policy import Policy
from .decisions import Placement, evictions, placements, with_devices
from .history import HistoryStore
from .metrics import Metrics
from .options import Options
from .pace import Pace
from .shadow import Shadow
from .status.estimates import keep_estimates
from .status.events import Events
from .status.outbox import Outbox
from .status.reporter import Reporter

#: Timeouts and reservations need a cycle now and then even if nothing changes.
_IDLE_INTERVAL = 1.0


class SchedulingLoop:
    """Owns the Scheduler and all the state around it, for as long as this process leads.

    It starts from nothing but what the API server shows, as it would after a crash.
    """

    def __init__(
        self, client: Client, config: Config, options: Options, metrics: Metrics, renewals: Callable[[], int] | None
    ) -> None:
        self._options, self._metrics = options, metrics
        self._scheduler = scheduler = Scheduler(config)
        self._changed, self._synced = asyncio.Event(), asyncio.Event()
        name, notify = config.scheduler_names[0], self._changed.set
        policy = Policy(config, options)
        self._cache = cache = InformerCache(scheduler, config, policy, options, notify)
        self._informers = Informers(client, cache, config, options, notify)
        self._history = HistoryStore(client, scheduler, options.namespace, f"{name}-history")
        self._outbox = Outbox(discard=options.dry_run)
        events = Events(client, cache, self._outbox, name)
        # A failed action is held against its node, victim or Job, which an outage must not cause.
        acting = client.outlasting_outages(renewals)
        self._check = check = AdmissionCheck(acting, cache, options)
        self._reporter = Reporter(client, cache, policy, self._outbox, events, check, config, options, metrics)
        self._devices = Devices(acting, cache, config, options)
        self._binder = Binder(
            acting, scheduler, cache, policy, self._devices, check, options, metrics, self._bound, notify
        )
        self._jobs = Jobs(acting, scheduler, cache, policy, self._binder, check, events, options)
        self._taints = Taints(acting, cache, options)
        stopper = Stopper(acting, cache, policy, self._jobs, options)
        self._evictor = Evictor(acting, scheduler, cache, policy, stopper, self._taints, events, options, metrics)
        self._repairs = Repairs(cache, self._reporter.statuses, self._binder, options)
        self._provisioning = Provisioning(acting, cache, self._reporter.statuses, events, options, notify)
        self._shadow = Shadow(scheduler, cache, metrics)
        self._reports, self._queue_reports = Pace(options.report_interval), Pace(options.report_interval)

    def _bound(self, members: list[Placement], since: float | None) -> None:
        self._evictor.started((members[0].namespace, members[0].gang))
        self._reporter.bound(members, since)

    def not_ready(self) -> str | None:
        if self._history.loaded and self._provisioning.loaded and self._informers.current:
            return None
        return f"waiting for {', '.join(self._informers.unlisted()) or 'the API server'}"

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after `stop`, once the work in hand is done. Cancelling it ends everything at once."""
        async with asyncio.TaskGroup() as tasks:
            cycles = tasks.create_task(self._cycles())
            helpers = [
                tasks.create_task(work)
                for work in (
                    self._informers.run(),
                    self._keep_history(),
                    self._binder.run(),
                    self._devices.run(),
                    self._jobs.run(),
                    self._evictor.run(self._synced),
                    self._taints.run(),
                    self._check.run(),
                    keep_estimates(self._scheduler, self._reporter.statuses, self._options),
                    self._provisioning.run(),
                    self._outbox.run(self._binder.drained),
                )
            ]
            await stop.wait()
            cycles.cancel()
            await self._finish()
            for task in helpers:
                task.cancel()

    async def _finish(self) -> None:
        self._binder.close()
        try:
            async with asyncio.timeout(self._options.shutdown_timeout):
                await self._binder.drained()
                await self._devices.drained()
                await self._evictor.drained()
                if self._options.dry_run:
                    self._shadow.summarize()
                else:
                    await self._taints.remove_all()
                    await self._history.save()
        except TimeoutError:
            logs.warning("stopping with work in hand", unbound_pods=len(self._binder.pending))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._outbox.drained(), 1)

    async def _keep_history(self) -> None:
        await self._history.load()
        self._changed.set()
        while not self._options.dry_run:
            await asyncio.sleep(self._options.history_interval)
            await self._history.save()

    async def _cycles(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_IDLE_INTERVAL, self._options.report_interval)):
                    await self._changed.wait()
            self._changed.clear()
            began, ready = time.monotonic(), not self.not_ready()
            if ready and not self._synced.is_set():
                self._synced.set()
                logs.info("synced", objects=len(self._cache.entries))
                self._cache.finish_listing()
                self._provisioning.follow_all()
            # While lists come in, the scheduler takes a page at a time, as the server prepares the next.
            if ready or self._cache.backlog >= self._options.page_size:
                self._devices.settle()
                self._provisioning.hold_arrivals()
                self._cache.flush()
            if not ready:
                continue
            plan = self._scheduler.schedule(now=time.time())
            self._metrics.cycle.observe(time.monotonic() - began)
            self._carry_out(plan)
            # The bindings leave, and more changes gather.
            await asyncio.sleep(max(self._options.batch_interval, min(time.monotonic() - began, _IDLE_INTERVAL)))
            if plan.evictions.num_rows or self._reports.is_due():
                with self._reports.run():
                    self._report(plan)
                if self._queue_reports.is_due():
                    with self._queue_reports.run():
                        self._reporter.queues.report(self._scheduler.queues())

    def _carry_out(self, plan: Plan) -> None:
        bindings = with_devices(placements(plan.bindings, self._cache.node_changes.clock), plan.devices)
        victims = evictions(plan.evictions)
        if self._options.dry_run:
            self._shadow.note(plan, bindings, victims)
        else:
            if bindings and self._reporter.workloads.is_on:
                self._reporter.workloads.admit(plan.admitted())
            self._jobs.route(bindings, victims)
            self._repairs.note(bindings, victims)
            if victims:
                self._evictor.submit(victims, placements(plan.nominations))

    def _report(self, plan: Plan) -> None:
        nominations, holds = placements(plan.nominations), list(self._jobs.holds())
        busy = self._binder.pending.keys() | {placement.key for placement in holds}
        self._provisioning.follow(self._reporter.report(plan, nominations, holds, busy))
        if self._options.dry_run:
            self._shadow.compare()
        else:
            self._devices.sweep(busy | {placement.key for placement in nominations})
            nodes = {each.node for each in (*nominations, *holds, *self._binder.pending.values())}
            self._taints.keep_only(nodes | self._pinned_nodes(), self._provisioning.held.keys())
            self._evictor.submit(self._repairs.evictions(plan.warnings))

    def _pinned_nodes(self) -> set[str]:
        return {pod.node for pod in map(self._cache.pod, self._cache.gates.pinned) if pod and pod.node}
