from typing import Any

from numpy.typing import NDArray

from .core import Kernel

def hold(kernel: Kernel, pods: NDArray[Any], nodes: NDArray[Any], states: NDArray[Any]) -> None: ...
def drop(kernel: Kernel, first: int, end: int) -> None: ...
def stamp(
    kernel: Kernel,
    gang: bytes,
    parts: bytes,
    pods: bytes,
    index: int,
    first_part: int,
    first_pod: int,
    created: float,
    started: float,
    run_time: float,
) -> None: ...
