"""How a Numba function over arrays becomes the C function that the cycle calls."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numba import carray, cfunc, njit, types  # type: ignore[attr-defined]
from numpy.typing import NDArray

Longs = NDArray[np.int64]
Ints = NDArray[np.int32]
Reals = NDArray[np.float64]
Function = TypeVar("Function", bound=Callable[..., Any])

#: The rows of `free` and `allocatable`, and the entries of `pod`.
GPU, CPU, MEMORY, SHARE, ID = range(5)
#: An untouched card, in thousandths.
WHOLE = 1000
#: The C function's `data` starts with the length of the scorer's own part, and the pods seen when that was made.
LENGTH, SEEN, OWN = range(3)

_LONGS, _INTS, _REALS = map(types.CPointer, (types.int64, types.int32, types.float64))
_WORST = np.finfo(np.float64).max
_SIZES = (types.int64,) * 3
_SIGNATURE = types.void(*_SIZES, _LONGS, _LONGS, _INTS, _INTS, _INTS, _INTS, _LONGS, _REALS, _REALS, _INTS)


class Outlook(NamedTuple):
    """What a scorer's `prepare` is given: the nodes, and the mix of pods to expect."""

    #: [resource, node]
    allocatable: Longs
    #: [node], an index into `models`, or -1.
    model: Ints
    models: list[str]
    #: [kind, entry]: whole GPUs, CPU, memory and thousandths of one card.
    pods: Longs
    #: [kind], summing to 1.
    weights: Reals
    #: [kind, model]. The last column is for nodes without a model, so -1 finds it.
    allowed: NDArray[np.bool_]


def kernel(function: Function) -> Function:
    compiled = njit(nogil=True, error_model="numpy")(function)
    # With no writable folder, as in a read-only container, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def entry_point(function: Callable[..., None]) -> Any:
    """Numba checks a cached function only against its own file, so `function` must stand beside its scorer."""
    try:
        return cfunc(_SIGNATURE, cache=True, error_model="numpy")(function)
    except RuntimeError:
        return cfunc(_SIGNATURE, error_model="numpy")(function)


@kernel
def arrays(raw: Any) -> Any:
    """The C function's arguments as a scorer's."""
    nodes, stride, width, free, allocatable, card_free, model, version, fits, pod, data, scores, cards = raw
    return (
        carray(free, (3, stride)),
        carray(allocatable, (3, stride)),
        carray(card_free, (nodes, width)),
        carray(model, nodes),
        carray(version, nodes),
        carray(fits, nodes),
        carray(pod, 5),
        carray(data, OWN + int(data[LENGTH]))[OWN:],
        carray(scores, nodes),
        carray(cards, nodes),
    )


def guarded_entry_point(score: Callable[..., None]) -> Any:
    """For a user's scorer, whose mistakes must not reach the cycle as a NaN or a card that cannot be used."""

    def call(nodes, stride, width, free, total, card_free, model, version, fits, pod, data, out, cards):  # type: ignore[no-untyped-def]
        given = arrays((nodes, stride, width, free, total, card_free, model, version, fits, pod, data, out, cards))
        # The scorer writes to arrays of its own, so that one that raises leaves every node equal.
        scores, chosen = _blank(given[-2])
        score(*(given[:-2] + (scores, chosen)))  # noqa: RUF005
        _accept(scores, chosen, given[2], pod[SHARE], given[-2], given[-1])

    return cfunc(_SIGNATURE)(call)


@kernel
def _blank(out: Reals) -> tuple[Reals, Ints]:
    out[:] = 0.0
    return np.zeros(len(out)), np.full(len(out), -1, np.int32)


@kernel
def _accept(scores: Reals, chosen: Ints, card_free: Ints, share: int, out: Reals, cards: Ints) -> None:
    for node in range(len(scores)):
        out[node] = max(scores[node], -_WORST) if scores[node] < _WORST else _WORST
        if 0 <= chosen[node] < card_free.shape[1] and 0 < share <= card_free[node, chosen[node]]:
            cards[node] = chosen[node]
