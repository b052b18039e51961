from typing import Any

from numpy.typing import NDArray

from .core import Kernel

UNLIMITED: int

def add_up(kernel: Kernel, queues: NDArray[Any], nominal: NDArray[Any], lending_limit: NDArray[Any]) -> None: ...
def weigh(kernel: Kernel, queues: NDArray[Any], weights: NDArray[Any]) -> None: ...
def hold(kernel: Kernel, index: int, sign: int) -> None: ...
