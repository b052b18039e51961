from typing import Any

from numpy.typing import NDArray

from .core import Kernel

def end_gang(kernel: Kernel, gang: int) -> None: ...
def end_pods(kernel: Kernel, now: float, began: float, assumed: float) -> tuple[NDArray[Any], NDArray[Any], float]: ...
