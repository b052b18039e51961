"""The contract between the cycle and a scorer that replaces the default choice of nodes."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..model.rows import Shape


class Survey(NamedTuple):
    """What a scorer may prepare from. Arrays are over node slots, and only valid during the call."""

    #: Rows 0, 1 and 2 are GPUs, CPU and memory.
    allocatable: NDArray[np.int64]
    #: An index into `models`, or -1.
    model: NDArray[np.int32]
    models: list[str]
    #: How often each shape has been asked for since the scheduler was made.
    seen: dict[Shape, int]
    gpu_resource: str
    #: In MiB. A pod that asks for GPU memory counts as that part of this card.
    smallest_card: int


class Scorer(Protocol):
    """`address` is a C function that is called, without the GIL, once for each pod:

    void score(int64 nodes, int64 stride, int64 width,
               int64* free,         # [resource * stride + node]; GPUs that nobody uses, CPU, memory
               int64* allocatable,  # the same
               int32* card_free,    # [node * width + card], in thousandths; -1 for no card or an unhealthy one
               int32* model,        # [node]
               int32* version,      # [node]; changes whenever the node does
               int32* fits,         # [node]; above 0 for the nodes to score
               int64* pod,          # whole GPUs, CPU, memory, thousandths of one card, and an id of these four
               double* data,        # the scorer's own, from `prepare`
               double* scores,      # out, [node]; the lowest wins
               int32* cards)        # out, [node]; the card for a fraction. It starts as -1, the fullest that fits
    """

    @property
    def address(self) -> int: ...

    def prepare(self, survey: Survey, previous: NDArray[np.float64] | None) -> NDArray[np.float64]:
        """The scorer's `data`. Called before a cycle when nodes or `seen` have changed; null after nodes have."""
