"""The model of a ring all-reduce, and what it does to a job's speed."""

from typing import NamedTuple

from .study import Network


class Pace(NamedTuple):
    """How a job runs on one placement."""

    #: Its run time there, relative to the tightest placement of as many GPUs.
    stretch: float = 1.0
    #: The share of its time there that goes to all-reduce.
    communicating: float = 0.0
    #: Bytes per second over each hop of its ring.
    hop_traffic: float = 0.0


def all_reduce_time(network: Network, gpus: int, span: int) -> float:
    """A ring takes 2(n - 1) steps, and in each the slowest link carries one n-th of the message."""
    chunk = network.message / gpus
    return 2 * (gpus - 1) * max(link.latency + chunk / link.bandwidth for link in network.links[: span + 1])


def pace_of(network: Network, gpus: int, span: int, tightest: int, communication: float) -> Pace:
    if gpus == 1:
        return Pace()
    time = all_reduce_time(network, gpus, span)
    ratio = time / all_reduce_time(network, gpus, tightest)
    stretch = 1 + communication * (ratio - 1)
    communicating = communication * ratio / stretch
    return Pace(stretch, communicating, communicating / time * 2 * (gpus - 1) / gpus * network.message)
