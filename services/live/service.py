"""The live scheduler: stands by, leads while it holds the lease, and stops cleanly."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from gangpack import Config

from . import logs
from .apiserver.client import Client, WriteForbidden, connect
from .apiserver.credentials import Credentials
from .leader_election import LeaderElector
from .loop import SchedulingLoop
from .metrics import Metrics, serving
from .options import Options


class Service:
    """Owns the connections, the metrics and the leader election, and a SchedulingLoop while it leads."""

    def __init__(self, config: Config, options: Options, on_lease_lost: Callable[[], object] = lambda: None) -> None:
        self._config, self._options, self._on_lease_lost = config, options, on_lease_lost
        self.metrics = Metrics()
        self._loop: SchedulingLoop | None = None
        self._elector: LeaderElector | None = None

    def not_ready(self) -> str | None:
        """A standby is ready, or a rolling update could never replace the leader."""
        if self._loop is not None:
            return self._loop.not_ready()
        return None if self._elector and self._elector.in_touch else "waiting for the lease to be readable"

    async def run(self, credentials: Credentials, stop: asyncio.Event) -> None:
        options, names = self._options, self._config.scheduler_names
        async with AsyncExitStack() as stack:
            if options.listen is not None:
                await stack.enter_async_context(serving(options.listen, self.metrics, self.not_ready))
            client = await stack.enter_async_context(connect(credentials, self.metrics.count_error))
            logs.info("started", server=client.server, scheduler_names=names, dry_run=options.dry_run)
            if options.dry_run:
                await self._serve(client, stop)
            else:
                # With connections of its own, a renewal never waits for a handshake behind a burst of bindings.
                aside = await stack.enter_async_context(connect(credentials, self.metrics.count_error))
                self._elector = LeaderElector(aside, options.namespace, names[0], options.lease_duration)
                await self._compete(client, self._elector, stop)
        logs.info("stopped")

    async def _compete(self, client: Client, elector: LeaderElector, stop: asyncio.Event) -> None:
        while not stop.is_set():
            await _race(elector.acquire(), stop.wait())
            if not elector.leading():
                continue
            logs.info("leading", identity=elector.identity)
            self.metrics.leader.set(1)
            with suppress(WriteForbidden):
                await _race(elector.hold(), self._serve(client.guarded_by(elector.leading), stop))
            self.metrics.stand_down()
            if stop.is_set():
                await elector.release()
            else:
                logs.warning("lost the lease", identity=elector.identity)
                # Not at once: the future that woke this task still refers to the cancelled loop.
                asyncio.get_running_loop().call_soon(self._on_lease_lost)

    async def _serve(self, client: Client, stop: asyncio.Event) -> None:
        renewals = self._elector.renewals if self._elector else None
        self._loop = SchedulingLoop(client, self._config, self._options, self.metrics, renewals)
        try:
            await self._loop.run(stop)
        except ExceptionGroup as failures:
            if failures.split(WriteForbidden)[1] is not None:
                raise
            raise WriteForbidden from None
        finally:
            self._loop = None


async def _race(*work: Coroutine[Any, Any, object]) -> None:
    """Runs until the first ends, and cancels the others."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
