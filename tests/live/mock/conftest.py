"""The live scheduler in a thread, against the mock API server, with short timeouts."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import gangpack
import pytest
import uvloop
from gangpack.services.live.apiserver.credentials import Credentials
from gangpack.services.live.options import Options
from gangpack.services.live.service import Service

from ..api import Api, until
from ..checker import overfull
from ..control_plane import write_kubeconfig
from ..manifests import DEFINED
from ..proxy import Proxy
from .cluster import MockCluster

QUICK = {"batch_interval": 0.01, "discovery_interval": 0.2, "report_interval": 0.05, "shutdown_timeout": 5}
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/gangpack"


class Running:
    def __init__(self, pool, kubeconfig, config, options):
        self.service = Service(config, options, on_lease_lost=gc.collect)
        self._loop = None
        self._done = pool.submit(self._main, Credentials(str(kubeconfig)))
        until(lambda: self._loop)

    def _main(self, credentials):
        uvloop.run(self._run(credentials))

    async def _run(self, credentials):
        self._stop, self._loop = asyncio.Event(), asyncio.get_running_loop()
        await self.service.run(credentials, self._stop)

    def metric(self, name, **labels):
        return self.service.metrics.registry.get_sample_value(f"gangpack_{name}", labels)

    def settle(self):
        """Waits for enough cycles that whatever was going to happen has."""
        cycles = self.metric("cycle_seconds_count")
        until(lambda: self._done.done() or self.metric("cycle_seconds_count") > cycles + 8)

    def ask_to_stop(self):
        if not self._done.done():
            self._loop.call_soon_threadsafe(self._stop.set)

    def stop(self):
        self.ask_to_stop()
        self._done.result(30)


@pytest.fixture
def cluster():
    with MockCluster() as cluster:
        for api_version, kind in DEFINED:
            cluster.serve(api_version, kind)
        yield cluster


@pytest.fixture
def api(cluster):
    return Api(cluster.url)


@pytest.fixture
def proxy(api):
    with Proxy(api) as proxy:
        yield proxy


@pytest.fixture
def kubeconfig(proxy, tmp_path):
    return write_kubeconfig(tmp_path / "kubeconfig", proxy.url, {"token": "token"})


@pytest.fixture
def launch(api, kubeconfig):
    with ThreadPoolExecutor() as pool, ExitStack() as stack:

        def start(config=None, **options):
            config = gangpack.Config(scheduler_names=("gangpack",), **config or {})
            running = Running(pool, kubeconfig, config, Options(**QUICK | options))
            stack.callback(running.stop)
            return running

        yield start
    readable = [pod for pod in api.pods() if "unreadable" not in pod["metadata"]["name"]]
    assert overfull(api.items("/api/v1/nodes"), readable) == []


@pytest.fixture
def said(caplog):
    caplog.set_level("INFO", "gangpack")
    return lambda message: [record.fields for record in caplog.records if record.msg == message]
