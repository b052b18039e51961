"""Finds the scorer that a config names. Numba is imported only if there is one."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..config import Config, ExpectedPod
from ..errors import InputError
from .mix import given_mix, learned_mix
from .protocol import Scorer, Survey

if TYPE_CHECKING:
    from ...kernels.scorers.calling import Outlook

#: A learned mix is taken afresh when the pods seen have grown by this factor. Until then it is off by under a fifth.
_GROWTH = 1.25


class CompiledScorer:
    """All that changes is in the data that `prepare` returns, so engines may share one of these."""

    def __init__(
        self, entry: Any, prepare: "Callable[[Outlook], ArrayLike] | None", mix: tuple[ExpectedPod, ...]
    ) -> None:
        self._entry = entry
        self._prepare = prepare
        self._mix = mix

    @property
    def address(self) -> int:
        return int(self._entry.address)

    def prepare(self, survey: Survey, previous: NDArray[np.float64] | None) -> NDArray[np.float64]:
        from ...kernels.scorers.calling import OWN, SEEN, Outlook

        seen = sum(survey.seen.values()) if self._prepare and not self._mix else 0
        if previous is not None and seen <= previous[SEEN] * _GROWTH:
            return previous
        own = np.zeros(0)
        if self._prepare:
            models = list(survey.models)
            if self._mix:
                mix = given_mix(self._mix, models)
            else:
                mix = learned_mix(survey.seen, models, survey.gpu_resource, survey.smallest_card)
            allocatable = survey.allocatable[:3, : len(survey.model)].copy()
            own = np.asarray(self._prepare(Outlook(allocatable, survey.model.copy(), models, *mix)), np.float64)
        data = np.empty(OWN + own.size)
        data[:OWN], data[OWN:] = (own.size, seen), own.ravel()
        return data


def scorer_for(config: Config) -> Scorer | None:
    """Null for the default order, which the cycle has built in."""
    if config.scorer == "pack":
        return None
    if config.scorer == "spread":
        from ...kernels.scorers import spread

        return CompiledScorer(spread.entry, None, ())
    if config.scorer == "fragmentation":
        from ...kernels.scorers import fragmentation

        return CompiledScorer(fragmentation.entry, fragmentation.prepare, config.scorer_mix)
    function = _imported(config.scorer)
    return CompiledScorer(_compiled(function, config.scorer), getattr(function, "prepare", None), config.scorer_mix)


def _imported(name: str) -> Any:
    from numba.extending import is_jitted

    module, _, attribute = name.partition(":")
    try:
        function = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise InputError(f"config: scorer: cannot import {name}: {type(error).__name__}: {error}") from error
    if not is_jitted(function):
        raise InputError(f"config: scorer: {name} is not a Numba function; decorate it with numba.njit")
    return function


@functools.cache
def _compiled(function: Any, name: str) -> Any:
    from numba.core.errors import NumbaError

    from ...kernels.scorers.calling import guarded_entry_point

    try:
        return guarded_entry_point(function)
    except (NumbaError, TypeError) as error:
        raise InputError(f"config: scorer: {name} does not compile as a scorer: {error}") from error
