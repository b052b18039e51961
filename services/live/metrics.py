"""Prometheus metrics, and the server for them and the health checks."""

from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager

from gangpack import InputError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client import generate_latest as render

#: Sums since a dry run began.
_SHADOW = {
    "gangs": ("Gangs that were started, or would have been.",),
    "domains": ("Domains that those gangs span.", "level"),
    "broken_levels": ("Required levels that were not kept.",),
    "partial_gangs": ("Gangs that were seen under their minimum.",),
    "partial_gpu_seconds": ("GPU time that they held meanwhile.",),
    "stranded_gpus": ("Free GPUs that the placements made unusable.",),
}


class Metrics:
    """Owns a registry of its own, which outlasts a change of leader."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.cycle = Histogram(
            "gangpack_cycle_seconds",
            "Time to apply the changes and plan once.",
            buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
            registry=registry,
        )
        self.admission = Histogram(
            "gangpack_admission_seconds",
            "Time from a gang's creation until the pods that start it are bound.",
            buckets=(1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600),
            registry=registry,
        )
        self.waiting = Gauge("gangpack_waiting_gangs", "Gangs that wait.", ["reason"], registry=registry)
        self.idle = Gauge("gangpack_held_idle_gpus", "GPUs held but doing no work.", ["cause"], registry=registry)
        self.bindings = Counter("gangpack_bindings", "Bindings attempted.", ["result"], registry=registry)
        self.evictions = Counter("gangpack_evictions", "Pods evicted.", ["reason"], registry=registry)
        self.unreadable = Gauge("gangpack_unreadable_objects", "Objects set aside.", registry=registry)
        self.leader = Gauge("gangpack_leader", "Whether this process holds the lease.", registry=registry)
        self.api_errors = Counter("gangpack_api_errors", "Failed API calls.", ["method", "code"], registry=registry)
        self.queue_waiting = Gauge(
            "gangpack_queue_waiting_gangs", "Gangs that wait in a queue.", ["queue", "reason"], registry=registry
        )
        amount = ["queue", "flavor", "resource"]
        self.quota = Gauge("gangpack_queue_quota", "A queue's own quota.", amount, registry=registry)
        self.usage = Gauge("gangpack_queue_usage", "What a queue uses.", amount, registry=registry)
        self.shadow = {
            name: Gauge(f"gangpack_shadow_{name}", text, ["placed_by", *labels], registry=registry)
            for name, (text, *labels) in _SHADOW.items()
        }

    def count_error(self, method: str, status: int) -> None:
        self.api_errors.labels(method, status).inc()

    def stand_down(self) -> None:
        self.leader.set(0)
        self.unreadable.set(0)
        for gauge in (self.waiting, self.idle, self.queue_waiting, self.quota, self.usage):
            gauge.clear()


@asynccontextmanager
async def serving(
    address: tuple[str, int], metrics: Metrics, not_ready: Callable[[], str | None]
) -> AsyncGenerator[None, None]:
    """`/healthz` answers from the scheduler's own event loop, so a stuck cycle fails it."""
    from aiohttp import web

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=render(metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        cause = not_ready()
        return web.Response(status=503 if cause else 200, text=f"{cause or 'ok'}\n")

    application = web.Application()
    application.add_routes([web.get("/metrics", scrape), web.get("/healthz", healthy), web.get("/readyz", ready)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address[0] or None, address[1]).start()
        except OSError as error:
            raise InputError(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
