"""Where a simulation's replays run: on a Dask cluster or in local processes."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from ..engine.errors import InputError


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def on_dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--dask needs Dask: pip install '.[dask]'") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def in_processes(workers: int) -> Executor:
    # Arrow runs threads, which a fork would copy in mid-step. Ctrl-C should end the workers, not just their tasks.
    context, interruptible = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_DFL)
    return ProcessPoolExecutor(workers, context, signal.signal, interruptible)
