from typing import Any

from .core import Kernel

def expand(kernel: Kernel, runs: list[Any], slots: dict[str, int], texts: object) -> None: ...
def drop(kernel: Kernel, first: int, end: int) -> None: ...
def copy_gang(
    kernel: Kernel,
    gang: bytes,
    parts: bytes,
    index: int,
    first_part: int,
    first_pod: int,
    created: float,
    run_time: float,
) -> None: ...
